"""Node classifiers, which share one training loop."""

from fastfair.training.classifier import Classifier
from fastfair.training.fair_classifier import FairClassifier
from fastfair.training.fairgnn import FairGNN
from fastfair.training.guide import GUIDE
from fastfair.training.inform import InFoRM
from fastfair.training.nifty import NIFTY
from fastfair.training.pfr import PFR
from fastfair.training.vanilla import Vanilla

METHODS: dict[str, type[Classifier]] = {
    "vanilla": Vanilla,
    "fairgnn": FairGNN,
    "nifty": NIFTY,
    "pfr": PFR,
    "inform": InFoRM,
    "guide": GUIDE,
    "fair": FairClassifier,
}

__all__ = ["GUIDE", "METHODS", "NIFTY", "PFR", "Classifier", "FairClassifier", "FairGNN", "InFoRM", "Vanilla"]
