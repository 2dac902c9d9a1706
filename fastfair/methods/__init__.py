"""The classifiers. Each has a file or a folder, and registers itself in `METHODS`."""

from fastfair.methods.classifier import METHODS, Classifier
from fastfair.methods.fair import FairClassifier
from fastfair.methods.fairgb import FairGB
from fastfair.methods.fairgnn import FairGNN
from fastfair.methods.graphgini import GraphGini
from fastfair.methods.guide import GUIDE
from fastfair.methods.inform import InFoRM
from fastfair.methods.nifty import NIFTY
from fastfair.methods.pfr import PFR
from fastfair.methods.smoothing import Smoothing
from fastfair.methods.vanilla import Vanilla

__all__ = [
    "GUIDE",
    "METHODS",
    "NIFTY",
    "PFR",
    "Classifier",
    "FairClassifier",
    "FairGB",
    "FairGNN",
    "GraphGini",
    "InFoRM",
    "Smoothing",
    "Vanilla",
]
