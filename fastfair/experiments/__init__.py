"""Methods side by side, and the papers' experiments as data."""

from fastfair.experiments.presets import classifier, preset, similarity_preset, title_of, usual_budget

__all__ = ["classifier", "preset", "similarity_preset", "title_of", "usual_budget"]
