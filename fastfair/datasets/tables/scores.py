"""Scores from any model, in columns of the node table or in a file of their own."""

import numpy as np
import torch
from torch import Tensor

from fastfair._runtime import checks
from fastfair.datasets.tables.cells import Numbers, category_key
from fastfair.datasets.tables.links import NodeIndex
from fastfair.datasets.tables.table import Table, folded

KINDS = ("logit", "probability")


def read_columns(table: Table, places: list[int], classes: list[str], kind: str | None) -> tuple[Tensor, str]:
    """The scores, and their kind. Columns that are named after the classes may be in any order."""
    named = [category_key(table.columns[place].rpartition(":")[2]) for place in places]
    if sorted(named) == sorted(map(category_key, classes)):
        places = [places[named.index(category_key(name))] for name in classes]
    elif len(places) != (1 if len(classes) == 2 else len(classes)):
        wanted = f"one, for {classes[1]!r}, or one named after each class" if len(classes) == 2 else "one for each"
        table.fail(
            f"it gives {len(places)} columns of scores, but the classes ({', '.join(classes[:12])}) need {wanted}"
        )
    numbers = Numbers(table, places)
    values = np.column_stack([numbers.read(place) for place in places])
    kind = checks.one_of("--kind", kind or _evident_kind(table, places, values), KINDS)
    invalid = np.isnan(values) | ((kind == "probability") & ((values < 0) | (values > 1)))
    for row, column in np.argwhere(invalid)[:1]:
        table.fail_at(int(row), f"is not a {kind}", places[column])
    return torch.from_numpy(values).squeeze(1), kind


def _evident_kind(table: Table, places: list[int], values: np.ndarray) -> str:
    for kind in KINDS:
        if all(folded(table.columns[place]).partition(":")[0] == kind for place in places):
            return kind
    # Percentages, ranks and log-probabilities all have one sign.
    if np.nanmin(values) < 0 < np.nanmax(values):
        return "logit"
    table.fail(
        f"the scores in {table.columns[places[0]]!r} run from {np.nanmin(values):.3g} to {np.nanmax(values):.3g}, so "
        "they may or may not be logits. Pass --kind probability or --kind logit."
    )


def read_file(
    table: Table, index: NodeIndex, id: str | None, classes: list[str], kind: str | None
) -> tuple[Tensor, str]:
    """Rows are matched by a column of node names, called as the node table's is or "node", and otherwise by order."""
    first = table.top_rows()[0] if table.is_text else []
    if first and all(cell.lstrip("+-.")[:1].isdigit() for cell in first) and len(table) == len(index.names):
        table.start_below(0, [f"column {place + 1}" for place in range(len(first))])
    table.find_header([id or "node", "node"])
    key = next((table.place_of(name) for name in (id, "node", "id") if name and table.has(name)), None)
    places = [place for place, name in enumerate(table.columns) if place != key and name]
    # `fastfair predict` writes both kinds, of which logits are the more precise.
    own = [place for place in places if folded(table.columns[place]).partition(":")[0] == (kind or "logit")]
    scores, kind = read_columns(table, own or places, classes, kind)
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
