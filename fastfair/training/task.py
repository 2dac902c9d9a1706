"""What a fit may see of the data: everything but the test labels."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor
from torch_geometric.data import Data

from fastfair.datasets.standard import count_classes, labelled_nodes
from fastfair.metrics.scores import centred
from fastfair.nn.graph import Graph
from fastfair.similarity import Recipe, Similarity


class Task:
    def __init__(self, data: Data, graph: Graph, sim: Similarity | None, balance_classes: bool) -> None:
        device = graph.x.device
        train, validation = labelled_nodes(data, "train_mask"), labelled_nodes(data, "val_mask")
        self.graph, self.group, self.num_classes = graph, data.group.to(device), count_classes(data)
        #: The training nodes, and then the validation nodes.
        self.labelled = torch.cat([train, validation]).to(device)
        self.sizes = [len(train), len(validation)]
        self.labels = data.y.to(device)[self.labelled]
        self._targets = self.labels.to(graph.x.dtype) if self.num_classes == 2 else self.labels
        counts = [labels.bincount(minlength=self.num_classes) for labels in self.labels.split(self.sizes)]
        shares = torch.ones_like(counts[0]) if balance_classes else counts[0].clamp_min(1)
        weights = [
            (shares / count)[labels] for count, labels in zip(counts, self.labels.split(self.sizes), strict=True)
        ]
        self._weights = torch.block_diag(*(weight / weight.sum() for weight in weights))
        self._data, self._sim = data, sim

    @cached_property
    def sim(self) -> Similarity:
        return (Recipe().build(self._data) if self._sim is None else self._sim).to(self.graph.x.device)

    def cross_entropy(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """On the training nodes and on the validation nodes, given the logits of the `labelled` ones.

        Classes count in validation as they do in training. Otherwise, where training is balanced and validation is
        not, an untrained model that leans to the larger class can score best.
        """
        both = self._weights @ _losses(logits, self._targets)
        return both[0], both[1].detach()

    def cross_entropy_on(self, split: int, logits: Tensor) -> Tensor:
        """Given the logits of only the training nodes (0), or only the validation nodes (1)."""
        return self._weights[split].split(self.sizes)[split] @ _losses(logits, self._targets.split(self.sizes)[split])

    def penalized(self, logits: Tensor, penalty: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """Both cross-entropies plus a penalty, given the logits of all nodes."""
        train, validation = self.cross_entropy(logits.index_select(0, self.labelled))
        extra = penalty(centred(logits))
        return train + extra, validation + extra.detach()


def _losses(logits: Tensor, targets: Tensor) -> Tensor:
    losses = torch.nn.functional
    loss = losses.binary_cross_entropy_with_logits if logits.dim() == 1 else losses.cross_entropy
    return loss(logits, targets, reduction="none")
