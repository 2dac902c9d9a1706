"""Fair scores are a linear mix of signals: the teacher's scores and the likely groups, smoothed at several scales."""

from typing import NamedTuple

import torch
from torch import Tensor

from fastfair.methods.fair.diffusion import Diffusion
from fastfair.methods.fair.learners import Fitted, Ridge
from fastfair.metrics.scores import centred
from fastfair.nn.graph import Graph
from fastfair.nn.parity import membership
from fastfair.similarity import Similarity
from fastfair.training.task import Task

_DEGREES, _TABLE_DEGREES, _MOST_GROUPS = (0, 1, 2, 4, 8, 16, 32, 64), (0, 2, 8), 8


class Signals(NamedTuple):
    #: [N, logits, K], each with one weight for all classes.
    shared: Tensor
    #: [N, L], each with a weight for each class.
    separate: Tensor

    def mixed(self, weights: Tensor) -> Tensor:
        """Logits, from K + L · logits weights."""
        count = self.shared.shape[2]
        by_class = weights[count:].view(self.separate.shape[1], self.shared.shape[1])
        by_class = centred(by_class) if by_class.shape[1] > 1 else by_class
        shared = (self.shared.flatten(0, 1) @ weights[:count].to(self.shared)).view(len(self.shared), -1)
        return torch.addmm(shared.to(weights), self.separate, by_class).squeeze(1)


class SignalMaker(Fitted):
    """On a graph it smooths over S. On a table it has functions of one row, which were fitted to such smoothings."""

    units: Tensor
    chosen_groups: Tensor
    shares: Tensor

    def __init__(self) -> None:
        super().__init__("units", "chosen_groups", "shares")
        self.group_model, self.student = Ridge(), Ridge()

    def fit(self, task: Task, teacher: Tensor, needs_groups: bool) -> None:
        sim, graph = None if task.is_table else task.sim, task.graph
        degree = task.sim.off_diagonal_sums().log1p()
        self.units = torch.stack(
            [
                teacher.mean(),
                teacher.std().clamp_min(1e-6),
                degree.mean().to(teacher),
                degree.std().clamp_min(1e-6).to(teacher),
            ]
        )
        if needs_groups and len(task.groups) > 1:
            index = task.groups.index
            member, known = membership(index, len(task.groups), teacher.dtype).T, (index >= 0).nonzero()[:, 0]
            # The largest group is the one that the others are measured from.
            self.chosen_groups = member.sum(0).argsort(descending=True, stable=True)[1:_MOST_GROUPS]
            self.shares = member[known][:, self.chosen_groups].mean(0)
            self.group_model.fit(_evidence(graph, sim), member[:, self.chosen_groups], known)
        if task.is_table:
            targets = Diffusion(task.sim, teacher.dtype).scales(torch.cat(self._forms(teacher), 1), _TABLE_DEGREES)
            self.student.fit(graph.x, targets.flatten(1), torch.arange(len(teacher), device=teacher.device))

    def forward(self, graph: Graph, sim: Similarity | None, teacher: Tensor, group: Tensor | None = None) -> Signals:
        """`group` is given only to a model that may read it. Otherwise it is estimated, as where it is unknown."""
        (logits, bounded), ones = self._forms(teacher), teacher.new_ones(len(teacher), 1)
        likely = ones[:, :0]
        if len(self.chosen_groups):
            likely = self.group_model(_evidence(graph, sim)).clamp(0, 1)
            if group is not None:
                likely = likely.where(group[:, None] < 0, (group[:, None] == self.chosen_groups).to(likely))
            likely = likely - self.shares
        if sim is None:
            smooth = self.student(graph.x).view(len(ones), 2, -1, len(_TABLE_DEGREES))
            shared = [logits[..., None], bounded[..., None], smooth[:, 0], smooth[:, 1]]
            details = torch.stack([bounded - smooth[:, 1, :, 0], smooth[:, 1, :, 1], smooth[:, 0, :, 1] / 2], 2)
            return _joined([*shared, _products(details, likely)], [likely, ones])
        diffusion, classes = Diffusion(sim, teacher.dtype), bounded.shape[1]
        scales, groups = diffusion.scales(torch.cat([bounded, likely], 1), _DEGREES).split(
            [classes, likely.shape[1]], 1
        )
        # Letting the amount of smoothing vary is what evens out U between groups, and what reins in isolated nodes.
        details = scales[..., [0, 2, 5]] - scales[..., [2, 5, 7]]
        degree = ((sim.off_diagonal_sums().log1p().to(teacher) - self.units[2]) / self.units[3])[:, None].tanh()
        shared = [scales, diffusion.scales(logits, _DEGREES[: 4 if classes == 1 else 2])]
        shared += [
            _products(details, torch.cat([likely, degree], 1)),
            _products(scales[..., 5:6], torch.cat([groups[..., 3], degree], 1)),
        ]
        return _joined(shared, [(groups if classes == 1 else groups[..., ::3]).flatten(1), ones])

    def _forms(self, teacher: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and a bounded form of them, whose few extremes cannot sway a smoothing: [N, logits]."""
        if teacher.dim() == 2:
            return (centred(teacher) / self.units[1]).clamp(-6, 6), 4 * centred(teacher.softmax(1))
        standard = ((teacher - self.units[0]) / self.units[1])[:, None]
        return 6 * (standard / 6).tanh(), 1.5 * standard.tanh()


def _evidence(graph: Graph, sim: Similarity | None) -> Tensor:
    """What a node's group is estimated from."""
    if sim is None:
        return graph.x
    return torch.cat([graph.x, graph.propagated(), graph.adjacency.lengths().log().to(graph.x)[:, None]], 1)


def _products(signals: Tensor, factors: Tensor) -> Tensor:
    return (signals[..., None] * factors[:, None, None]).flatten(2)


def _joined(shared: list[Tensor], separate: list[Tensor]) -> Signals:
    """With one logit the two kinds are alike. A large stack is held in float32."""
    rest = torch.cat(separate, 1)
    if shared[0].shape[1] == 1:
        shared, rest = [*shared, rest[:, None]], rest[:, :0]
    dtype = torch.float32 if shared[0].shape[1] > 1 and sum(part.numel() for part in shared) > 5e7 else rest.dtype
    return Signals(torch.cat([part.to(dtype) for part in shared], 2), rest)
