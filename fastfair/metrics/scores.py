"""A model's scores in one form, and what is measured from them before any decision."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from fastfair import ops
from fastfair._runtime import checks
from fastfair.similarity import Similarity

#: Probabilities of exactly 0 or 1 are moved this far in, so that their logits are finite.
LEAST_PROBABILITY = 1e-7


def as_logits(scores: Any, num_nodes: int, kind: str) -> Tensor:
    """float64 logits on the CPU: [N] for two classes, and otherwise [N, C], centred for each node."""
    scores = checks.as_tensor("scores", scores).detach().cpu().double()
    checks.shaped("scores", scores, (num_nodes,), (num_nodes, "C"))
    checks.finite("scores", scores)
    if scores.dim() == 2 and scores.shape[1] == 1:
        scores = scores[:, 0]
    if kind == "probability":
        checks.require("scores", scores, (scores >= 0) & (scores <= 1), 'kind="probability" needs values in [0, 1]')
        if scores.dim() == 1:
            return _log(scores) - _log(1 - scores)
        sums = scores.sum(1)
        checks.require("scores.sum(1)", sums, (sums - 1).abs() < 0.02, "each node's probabilities must sum to 1")
        scores = _log(scores)
    if scores.dim() == 2 and scores.shape[1] == 2:
        return scores[:, 1] - scores[:, 0]
    return centred(scores)


def _log(probability: Tensor) -> Tensor:
    return probability.where(probability > 0, LEAST_PROBABILITY).log()


def centred(logits: Tensor) -> Tensor:
    """Adding a number to all of a node's logits changes nothing, so it must not count as unfairness."""
    return logits if logits.dim() == 1 else logits - logits.mean(1, keepdim=True)


def log_probabilities(logits: Tensor) -> Tensor:
    return (torch.stack([torch.zeros_like(logits), logits], 1) if logits.dim() == 1 else logits).log_softmax(1)


def auc(logits: Tensor, y: Tensor) -> float:
    """With more than two classes, the mean of one against the rest, over the classes that are present."""
    if y.unique().numel() < 2:
        return math.nan
    member = torch.nn.functional.one_hot(y, log_probabilities(logits[:1]).shape[1]).to(logits.dtype)
    return round(float(weighted_auc(logits, rank_weights(member))), 12)


def rank_weights(member: Tensor) -> Tensor:
    """From each node's share in each class, [N, C]: the weights w for which AUC = ½ + Σ w · rank / N.

    A class's AUC is ½ + (its members' mean rank − the others' mean rank) / N. With two classes, w has one column.
    """
    member = member[:, 1:] if member.shape[1] == 2 else member
    sizes, others = member.sum(0), (1 - member).sum(0)
    present = (sizes > 0) & (others > 0)
    return (member / sizes - (1 - member) / others).where(present, 0) / present.sum().clamp_min(1)


def weighted_auc(logits: Tensor, weights: Tensor) -> Tensor:
    return 0.5 + (weights * ranks(logits if logits.dim() == 1 else logits.log_softmax(1))).sum() / len(logits)


def balancing_weights(y: Tensor) -> Tensor:
    """Each node's weight in a mean that counts every class alike, in float64."""
    counts = y.bincount()
    return 1 / (counts[y] * counts.count_nonzero()).double()


def balanced_log_loss(logits: Tensor, y: Tensor) -> float:
    return float(-(balancing_weights(y) * log_probabilities(logits).gather(1, y[:, None])[:, 0]).sum())


def geary_c(z: Tensor, sim: Similarity) -> float:
    """IF over what it would be if similar nodes were treated no more alike than strangers. NaN for constant z."""
    expected = float(sim.off_diagonal_sums().sum()) * float((z - z[:1]).var(0).sum()) if len(z) > 1 else 0
    return float(ops.individual_unfairness(z.to(sim.device), sim)) / expected if expected > 0 else math.nan


def ranks(z: Tensor) -> Tensor:
    """The rank of each value in its column, with ties sharing their mean."""
    ordered, order = z.reshape(len(z), -1).T.contiguous().sort()
    places, tied = torch.arange(len(z), device=z.device), ordered[:, 1:] == ordered[:, :-1]
    first = places.masked_fill(pad(tied, (1, 0)), 0).cummax(1).values
    last = places.masked_fill(pad(tied, (0, 1)), len(z)).flip(1).cummin(1).values.flip(1)
    return torch.empty_like(ordered).scatter_(1, order, (first + last + 1).to(z.dtype) / 2).T
