from dataclasses import dataclass
from typing import Any

from torch.nn import Module

from fastfair.methods.classifier import Regressing, train_on_labels
from fastfair.training.loop import Trainer
from fastfair.training.task import Task


@dataclass(eq=False, repr=False)
class Vanilla(Regressing, name="vanilla"):
    """The plain backbone with a linear head, kept at its lowest validation loss.

    Args:
        {common}

    Example:
        >>> data = ff.datasets.synthetic(200)
        >>> ff.Vanilla(epochs=20).fit(data).predict(data).shape
        torch.Size([200])
    """

    backbone: str | Module = "gcn"
    epochs: int = 3000
    seed: int = 0

    def _train(self, network: Any, task: Task, trainer: Trainer) -> None:
        train_on_labels(network.predictor, task, trainer, self.epochs)
