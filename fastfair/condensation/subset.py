from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fastfair.condensation.budget import draw_by_class
from fastfair.condensation.condenser import Condenser
from fastfair.datasets.fields import Fields
from fastfair.training.loop import Progress
from fastfair.training.task import Task


@dataclass(kw_only=True)
class RandomSubset(Condenser, name="random"):
    """Training nodes in the classes' proportions, with the edges between them."""

    scales_features = False

    def run(
        self, task: Task, counts: Tensor, progress: Progress | None, checkpoint: Any
    ) -> tuple[Fields, dict[str, Any]]:
        if counts.sum() > len(task.train):
            raise ValueError(
                f"num_nodes gives {int(counts.sum()):,} nodes, "
                f"but a random subset has only {len(task.train):,} to draw from"
            )
        small, nodes = draw_subset(task, counts, self.structure)
        small.x = task.original_features(nodes)
        return small, {}


def draw_subset(task: Task, counts: Tensor, structure: bool = True) -> tuple[Fields, Tensor]:
    """The graph, and its nodes' numbers."""
    from torch_geometric.utils import subgraph

    drawn = draw_by_class(
        task.train_labels.cpu(), counts.minimum(task.train_labels.bincount(minlength=len(counts)).cpu())
    )
    nodes, a = task.train.cpu()[drawn], task.graph.adjacency
    place, entries = a.entries_of(nodes)
    pairs = torch.stack([nodes[place], a.columns[entries]])
    keep = (pairs[0] != pairs[1]) & structure
    edge_index, weight = subgraph(nodes, pairs[:, keep], a.weights[entries][keep].float(), True, a.num_rows())
    return Fields(x=task.graph.x[nodes], y=task.train_labels[drawn], edge_index=edge_index, edge_weight=weight), nodes
