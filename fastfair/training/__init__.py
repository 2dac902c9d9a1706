"""Node classifiers, which share one training loop."""

from fastfair.training.guide import GUIDE
from fastfair.training.vanilla import Vanilla

__all__ = ["GUIDE", "Vanilla"]
