"""Named data sets, users' own tables, and the form in which the methods take any graph."""

from typing import TYPE_CHECKING, Any

from fastfair.datasets.catalog import NAMES, load
from fastfair.datasets.groups import degree_groups
from fastfair.datasets.synthetic import synthetic

if TYPE_CHECKING:
    from fastfair.datasets.tables.read import read

__all__ = ["NAMES", "degree_groups", "load", "read", "synthetic"]


def __getattr__(name: str) -> Any:
    """DuckDB loads only when a table is read."""
    if name != "read":
        raise AttributeError(f"module 'fastfair.datasets' has no attribute {name!r}")
    from fastfair.datasets.tables.read import read

    return read
