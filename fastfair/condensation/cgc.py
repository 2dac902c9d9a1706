from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fastfair.condensation.clusters import cluster_means
from fastfair.condensation.condenser import Condenser
from fastfair.condensation.direct.teacher import ridge
from fastfair.datasets.fields import Fields
from fastfair.training.loop import Progress
from fastfair.training.task import Task


@dataclass(kw_only=True)
class CGC(Condenser, name="cgc"):
    """Training-free condensation, after Gao et al. (WWW 2025), in its form without learned edges.

    The training nodes' features are taken at each depth of propagation, and a linear model says how sure each is of
    its class. Each class is clustered, and a node is a cluster's mean, weighted by that confidence.
    """

    def run(
        self, task: Task, counts: Tensor, progress: Progress | None, checkpoint: Any
    ) -> tuple[Fields, dict[str, Any]]:
        depths = torch.stack([task.graph.propagated("gcn", steps)[task.train] for steps in range(3)])
        truth, mean = one_hot(task.train_labels, task.num_classes).to(depths), depths.mean(0)
        fitted = (depths - mean.mean(0)) @ ridge(mean, truth, (0.1,)) + truth.mean(0)
        confidence = (fitted * truth).sum(2).clamp(0, 1).exp()
        # Shallower features add samples to the classes that the linear model gets wrong most.
        errors = ((fitted[2].argmax(1) != task.train_labels).to(truth) @ truth / truth.sum(0).clamp_min(1))[
            task.train_labels
        ]
        kept = torch.rand(confidence.shape).to(errors) < errors
        kept[2] = True
        labels = task.train_labels.expand(3, -1)[kept]
        x = cluster_means(depths[kept], depths[kept], labels, confidence[kept], counts)
        return self.graph(x, torch.repeat_interleave(counts)), {}
