from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import Module

from fastfair._runtime import checks
from fastfair.methods.guide import GUIDE
from fastfair.metrics.scores import centred
from fastfair.nn import FairnessLoss
from fastfair.reference.gdif import ratios
from fastfair.training.task import Task

# The share by which a weight may move in an epoch, and how far it may go from 1.
_STEP, _REACH = 0.005, 20


class GradNorm(Module):
    """Weights for several losses, which move until each one's gradient has its share (Chen et al., ICML 2018)."""

    weights: Tensor
    first: Tensor

    def __init__(self, count: int, asymmetry: float) -> None:
        super().__init__()
        self.asymmetry = asymmetry
        self.register_buffer("weights", torch.ones(count))
        self.register_buffer("first", torch.zeros(count))

    @torch.no_grad()
    def update(self, losses: Tensor, norms: Tensor) -> None:
        """A loss that has fallen less than the others is given a larger gradient."""
        self.first.copy_(self.first.where(self.first > 0, losses))
        left, norms = losses / self.first.clamp_min(1e-30), self.weights * norms
        wanted = norms.mean() * (left / left.mean().clamp_min(1e-30)) ** self.asymmetry
        self.weights.mul_(1 + _STEP * (wanted - norms).sign()).div_(self.weights.mean()).clamp_(min=1 / _REACH)


@dataclass(kw_only=True, eq=False, repr=False)
class GraphGini(GUIDE, name="graphgini"):
    """GUIDE's two stages, with a Nash social welfare term between the groups (Sirohi et al., TMLR 2026).

        loss = w₁ · cross-entropy + w₂ · α · IF + w₃ · β · Σ_{p<q} −(U_p/U_q − 1)(U_q/U_p − 1)

    GradNorm sets the weights w, from the gradients at the logits.

    Args:
        alpha: α, from which GradNorm starts. Left unset, it is derived as in `nn.FairnessLoss`.
        beta: β, likewise.
        init_epochs: The most epochs of the first stage.
        attention: As in `GUIDE`.
        attention_channels: The width of the attention.
        asymmetry: How strongly GradNorm favours a loss that lags.
        {common}

    Example:
        >>> data = ff.datasets.synthetic(200)
        >>> ff.GraphGini(init_epochs=20, epochs=20).fit(data).predict(data).shape
        torch.Size([200])
    """

    asymmetry: float = 0.12

    def _losses(self, task: Task, fairness: FairnessLoss) -> tuple[Callable[[Tensor], tuple[Tensor, Tensor]], Module]:
        balance = GradNorm(3, checks.non_negative("asymmetry", self.asymmetry)).to(task.device)
        return partial(_balanced_losses, task, fairness, balance), balance


def _balanced_losses(task: Task, fairness: FairnessLoss, balance: GradNorm, logits: Tensor) -> tuple[Tensor, Tensor]:
    z = logits.detach().requires_grad_(logits.requires_grad)
    (train, validation), (individual, by_group) = (
        task.loss(z.index_select(0, task.labelled)),
        fairness.terms(centred(z)),
    )
    terms = [train, fairness.alpha * individual, fairness.beta * (ratios(by_group) - 1).sum()]
    values, weights = torch.stack(terms).detach(), balance.weights.clone()
    # Epochs are compared under fixed weights.
    validation = validation + values[1:].sum()
    if not logits.requires_grad:
        return weights @ values, validation
    gradients = torch.stack([torch.autograd.grad(term, z, retain_graph=True)[0].flatten() for term in terms])
    balance.update(values, gradients.norm(dim=1))
    through = (weights @ gradients) @ logits.flatten()
    return weights @ values + (through - through.detach()), validation
