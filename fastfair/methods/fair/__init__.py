"""fastfair's own classifier: a strong teacher, and a fair step that is solved under constraints."""

from fastfair.methods.fair.classifier import FairClassifier

__all__ = ["FairClassifier"]
