from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, ModuleList

from fastfair._runtime import checks
from fastfair.groups import require_two_groups
from fastfair.methods.classifier import Classifier
from fastfair.metrics.scores import log_probabilities
from fastfair.nn import GroupAdversary
from fastfair.nn.backbones import BACKBONES
from fastfair.nn.parity import membership
from fastfair.nn.predictor import Predictor, Sizes
from fastfair.training.loop import Trainer, validated
from fastfair.training.task import Task


@dataclass(eq=False, repr=False)
class FairGNN(Classifier, name="fairgnn"):
    """Statistical parity when groups are partly unknown (Dai and Wang, WSDM 2021). A GCN estimates the missing ones.

        loss = cross-entropy + α · |cov(group, prediction)| − β · (a linear adversary's loss on the embeddings)

    Args:
        alpha: α.
        beta: β.
        {common}

    Example:
        >>> data = ff.datasets.synthetic(200)
        >>> ff.FairGNN(epochs=20).fit(data).predict(data).shape
        torch.Size([200])
    """

    backbone: str | Module = "gcn"
    alpha: float = 4.0
    beta: float = 1.0
    epochs: int = 3000
    seed: int = 0

    def _train(self, network: Any, task: Task, trainer: Trainer) -> None:
        alpha, beta = checks.non_negative("alpha", self.alpha), checks.non_negative("beta", self.beta)
        predictor, groups = network.predictor, len(task.groups)
        require_two_groups(task.groups.index, "nodes", "FairGNN needs two")
        group = self._completed_groups(task, groups, trainer)
        adversary = GroupAdversary(predictor.head.in_features, groups).to(task.device)
        member = membership(group, groups, task.graph.x.dtype)
        contrast = (member - member.mean(1, keepdim=True)) / len(group)

        def covariance(logits: Tensor) -> Tensor:
            probabilities = logits.sigmoid() if logits.dim() == 1 else logits.softmax(1)
            return alpha * (contrast @ probabilities).abs().mean()

        def objective() -> tuple[Tensor, Tensor]:
            if not predictor.training:
                return task.penalized(predictor(task.graph), covariance)
            embeddings = predictor.backbone(task.graph)
            train, validation = task.penalized(predictor.head(embeddings), covariance)
            # Its gradient is reversed, so its value is no part of the loss that falls.
            contest = beta * adversary(embeddings, group)
            return train + (contest - contest.detach()), validation

        both = ModuleList([predictor, adversary])
        trainer.run("backbone", both, validated(predictor, objective, predictor.backbone.modeless), self.epochs)
        self.fairness_weights = {"alpha": alpha, "beta": beta}

    def _completed_groups(self, task: Task, groups: int, trainer: Trainer) -> Tensor:
        known = (task.groups.index >= 0).nonzero()[:, 0]
        if len(known) == len(task.groups.index):
            return task.groups.index
        sizes = Sizes(task.graph.x.shape[1], self.hidden_channels, groups)
        estimator = Predictor(BACKBONES["gcn"](sizes[:2], 0), sizes).to(task.device)
        graph, truth = task.graph.at(known), task.groups.index[known]

        def objective() -> tuple[Tensor, Tensor]:
            loss = torch.nn.functional.nll_loss(log_probabilities(estimator(graph)), truth)
            return loss, loss.detach()

        trainer.run("group estimator", estimator, objective, self.epochs, keep_from=None)
        with torch.no_grad():
            return task.groups.index.where(task.groups.index >= 0, log_probabilities(estimator(task.graph)).argmax(1))
