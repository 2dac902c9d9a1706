from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fastfair._runtime import checks
from fastfair.condensation.budget import apportion
from fastfair.condensation.clusters import cluster_means
from fastfair.condensation.condenser import Condenser
from fastfair.condensation.direct import teacher
from fastfair.condensation.direct.surrogate import Surrogate, deviations, soft_decisions, standardized
from fastfair.condensation.validation import Validator, verdict
from fastfair.datasets.fields import Fields
from fastfair.datasets.groups import follow_degree
from fastfair.groups import require_two_groups
from fastfair.nn.parity import membership
from fastfair.training.loop import Progress, tell
from fastfair.training.optimizer import Adam
from fastfair.training.task import Task

#: The gaps that each kind of fairness closes.
GAPS = {"outcomes": ("sp", "eo"), "parity": ("sp",), "accuracy": ("acc",)}
#: The weight of the squared gaps in each round after the first.
WEIGHTS = (30, 100, 200)
#: How much balanced accuracy a point of gap is worth, and the most that is given up for the gaps.
WORTH, AFFORDABLE = 0.5, 0.02
_COMPONENTS, _MOST_PAIRS, _RATE, _RIDGE, _PULL = 128, 500_000, 0.05, 3e-3, 0.02


class Trial(NamedTuple):
    x: Tensor
    gap_weight: float
    #: Of a GCN that was trained on it: the balanced accuracy on validation nodes, that figure averaged with the one
    #: that the teacher expects on all nodes, and the widest gap that the teacher expects.
    validation: float
    accuracy: float
    gap: float


@dataclass(kw_only=True)
class Direct(Condenser, name="direct"):
    """fastfair's own. `condense` explains its settings, and docs/direct.md the method."""

    fairness: str | None = "auto"
    fairness_weight: float = 1.0
    epochs: int = 40

    validates = True

    def run(
        self, task: Task, counts: Tensor, progress: Progress | None, checkpoint: Any
    ) -> tuple[Fields, dict[str, Any]]:
        steps, weight = (
            checks.whole_number("epochs", self.epochs, 1),
            checks.non_negative("fairness_weight", self.fairness_weight),
        )
        self.fairness = self._kind_of_fairness(task)
        gaps = GAPS[self.fairness] if self.fairness and weight else ()
        # With unequal classes, a model would bend the boundary around the smaller.
        problem = Problem(task, apportion((counts > 0).long(), int(counts.sum())), gaps)
        validator, shift, trials = Validator(task), torch.zeros_like(problem.start), []
        weights = [None, 0, *([weight * each for each in WEIGHTS] if gaps else [0])]
        for done, gap_weight in enumerate(weights, 1):
            if gap_weight is not None:
                shift = problem.improved(shift, gap_weight, steps)
            logits = validator.logits(self.graph(x := problem.features(shift), problem.y))
            validation, (expected, gap) = validator.score(logits), problem.observe(shift, logits)
            trials.append(Trial(x, gap_weight or 0, validation, (validation + expected) / 2, gap))
            tell(progress, "refining", done, len(weights))
        of_subsets = validator.score_of_subsets(counts)
        best = _chosen(trials, of_subsets)
        found = {"gap_weight": best.gap_weight, "expected_gap": best.gap} if gaps else {}
        return self.graph(best.x, problem.y), found | verdict(best.validation, of_subsets)

    def _kind_of_fairness(self, task: Task) -> str | None:
        if self.fairness is None:
            return None
        checks.one_of("fairness for direct", self.fairness, ("auto", *GAPS))
        require_two_groups(task.groups.index, "nodes", "fairness needs two. Pass fairness=None.")
        if self.fairness != "auto":
            return self.fairness
        return (
            "accuracy"
            if follow_degree(task.groups.index.cpu(), task.graph.adjacency.lengths(), task.splits)
            else "outcomes"
        )


def _chosen(trials: list[Trial], of_subsets: float) -> Trial:
    """Fairness may cost a little accuracy, but not what puts a graph behind a random subset."""
    best = max(trials, key=lambda trial: trial.accuracy)
    affordable = [
        t
        for t in trials
        if t.accuracy >= best.accuracy - AFFORDABLE and t.validation >= min(of_subsets, best.validation) - 0.002
    ]
    return max(affordable, key=lambda trial: trial.accuracy - WORTH * trial.gap)


class Problem:
    """Nodes start as means of clusters of Â²X, and move along its principal components."""

    def __init__(self, task: Task, counts: Tensor, gaps: tuple[str, ...]) -> None:
        graph, self.y, self._gaps = task.graph, torch.repeat_interleave(counts).to(task.device), gaps
        real = graph.propagated("gcn", 2)
        centre, self._axes, unit = _principal_axes(real)
        space = (real @ self._axes - centre @ self._axes) / unit
        own = (graph.x @ self._axes)[:, :32]
        self._chances = teacher.probabilities(task, torch.cat([space[:, :64], own, graph.propagate("gcn", own)], 1))
        self._balanced = self._chances / self._chances.sum(0).clamp_min(1e-9) * (counts > 0).to(real.device)
        confidence, labels = self._balanced.div(self._balanced.sum(1, keepdim=True).clamp_min(1e-30)).max(1)
        labels[task.train] = task.train_labels
        self._means = cluster_means(real, space, labels, confidence.square() + 1e-6, counts)
        self.start, self._unit = (self._means - centre) @ self._axes / unit, unit
        self._spread = space.std(0)
        index = task.groups.index if gaps else torch.zeros_like(labels)
        self._member = membership(index, int(index.max()) + 1, real.dtype)
        self._nodes, self._importance = _sample(index, max(2000, min(8000, _MOST_PAIRS // len(self.y))))
        self._surrogate = Surrogate(space[self._nodes], self.y, task.num_classes, _RIDGE)
        self._residual, self._offset = real.new_zeros(()), real.new_zeros(())

    def features(self, shift: Tensor) -> Tensor:
        return self._means + self._unit * (shift * self._spread) @ self._axes.T

    def observe(self, shift: Tensor, logits: Tensor) -> tuple[float, float]:
        """A real model's expected balanced accuracy and widest gap. The surrogate is corrected to agree with it."""
        decisions = one_hot(logits.argmax(1), logits.shape[1]).to(logits)
        accuracy, gap = float((decisions * self._balanced).sum() / self._balanced.sum()), 0.0
        self._residual = standardized(logits[self._nodes]) - self._surrogate.logits(self.start + shift * self._spread)
        if self._gaps:
            exact = deviations(decisions, self._member, self._chances, self._gaps)
            self._offset = exact - self._deviations(standardized(logits[self._nodes]))
            gap = float((exact.amax(0) - exact.amin(0)).max())
        return accuracy, gap

    def improved(self, shift: Tensor, gap_weight: float, steps: int) -> Tensor:
        shift, sharpness = shift.clone().requires_grad_(), shift.new_zeros(()).requires_grad_()
        optimizer, targets = Adam([shift, sharpness], _RATE), self._balanced[self._nodes] * self._importance[:, None]
        targets = targets / targets.sum()
        for step in range(steps):
            logits = self._surrogate.logits(self.start + shift * self._spread) + self._residual
            loss = _PULL * shift.square().mean() - (targets * (logits * (3 * sharpness).exp()).log_softmax(1)).sum()
            if gap_weight:
                loss = loss + gap_weight * (self._deviations(standardized(logits)) + self._offset).square().mean()
            optimizer.rate = _RATE * min(1, 2 - 2 * step / steps)
            optimizer.minimize(loss)
        return shift.detach()

    def _deviations(self, logits: Tensor) -> Tensor:
        return deviations(soft_decisions(logits), self._member[:, self._nodes], self._chances[self._nodes], self._gaps)


def _principal_axes(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the axes [D, K], and the root mean square distance from the mean."""
    rows = x[:: 1 + len(x) // 5000]
    rows = rows - (centre := x.mean(0))
    axes = torch.svd_lowrank(rows, min(_COMPONENTS, *rows.shape), niter=1)[2]
    return centre, axes, (rows @ axes).square().sum(1).mean().sqrt().clamp_min(1e-12)


def _sample(group: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Nodes among which the groups are about equally common, and weights that undo that."""
    slots = group.cpu() + 1
    sizes = slots.bincount()
    nodes = (torch.empty(len(slots)).exponential_() * sizes[slots]).argsort()[:count]
    importance = sizes[slots[nodes]] / slots[nodes].bincount()[slots[nodes]]
    return nodes.to(group.device), importance.to(group.device)
