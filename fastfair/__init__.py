"""Fast, exact fairness for graph neural networks.

Each name is imported on first use, so the ops need only torch and the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastfair import datasets as datasets
    from fastfair import experiments as experiments
    from fastfair import metrics as metrics
    from fastfair import nn as nn
    from fastfair import ops as ops
    from fastfair import reference as reference
    from fastfair.condensation import Condenser as Condenser
    from fastfair.condensation import rank_agreement as rank_agreement
    from fastfair.condensation.condense import condense as condense
    from fastfair.condensation.evaluate import evaluate as evaluate
    from fastfair.experiments.compare import compare as compare
    from fastfair.experiments.comparison import Comparison as Comparison
    from fastfair.experiments.trade_off import trade_off as trade_off
    from fastfair.groups import Groups as Groups
    from fastfair.methods import GUIDE as GUIDE
    from fastfair.methods import NIFTY as NIFTY
    from fastfair.methods import PFR as PFR
    from fastfair.methods import Classifier as Classifier
    from fastfair.methods import FairClassifier as FairClassifier
    from fastfair.methods import FairGB as FairGB
    from fastfair.methods import FairGNN as FairGNN
    from fastfair.methods import GraphGini as GraphGini
    from fastfair.methods import InFoRM as InFoRM
    from fastfair.methods import Smoothing as Smoothing
    from fastfair.methods import Vanilla as Vanilla
    from fastfair.metrics import Metric as Metric
    from fastfair.report import Report as Report
    from fastfair.report.audit import audit as audit
    from fastfair.saving import load as load
    from fastfair.saving import save as save
    from fastfair.similarity import Similarity as Similarity
    from fastfair.training.task import Task as Task

__version__ = "0.2.0"

_PACKAGES = ("datasets", "experiments", "metrics", "nn", "ops", "reference")
_HOMES = {
    **dict.fromkeys(("GUIDE", "NIFTY", "PFR", "FairClassifier", "FairGB", "FairGNN"), "methods"),
    **dict.fromkeys(("GraphGini", "InFoRM", "Smoothing", "Vanilla"), "methods"),
    "Classifier": "methods",
    "Condenser": "condensation",
    "Groups": "groups",
    "Metric": "metrics",
    "Task": "training.task",
    "Report": "report",
    "Similarity": "similarity",
    "audit": "report",
    "compare": "experiments.compare",
    "Comparison": "experiments.comparison",
    "condense": "condensation",
    "evaluate": "condensation",
    "rank_agreement": "condensation",
    "load": "saving",
    "save": "saving",
    "trade_off": "experiments.trade_off",
}
__all__ = [*_PACKAGES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"fastfair.{name}")
    if name in _HOMES:
        return getattr(import_module(f"fastfair.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'fastfair' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
