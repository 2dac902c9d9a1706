from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, ModuleList

from fastfair._runtime import checks
from fastfair.methods.classifier import Classifier
from fastfair.methods.network import Predictor, Sizes
from fastfair.metrics.scores import log_probabilities
from fastfair.nn import GroupAdversary
from fastfair.nn.backbones import GCN
from fastfair.ops.group_unfairness import count_groups, require_two_groups
from fastfair.training.loop import Trainer
from fastfair.training.task import Task


class FairGNN(Classifier):
    """Statistical parity when groups are partly unknown (Dai and Wang, WSDM 2021).

    A GCN estimates the missing groups. The loss is cross-entropy + α · |cov(group, prediction)| − β · (the loss of a
    linear adversary that predicts the group from the embeddings). Other settings: see `Classifier`.
    """

    setting_names = (*Classifier.setting_names, "alpha", "beta")

    def __init__(
        self,
        backbone: str | Module = "gcn",
        alpha: float = 4.0,
        beta: float = 1.0,
        epochs: int = 3000,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        super().__init__(backbone, epochs, seed, **settings)
        self.alpha, self.beta = checks.non_negative("alpha", alpha), checks.non_negative("beta", beta)

    def _train(self, network: Any, task: Task, trainer: Trainer) -> None:
        predictor, groups = network.predictor, count_groups(task.group)
        require_two_groups(task.group, "nodes", "FairGNN needs two")
        group = self._completed_groups(task, groups, trainer)
        adversary = GroupAdversary(predictor.head.in_features, groups).to(self.device)
        member = torch.nn.functional.one_hot(group, groups).T.to(task.graph.x.dtype)
        contrast = (member - member.mean(1, keepdim=True)) / len(group)

        def covariance(logits: Tensor) -> Tensor:
            probabilities = logits.sigmoid() if logits.dim() == 1 else logits.softmax(1)
            return self.alpha * (contrast @ probabilities).abs().mean()

        def objective() -> tuple[Tensor, Tensor]:
            if not predictor.training:
                return task.penalized(predictor(task.graph), covariance)
            embeddings = predictor.backbone(task.graph)
            train, validation = task.penalized(predictor.head(embeddings), covariance)
            # Its gradient is reversed, so its value is no part of the loss that falls.
            contest = self.beta * adversary(embeddings, group)
            return train + (contest - contest.detach()), validation

        both = ModuleList([predictor, adversary])
        trainer.run("backbone", both, predictor.validated(objective), self.epochs, keep_from=0)
        self.fairness_weights = {"alpha": self.alpha, "beta": self.beta}

    def _completed_groups(self, task: Task, groups: int, trainer: Trainer) -> Tensor:
        known = (task.group >= 0).nonzero()[:, 0]
        if len(known) == len(task.group):
            return task.group
        sizes = Sizes(task.graph.x.shape[1], self.hidden_channels, groups)
        estimator = Predictor(GCN(sizes.features, sizes.embedding), sizes).to(self.device)
        graph, truth = task.graph.at(known), task.group[known]

        def objective() -> tuple[Tensor, Tensor]:
            loss = torch.nn.functional.nll_loss(log_probabilities(estimator(graph)), truth)
            return loss, loss.detach()

        trainer.run("group estimator", estimator, objective, self.epochs, keep_from=None)
        with torch.no_grad():
            return task.group.where(task.group >= 0, log_probabilities(estimator(task.graph)).argmax(1))
