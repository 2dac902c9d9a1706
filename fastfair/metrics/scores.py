"""A model's scores in one form, and what is measured from them before any decision."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from fastfair import ops
from fastfair._runtime import checks
from fastfair.similarity import Similarity

#: Probabilities of exactly 0 or 1 are moved at most this far in, so that their logits are finite.
LEAST_PROBABILITY = 1e-7


def as_logits(scores: Tensor, kind: str) -> Tensor:
    """From float64 logits or probabilities: [N] for two classes, and otherwise [N, C], centred for each node."""
    if kind == "probability":
        checks.require("scores", scores, (scores >= 0) & (scores <= 1), 'kind="probability" needs values in [0, 1]')
        scores = torch.stack([1 - scores, scores], 1) if scores.dim() == 1 else scores
        sums = scores.sum(1)
        checks.require("scores.sum(1)", sums, (sums - 1).abs() < 0.02, "each node's probabilities must sum to 1")
        # Certainty stays beyond every other score.
        logs = scores.log()
        scores = logs.where(
            scores > 0, logs.where(scores > 0, 0).amin(0).sub(1).clamp_max(torch.tensor(LEAST_PROBABILITY).log())
        )
    return scores.diff()[:, 0] if scores.dim() == 2 and scores.shape[1] == 2 else centred(scores)


def centred(logits: Tensor) -> Tensor:
    """Adding a number to all of a node's logits changes nothing, so it must not count as unfairness."""
    return logits if logits.dim() == 1 else logits - logits.mean(1, keepdim=True)


def log_probabilities(logits: Tensor) -> Tensor:
    if logits.dim() == 1:
        return torch.nn.functional.logsigmoid(torch.stack([-logits, logits], 1))
    return logits.log_softmax(1)


def decide(logits: Tensor) -> Tensor:
    return logits.argmax(1) if logits.dim() == 2 else (logits > 0).long()


def class_weights(y: Tensor, shares: Tensor | None = None, weight: Tensor | None = None) -> Tensor:
    """Each node's weight in a mean in which the classes have these shares, or equal ones. In float64."""
    weight = torch.ones_like(y, dtype=torch.float64) if weight is None else weight
    totals = y.bincount(weight).clamp_min(1e-300)[y]
    weights = weight / totals if shares is None else weight * shares[y] / totals
    return weights / weights.sum()


def auc(scores: Tensor, y: Tensor, weight: Tensor | None = None) -> float:
    """For [N, C] scores, the mean of one against the rest over the classes that are present. Ties count half.

    `y` is [N] labels, or [N, C] probabilities for the AUC that they lead one to expect.
    """
    columns = scores.reshape(len(scores), -1)
    member = y if y.dim() == 2 else torch.nn.functional.one_hot(y, max(2, columns.shape[1]))
    weight = torch.ones_like(columns[:, 0], dtype=torch.float64) if weight is None else weight
    found = []
    for column, own in zip(columns.T, member.T[-columns.shape[1] :].double(), strict=True):
        place = column.unique(return_inverse=True)[1]
        positive, negative = place.bincount(weight * own), place.bincount(weight * (1 - own))
        found.append(positive @ (negative.cumsum(0) - negative / 2) / (positive.sum() * negative.sum()))
    return round(float(torch.stack(found).nanmean()), 12)


def geary_c(z: Tensor, sim: Similarity, individual: Tensor | None = None) -> Tensor:
    """IF over what it would be if similar nodes were treated no more alike than strangers. NaN for constant z."""
    individual = ops.individual_unfairness(z, sim) if individual is None else individual
    moved = z - z[:1].detach()
    return individual / (sim.total_weight() * (moved - moved.mean(0)).square().sum() / max(len(z) - 1, 1))


def ranks(z: Tensor) -> Tensor:
    """The rank of each value in its column, with ties sharing their mean."""
    ordered, order = z.reshape(len(z), -1).T.contiguous().sort()
    places, tied = torch.arange(len(z), device=z.device), ordered[:, 1:] == ordered[:, :-1]
    first = places.masked_fill(pad(tied, (1, 0)), 0).cummax(1).values
    last = places.masked_fill(pad(tied, (0, 1)), len(z)).flip(1).cummin(1).values.flip(1)
    return torch.empty_like(ordered).scatter_(1, order, (first + last + 1).to(z.dtype) / 2).T
