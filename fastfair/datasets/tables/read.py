from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from fastfair._runtime import checks
from fastfair.datasets.groups import named_degree_groups
from fastfair.datasets.splits import MASKS, random_split
from fastfair.datasets.tables import features, links, roles
from fastfair.datasets.tables import scores as score_tables
from fastfair.datasets.tables.cells import Categories, Numbers
from fastfair.datasets.tables.table import Dialect, Source, Table, connect, folded
from fastfair.similarity.edges import undirected

MAX_NODES = 100_000_000
Names = str | Sequence[str]


def read(
    nodes: Source,
    edges: Source | None = None,
    *,
    id: str | None = None,
    label: str | None = None,
    group: Names = (),
    positive: Any = None,
    split: str | None = None,
    split_seed: int = 0,
    ignore: Names = (),
    text: Names = (),
    drop_group: bool = False,
    neighbours: int = 10,
    scores: Source | Sequence[str] | None = None,
    kind: str | None = None,
    like: Any = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Data:
    """A PyG `Data` from your own tables: CSV, TSV, gzip or Parquet files, or DataFrames.

    The arguments are those of the command line, which docs/your-data.md explains. With `like`, a model or a graph
    that came from such a table, columns are encoded as they were for it. With `scores`, the result has `scores` and
    `score_kind` for `audit`, and unless there is a `split`, every labelled node is a test node.
    """
    dialect, group, ignore, text = Dialect(separator, decimal, encoding), _listed(group), _listed(ignore), _listed(text)
    learned = None if like is None else _encoding_of(like, has_edges=edges is not None)
    if scores is not None and label is None:
        raise ValueError("scores are audited against labels, so name their column with --label")
    notes: list[str] = []
    with connect() as database:
        table = Table(database, nodes, "nodes", dialect)
        _check_size(table, has_edges=edges is not None)
        id = id or (learned["id"] if learned else None)
        known = [column["name"] for column in learned["columns"]] if learned else []
        table.find_header([name for name in (id, label, split, *group, *known) if name])
        _refuse_totals(table, label)
        index = links.NodeIndex(table, None if id is None else table.place_of(id))
        parts = roles.group_parts(table, group)
        by_column = [name for name, _ in parts if table.has(name) or folded(name) != "degree"]
        score_columns = _score_columns(table, scores)
        hidden = [id, label, split, *ignore, *score_columns, *(by_column if drop_group else ())]
        taken, as_text = ({table.place_of(name) for name in names if name} for names in (hidden, text))
        others = [place for place in range(len(table.columns)) if place not in taken]
        places = list(map(table.place_of, known)) if learned else others
        numbers = Numbers(table, {*places, *map(table.place_of, by_column)} - as_text)

        columns = learned["columns"] if learned else features.learn(table, numbers, places, as_text, notes)
        x = features.encode(table, numbers, columns, notes, new=bool(learned))
        count = learned["neighbours"] if learned else checks.whole_number("neighbours", neighbours, 1)
        data = Data(x=torch.from_numpy(x), node_names=index.names, feature_names=features.feature_names(columns))
        data.encoding = {"id": id, "columns": columns, "neighbours": count if edges is None else None}
        if edges is None:
            data.edge_index, data.edge_weight = undirected(_nearest(table, x, count), len(x))
        else:
            edge_index, weight = links.read_edges(Table(database, edges, "edges", dialect), index, notes)
            data.edge_index, data.edge_weight = undirected(edge_index, len(x), weight)

        if label is not None:
            _add_labels(data, table, label, positive, like)
            masks = random_split(data.y >= 0, split_seed) if scores is None else _all_for_testing(data.y >= 0)
            data.update(masks if split is None else roles.split_masks(table, split))
        if parts:
            each = [
                roles.column_groups(table, numbers, *part) if part[0] in by_column else _by_degree(data)
                for part in parts
            ]
            codes, data.group_names = roles.intersect(table, each, " ".join(group))
            data.group = torch.from_numpy(codes)
        if scores is not None:
            if score_columns:
                places = list(map(table.place_of, score_columns))
                data.scores, data.score_kind = score_tables.read_columns(table, places, data.class_names, kind)
            else:
                own = Table(database, scores, "scores", dialect)
                data.scores, data.score_kind = score_tables.read_file(own, index, id, data.class_names, kind)
    data.notes = notes
    return data


def read_scores(
    source: Source, data: Data, kind: str | None = None, dialect: Dialect | None = None
) -> tuple[Tensor, str]:
    """Scores and their kind, from a file whose rows are the nodes of a graph that has no names."""
    classes = [str(label) for label in range(int(data.y.max()) + 1)]
    with connect() as database:
        index = links.NodeIndex(
            Table(database, pd.DataFrame({"node": range(data.num_nodes)}), "nodes", Dialect()), None
        )
        index.title = "the data set"
        return score_tables.read_file(
            Table(database, source, "scores", dialect or Dialect()), index, None, classes, kind
        )


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _check_size(table: Table, has_edges: bool) -> None:
    limit, unless = (MAX_NODES, "") if has_edges else (links.MAX_NODES_WITHOUT_EDGES, "without --edges ")
    if (rows := len(table) - table.is_text) > limit:
        table.fail(f"it has {rows:,} rows, but {unless}the limit is {limit:,}")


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
    is_file = Path(scores).is_file() or Path(scores).suffix.lower() in (".csv", ".tsv", ".txt", ".gz", ".parquet")
    return [] if is_file else scores.split(",")


def _nearest(table: Table, x: np.ndarray, count: Any) -> Tensor:
    if x.shape[1] == 0:
        table.fail("it has no feature columns to find similar nodes by, so pass --edges")
    return links.nearest_neighbours(x, count) if len(x) > 1 else torch.zeros(2, 0, dtype=torch.long)


def _add_labels(data: Data, table: Table, label: str, positive: Any, like: Any) -> None:
    known = getattr(like, "class_names", None)
    if positive is None and known and len(known) == 2:
        positive = known[1]
    codes, data.class_names = roles.labels(table, label, positive)
    if known and len(known) > 2 and list(map(folded, known)) != list(map(folded, data.class_names)):
        table.fail(f"the label column {label!r} does not hold the model's classes: {', '.join(known[:12])}")
    data.y = torch.from_numpy(codes).long()


def _all_for_testing(labelled: Tensor) -> dict[str, Tensor]:
    return {mask: labelled & (mask == "test_mask") for mask in MASKS}


def _by_degree(data: Data) -> Categories:
    codes, names = named_degree_groups(data.edge_index, data.num_nodes)
    return Categories(codes.numpy(), names)
