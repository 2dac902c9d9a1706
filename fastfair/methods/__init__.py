"""Node classifiers, which share one training loop."""

from fastfair.methods.classifier import Classifier
from fastfair.methods.fair_classifier import FairClassifier
from fastfair.methods.fairgnn import FairGNN
from fastfair.methods.guide import GUIDE
from fastfair.methods.inform import InFoRM
from fastfair.methods.nifty import NIFTY
from fastfair.methods.pfr import PFR
from fastfair.methods.vanilla import Vanilla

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
