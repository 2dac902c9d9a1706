"""Where the synthetic nodes start, and the two ways in which they are moved."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fastfair.condensation.clusters import cluster_means
from fastfair.condensation.direct import teacher
from fastfair.condensation.direct.placement import place
from fastfair.condensation.direct.surrogate import Surrogate, deviations, soft_decisions, standardized
from fastfair.nn.parity import membership
from fastfair.training.optimizer import Adam, minimize
from fastfair.training.task import Task

_COMPONENTS, _MOST_PAIRS = 128, 500_000
_LARGE_MEAN, _SHRUNK_MEAN, _FEW_COLUMNS = 5.0, 2.0, 32
_RATE, _RIDGE, _PULL, _LINEAR_DECAY = 0.03, 0.01, 0.02, 1e-4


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
        # Narrow networks lose their units to a large input that all nodes share.
        # With few columns that is rare, and scaling blurs the boundary on which the gaps depend.
        length, largest = float(centre.norm()), _LARGE_MEAN if len(centre) <= _FEW_COLUMNS else _SHRUNK_MEAN
        self._scale = _SHRUNK_MEAN / length if length > largest else 1.0
        self.start, self._unit = (self._means - centre) @ self._axes / unit, unit
        self._spread = space.std(0).clamp_min(1e-4)
        index = task.groups.index if gaps else torch.zeros_like(labels)
        self._member = membership(index, int(index.max()) + 1, real.dtype)
        self._nodes, self._importance = _sample(index, max(2000, min(8000, _MOST_PAIRS // len(self.y))))
        self._sampled, targets = space[self._nodes], self._balanced[self._nodes] * self._importance[:, None]
        self._targets = targets / targets.sum()
        self._linear: Tensor | None = None
        self._surrogate = Surrogate(self._sampled, self.y, task.num_classes, _RIDGE)
        self._residual, self._offset = real.new_zeros(()), real.new_zeros(())

    def features(self, shift: Tensor) -> Tensor:
        return self._scale * (self._means + self._unit * (shift * self._spread) @ self._axes.T)

    def expected(self, logits: Tensor) -> tuple[float, float]:
        """A real model's balanced accuracy and widest gap on all nodes, if the teacher is right."""
        decisions = one_hot(logits.argmax(1), logits.shape[1]).to(logits)
        accuracy = float((decisions * self._balanced).sum() / self._balanced.sum())
        if not self._gaps:
            return accuracy, 0.0
        exact = deviations(decisions, self._member, self._chances, self._gaps)
        return accuracy, float((exact.amax(0) - exact.amin(0)).max())

    def agree_with(self, shift: Tensor, logits: Tensor) -> None:
        """Corrects the surrogate, so that at this shift it gives a real model's logits and gaps."""
        sampled = standardized(logits[self._nodes])
        self._residual = sampled - self._surrogate.logits(self.start + shift * self._spread)
        if self._gaps:
            decisions = one_hot(logits.argmax(1), logits.shape[1]).to(logits)
            self._offset = deviations(decisions, self._member, self._chances, self._gaps) - self._deviations(sampled)

    def improved(self, shift: Tensor, gap_weight: float, steps: int, reach: float) -> Tensor:
        shift, sharpness = shift.clone().requires_grad_(), shift.new_zeros(()).requires_grad_()
        optimizer = Adam([shift, sharpness], _RATE)
        for step in range(steps):
            logits = self._surrogate.logits(self.start + shift * self._spread) + self._residual
            loss = (
                _PULL * shift.square().mean() - (self._targets * (logits * (3 * sharpness).exp()).log_softmax(1)).sum()
            )
            if gap_weight:
                loss = loss + gap_weight * (self._deviations(standardized(logits)) + self._offset).square().mean()
            optimizer.rate = reach * _RATE * min(1, 2 - 2 * step / steps)
            optimizer.minimize(loss)
        return shift.detach()

    def linear(self, gap_weight: float) -> Tensor:
        """The shift that teaches a fair linear boundary. Every model learns much the same one, so its gaps hold."""
        x, classes = self._sampled / self._spread, self._chances.shape[1]

        def loss(point: Tensor, gap_weight: float = gap_weight) -> Tensor:
            weights = point.view(-1, classes)
            logits = torch.addmm(weights[-1], x, weights[:-1])
            decay = _LINEAR_DECAY * (weights[:-1] / self._spread[:, None]).square().sum()
            fit = decay - (self._targets * logits.log_softmax(1)).sum()
            return fit + gap_weight * self._deviations(standardized(logits)).square().mean() if gap_weight else fit

        if self._linear is None:
            self._linear = minimize(lambda point: loss(point, 0), x.new_zeros((x.shape[1] + 1) * classes), 20)
        self._linear = minimize(loss, self._linear, 20)
        weights = self._linear.view(-1, classes)
        placed = place(weights[:-1] / self._spread[:, None], weights[-1], self._sampled, self.start, self.y, self._unit)
        return (placed - self.start) / self._spread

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
