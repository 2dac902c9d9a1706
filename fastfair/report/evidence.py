"""What stands behind a report's figures: their intervals, and the nodes that are treated worst."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fastfair import ops
from fastfair.metrics import rates
from fastfair.metrics.scores import log_probabilities
from fastfair.similarity import Similarity

Intervals = dict[str, np.ndarray]
_MOST_SAMPLES, _LEAST_SAMPLES, _WORK = 1000, 100, 2 * 10**7


def _sample_count(size: int) -> int:
    return min(_MOST_SAMPLES, max(_LEAST_SAMPLES, _WORK // max(size, 1)))


def _interval(samples: np.ndarray) -> np.ndarray:
    """The middle 95% along the first axis, as a last axis of two."""
    return torch.from_numpy(samples).nanquantile(torch.tensor([0.025, 0.975]).double(), 0).movedim(0, -1).numpy()


def rate_intervals(counts: np.ndarray) -> tuple[Intervals, Intervals]:
    """Bootstrap intervals of the overall rates and of each group's. Resampling nodes is resampling their counts."""
    rng, total = np.random.default_rng(0), round(counts.sum())
    samples, shares = _sample_count(counts.size), counts.ravel() / counts.sum()
    # With hundreds of classes, all the samples at once would not fit in memory.
    sizes = map(len, np.array_split(np.arange(samples), min(samples, 1 + samples * counts.size // _WORK)))
    draws = (rng.multinomial(total, shares, size).reshape(size, *counts.shape) for size in sizes)
    both = zip(*[(rates.overall_rates(drawn), rates.group_rates(drawn)) for drawn in draws], strict=True)
    overall, by_group = (
        {key: _interval(np.concatenate([part[key] for part in parts])) for key in parts[0]} for parts in both
    )
    return overall, by_group


class Treated(NamedTuple):
    node: int
    unfairness: float
    #: The similar nodes that add most to it, each with its similarity.
    neighbours: list[tuple[int, float]]


@dataclass
class Individuals:
    """One model's logits on all nodes."""

    logits: Tensor
    sim: Similarity
    group: Tensor
    names: list[str] | None

    def name(self, node: int) -> str:
        return str(node) if self.names is None else self.names[node]

    def probabilities(self, node: int) -> Tensor:
        return log_probabilities(self.logits[node : node + 1])[0].exp()

    def by_group(self, num_groups: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each group, its nodes' unfairness and their numbers of pairs."""
        unfairness, pairs = ops.node_unfairness(self.logits, self.sim), self.sim.row_lengths()
        return [
            (unfairness[self.group == p].cpu().numpy(), pairs[self.group == p].cpu().numpy()) for p in range(num_groups)
        ]

    def unfairness_intervals(self, num_groups: int) -> np.ndarray:
        rng, intervals = np.random.default_rng(0), []
        for unfairness, pairs in self.by_group(num_groups):
            draws = (rng.integers(max(len(pairs), 1), size=len(pairs)) for _ in range(_sample_count(len(self.group))))
            intervals.append(_interval(np.array([rates.share(unfairness[at].sum(), pairs[at].sum()) for at in draws])))
        return np.stack(intervals)

    def worst(self, count: int = 10, neighbours: int = 3) -> list[Treated]:
        values, nodes = ops.node_unfairness(self.logits, self.sim).topk(min(count, len(self.logits)))
        treated = []
        for node, value in zip(nodes[values > 0].tolist(), values.tolist(), strict=False):
            (_, others), added = ops.pair_unfairness(self.logits, self.sim, torch.tensor([node]))
            top = added.topk(min(neighbours, int((added > 0).sum()))).indices
            similarity = self.sim.to_edges(torch.tensor([node]))[1][top]
            treated.append(Treated(node, value, list(zip(others[top].tolist(), similarity.tolist(), strict=True))))
        return treated
