"""What the fair scores must satisfy. Each constraint gives numbers that are at most 0 where it holds."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fastfair.metrics.scores import auc, geary_c, ranks
from fastfair.nn import FairnessLoss
from fastfair.nn.parity import group_rates, widest_gap

#: Geary's C of the ranks may be this many times the ceiling on C, and this many times C itself.
RANK_ALLOWANCE, OUTLIER_ALLOWANCE = 2, 2.8
# Soft decisions change over this share of the logits' deviation.
_SOFTNESS, _TINY = 0.08, 1e-20


def threshold_for(z: Tensor, share: float) -> Tensor:
    """Midway between two scores, so that as near to this share as ties allow is above it."""
    values, counts = z.float().unique(return_counts=True)
    if len(values) == 1:
        return values[0].to(z) + (-1 if share > 0.5 else 1)
    place = (counts.cumsum(0)[:-1] - (1 - share) * len(z)).abs().argmin()
    return (values[place].to(z) + values[place + 1]) / 2


@dataclass
class Candidate:
    """Logits, and what constraints read from them: `exact`, or else in smooth stand-ins that have gradients."""

    z: Tensor
    fairness: FairnessLoss
    #: Of two classes, the share that is decided positive.
    share: float
    exact: bool

    @cached_property
    def terms(self) -> tuple[Tensor, Tensor]:
        return self.fairness.terms(self.z)

    @cached_property
    def log_c(self) -> Tensor:
        return self._log_c(self.z, self.terms[0])

    @cached_property
    def log_c_of_ranks(self) -> Tensor:
        return self._log_c(self.ranks, None)

    @cached_property
    def ranks(self) -> Tensor:
        """[N, logits], from 0 to 1. The stand-in is a sigmoid, stretched until it is about uniform."""
        z = self.z.view(len(self.z), -1)
        if self.exact:
            return ranks(z) / len(z)
        z = z - z.mean(0)
        z = z / (z.square().mean(0) + _TINY).sqrt()
        for _ in range(2):
            z = z - 1.5 * (u := z.tanh()).mean(0)
            z = z / (3 * u.var(0) + _TINY).sqrt()
        return 0.5 + z.tanh() / 2

    @cached_property
    def decisions(self) -> Tensor:
        """[N, logits]."""
        z = self.z
        if self.exact:
            return (
                (z > threshold_for(z, self.share))[:, None].to(z)
                if z.dim() == 1
                else one_hot(z.argmax(1), z.shape[1]).to(z)
            )
        z = z / (_SOFTNESS * ((z - z.mean(0)).square().mean() + _TINY).sqrt())
        if z.dim() == 2:
            return (z / 3).softmax(1)
        # Newton's steps find the threshold. The last one carries its gradient.
        threshold = z.detach().kthvalue(min(max(round((1 - self.share) * len(z)), 1), len(z))).values
        for x in (z.detach(), z.detach(), z):
            soft = (x - threshold).sigmoid()
            threshold = threshold + (soft.mean() - self.share) / (soft * (1 - soft)).detach().mean().clamp_min(1e-3)
        return (z - threshold).sigmoid()[:, None]

    def _log_c(self, z: Tensor, individual: Tensor | None) -> Tensor:
        return (geary_c(z, self.fairness.sim, individual).nan_to_num() + 1e-12).log()


@dataclass
class Constraint:
    #: How the user asked for it, or None if it is only an aim, which may be missed without a word.
    name: str | None
    #: The most that a unit of excess may cost, as a share of what the teacher knows. It decides who gives way.
    price: float

    #: The penalty's curvature; and how far inside the solver aims, so that the constraint holds to the digit.
    stiffness = 1.0
    margin = 0.002

    def excess(self, candidate: Candidate) -> Tensor:
        raise NotImplementedError

    def describe(self, candidate: Candidate) -> str:
        raise NotImplementedError

    def holds(self, candidate: Candidate) -> bool:
        return bool((self.excess(candidate) <= 0).all())


@dataclass
class GearyC(Constraint):
    ceiling: float
    ceiling_of_ranks: float

    def excess(self, candidate: Candidate) -> Tensor:
        return torch.stack(
            [candidate.log_c - math.log(self.ceiling), candidate.log_c_of_ranks - math.log(self.ceiling_of_ranks)]
        )

    def describe(self, candidate: Candidate) -> str:
        return f"Geary's C is {candidate.log_c.exp():.4g}, and {candidate.log_c_of_ranks.exp():.4g} on ranks"


@dataclass
class NoOutliers(Constraint):
    """Keeps a few extreme scores from passing for smoothness."""

    def excess(self, candidate: Candidate) -> Tensor:
        return (candidate.log_c_of_ranks - candidate.log_c - math.log(OUTLIER_ALLOWANCE))[None]


@dataclass
class Gdif(Constraint):
    ceiling: float

    def __post_init__(self) -> None:
        self.stiffness, self.margin = 5.0, min(0.3 * math.log(self.ceiling), 0.005)

    def excess(self, candidate: Candidate) -> Tensor:
        log_u = (candidate.terms[1] + _TINY).log()
        return (log_u[:, None] - log_u).flatten() - math.log(self.ceiling)

    def describe(self, candidate: Candidate) -> str:
        return f"The worst pair of groups has a U ratio of {self.ceiling * self.excess(candidate).max().exp():.4f}"


@dataclass
class Gap(Constraint):
    """Δ_SP; or with `merit`, how far each node is thought to be of each class, Δ_EO."""

    member: Tensor
    merit: Tensor | None
    #: One number, or one for each pair of groups and each class.
    ceiling: Tensor
    #: What sampling noise excuses.
    slack: Tensor | float = 0.0

    stiffness = 200.0

    def __post_init__(self) -> None:
        self.margin = min(0.001, float(self.ceiling.min()) / 4)

    def excess(self, candidate: Candidate) -> Tensor:
        rates, sizes = group_rates(candidate.decisions, self.member, self.merit)
        known = sizes >= 1
        return (rates[:, None] - rates - self.ceiling).where(known[:, None] & known, -1).flatten()

    def holds(self, candidate: Candidate) -> bool:
        return bool((self.excess(candidate) <= torch.as_tensor(self.slack).flatten()).all())

    def describe(self, candidate: Candidate) -> str:
        gap = widest_gap(*group_rates(candidate.decisions, self.member, self.merit))
        return f"{'Δ_SP' if self.merit is None else 'Δ_EO'} is {gap:.4f}"


@dataclass
class Floor(Constraint):
    """AUC, or with `by_accuracy` accuracy, may not fall below `floor`, if `truth`, [n, C], is right about `nodes`."""

    nodes: Tensor | slice
    truth: Tensor
    by_accuracy: bool = False
    floor: float = 0.0

    stiffness = 3000.0
    margin = 0.0005

    @cached_property
    def _rank_weights(self) -> Tensor:
        """A class's AUC is ½ + its members' mean rank − the others' mean rank."""
        member = self.truth[:, 1:] if self.truth.shape[1] == 2 else self.truth
        sizes, others = member.sum(0), (1 - member).sum(0)
        present = (sizes > 0) & (others > 0)
        return (member / sizes - (1 - member) / others).where(present, 0) / present.sum().clamp_min(1)

    def quality(self, candidate: Candidate) -> Tensor:
        if self.by_accuracy:
            return (candidate.decisions[self.nodes] * self.truth).sum(1).mean()
        if candidate.exact:
            z = candidate.z[self.nodes]
            return z.new_tensor(auc(z if z.dim() == 1 else z.log_softmax(1), self.truth))
        return 0.5 + (self._rank_weights * candidate.ranks[self.nodes]).sum()

    def excess(self, candidate: Candidate) -> Tensor:
        return self.floor - self.quality(candidate)[None]

    def describe(self, candidate: Candidate) -> str:
        return f"The validation AUC is {self.quality(candidate):.4f}, against a floor of {self.floor:.4f}"
