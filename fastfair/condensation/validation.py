"""Judges a small graph by training a real GCN on it."""

from copy import deepcopy

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fastfair.condensation.models import MODELS
from fastfair.condensation.subset import draw_subset
from fastfair.datasets.fields import Fields
from fastfair.metrics.scores import class_weights
from fastfair.nn.graph import Graph
from fastfair.training.optimizer import Adam
from fastfair.training.task import Task

_WIDTH, _STEPS, _CHECKED = 64, 150, (5, 15, 40, 90, 150)


class Validator:
    def __init__(self, task: Task) -> None:
        self._task, self._worth = task, class_weights(task.validation_labels)
        self._nodes = task.graph.at(task.validation)

    def logits(self, small: Fields, weighted: bool = True) -> Tensor:
        """On all real nodes, of a GCN that was trained on the small graph and kept at its best, as users do."""
        task, linked = self._task, small.edge_index[0] != small.edge_index[1]
        weight = small.edge_weight[linked].to(task.graph.x) if weighted else None
        graph = Graph(small.x.to(task.device), small.edge_index[:, linked].to(task.device), weight)
        network = MODELS["gcn"]([graph.x.shape[1], _WIDTH, task.num_classes], 0.5).to(task.device)
        optimizer, y = Adam(network.parameters(), 0.01, 5e-4), small.y.to(task.device)
        best, kept = -1.0, {}
        for step in range(1, _STEPS + 1):
            optimizer.rate = 0.02 if step < 0.7 * _STEPS else 0.004
            optimizer.minimize(cross_entropy(network.train()(graph), y))
            if step in _CHECKED:
                with torch.no_grad():
                    if (score := self._score(network.eval()(self._nodes))) >= best:
                        best, kept = score, deepcopy(network.state_dict())
        network.load_state_dict(kept)
        with torch.no_grad():
            return network.eval()(task.graph)

    def score(self, logits: Tensor) -> float:
        """The balanced accuracy on the validation nodes."""
        return self._score(logits[self._task.validation])

    def _score(self, on_validation: Tensor) -> float:
        return float(self._worth @ (on_validation.argmax(1) == self._task.validation_labels).to(self._worth))

    def score_of_subsets(self, counts: Tensor, draws: int = 2) -> float:
        return sum(self.score(self.logits(draw_subset(self._task, counts)[0])) for _ in range(draws)) / draws


def verdict(score: float, of_subsets: float) -> dict[str, object]:
    """For a graph's `settings`."""
    note = (
        f"On validation nodes, a GCN trained on this graph has a balanced accuracy of {score:.1%}, which does not beat "
        f"the {of_subsets:.1%} of a random subset."
    )
    return {
        "validation": {"balanced_accuracy": score, "random_subset": of_subsets},
        "notes": [note] * (score < of_subsets - 0.01),
    }
