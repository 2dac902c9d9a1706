"""Node names, and the edges between them."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fastfair.datasets.tables.cells import Numbers
from fastfair.datasets.tables.table import Table, folded

MAX_EDGES = 2 * 10**9
_END_NAMES = (("source", "target"), ("src", "dst"), ("from", "to"), ("node1", "node2"), ("u", "v"))


class NodeIndex:
    """Finds nodes by name: a column's text, or else the row's number from 0."""

    def __init__(self, nodes: Table, place: int | None) -> None:
        self._name, self.numbered = f"{nodes.name}_index", place is None
        self.title = nodes.title
        node = "(row_number() OVER () - 1)"
        name = f"{node}::VARCHAR" if place is None else nodes.text(place)
        nodes.query(f"CREATE TABLE {self._name} AS SELECT {name} AS name, {node} AS node FROM {nodes.name}")
        self.names: list[str] = nodes.array(name).tolist()
        if place is not None:
            nodes.refuse(f"{name} = ''", "is not a node name", place)
            repeats = (
                f"SELECT list(node ORDER BY node)[1:2] AS rows FROM {self._name} GROUP BY name HAVING count(*) > 1"
            )
            for ((first, second),) in nodes.query(f"{repeats} ORDER BY rows[2] LIMIT 1"):
                nodes.fail_at(second, f"is a repeated node name: data row {first + 1} has it too", place)

    def find(self, table: Table, place: int) -> np.ndarray:
        """The node of each cell, or −1. A name that is not there as written may differ in case, if it stays unique."""
        text = table.text(place)
        if self.numbered:
            number = f"TRY_CAST({text} AS DOUBLE)"
            valid = f"{number} = floor({number}) AND {number} BETWEEN 0 AND {len(self.names) - 1}"
            return table.array(f"CASE WHEN {valid} THEN {number}::BIGINT ELSE -1 END")
        # fastfair's own CSV files put an apostrophe before a name that a spreadsheet would run.
        loose = "lower(ltrim({}, ''''))".format
        unique = f"(SELECT {loose('name')} AS name, min(node) AS node FROM {self._name} GROUP BY 1 HAVING count(*) = 1)"
        rows = table.array("rowid")
        nodes = np.full(rows[-1] + 1, -1)
        # Tidying a name is slow, so each way gets only the rows that the ones before it did not match.
        for key, index in ((f"c{place}::VARCHAR", self._name), (text, self._name), (loose(text), unique)):
            unmatched = rows[nodes[rows] < 0]
            table.database.register("unmatched", pd.DataFrame({"row": unmatched}))
            only = "" if len(unmatched) == len(rows) else "WHERE rowid IN (SELECT row FROM unmatched)"
            cells = f"(SELECT rowid AS row, c{place} FROM {table.name} {only})"
            found = table.database.execute(
                f"SELECT row, node FROM {cells} JOIN {index} i ON i.name = {key}"
            ).fetchnumpy()
            nodes[found["row"]] = found["node"]
        return nodes[rows]

    def require(self, table: Table, place: int, nodes: np.ndarray) -> np.ndarray:
        if (nodes < 0).any():
            hint = f" Without --id, nodes are rows 0 to {len(self.names) - 1}." if self.numbered else ""
            table.fail_at(int((nodes < 0).argmax()), f"is an unknown node: it is not in {self.title}.{hint}", place)
        return nodes


def read_edges(table: Table, index: NodeIndex, notes: list[str]) -> tuple[Tensor, Tensor | None]:
    """From two columns of nodes and an optional weight, with or without a header."""
    if len(table) > MAX_EDGES:
        table.fail(f"it has {len(table):,} edges, but the limit is {MAX_EDGES:,}")
    if table.is_text and len(table.types) == 1:
        _split_at_spaces(table)
    if len(table.types) < 2:
        table.fail("it has one column, but edges need two. If it has more, pass --separator.")
    places = _named_places(table, index, notes)
    ends = np.stack([index.find(table, place) for place in (places or [0, 1])[:2]])
    if places is None:
        if table.is_text:
            ends = ends[:, _rows_above_edges(table, ends.max(0) >= 0, notes) :]
        if not 2 <= len(table.columns) <= 3:
            table.fail(f"it has {len(table.columns)} columns. Name the ones to use source, target and weight.")
        places = list(range(len(table.columns)))
    for place, nodes in zip(places, ends, strict=False):
        index.require(table, place, nodes)
    if len(places) == 2:
        return torch.from_numpy(ends), None
    return torch.from_numpy(ends), torch.from_numpy(read_weights(table, places[2])).float()


def read_weights(table: Table, place: int) -> np.ndarray:
    weight = Numbers(table, [place]).read(place)
    if not (weight >= 0).all():
        table.fail_at(
            int((~(weight >= 0)).argmax()), "is not a weight, which must be a number that is not negative", place
        )
    return weight


def _named_places(table: Table, index: NodeIndex, notes: list[str]) -> list[int] | None:
    """The columns of the two nodes and of any weight, if a header calls the nodes by their usual names."""
    rows = [set(map(folded, row)) for row in (table.top_rows()[:5] if table.is_text else [table.columns])]
    nodes = set(index.names)
    ends = next((pair for pair in _END_NAMES if any(set(pair) <= row for row in rows) and not set(pair) <= nodes), None)
    if ends is None:
        return None
    table.find_header(list(ends))
    places = list(map(table.place_of, ends))
    others = [place for place, name in enumerate(table.columns) if name and place not in {*places, *table.repeats}]
    weight = [table.place_of("weight")] if table.has("weight") else others if len(others) == 1 else []
    notes += [
        f"Column {table.columns[place]!r} of {table.title} is not used." for place in others if place not in weight
    ]
    return places + weight


def _split_at_spaces(table: Table) -> None:
    """Published edge lists are mostly separated by spaces."""
    cells = rf"regexp_extract({table.text(0)}, '(\S*)\s*(\S*)\s*(.*)', ['c0', 'c1', 'c2'])"
    table.query(f"CREATE OR REPLACE TABLE {table.name} AS SELECT unnest({cells}) FROM {table.name}")
    table.types = ["VARCHAR"] * 3


def _rows_above_edges(table: Table, names_a_node: np.ndarray, notes: list[str]) -> int:
    """A header, or a title, is a leading row that names no node. Sets the table's header."""
    rows = table.top_rows()
    above = int(names_a_node[: len(rows)].argmax())
    skipped = [row for row in rows[:above] if row[1] and not row[0].startswith(("#", "%"))]
    if len(skipped) > 1 or any(row[0][:1].isdigit() for row in skipped):
        # These are more likely edges between unknown nodes, which the caller then reports.
        above, skipped = rows.index(skipped[0]), []
    elif skipped:
        notes.append(
            f"The row {', '.join(filter(None, skipped[0]))!r} of {table.title} names no node, so it is the header."
        )
    header = skipped[-1] if skipped else [str(place + 1) if cell else "" for place, cell in enumerate(rows[above])]
    table.start_below(above, header)
    return above
