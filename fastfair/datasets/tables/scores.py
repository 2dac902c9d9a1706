"""Scores from any model, in columns of the node table or in a file of their own."""

import numpy as np
import torch
from torch import Tensor

from fastfair._runtime import checks
from fastfair.datasets.fields import KINDS
from fastfair.datasets.tables import roles
from fastfair.datasets.tables.cells import Numbers, categories, category_key
from fastfair.datasets.tables.links import NodeIndex
from fastfair.datasets.tables.table import Table, folded


def read_columns(
    numbers: Numbers, places: list[int], classes: list[str] | None, kind: str | None
) -> tuple[Tensor, str]:
    """The scores, and their kind. Columns that are named after the classes may be in any order."""
    table = numbers.table
    named = [category_key(table.columns[place].rpartition(":")[2]) for place in places]
    if kind == "decision" and len(places) == 1:
        return _decisions(table, places[0], classes), kind
    if classes and sorted(named) == sorted(map(category_key, classes)):
        places = [places[named.index(category_key(name))] for name in classes]
    elif classes and kind != "embedding" and len(places) != (1 if len(classes) == 2 else len(classes)):
        wanted = f"one, for {classes[1]!r}, or one named after each class" if len(classes) == 2 else "one for each"
        table.fail(
            f"it gives {len(places)} columns of scores, but the classes ({', '.join(classes[:12])}) need {wanted}"
        )
    values = np.column_stack([numbers.read(place) for place in places])
    kind = checks.one_of("--kind", kind or _evident_kind(table, places, values), KINDS)
    invalid = np.isnan(values) | ((kind == "probability") & ((values < 0) | (values > 1)))
    for row, column in np.argwhere(invalid)[:1]:
        table.fail_at(int(row), f"is not a {kind}", places[column])
    return torch.from_numpy(values).squeeze(1), kind


def _decisions(table: Table, place: int, classes: list[str] | None) -> Tensor:
    """Spelled as the labels are, or else as a plain yes and no."""
    found, name = categories(table, place), table.columns[place]
    if (found.codes < 0).any():
        table.fail_at(int((found.codes < 0).argmax()), "is not a decision", place)
    keys = set(map(category_key, found.names))
    if classes and (keys <= set(map(category_key, classes)) or category_key(classes[-1]) in keys):
        return torch.from_numpy(roles.as_model_classes(table, name, found, classes).codes)
    if len(keys) > 2 or len(classes or "ab") > 2 or len(keys & set(roles.FAVOURABLE)) != 1:
        listed = ", ".join(map(repr, found.names[:12]))
        table.fail(f"the decisions in {name!r} are {listed}. Name the positive one with --positive.")
    return torch.tensor([category_key(value) in roles.FAVOURABLE for value in found.names]).long()[found.codes]


def _evident_kind(table: Table, places: list[int], values: np.ndarray) -> str:
    for kind in KINDS[:2]:
        if all(folded(table.columns[place]).partition(":")[0] == kind for place in places):
            return kind
    # Percentages, ranks and log-probabilities all have one sign.
    if np.nanmin(values) < 0 < np.nanmax(values):
        return "logit"
    table.fail(
        f"the scores in {table.columns[places[0]]!r} run from {np.nanmin(values):.3g} to {np.nanmax(values):.3g}, so "
        "they may or may not be logits. Pass --kind probability, logit, rank, decision or value."
    )


def read_file(
    table: Table, index: NodeIndex, id: str | None, classes: list[str] | None, kind: str | None
) -> tuple[Tensor, str]:
    """Rows are matched by a column of node names, called as the node table's is or "node", and otherwise by order."""
    first = table.top_rows()[0] if table.is_text else []
    if first and all(cell.lstrip("+-.")[:1].isdigit() for cell in first) and len(table) == len(index.names):
        table.start_below(0, [f"column {place + 1}" for place in range(len(first))])
    table.find_header([id or "node", "node"])
    key = next((table.place_of(name) for name in (id, "node", "id") if name and table.has(name)), None)
    places = [place for place, name in enumerate(table.columns) if place != key and name and place not in table.repeats]
    # `fastfair predict` writes both kinds, of which logits are the more precise.
    called = "prediction" if kind == "decision" else kind or "logit"
    own = [place for place in places if folded(table.columns[place]).partition(":")[0] == called]
    scores, kind = read_columns(Numbers(table, own or places), own or places, classes, kind)
    if key is None:
        if len(scores) != len(index.names):
            table.fail(f"it has {len(scores):,} rows for {len(index.names):,} nodes, and no column of node names")
        return scores, kind
    nodes = index.require(table, key, index.find(table, key))
    counts = np.bincount(nodes, minlength=len(index.names))
    if counts.max() > 1:
        table.fail_at(int(np.flatnonzero(nodes == counts.argmax())[1]), "is a repeated node name", key)
    if counts.min() == 0:
        table.fail(f"it has no score for the node {index.names[counts.argmin()]!r}")
    return scores[np.argsort(nodes)], kind
