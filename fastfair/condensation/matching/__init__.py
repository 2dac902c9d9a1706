"""Gradient matching: GCond, DosCond, and GCARe on either."""

from fastfair.condensation.matching.method import DosCond, GCond

__all__ = ["DosCond", "GCond"]
