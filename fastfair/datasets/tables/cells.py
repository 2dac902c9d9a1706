"""A column's cells as numbers, or as categories."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastfair.datasets.tables.table import Table, folded

# Among numbers these mean that there is none. Among text they are names like any other.
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
_NUMERIC_TYPES = re.compile(r"DOUBLE|FLOAT|DECIMAL.*|U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?")
_ONLY_DECIMAL_COMMA = r"[+-]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|\d+,\d+[eE][+-]?\d+|\d{1,3}(\.\d{3})+,\d+)"
# What someone wrote as a number, whether or not it can be read as one.
_LOOKS_NUMERIC = r"(?i)[+−(-]?[$€£]?\s?([\d.,' \x{a0}\x{202f}]*\d[.,]?(e[+-]?\d+)?|inf|infinity)\s?[%$€£)]?"


class Numbers:
    """Reads a table's numbers. Unless it is told, the decimal mark is a comma only if a cell can mean nothing else."""

    def __init__(self, table: Table, places: Iterable[int]) -> None:
        self.table, self.decimal = table, table.dialect.decimal
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', but is {self.decimal!r}")
        if self.decimal is None:
            tests = [
                f"contains(c{place}, ',') AND regexp_full_match({table.text(place)}, '{_ONLY_DECIMAL_COMMA}')"
                for place in places
                if table.types[place] == "VARCHAR"
            ]
            if any(table.query(f"SELECT 1 FROM {table.name} WHERE {test} LIMIT 1") for test in tests):
                self.decimal = ","

    def is_numeric(self, place: int) -> bool:
        """Whether at least half of the column's values look like numbers. The others are then errors, not text."""
        if _NUMERIC_TYPES.fullmatch(self.table.types[place]):
            return True
        text, pattern = self.table.text(place), _LOOKS_NUMERIC.replace("'", "''")
        cast = f"TRY_CAST(c{place}::VARCHAR AS DOUBLE)"
        looks = f"CASE WHEN {cast} IS NULL THEN regexp_full_match({text}, '{pattern}') ELSE true END"
        share = self.table.query(
            f"SELECT avg(({looks})::INT) FROM {self.table.name} WHERE lower({text}) NOT IN {_MISSING}"
        )
        return share[0][0] is None or share[0][0] >= 0.5

    def read(self, place: int, advice: str = "") -> np.ndarray:
        """NaN where a value is missing."""
        table, text = self.table, self.table.text(place)
        if _NUMERIC_TYPES.fullmatch(table.types[place]):
            values = table.array(f"coalesce(c{place}::DOUBLE, 'nan')")
        else:
            values = table.array(f"coalesce({self._cast(text)}, 'nan')")
        if np.isnan(values).any() and not _NUMERIC_TYPES.fullmatch(table.types[place]):
            mark = f"with the decimal mark {self.decimal or '.'!r}"
            cause = f"is not a number {mark}. If it has another, or separates thousands, pass --decimal{advice}."
            table.refuse(f"{self._cast(text)} IS NULL AND lower({text}) NOT IN {_MISSING}", cause, place)
        if (too_large := np.abs(values) > np.finfo(np.float32).max).any():
            table.fail_at(int(too_large.argmax()), "is infinite, or too large to compute with", place)
        return values

    def _cast(self, text: str) -> str:
        text = f"replace({text}, '−', '-')"
        if self.decimal is None:
            return f"TRY_CAST({text} AS DOUBLE)"
        other = "." if self.decimal == "," else ","
        # The other mark is allowed only between thousands, and only once the user has named the decimal mark.
        grouped = rf"[+-]?[1-9]\d{{0,2}}([{other} \x{{a0}}\x{{202f}}]\d{{3}})+([{self.decimal}]\d*)?"
        if self.table.dialect.decimal:
            ungrouped = rf"regexp_replace({text}, '[{other} \x{{a0}}\x{{202f}}]', '', 'g')"
            text = f"CASE WHEN regexp_full_match({text}, '{grouped}') THEN {ungrouped} ELSE {text} END"
        return f"TRY_CAST(replace(replace({text}, '{other}', 'x'), ',', '.') AS DOUBLE)"


class Categories(NamedTuple):
    #: For each row, its category's place in `names`, or −1 if the cell is empty.
    codes: np.ndarray
    names: list[str]


def category_key(name: object) -> str:
    """Spellings that differ only in case, spacing, a final full stop or a trailing .0 are one category."""
    return re.sub(r"^([+-]?\d+)[.,]0+$", r"\1", folded(name).removesuffix("."))


def categories(table: Table, place: int) -> Categories:
    """In order of name, with numbers by value. Each goes by its most common spelling."""
    spelled, spellings = pd.factorize(table.array(table.text(place)), sort=True)
    keys = list(map(category_key, spellings))
    common: dict[str, str] = {}
    for index in np.argsort(-np.bincount(spelled), kind="stable"):
        common.setdefault(keys[index], spellings[index])
    ordered = sorted(filter(None, common), key=_in_order)
    numeric = [key for key in ordered if _in_order(key)[0] < np.inf]
    if numeric and set(ordered) - set(numeric) <= set(_MISSING):
        ordered = numeric
    number = {key: code for code, key in enumerate(ordered)}
    return Categories(np.array([number.get(key, -1) for key in keys])[spelled], [common[key] for key in ordered])


def _in_order(key: str) -> tuple[float, str]:
    return float(key.replace(",", ".")) if re.fullmatch(r"[+-]?\d+([.,]\d+)?", key) else np.inf, key
