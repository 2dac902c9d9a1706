"""Fast, exact fairness for graph neural networks.

Each name is imported on first use, so the ops need only torch and the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastfair import datasets as datasets
    from fastfair import nn as nn
    from fastfair import ops as ops
    from fastfair import reference as reference
    from fastfair.condensation.condense import condense as condense
    from fastfair.condensation.evaluate import evaluate as evaluate
    from fastfair.experiments.trade_off import trade_off as trade_off
    from fastfair.methods import GUIDE as GUIDE
    from fastfair.methods import NIFTY as NIFTY
    from fastfair.methods import PFR as PFR
    from fastfair.methods import FairClassifier as FairClassifier
    from fastfair.methods import FairGNN as FairGNN
    from fastfair.methods import InFoRM as InFoRM
    from fastfair.methods import Vanilla as Vanilla
    from fastfair.report import Report as Report
    from fastfair.report.audit import audit as audit
    from fastfair.saving import load as load
    from fastfair.saving import save as save
    from fastfair.similarity import Similarity as Similarity

__version__ = "0.1.0"

_PACKAGES = ("datasets", "experiments", "nn", "ops", "reference")
_HOMES = {
    **dict.fromkeys(("GUIDE", "NIFTY", "PFR", "FairClassifier", "FairGNN", "InFoRM", "Vanilla"), "methods"),
    "Report": "report",
    "Similarity": "similarity",
    "audit": "report",
    "condense": "condensation",
    "evaluate": "condensation",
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
