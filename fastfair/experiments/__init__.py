"""The papers' experiments, as data."""

from fastfair.experiments.presets import preset

__all__ = ["preset"]
