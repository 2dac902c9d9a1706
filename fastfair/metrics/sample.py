"""What the metrics are computed from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastfair import ops
from fastfair.groups import Groups
from fastfair.metrics.estimates import Means, share
from fastfair.metrics.scores import log_probabilities
from fastfair.similarity import Similarity

#: Below this many nodes, a rate's 95% interval can be wider than ±18 points.
LEAST_NODES = 30
CALIBRATION_BINS = 10


@dataclass
class Sample:
    """A model's output on the nodes that are measured. What an audit lacks is None.

    Args:
        groups: The groups of all nodes.
        nodes: `[n]`, the measured nodes, to which the next seven refer.
        weight: Their weights, in float64.
        labels: Their classes.
        targets: Or their true values.
        decisions: The classes that they are given.
        ranking: Their scores, in any units that keep the order.
        logits: Their logits, where the scores stand for probabilities.
        values: Their predicted values.
        num_classes: C.
        scores: `[N]` or `[N, d]`, for individual fairness.
        sim: S.
        favourable: Of two classes, the one that people want.
        reference: The place in `groups` of the group that the others are compared with.
        alpha: The chance that an interval may miss.

    Example:
        >>> sample = ff.audit([2.0, -1, 3, 1], group=[0, 0, 1, 1]).sample
        >>> sample.decisions.tolist(), sample.rate("positive_rate").value[:, 0].tolist()
        ([1, 0, 1, 1], [0.5, 1.0])
    """

    groups: Groups | None
    nodes: Tensor
    weight: Tensor
    labels: Tensor | None = None
    targets: Tensor | None = None
    decisions: Tensor | None = None
    ranking: Tensor | None = None
    logits: Tensor | None = None
    values: Tensor | None = None
    num_classes: int = 2
    scores: Tensor | None = None
    sim: Similarity | None = None
    favourable: int = 1
    reference: int | None = None
    alpha: float = 0.05

    @property
    def binary(self) -> bool | None:
        return self.num_classes == 2 or None

    @cached_property
    def _slots(self) -> np.ndarray:
        """1 + each measured node's group."""
        return np.zeros(len(self.nodes), int) if self.groups is None else self.groups.index[self.nodes].numpy() + 1

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many of each group are measured."""
        return np.bincount(self._slots[self.weight.numpy() > 0], minlength=1 + len(self.groups or ()))[1:]

    @property
    def judged(self) -> np.ndarray:
        return self.sizes >= LEAST_NODES

    @property
    def compared(self) -> np.ndarray:
        """The groups that set the gaps: those large enough to judge, if there are two."""
        return self.judged if self.judged.sum() > 1 else self.sizes > 0

    def _totals(self, amounts: np.ndarray, columns: np.ndarray | int, width: int, overall: bool) -> np.ndarray:
        rows = 1 + len(self.sizes)
        totals = np.bincount(self._slots * width + columns, amounts, rows * width).reshape(rows, width)
        return totals.sum(0, keepdims=True) if overall else totals[1:]

    def mean(self, per_node: Any, columns: Tensor | None = None, width: int = 1, overall: bool = False) -> Means:
        """Weighted, for each group or overall, and apart for each of `columns`. That of a boolean is a rate."""
        x, w, place = per_node.double().numpy(), self.weight.numpy(), 0 if columns is None else columns.numpy()
        total, squares, *moments = (self._totals(a, place, width, overall) for a in (w, w * w, w * x, w * x * x))
        value, size = share(moments[0], total), np.nan_to_num(share(total**2, squares))
        variance = (share(moments[1], total) - value**2).clip(0)
        return Means(value, size, None if per_node.dtype == torch.bool else np.sqrt(share(variance, size - 1)))

    def rate(self, name: str, overall: bool = False) -> Means:
        """For each group and class. Of two classes only the positive one counts, except in "recall"."""
        assert self.decisions is not None
        classes, w = self.num_classes, self.weight.numpy()
        if name in ("positive_rate", "false_positive_rate"):
            wrong = name == "false_positive_rate"
            # Each class's rate is among all nodes, or among those of the other classes.
            total, squares = (self._totals(a, 0, 1, overall).repeat(classes, 1) for a in (w, w * w))
            if wrong and self.labels is not None:
                own = (self._totals(a, self.labels.numpy(), classes, overall) for a in (w, w * w))
                total, squares = (
                    np.where(a - b > 1e-12 * a, a - b, 0) for a, b in zip((total, squares), own, strict=True)
                )
                w = w * (self.decisions != self.labels).numpy()
            given = self._totals(w, self.decisions.numpy(), classes, overall)
            means = Means(share(given, total), np.nan_to_num(share(total**2, squares)))
        elif name == "accuracy":
            return self.mean(self.decisions == self.labels, overall=overall)
        else:
            among = self.decisions if name == "precision" else self.labels
            means = self.mean(self.decisions == self.labels, among, classes, overall)
        return means if classes > 2 or name == "recall" else Means(means.value[:, 1:], means.size[:, 1:])

    def calibration(self, overall: bool = False) -> tuple[Means, Means, np.ndarray]:
        """In each bin of probability: the mean probability, how often it comes true, and the weight of its nodes.

        It is the probability of the positive class, or with more classes, of the likeliest.
        """
        assert self.logits is not None
        chances = log_probabilities(self.logits).exp()
        chance, given = (chances[:, 1], 1) if self.binary else chances.max(1)
        bins = torch.bucketize(chance - 1e-12, torch.linspace(0, 1, CALIBRATION_BINS + 1, dtype=chance.dtype)[1:-1])
        said, true = (self.mean(x, bins, CALIBRATION_BINS, overall) for x in (chance, self.labels == given))
        return said, true, self._totals(self.weight.numpy(), bins.numpy(), CALIBRATION_BINS, overall)

    @cached_property
    def node_unfairness(self) -> Tensor:
        """r of all nodes, on the CPU."""
        assert self.scores is not None
        assert self.sim is not None
        return ops.node_unfairness(self.scores.to(self.sim.device), self.sim).cpu()

    @cached_property
    def group_unfairness(self) -> Means:
        """U, with the error of a ratio of sums over the group's nodes."""
        assert self.groups is not None
        assert self.sim is not None
        r, pairs, slots = (
            self.node_unfairness.numpy(),
            self.sim.row_lengths().cpu().numpy(),
            self.groups.index.numpy() + 1,
        )
        total, count = np.bincount(slots, pairs), np.bincount(slots)
        value = share(np.bincount(slots, r), total)
        error = share(np.sqrt(np.bincount(slots, (r - value[slots] * pairs) ** 2)), total)
        return Means(*(x[1:, None] for x in (value, count, error)))
