"""Named data sets, users' own tables, and the one place where a `Data` is checked."""

from typing import TYPE_CHECKING, Any

from fastfair.datasets.catalog import NAMES, canonical_name, load  # noqa: F401
from fastfair.datasets.groups import degree_groups
from fastfair.datasets.synthetic import synthetic

if TYPE_CHECKING:
    from fastfair.datasets.tables.read import read, read_fields, read_scores  # noqa: F401

__all__ = ["NAMES", "degree_groups", "load", "read", "synthetic"]


def __getattr__(name: str) -> Any:
    """DuckDB loads only when a table is read."""
    if name not in ("read", "read_fields", "read_scores"):
        raise AttributeError(f"module 'fastfair.datasets' has no attribute {name!r}")
    from fastfair.datasets.tables import read

    return getattr(read, name)
