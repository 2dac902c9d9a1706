"""Condenses a graph to a few nodes, and evaluates the result."""

from fastfair.condensation.condense import condense
from fastfair.condensation.evaluate import evaluate

__all__ = ["condense", "evaluate"]
