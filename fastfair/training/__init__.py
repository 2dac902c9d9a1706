"""Node classifiers, which share one training loop."""

from fastfair.training.classifier import Classifier
from fastfair.training.guide import GUIDE
from fastfair.training.vanilla import Vanilla

METHODS: dict[str, type[Classifier]] = {"guide": GUIDE, "vanilla": Vanilla}

__all__ = ["GUIDE", "METHODS", "Vanilla"]
