"""Named data sets, and the form in which the methods take any graph."""

from fastfair.datasets.catalog import NAMES, load
from fastfair.datasets.groups import degree_groups
from fastfair.datasets.synthetic import synthetic

__all__ = ["NAMES", "degree_groups", "load", "synthetic"]
