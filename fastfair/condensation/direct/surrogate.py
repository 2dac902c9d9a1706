"""What a wide network would learn from a small graph, in closed form and with gradients."""

import math

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fastfair.nn.parity import group_rates

# Soft decisions are this sharp, on logits of unit spread, so that shrinking the logits gains nothing.
_SHARPNESS = 6.0


class _ArcCosine(torch.autograd.Function):
    """The mean product of two ReLU units with random weights, from the cosine between their inputs."""

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, cosine: Tensor) -> Tensor:
        cosine = cosine.clamp(-1, 1)
        ctx.save_for_backward(slope := cosine.neg().acos_().div_(math.pi))
        return (slope * cosine).add_(cosine.square().neg_().add_(1).sqrt_(), alpha=1 / math.pi)

    @staticmethod
    def backward(ctx: torch.autograd.function.FunctionCtx, grad: Tensor) -> Tensor:
        return grad * ctx.saved_tensors[0]  # type: ignore[attr-defined]


def _polar(x: Tensor) -> tuple[Tensor, Tensor]:
    """With a column of ones, which stands for the hidden layer's bias."""
    x = torch.nn.functional.pad(x, (0, 1), value=1)
    return x / (length := x.norm(dim=1, keepdim=True)), length


class Surrogate:
    """A ridge head on an infinitely wide ReLU layer. Its inputs have a mean squared length of 1."""

    def __init__(self, real: Tensor, y: Tensor, classes: int, ridge: float) -> None:
        self._real, self._targets, self._ridge = _polar(real), one_hot(y, classes).to(real) - 1 / classes, ridge

    def logits(self, x: Tensor) -> Tensor:
        """On the real nodes, [M, C], with a spread of 1."""
        (unit, length), (real, real_length) = _polar(x), self._real
        gram = _ArcCosine.apply(unit @ unit.T) * (length * length.T) + 1
        duals = torch.linalg.solve_ex(gram + self._ridge * len(x) * torch.eye(len(x)).to(x), self._targets)[0]
        return standardized(real_length * (_ArcCosine.apply(real @ unit.T) @ (length * duals)) + duals.sum(0))


def standardized(logits: Tensor) -> Tensor:
    logits = logits - logits.mean(1, keepdim=True)
    return logits * ((logits - logits.mean(0)).square().mean() + 1e-12).rsqrt()


def soft_decisions(logits: Tensor) -> Tensor:
    return (_SHARPNESS * logits).softmax(1)


def deviations(decisions: Tensor, member: Tensor, merit: Tensor, gaps: tuple[str, ...]) -> Tensor:
    """Each group's rates less their mean over the groups, [G, rates]. A rate among very few nodes counts little."""
    parts, classes = [], slice(1 if decisions.shape[1] == 2 else 0, None)
    for name in gaps:
        if name == "acc":
            rates, sizes = group_rates((decisions * merit).sum(1, keepdim=True), member)
        else:
            rates, sizes = group_rates(decisions[:, classes], member, merit[:, classes] if name == "eo" else None)
        trust = (sizes / 30).clamp(1e-6, 1)
        parts.append(trust * (rates - (trust * rates).sum(0) / trust.sum(0)))
    return torch.cat(parts, 1)
