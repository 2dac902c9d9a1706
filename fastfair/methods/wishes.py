"""Holds scores to a user's wishes, with weights that adapt by the method of multipliers."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from fastfair import ops
from fastfair.metrics.scores import rank_weights, weighted_auc
from fastfair.nn import FairnessLoss
from fastfair.training.task import Task

#: Geary's C of the ranks may be this many times the ceiling, so that a few extreme scores cannot meet it.
RANK_ALLOWANCE = 2
_KNOTS, _SAMPLED_NODES = 24, 2000
# The penalties' stiffness, and the share of the way that a weight moves in an epoch.
_C_STIFFNESS, _GROUP_STIFFNESS, _STIFFENING, _ADAPTATION = 0.1, 1.2, 3, 0.05
# The working ceiling can fall by a factor of e⁶ in the first half of the epochs.
_DESCENT = 12
_TRAINING_SLACK, _MOST_TRAINING_NODES = 0.01, 8000
# Under a wish that cannot be met, a weight would grow without end.
_LARGEST_WEIGHT = 2
_TINY = 1e-12


@dataclass(frozen=True)
class Wishes:
    max_gdif: float | None
    #: Geary's C is lowered until it reaches this, or until the validation AUC falls to its floor.
    geary_c: float
    #: The working ceiling never rises above this.
    loosest_c: float


class Enforcer(torch.nn.Module):
    """Its state is in buffers, so that a checkpoint holds it and a GPU never waits."""

    weights: Tensor
    ceiling: Tensor

    def __init__(self, wishes: Wishes, fairness: FairnessLoss, start: Tensor, epochs: int) -> None:
        super().__init__()
        self._terms, self._sim, self._pace = fairness.terms, fairness.sim, _DESCENT / epochs
        self._total_weight = float(fairness.sim.off_diagonal_sums().sum()) or 1.0
        self._widest = math.inf if wishes.max_gdif is None else math.log(wishes.max_gdif)
        individual, by_group = fairness.terms(start)
        groups = len(by_group)
        # The constraints are on log C, log C of the ranks, and each group's log U about their mean. Each aims inside.
        self._stiffness = start.new_tensor([_C_STIFFNESS] * 2 + [_GROUP_STIFFNESS] * groups)
        self._upper = start.new_tensor([-0.01] * 2 + [self._widest / 5] * groups)
        self._lower = start.new_tensor([-math.inf] * 2 + [-self._widest / 5] * groups)
        self._is_ceiling = start.new_tensor([1] * 2 + [0] * groups)
        self._range = math.log(wishes.geary_c), math.log(max(wishes.loosest_c, wishes.geary_c))
        self.register_buffer("weights", torch.zeros_like(self._upper))
        self.register_buffer("ceiling", self._log_c(individual, start).clamp(*self._range))

    def forward(self, z: Tensor, ranks: Tensor, spare_auc: Tensor | None) -> tuple[Tensor, Tensor]:
        """The penalty to train on, and by how much the wishes are missed. It also adapts the weights."""
        individual, by_group = self._terms(z)
        of_ranks = self._log_c(ops.individual_unfairness(ranks, self._sim), ranks) - math.log(RANK_ALLOWANCE)
        log_c, log_u = torch.stack([self._log_c(individual, z), of_ranks]), (by_group + _TINY).log()
        # A ceiling that has needed a large weight gets stiffer, so that it adapts at any scale. Groups would swing.
        stiffness = self._stiffness + _STIFFENING * self.weights * self._is_ceiling
        shifted = torch.cat([log_c - self.ceiling, log_u - log_u.mean()]) + self.weights / stiffness
        excess = shifted - shifted.detach().clamp(self._lower, self._upper)
        with torch.no_grad():
            self.weights.lerp_(stiffness * excess, _ADAPTATION).clamp_(-_LARGEST_WEIGHT, _LARGEST_WEIGHT)
            # AUC and GDIF come before C, and a hair's margin covers rounding.
            missed = (log_c - self._range[0] + 1e-4).clamp_min(0).sum()
            if len(log_u):
                missed += 30 * (log_u.max() - log_u.min() - self._widest + 1e-4).clamp_min(0)
            direction: Tensor | float = 1.0
            if spare_auc is not None:
                direction = ((spare_auc - 0.0005) / 0.01).clamp(-1, 1)
                missed += 300 * (-spare_auc).clamp_min(0) + 0.3 * (spare_auc < 0)
            self.ceiling.sub_(self._pace * direction).clamp_(*self._range)
        return (stiffness * excess.square()).sum() / 2, missed

    def _log_c(self, individual: Tensor, z: Tensor) -> Tensor:
        return ((individual / self._total_weight + _TINY**2) / (z.var(0).sum() + _TINY)).log()


class AucFloor:
    """How far the AUC may fall: by `drop` below the plain backbone's on the validation nodes."""

    def __init__(self, task: Task, plain: Tensor, drop: float) -> None:
        stride = 1 + task.sizes[0] // _MOST_TRAINING_NODES
        parts = slice(0, task.sizes[0], stride), slice(task.sizes[0], None)
        member = torch.nn.functional.one_hot(task.labels, task.num_classes).to(plain.dtype)
        self._nodes = [task.labelled[part].contiguous() for part in parts]
        self._weights = [rank_weights(member[part]) for part in parts]
        train, validation = self.measure(plain)
        # A few validation nodes can flatter smooth scores by luck, so the training nodes get a looser floor too.
        self.floors = torch.stack([train.minimum(validation) - _TRAINING_SLACK, validation]) - drop

    def measure(self, logits: Tensor) -> Tensor:
        """The AUC on the training nodes and on the validation nodes."""
        parts = zip(self._nodes, self._weights, strict=True)
        return torch.stack([weighted_auc(logits.detach().index_select(0, nodes), weights) for nodes, weights in parts])

    def spare(self, logits: Tensor) -> Tensor:
        return (self.measure(logits) - self.floors).min()


def soft_ranks(z: Tensor) -> Tensor:
    """Each value's rank in its row, from 0 to 1, by a differentiable broken line through the quantiles."""
    sample = z[:, :: max(1, z.shape[1] // _SAMPLED_NODES)].sort().values
    knots = sample.index_select(1, torch.linspace(0, sample.shape[1] - 1, _KNOTS + 1, device=z.device).long())
    piece = torch.searchsorted(knots.detach()[:, 1:-1].contiguous(), z.detach().contiguous())
    # Tied scores would give a piece no width.
    widths = knots.diff() + 1e-4 * (knots[:, -1:] - knots[:, :1]) + _TINY
    return (piece + (z - knots.gather(1, piece)) / widths.gather(1, piece)) / _KNOTS
