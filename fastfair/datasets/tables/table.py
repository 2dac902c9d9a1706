"""One table, read by DuckDB with every cell of a text file kept as text."""

from __future__ import annotations

import difflib
import glob
import os
import tempfile
import unicodedata
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import duckdb
import numpy as np
import pandas as pd

from fastfair.datasets.tables import sources
from fastfair.datasets.tables.sources import Dialect

#: How many rows may stand above the header.
MOST_TITLE_ROWS = 50

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
# A cell that no file holds, so that an empty cell stays '' and only a row that is too short gives NULL.
_NEVER = "\uffff"
_BLANKS = " \t\r\n\u00a0"
_names = (f"table_{number}" for number in count())


def connect() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    return database.execute("SET enable_progress_bar = false")


def folded(name: object) -> str:
    """The form in which the names of columns and categories are compared."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


class Table:
    """Columns are known by their place. Blank rows are left out, and rows are numbered from the first of data."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        source: Source,
        role: str,
        dialect: Dialect,
        wanted: Sequence[str] = (),
    ) -> None:
        self.database, self.name, self.dialect, self.role = database, next(_names), dialect, role
        self.title = f"the {role} DataFrame" if isinstance(source, pd.DataFrame) else str(source)
        self.sha256: str | None = None
        #: The places of columns that repeat an earlier one, in name and in values.
        self.repeats: set[int] = set()
        self._has_end = False
        try:
            with tempfile.TemporaryDirectory() as scratch:
                relation, header = self._open(source, Path(scratch), wanted)
                self.types = [str(kind) for kind in relation.types]
                renamed = (f"#{place + 1} AS c{place}" for place in range(len(self.types)))
                relation.project(", ".join(renamed)).create(self.name)
        except ValueError as error:
            self.fail(str(error))
        except duckdb.Error as error:
            lines = str(error).partition("Possible")[0].partition("The search space")[0].splitlines()
            cause = ". ".join(line.strip(". ")[:200] for line in lines[:3] if line.strip() and "sniffing" not in line)
            self.fail(f"it cannot be read. {cause}. Check that every quote is closed, or pass --separator.")
        #: The columns' names, or None while a text file's header has not been found.
        self.header: list[str] | None = header
        self.is_text = header is None
        if self._has_end and not self.query(f"DELETE FROM {self.name} WHERE c0 = '{sources.END}'")[0][0]:
            self.fail(f"a quote that opens near line {len(self) + 1:,} is never closed")
        if self.is_text:
            cells = ", ".join(f"c{place}" for place in range(len(self.types)))
            blank = f"unicode(c0) IN (-1, 9, 10, 13, 32, 160) AND trim(concat({cells}), '{_BLANKS}') = ''"
            self.query(f"DELETE FROM {self.name} WHERE {blank}")
        if not len(self):
            self.fail("it has no rows")

    def _open(
        self, source: Source, scratch: Path, wanted: Sequence[str]
    ) -> tuple[duckdb.DuckDBPyRelation, list[str] | None]:
        if isinstance(source, pd.DataFrame):
            frame = source.reset_index(drop=source.index.name is None or source.index.name in source.columns)
            numbered = frame.set_axis(map(str, range(frame.shape[1])), axis=1)
            return self.database.from_df(numbered), list(map(str, frame.columns))
        path, copy, separator = sources.local_file(source, scratch), scratch / "table", self.dialect.separator
        self.sha256 = sources.checksum(path)
        if path.suffix.lower() in sources.PARQUET:
            relation = self.database.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False)
            return relation, relation.columns
        if path.suffix.lower() in sources.WORKBOOKS:
            sources.copy_sheet(path, self.dialect.sheet, wanted, copy)
            separator = ","
        else:
            self._has_end = sources.copy_text(path, self.dialect.encoding, copy)
        options = {"nullstr": _NEVER, "quote": '"', "escape": '"', "comment": ""}
        options |= {"sep": "\t" if separator in ("tab", r"\t") else separator} if separator else {}
        literals = ", ".join(f"{name} = {duckdb.ConstantExpression(value)}" for name, value in options.items())
        raw = "header = false, all_varchar = true, null_padding = true, parallel = false"
        exact = duckdb.ConstantExpression(glob.escape(str(copy)))
        return self.database.sql(f"FROM read_csv({exact}, {raw}, {literals}, hive_partitioning = false)"), None

    def provenance(self) -> dict[str, Any]:
        return {"role": self.role, "name": self.title, "sha256": self.sha256, "rows": len(self)}

    def __len__(self) -> int:
        return self.query(f"SELECT count(*) FROM {self.name}")[0][0]

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self.database.execute(sql).fetchall()

    def array(self, expression: str) -> np.ndarray:
        """An expression's value in each row. It must not be NULL."""
        return self.database.execute(f"SELECT {expression} AS value FROM {self.name}").fetchnumpy()["value"]

    def text(self, place: int) -> str:
        """SQL for a column as trimmed text, which is '' where it is empty."""
        if self.types[place] in ("DOUBLE", "FLOAT"):
            # pandas turns whole numbers into floats wherever one is missing.
            return rf"coalesce(nullif(regexp_replace(c{place}::VARCHAR, '\.0$', ''), 'nan'), '')"
        return f"coalesce(nfc_normalize(trim(c{place}::VARCHAR, '{_BLANKS}')), '')"

    def top_rows(self) -> list[list[str]]:
        cells = ", ".join(map(self.text, range(len(self.types))))
        return [list(row) for row in self.query(f"SELECT {cells} FROM {self.name} LIMIT {MOST_TITLE_ROWS + 1}")]

    def start_below(self, rows: int, header: list[str]) -> None:
        """Drops the rows above the data, and checks that the others are as long as the header."""
        self.query(f"DELETE FROM {self.name} WHERE rowid IN (SELECT rowid FROM {self.name} LIMIT {rows})")
        while len(header) > 1 and not header[-1]:
            header = header[:-1]
        self.header, width = header, len(header)
        if not len(self):
            self.fail("it has no rows below its header")
        if width == 1 and any(separator in header[0] for separator in ",;\t|"):
            self.fail(f"its columns could not be told apart in {header[0]!r}. Name the separator with --separator.")
        self.refuse(f"c{width - 1} IS NULL", f"it has fewer than {width} cells")
        for place in range(width, len(self.types)):
            self.refuse(f"{self.text(place)} != ''", f"it has more than {width} cells. Is a separator left unquoted?")

    def name_columns(self, names: list[str]) -> None:
        """For a file that has no header."""
        if not self.is_text:
            self.fail("its columns have names already, so leave out --columns")
        if len(names) > len(self.types):
            self.fail(f"--columns gives {len(names)} names, but it has {len(self.types)} columns")
        rows = self.top_rows()
        # A title has a single cell.
        above = next((place for place, row in enumerate(rows) if any(row[1:])), 0)
        if list(map(folded, rows[above][: len(names)])) == list(map(folded, names)):
            above += 1
        self.start_below(above, names)

    def find_header(self, wanted: Sequence[str], required: bool = False) -> None:
        """The header is the first row that names most of these columns, and failing that the first of the fullest."""
        if self.header is None:
            rows, names = self.top_rows(), set(map(folded, wanted))
            best = max(rows, key=lambda row: (len(names & set(map(folded, row))), sum(map(bool, row)) > len(row) // 2))
            self.start_below(rows.index(best) + 1, best)
            if required and wanted and not any(map(self.has, wanted)):
                self.place_of(wanted[0], " If the file has no header, name its columns with --columns.")
        for place, name in enumerate(self.columns):
            if name and (first := self.place_of(name)) != place:
                if self.query(f"SELECT 1 FROM {self.name} WHERE {self.text(first)} != {self.text(place)} LIMIT 1"):
                    self.fail(f"two columns are named {folded(name)!r}, and their values differ")
                self.repeats.add(place)

    @property
    def columns(self) -> list[str]:
        assert self.header is not None
        return self.header

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.columns)

    def place_of(self, name: str, advice: str = "") -> int:
        names = list(map(folded, self.columns))
        if folded(name) not in names:
            nearest = difflib.get_close_matches(folded(name), names, n=1, cutoff=0)[0]
            listed = ", ".join(self.columns[:12]) + (", ..." if len(names) > 12 else "")
            hint = "If it has more than that one, pass --separator." if len(names) == 1 else f"It has: {listed}."
            self.fail(
                f"there is no column {name!r}. Did you mean {self.columns[names.index(nearest)]!r}? {hint}{advice}"
            )
        return names.index(folded(name))

    def refuse(self, condition: str, cause: str, place: int | None = None) -> None:
        """Fails at the first row that meets an SQL condition."""
        if self.query(f"SELECT 1 FROM {self.name} WHERE {condition} LIMIT 1"):
            self.fail_at(int(self.array(f"coalesce({condition}, false)").argmax()), cause, place)

    def fail_at(self, row: int, cause: str, place: int | None = None) -> NoReturn:
        """With a column's place, `cause` follows the cell's value."""
        if place is None:
            raise ValueError(f"{self.title}, data row {row + 1}: {cause}")
        value = self.query(f"SELECT {self.text(place)} FROM {self.name} LIMIT 1 OFFSET {row}")[0][0]
        raise ValueError(f"{self.title}, data row {row + 1}, column {self.columns[place]!r}: {value[:80]!r} {cause}")

    def fail(self, cause: str) -> NoReturn:
        raise ValueError(f"{self.title}: {cause}")
