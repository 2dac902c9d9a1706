"""Finds the mix of signals that is nearest to the teacher under constraints, by an augmented Lagrangian."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from fastfair.methods.fair.constraints import Candidate, Constraint, Floor
from fastfair.methods.fair.signals import Signals
from fastfair.nn import FairnessLoss
from fastfair.ops.laplacian import laplacian_form
from fastfair.training.loop import Progress, tell
from fastfair.training.optimizer import minimize

_ROUNDS, _ITERATIONS, _DECAY = 24, 25, 2e-5


class Solver:
    """The loss is a cross-entropy, which is convex in the weights. They are few, and whitened, so L-BFGS converges."""

    def __init__(
        self, signals: Signals, teacher: Tensor, fairness: FairnessLoss, share: float, progress: Progress | None
    ) -> None:
        self._signals, self._fairness, self._share, self._progress = signals, fairness, share, progress
        self._chances = teacher.sigmoid() if teacher.dim() == 1 else teacher.softmax(1)
        prior = self._chances.mean(0).expand_as(teacher)
        self._least = self._cross_entropy(teacher)
        #: What the teacher knows. Losses are shares of it.
        self._unit = (
            self._cross_entropy(prior.logit() if teacher.dim() == 1 else prior.log()) - self._least
        ).clamp_min(1e-4)

    def candidate(self, z: Tensor, exact: bool = True) -> Candidate:
        return Candidate(z, self._fairness, self._share, exact)

    def solve(self, constraints: Sequence[Constraint], smoothness: float) -> tuple[Tensor, list[str]]:
        """The weights, and a sentence for each constraint that does not hold. Geary's C will be near `smoothness`."""
        unwhiten = self._preconditioner(smoothness)
        point = unwhiten.new_zeros(unwhiten.shape[1])
        point = minimize(
            lambda point: self._loss(weights := unwhiten @ point, self._signals.mixed(weights)), point, _ITERATIONS
        )
        multipliers = [
            torch.zeros_like(each.excess(self.candidate(self._signals.mixed(unwhiten @ point)))) for each in constraints
        ]
        growth, last = [1.0] * len(constraints), [torch.inf] * len(constraints)
        visited = []
        for done in range(_ROUNDS if constraints else 0):
            z = self._signals.mixed(unwhiten @ point)
            exact, smooth = self.candidate(z), self.candidate(z, exact=False)
            visited.append((float(self._loss(unwhiten @ point, z)), _feasible(constraints, exact), unwhiten @ point))
            holds = all(
                each.holds(exact) or m.max() >= each.price for each, m in zip(constraints, multipliers, strict=True)
            )
            excesses, moved = [each.excess(exact) + each.margin for each in constraints], 0.0
            for place, (each, excess) in enumerate(zip(constraints, excesses, strict=True) if done else ()):
                stiffness = each.stiffness * growth[place]
                updated = (multipliers[place] + stiffness * excess).clamp(0, each.price)
                change = float((updated - multipliers[place]).abs().max()) / stiffness
                growth[place] *= 2 if change > max(last[place] / 3, each.margin) and growth[place] < 16 else 1
                multipliers[place], last[place], moved = updated, change, max(moved, change / each.margin)
            # The exact figures move in steps, so they may never settle.
            if done and (moved < 0.9 or (done >= _ROUNDS // 3 and holds)):
                break
            # Each stand-in is shifted to agree with the exact figure at this point.
            shifts = [excess - each.excess(smooth) for each, excess in zip(constraints, excesses, strict=True)]
            point = minimize(
                self._lagrangian(unwhiten, constraints, shifts, multipliers, growth), point, _ITERATIONS, 1e-7
            )
            tell(self._progress, "fair step", done + 1, _ROUNDS)
        tell(self._progress, "fair step", _ROUNDS, _ROUNDS)
        weights = self._best(constraints, visited) if any(ok for _, ok, _ in visited) else unwhiten @ point
        return weights, _unmet(constraints, multipliers, self.candidate(self._signals.mixed(weights)))

    def _best(self, constraints: Sequence[Constraint], visited: list[tuple[float, bool, Tensor]]) -> Tensor:
        """The rounds step to and fro across the boundary, so it is found by bisection between two of them."""
        ordered = sorted(visited, key=lambda visit: visit[0])
        first = next(place for place, (_, feasible, _) in enumerate(ordered) if feasible)
        inside, outside = ordered[first][2], ordered[max(first - 1, 0)][2]
        for _ in range(5 if first else 0):
            middle = (inside + outside) / 2
            holds = _feasible(constraints, self.candidate(self._signals.mixed(middle)))
            inside, outside = (middle, outside) if holds else (inside, middle)
        return inside

    def _cross_entropy(self, z: Tensor) -> Tensor:
        normaliser = torch.nn.functional.softplus(z) if z.dim() == 1 else z.logsumexp(1)
        return (normaliser.sum() - z.flatten() @ self._chances.flatten()) / len(z)

    def _loss(self, weights: Tensor, z: Tensor) -> Tensor:
        return (self._cross_entropy(z) - self._least) / self._unit + _DECAY * weights @ weights

    def _lagrangian(
        self,
        unwhiten: Tensor,
        constraints: Sequence[Constraint],
        shifts: list[Tensor],
        multipliers: list[Tensor],
        growth: list[float],
    ) -> Callable[[Tensor], Tensor]:
        def lagrangian(point: Tensor) -> Tensor:
            candidate = self.candidate(self._signals.mixed(weights := unwhiten @ point), exact=False)
            total = self._loss(weights, candidate.z)
            for each, shift, multiplier, factor in zip(constraints, shifts, multipliers, growth, strict=True):
                stiffness = each.stiffness * factor
                force = multiplier + stiffness * (each.excess(candidate) + shift)
                # Past its price the penalty is linear, so constraints that conflict give the closest model.
                capped = force.clamp(0, each.price)
                total = total + (capped * (force - capped / 2)).sum() / stiffness
            return total

        return lagrangian

    def _preconditioner(self, smoothness: float) -> Tensor:
        """Whitens the weights by the signals' size and roughness, which are most of the curvature."""
        (shared, separate), sim = self._signals, self._fairness.sim
        roughness = min(0.2 / smoothness, 100) / (sim.total_weight() or 1)

        def whitener(columns: Sequence[Tensor]) -> Tensor:
            gram = sum(
                x.T @ x / len(x) + roughness * laplacian_form(x, sim)
                for x in (part.double().contiguous() for part in columns)
            )
            curvature = gram / len(columns) * 0.2 / self._unit + 2 * _DECAY * torch.eye(columns[0].shape[1]).to(
                separate
            )
            return torch.linalg.inv(torch.linalg.cholesky(curvature)).T

        blocks = [whitener(shared.unbind(1))]
        if separate.shape[1]:
            blocks.append(
                torch.kron(
                    whitener([separate]).contiguous(), torch.eye(shared.shape[1]).to(separate) * shared.shape[1] ** 0.5
                )
            )
        return torch.block_diag(*blocks)


def _feasible(constraints: Sequence[Constraint], candidate: Candidate) -> bool:
    return all((each.excess(candidate) <= -each.margin / 10).all() for each in constraints)


def _unmet(constraints: Sequence[Constraint], multipliers: list[Tensor], final: Candidate) -> list[str]:
    sentences = []
    for each in constraints:
        if each.name and not each.holds(final):
            binding = [
                other for other, m in zip(constraints, multipliers, strict=True) if other is not each and m.max() > 0
            ]
            rivals = [
                other.name or "the default floor on accuracy"
                for other in binding
                if other.name or isinstance(other, Floor)
            ]
            cause = (
                f"It conflicts with {' and '.join(rivals)}"
                if rivals
                else "No model within reach meets it and stays useful"
            )
            sentences.append(f"{each.describe(final)}, which misses {each.name}. {cause}, and this is the closest.")
    return sentences
