from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from fastfair._runtime import checks
from fastfair.methods.classifier import Regressing, train_on_labels
from fastfair.nn.graph import Graph
from fastfair.ops.laplacian import laplacian_times
from fastfair.similarity import Similarity
from fastfair.training.loop import Trainer
from fastfair.training.task import Task

#: The default α times the mean row sum of S off its diagonal.
ALPHA_TIMES_DEGREE = 2.0
_TOLERANCE, _MOST_STEPS = 1e-7, 1000


@dataclass(eq=False, repr=False)
class Smoothing(Regressing, name="smoothing"):
    """A plain model's logits, smoothed over S afterwards (Kang et al., KDD 2020; Petersen et al., NeurIPS 2021).

        (I + αL) z = z₀

    It is solved by conjugate gradients, and never forms S. On a table the smoothed logits are distilled into a
    function of one row.

    Args:
        alpha: α. Left unset, it is 2 over the mean of S's row sums, without the diagonal.
        {common}

    Example:
        >>> data = ff.datasets.synthetic(200)
        >>> ff.Smoothing(epochs=20).fit(data).predict(data).shape
        torch.Size([200])
    """

    backbone: str | Module = "gcn"
    alpha: float | None = None
    epochs: int = 3000
    seed: int = 0

    def _reads_similarity(self) -> bool:
        return not self.by_row

    def _train(self, network: Any, task: Task, trainer: Trainer) -> None:
        sim, predictor = task.sim, network.predictor
        alpha = ALPHA_TIMES_DEGREE * sim.num_nodes / (sim.total_weight() or 1) if self.alpha is None else self.alpha
        self.fairness_weights = {"alpha": checks.non_negative("alpha", alpha)}
        train_on_labels(predictor, task, trainer, self.epochs)
        if self.by_row:
            with torch.no_grad():
                target = smoothed(predictor(task.graph), sim, alpha)

            def objective() -> tuple[Tensor, Tensor]:
                loss = (predictor.eval()(task.graph) - target).square().mean()
                return loss, loss.detach()

            trainer.run("distilling", predictor, objective, min(self.epochs, 200))

    def _outputs(self, network: Any, graph: Graph, sim: Any) -> Tensor:
        logits = network.predictor(graph)
        return logits if self.by_row else smoothed(logits, sim, self.fairness_weights["alpha"])


def smoothed(logits: Tensor, sim: Similarity, alpha: float) -> Tensor:
    """By conjugate gradients in float64, preconditioned by the diagonal."""
    z = start = logits.double().view(len(logits), -1)
    diagonal = 1 + alpha * sim.off_diagonal_sums().to(start)[:, None]
    residual = -alpha * laplacian_times(z, sim)
    direction, size, enough = (
        residual / diagonal,
        (residual.square() / diagonal).sum(),
        (_TOLERANCE * (z - z.mean(0)).norm()) ** 2,
    )
    for _ in range(_MOST_STEPS):
        if size <= enough:
            break
        image = direction + alpha * laplacian_times(direction, sim)
        step = size / (direction * image).sum()
        z, residual = z + step * direction, residual - step * image
        size, last = (residual.square() / diagonal).sum(), size
        direction = residual / diagonal + size / last * direction
    return z.view(logits.shape).to(logits.dtype)
