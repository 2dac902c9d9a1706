from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module, ModuleList, ReLU, Sequential
from torch.nn.utils import parametrizations, parametrize

from fastfair._runtime import checks
from fastfair.methods.classifier import Classifier
from fastfair.methods.perturbation import Perturbation
from fastfair.nn.backbones import Backbone
from fastfair.training.loop import Trainer
from fastfair.training.task import Task


@dataclass(eq=False, repr=False)
class NIFTY(Classifier, name="nifty"):
    """Predictions that withstand noise and a change of group (Agarwal et al., UAI 2021).

    Each epoch draws two views with dropped edges and noisy features, and flips the group's columns in one. The
    built-in backbones' linear layers are spectrally normalised, and your own module is left as it is.

        loss = (1 − weight) · their cross-entropy + weight · a Siamese cosine loss

    Args:
        weight: The share of the Siamese loss.
        {common}

    Example:
        >>> data = ff.datasets.synthetic(200)
        >>> ff.NIFTY(epochs=20).fit(data).predict(data).shape
        torch.Size([200])
    """

    backbone: str | Module = "gcn"
    weight: float = 0.5
    epochs: int = 3000
    seed: int = 0

    def _new_backbone(self, in_channels: int) -> Backbone:
        backbone = super()._new_backbone(in_channels)
        for layer in list(backbone.modules()) if isinstance(self.backbone, str) else ():
            if isinstance(layer, Linear):
                parametrizations.spectral_norm(layer)
        return backbone

    def _train(self, network: Any, task: Task, trainer: Trainer) -> None:
        weight = checks.share("weight", self.weight)
        predictor, width = network.predictor, network.predictor.head.in_features
        guesser = Sequential(Linear(width, width), ReLU(), Linear(width, width)).to(task.device)
        perturbation = Perturbation(task.graph, task.groups.index, task.train)
        clean = task.graph.at(task.labelled)

        def objective() -> tuple[Tensor, Tensor]:
            with parametrize.cached():
                views = [predictor.backbone(perturbation.view(flipped)) for flipped in (False, True)]
                entropy = sum(task.training_loss(predictor.head(view)) for view in views) / 2
                with torch.no_grad():
                    validation = task.loss(predictor.eval()(clean))[1]
                    predictor.train()
            return (1 - weight) * entropy + weight * _disagreement(torch.stack(views), guesser), validation

        trainer.run("backbone", ModuleList([predictor, guesser]), objective, self.epochs)
        self.fairness_weights = {"weight": weight}


def _disagreement(views: Tensor, guesser: Module) -> Tensor:
    """1 − the mean cosine between each view's guess at the other and that other, whose gradient is stopped."""
    # Uncentred, a large bias alone would make all cosines 1.
    views = views - views.mean((0, 1))
    guesses, targets = guesser(views), views.detach().flip(0)
    lengths = (guesses.square().sum(2) * targets.square().sum(2)).clamp_min(1e-16).rsqrt()
    return 1 - ((guesses * targets).sum(2) * lengths).mean()
