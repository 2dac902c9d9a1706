from typing import Any

from fastfair.methods.classifier import Classifier, train_on_labels
from fastfair.training.loop import Trainer
from fastfair.training.task import Task


class Vanilla(Classifier):
    """The plain backbone with a linear head, trained on cross-entropy and kept at its lowest validation loss."""

    def _train(self, network: Any, task: Task, trainer: Trainer) -> None:
        train_on_labels(network.predictor, task, trainer, self.epochs, keep_best=True)
