"""The most accurate model that is at hand, with no regard to fairness."""

import torch
from torch import Tensor

from fastfair.methods.fair.learners import Trees
from fastfair.nn.graph import Graph
from fastfair.training.calibration import Calibration
from fastfair.training.task import Task

#: On a graph, trees are left out past this many training nodes × columns × logits.
_MOST_TREE_WORK = 10**7


class Teacher(torch.nn.Module):
    """A network's logits blended with boosted trees' on validation nodes; or the user's scores. It is calibrated."""

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.trees, self.blend = Trees(), Calibration(num_classes, 2)

    def fit(self, task: Task, logits: Tensor, with_trees: bool, seed: int) -> Tensor:
        work = len(task.train) * 2 * task.graph.x.shape[1] * (1 if logits.dim() == 1 else logits.shape[1])
        if with_trees and (task.is_table or work <= _MOST_TREE_WORK):
            self.trees.fit(_columns(task.graph, task.is_table), task, seed)
        both = self._both(task.graph, logits, task.is_table)
        return self.blend.fit(task, *(each[task.validation] for each in both))(*both)

    def forward(self, graph: Graph, logits: Tensor, by_row: bool) -> Tensor:
        return self.blend(*self._both(graph, logits, by_row))

    def _both(self, graph: Graph, logits: Tensor, by_row: bool) -> tuple[Tensor, Tensor]:
        return logits.double(), (self.trees(_columns(graph, by_row)) if len(self.trees.text) else logits).double()


def _columns(graph: Graph, by_row: bool) -> Tensor:
    return graph.x if by_row else torch.cat([graph.x, graph.propagated()], 1)
