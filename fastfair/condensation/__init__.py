"""Condenses a graph to a few nodes, and evaluates the result. Each condenser registers itself in `CONDENSERS`."""

from fastfair.condensation import cgc, direct, matching, subset  # noqa: F401
from fastfair.condensation.condense import condense
from fastfair.condensation.condenser import CONDENSERS, Condenser
from fastfair.condensation.evaluate import evaluate
from fastfair.condensation.ranking import rank_agreement

__all__ = ["CONDENSERS", "Condenser", "condense", "evaluate", "rank_agreement"]
