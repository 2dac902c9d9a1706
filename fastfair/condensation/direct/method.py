from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torch_geometric.data import Data

from fastfair.condensation.budget import apportion, draw_by_class
from fastfair.condensation.direct import placement, teacher
from fastfair.condensation.direct.target import ALL_VIEWS, GAPS, OWN_VIEW, PROPAGATED_VIEWS, Linear, Population
from fastfair.metrics.scores import balancing_weights
from fastfair.training.loop import Progress
from fastfair.training.task import Task

#: The gaps' weight rises through these, until they are closed or the next step would cost too much accuracy.
WEIGHTS = (30, 150, 750)
CLOSED_GAP = 0.025
#: How far the balanced accuracy may fall below its floor.
AFFORDABLE = 0.005
ITERATIONS = 20
_MOST_NODES, _SUBSETS = 30_000, 4
# Multiples of the difference between groups: by which sides are pushed apart, and the two nodes of a side.
_STRETCH, _SPLIT = 3, 5


@dataclass
class Direct:
    task: Task
    #: The number of nodes of each class in a random subset of the same size.
    counts: Tensor
    fairness: str | None
    fairness_weight: float
    iterations: int
    structure: bool

    def run(self, progress: Progress | None) -> tuple[Data, dict[str, Any]]:
        """The graph; and the weight that the gaps were given, with the gap that is then expected."""
        graph = self.task.graph
        propagated, nodes = graph.smooth(graph.smoothed), _sample(self.task.group)
        member, group = teacher.probabilities(self.task, propagated)[nodes], self.task.group[nodes]
        own, real = graph.x[nodes], propagated[nodes]
        population = Population(graph, propagated, nodes, member, group)
        parameters, record = self._fair_target(population, propagated, progress)

        # With unequal classes, a model would bend the boundary around the smaller.
        equal = apportion((self.counts > 0).long(), int(self.counts.sum()))
        layout, real = placement.Layout(equal, self.structure), real - population.centre
        y, chosen = layout.y.to(real.device), layout.side.to(real.device) % len(nodes)
        # Any error along the direction between the groups is a gap, so that direction is pinned hardest.
        anchors = real[chosen] + _STRETCH * _group_offsets(real, group)[chosen]
        x = placement.place(population.classifier(parameters), real, anchors, y, self.task.num_classes)
        if record and self.fairness != "accuracy" and self.structure:
            weight = max(record["gap_weight"], self.fairness_weight * WEIGHTS[0])
            for_own = population.fit(parameters, self.iterations, GAPS[str(self.fairness)], weight, OWN_VIEW)
            offsets = placement.along_boundary(population.classifier(for_own), _group_offsets(own, group)[chosen])
            x += _SPLIT * layout.sign.to(x)[:, None] * offsets
        edges = {"edge_index": layout.edge_index, "edge_weight": layout.edge_weight.to(x.dtype)}
        return Data(x=x + population.centre, y=y, **edges), record

    def _fair_target(
        self, population: Population, propagated: Tensor, progress: Progress | None
    ) -> tuple[Tensor, dict[str, Any]]:
        best = population.fit(population.start(), 2 * self.iterations)
        if not self.fairness or not self.fairness_weight:
            return best, {}
        gaps, validation = GAPS[self.fairness], _Validation(self.task, propagated, population.centre)
        # With edges, a node's own features get a classifier of their own.
        views = PROPAGATED_VIEWS if self.structure else ALL_VIEWS
        floor = validation.score(population.classifier(best))
        if self.fairness != "accuracy":
            floor = min(floor, sum(validation.score_of_subset(self.counts) for _ in range(_SUBSETS)) / _SUBSETS)
        record = {"gap_weight": 0.0, "expected_gap": population.gap(best, gaps, views)}
        for place, weight in enumerate((self.fairness_weight * step for step in WEIGHTS), 1):
            if record["expected_gap"] <= CLOSED_GAP:
                break
            fairer = population.fit(best, self.iterations, gaps, weight, views)
            if validation.score(population.classifier(fairer)) < floor - AFFORDABLE:
                break
            best, record = fairer, {"gap_weight": weight, "expected_gap": population.gap(fairer, gaps, views)}
            if progress:
                progress("closing the gaps", place, len(WEIGHTS))
        return best, record


class _Validation:
    """The balanced accuracy of linear classifiers on the validation nodes' Â²X."""

    def __init__(self, task: Task, propagated: Tensor, centre: Tensor) -> None:
        (self._train, nodes), (self._known, y) = task.labelled.split(task.sizes), task.labels.split(task.sizes)
        self._task, self._centre, self._x, self._y = task, centre, propagated[nodes] - centre, y
        self._worth = balancing_weights(y)

    def score(self, classifier: Linear) -> float:
        logits = self._x @ classifier.weight.T + classifier.bias.T
        return float(self._worth[(logits.argmax(1) if logits.shape[1] > 1 else logits[:, 0] > 0) == self._y].sum())

    def score_of_subset(self, counts: Tensor) -> float:
        """Of the best ridge model on a random subset of the training nodes."""
        drawn = draw_by_class(self._known.cpu(), counts)
        x = self._task.graph.x[self._train[drawn]]
        weights = teacher.ridge(x, one_hot(self._known[drawn], self._task.num_classes).to(x.dtype), (0.01, 0.1, 1, 10))
        return max(self.score(Linear(w, w @ (self._centre - x.mean(0))[:, None])) for w in weights.T.chunk(4))


def _sample(group: Tensor) -> Tensor:
    """Nodes in a random order, in which the groups start out equally common. A large graph is cut short."""
    slots = group.cpu() + 1
    waits = torch.empty(len(slots)).exponential_() * slots.bincount()[slots]
    return waits.argsort()[:_MOST_NODES].to(group.device)


def _group_offsets(x: Tensor, group: Tensor) -> Tensor:
    """For each node, a random share of how far its group's mean lies from the mean of all groups."""
    _, place, sizes = group.unique(return_inverse=True, return_counts=True)
    means = x.new_zeros(len(sizes), x.shape[1]).index_add_(0, place, x) / sizes[:, None]
    return (means - means.mean(0))[place] * torch.rand(len(x), 1).to(x)
