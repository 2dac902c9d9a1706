"""What a fit may see of the data: everything but the test labels."""

from functools import cached_property

import torch
from torch import Tensor
from torch_geometric.data import Data

from fastfair.datasets.standard import count_classes, labelled_nodes
from fastfair.nn.graph import Graph
from fastfair.similarity import Recipe, Similarity


class Task:
    def __init__(self, data: Data, graph: Graph, sim: Similarity | None) -> None:
        device = graph.x.device
        train, validation = labelled_nodes(data, "train_mask"), labelled_nodes(data, "val_mask")
        self.graph, self.group, self.num_classes = graph, data.group.to(device), count_classes(data)
        #: The training nodes, and then the validation nodes.
        self.labelled = torch.cat([train, validation]).to(device)
        self.sizes = [len(train), len(validation)]
        self.labels = data.y.to(device)[self.labelled]
        self._targets = self.labels.float() if self.num_classes == 2 else self.labels
        wanted, present = (labels.bincount(minlength=self.num_classes) for labels in self.labels.split(self.sizes))
        weights = (wanted.clamp_min(1) / present)[self.labels[len(train) :]]
        self._validation_weights = weights / weights.sum()
        self._data, self._sim = data, sim

    @cached_property
    def sim(self) -> Similarity:
        return (Recipe().build(self._data) if self._sim is None else self._sim).to(self.graph.x.device)

    def cross_entropy(self, logits: Tensor, reweighted: bool = True) -> tuple[Tensor, Tensor]:
        """On the training nodes and on the validation nodes, given the logits of the `labelled` ones.

        `reweighted` gives the validation classes their shares of the training set. Otherwise, where training is
        balanced and validation is not, an untrained model that leans to the larger class can score best.
        """
        losses = torch.nn.functional
        loss = losses.binary_cross_entropy_with_logits if logits.dim() == 1 else losses.cross_entropy
        (train, validation), targets = logits.split(self.sizes), self._targets.split(self.sizes)
        each = loss(validation.detach(), targets[1], reduction="none")
        return loss(train, targets[0]), (each * self._validation_weights).sum() if reweighted else each.mean()
