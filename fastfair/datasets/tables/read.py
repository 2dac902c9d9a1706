from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import pandas as pd
import torch
from torch import Tensor

from fastfair._runtime import checks
from fastfair.datasets.fields import Fields
from fastfair.datasets.groups import named_degree_groups
from fastfair.datasets.splits import MASKS, random_split
from fastfair.datasets.tables import features, links, roles
from fastfair.datasets.tables import scores as score_tables
from fastfair.datasets.tables.cells import Categories, Numbers
from fastfair.datasets.tables.sources import Dialect
from fastfair.datasets.tables.table import Source, Table, connect, folded
from fastfair.similarity.edges import undirected
from fastfair.similarity.neighbours import NEIGHBOURS, link_nearest

MAX_NODES = 100_000_000
P = ParamSpec("P")
Names = str | Sequence[str]


def read_fields(
    nodes: Source,
    edges: Source | None = None,
    *,
    id: str | None = None,
    label: str | None = None,
    group: Names = (),
    positive: Any = None,
    unlabelled: Any = None,
    split: str | None = None,
    split_seed: int | None = None,
    ignore: Names = (),
    text: Names = (),
    drop_group: bool = True,
    neighbours: int = NEIGHBOURS,
    scores: Source | Sequence[str] | None = None,
    kind: str | None = None,
    weight: str | None = None,
    like: Any = None,
    columns: Names | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Fields:
    """A PyG `Data` from your own tables.

    Args:
        nodes: A DataFrame, a CSV, TSV, Parquet or Excel file, or "-" for standard input. Text may be compressed.
        edges: Two columns of nodes and an optional weight. Without it, each row is linked to its nearest.
        id: The column of node names. Without it, nodes are rows numbered from 0.
        label: The column to predict.
        group: A column, "age:25,60" for ranges, or "degree". Several give their intersections.
        positive: The label of class 1. With more than two classes, it is set against the rest.
        unlabelled: The labels that mean none. By default they are "NA", "null", "?" and the like.
        split: A column of train, val and test. Without it, half, a quarter and a quarter are drawn.
        split_seed: The seed of a drawn split, by default 0.
        ignore: Columns that are not features.
        text: Columns of codes that only look like numbers.
        drop_group: Whether the group's column is left out of the features, and so of the distance between rows.
        neighbours: How many rows each is linked to, without `edges`.
        scores: A model's output, as columns of `nodes` or a table of its own. The result then has `scores` and
            `score_kind`, and unless there is a `split` or a `split_seed`, every node is a test node.
        kind: What the scores are, as in `audit`.
        weight: A column of sample weights, which the result has as `sample_weight`.
        like: A model or a graph that came from such a table. The files are then read, and their columns encoded,
            as its own were.
        columns: Names for the columns of a file that has no header, as a list or with commas between.
        sheet: The sheet of a workbook. By default it is the only one that has the columns named.
        separator: The separator of columns, where it is not detected.
        decimal: "." or ",", where numbers such as 1,234 leave it open.
        encoding: The files' encoding, by default UTF-8.

    Returns:
        `x` `[N, D]`, `edge_index`, `node_names`, `feature_names` and `notes`; and as far as they were asked for, `y`,
        `class_names`, the three masks, `group` and `group_names`.

    Example:
        >>> people = pd.DataFrame({"age": [23, 35, 41, 52], "sex": list("FMMF"), "loan": ["yes", "no", "yes", "no"]})
        >>> data = ff.datasets.read(people, label="loan", group="sex")
        >>> data.feature_names, data.class_names, data.group_names
        (['age'], ['no', 'yes'], ['F', 'M'])
    """
    group, ignore, text = _listed(group), _listed(ignore), _listed(text)
    learned = {} if like is None else _encoding_of(like, has_edges=edges is not None)
    usual = learned.get("dialect", {})
    dialect = Dialect(
        separator or usual.get("separator"), decimal or usual.get("decimal"), encoding or usual.get("encoding"), sheet
    )
    names = columns.split(",") if isinstance(columns, str) else columns
    id, known = id or learned.get("id"), [column["name"] for column in learned.get("columns", ())]
    wanted = [name for name in (id, label, split, *known) if name]
    notes: list[str] = []
    with connect() as database:
        table = Table(database, nodes, "nodes", dialect, wanted)
        _check_size(table)
        if names is not None:
            table.name_columns([name.strip() for name in names])
        table.find_header([*wanted, *group], required=bool(wanted))
        _refuse_totals(table, label)
        index = links.NodeIndex(table, None if id is None else table.place_of(id))
        parts = roles.group_parts(table, group)
        by_column = [name for name, _ in parts if table.has(name) or folded(name) != "degree"]
        score_columns = _score_columns(table, scores)
        hidden = [id, label, split, weight, *ignore, *score_columns, *(by_column if drop_group else ())]
        taken, as_text = ({table.place_of(name) for name in some if name} for some in (hidden, text))
        others = [place for place in range(len(table.columns)) if place not in taken | table.repeats]
        places = list(map(table.place_of, known)) if learned else others
        numeric = {*places, *map(table.place_of, [*by_column, *score_columns])} - as_text
        numbers = Numbers(table, numeric, learned.get("numbers"))

        plan = learned["columns"] if learned else features.learn(table, numbers, places, as_text, notes)
        x = features.encode(table, numbers, plan, notes, new=bool(learned))
        count = learned["neighbours"] if learned else checks.whole_number("neighbours", neighbours, 1)
        data = Fields(x=torch.from_numpy(x), node_names=index.names, feature_names=features.feature_names(plan))
        data.encoding = {"id": id, "columns": plan, "neighbours": count if edges is None else None}
        data.encoding |= {"dialect": asdict(replace(dialect, sheet=None))}
        data.encoding |= {"numbers": numbers.style(), "group": group}
        tables = [table]
        if edges is None:
            data.edge_index, data.edge_weight = _nearest(table, data.x, count), None
        else:
            tables.append(Table(database, edges, "edges", replace(dialect, sheet=None)))
            edge_index, edge_weight = links.read_edges(tables[-1], index, notes)
            data.edge_index, data.edge_weight = undirected(edge_index, len(x), edge_weight)

        if label is not None and kind == "value":
            data.y = torch.from_numpy(
                Numbers(table, [table.place_of(label)], numbers.style()).read(table.place_of(label))
            )
        elif label is not None:
            found = roles.known_labels(table, label, None if unlabelled is None else _listed(unlabelled), notes)
            if classes := getattr(like, "class_names", None):
                codes, data.class_names = roles.as_model_classes(table, label, found, classes)
            else:
                codes, data.class_names = roles.classes(table, label, found, positive)
            data.y = torch.from_numpy(codes).long()
        if split is not None:
            data.update(roles.split_masks(table, split))
        elif label is not None:
            labelled = ~data.y.isnan() if kind == "value" else data.y >= 0
            data.update(
                random_split(labelled, split_seed or 0)
                if scores is None or split_seed is not None
                else _all_for_testing(labelled)
            )
        if parts:
            each = [
                roles.column_groups(table, numbers, *part, notes) if part[0] in by_column else _by_degree(data)
                for part in parts
            ]
            codes, data.group_names = roles.intersect(table, each, " ".join(group), least=1 if learned else 2)
            data.group = torch.from_numpy(codes)
        if scores is not None and label is None and positive is not None:
            data.class_names = [f"not {positive}", str(positive)]
        classes = getattr(data, "class_names", None)
        if score_columns:
            places = list(map(table.place_of, score_columns))
            data.scores, data.score_kind = score_tables.read_columns(numbers, places, classes, kind)
        elif scores is not None:
            tables.append(Table(database, scores, "scores", replace(dialect, sheet=None)))
            data.scores, data.score_kind = score_tables.read_file(tables[-1], index, id, classes, kind)
        if weight is not None:
            data.sample_weight = torch.from_numpy(links.read_weights(table, table.place_of(weight)))
        data.inputs = [each.provenance() for each in tables]
    data.notes = notes
    return data


def _as_pyg(function: Callable[P, Fields]) -> Callable[P, Any]:
    @wraps(function, assigned=["__doc__", "__module__"])
    def read(*arguments: P.args, **options: P.kwargs) -> Any:
        return function(*arguments, **options).to_data()

    return read


read = _as_pyg(read_fields)


def read_scores(source: Source, data: Any, kind: str | None, *dialect: str | None) -> tuple[Tensor, str, list[Any]]:
    """Scores, their kind and their provenance, from a file whose rows are the nodes of a graph that has no names."""
    classes = [str(label) for label in range(int(data.y.max()) + 1)]
    with connect() as database:
        index = links.NodeIndex(
            Table(database, pd.DataFrame({"node": range(data.num_nodes)}), "nodes", Dialect()), None
        )
        index.title, table = "the data set", Table(database, source, "scores", Dialect(*dialect))
        return *score_tables.read_file(table, index, None, classes, kind), [table.provenance()]


def _listed(names: Any) -> list[str]:
    return [str(names)] if isinstance(names, str | int | float) else list(map(str, names))


def _check_size(table: Table) -> None:
    if (rows := len(table) - table.is_text) > MAX_NODES:
        table.fail(f"it has {rows:,} rows, but the limit is {MAX_NODES:,}")


def _refuse_totals(table: Table, label: str | None) -> None:
    if label is not None:
        unlabelled_total = f"lower({table.text(0)}) = 'total' AND {table.text(table.place_of(label))} = ''"
        table.refuse(unlabelled_total, "looks like a row of totals, not a node. Remove the row.", 0)


def _encoding_of(like: Any, has_edges: bool) -> dict[str, Any]:
    encoding = getattr(like, "encoding", None)
    if encoding is None:
        raise ValueError("the model was not trained on a table, so it cannot tell which columns are which features")
    if has_edges != (encoding["neighbours"] is None):
        trained = "on nearest neighbours, so leave out" if has_edges else "with an edge file, so pass"
        raise ValueError(f"the model was trained {trained} --edges")
    return encoding


def _score_columns(table: Table, scores: Any) -> list[str]:
    """The columns of the node table that hold the scores, which are none if the scores are a table of their own."""
    if not isinstance(scores, str):
        return list(scores) if isinstance(scores, list | tuple) else []
    if table.has(scores):
        return [scores]
    is_file = (
        scores == "-"
        or Path(scores).exists()
        or Path(scores).suffix.lower() in (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx")
    )
    return [] if is_file else scores.split(",")


def _nearest(table: Table, x: Tensor, count: Any) -> Tensor:
    if x.shape[1] == 0:
        table.fail("it has no feature columns to find similar nodes by, so pass --edges")
    return link_nearest(x, count)


def _all_for_testing(labelled: Tensor) -> dict[str, Tensor]:
    return {mask: labelled & (mask == "test_mask") for mask in MASKS}


def _by_degree(data: Any) -> Categories:
    codes, names = named_degree_groups(data.edge_index, len(data.x))
    return Categories(codes.numpy(), names)
