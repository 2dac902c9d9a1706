from typing import Any

from torch import Tensor
from torch.nn import Module

from fastfair import ops
from fastfair._runtime import checks
from fastfair.methods.classifier import Classifier
from fastfair.nn.fairness_loss import default_alpha
from fastfair.training.loop import Trainer
from fastfair.training.task import Task


class InFoRM(Classifier):
    """Individual fairness with no regard to groups (Kang et al., KDD 2020): cross-entropy + α · IF of the logits.

    Left unset, α is derived as in `nn.FairnessLoss`. Other settings: see `Classifier`.
    """

    setting_names = (*Classifier.setting_names, "alpha")

    def __init__(
        self,
        backbone: str | Module = "gcn",
        alpha: float | None = None,
        epochs: int = 3000,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        super().__init__(backbone, epochs, seed, **settings)
        self.alpha = None if alpha is None else checks.non_negative("alpha", alpha)

    def _train(self, network: Any, task: Task, trainer: Trainer) -> None:
        alpha, predictor = default_alpha(task.sim) if self.alpha is None else self.alpha, network.predictor

        def penalty(logits: Tensor) -> Tensor:
            return alpha * ops.individual_unfairness(logits, task.sim)

        objective = predictor.validated(lambda: task.penalized(predictor(task.graph), penalty))
        trainer.run("backbone", predictor, objective, self.epochs, keep_from=0)
        self.fairness_weights = {"alpha": alpha}
