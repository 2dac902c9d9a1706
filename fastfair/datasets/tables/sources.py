"""Turns a file, a sheet or standard input into what DuckDB reads."""

import bz2
import gzip
import hashlib
import lzma
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

MAX_FILE_BYTES = 64 * 10**9
#: The last line of a copy. DuckDB drops all that follows an unclosed quote, and would drop this too.
END = "\ufffe"
WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}


@dataclass(frozen=True)
class Dialect:
    """What cannot always be told from a file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


def local_file(source: Any, scratch: Path) -> Path:
    """The file, or a copy of standard input or of a pipe."""
    path = Path(source).expanduser()
    if str(source) == "-" or path.is_fifo():
        with (
            (scratch / "input").open("wb") as copy,
            sys.stdin.buffer if str(source) == "-" else path.open("rb") as pipe,
        ):
            shutil.copyfileobj(pipe, copy)
        return scratch / "input"
    if not path.is_file():
        raise ValueError("there is no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it has {path.stat().st_size / 1e9:,.0f} GB, but the limit is {MAX_FILE_BYTES / 1e9:.0f} GB")
    return path


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def copy_text(path: Path, encoding: str | None, target: Path) -> bool:
    """In UTF-8 with plain line ends. Returns whether it holds quotes, and so was given an `END`."""
    opener, quoted = _OPENERS.get(path.suffix.lower(), open), False
    try:
        with opener(path, "rt", encoding=encoding or "utf-8") as text, target.open("w", encoding="utf-8") as copy:
            while block := text.read(2**22):
                quoted |= '"' in block
                copy.write(block)
            copy.write(f"\n{END}\n" if quoted else "")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"it cannot be decoded: {error}. Pass --encoding, such as cp1252 or utf-16.") from None
    except (EOFError, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise ValueError(f"it cannot be unpacked: {error}") from None
    return quoted


def copy_sheet(path: Path, sheet: str | None, wanted: Sequence[str], target: Path) -> None:
    """As CSV. With no sheet named, it takes the only one that has the wanted columns."""
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="calamine")
    except CalamineError as error:
        raise ValueError(f"it cannot be read as a workbook: {error}") from None
    if sheet is None:
        filled = [name for name, cells in sheets.items() if cells.size]
        names = {name.casefold() for name in wanted}
        rows = {name: sheets[name].head(50).astype(str).to_numpy() for name in filled}
        fitting = [name for name in filled if any(names <= {c.strip().casefold() for c in row} for row in rows[name])]
        chosen = fitting or filled
    else:
        chosen = [name for name in sheets if name.casefold() == str(sheet).casefold()]
    if len(chosen) != 1:
        raise ValueError(f"pass --sheet with one of its sheets: {', '.join(map(repr, sheets))}")
    sheets[chosen[0]].to_csv(target, header=False, index=False)
