from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn import Module

from fastfair import ops
from fastfair._runtime import checks
from fastfair.methods.classifier import Regressing
from fastfair.nn.fairness_loss import default_alpha
from fastfair.training.loop import Trainer, validated
from fastfair.training.task import Task


@dataclass(eq=False, repr=False)
class InFoRM(Regressing, name="inform"):
    """Individual fairness with no regard to groups (Kang et al., KDD 2020).

        loss = cross-entropy + α · IF of the logits

    Args:
        alpha: α. Left unset, it is derived as in `nn.FairnessLoss`.
        {common}

    Example:
        >>> data = ff.datasets.synthetic(200)
        >>> ff.InFoRM(epochs=20).fit(data).predict(data).shape
        torch.Size([200])
    """

    backbone: str | Module = "gcn"
    alpha: float | None = None
    epochs: int = 3000
    seed: int = 0

    def _train(self, network: Any, task: Task, trainer: Trainer) -> None:
        alpha = default_alpha(task.sim) if self.alpha is None else checks.non_negative("alpha", self.alpha)

        def penalty(logits: Tensor) -> Tensor:
            return alpha * ops.individual_unfairness(logits, task.sim)

        predictor = network.predictor
        objective = validated(
            predictor, lambda: task.penalized(predictor(task.graph), penalty), predictor.backbone.modeless
        )
        trainer.run("backbone", predictor, objective, self.epochs)
        self.fairness_weights = {"alpha": alpha}
