"""Nodes that are means of real ones."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot


def k_means(points: Tensor, count: int, iterations: int = 10) -> Tensor:
    """Each cluster's members, [count, M], by Lloyd's steps from random points. None is empty."""
    start = torch.randperm(len(points))[torch.arange(count) % len(points)].to(points.device)
    member = one_hot(start, len(points)).to(points)
    for _ in range(iterations if count <= len(points) else 0):
        centres = member @ points / member.sum(1, keepdim=True)
        nearest = one_hot((2 * points @ centres.T - centres.square().sum(1)).argmax(1), count).T.to(points)
        member = nearest.where(nearest.any(1, keepdim=True), member)
    return member


def cluster_means(x: Tensor, space: Tensor, labels: Tensor, confidence: Tensor, counts: Tensor) -> Tensor:
    """Class after class, `counts` means of x, over clusters that are found in `space` and weighted by confidence.

    Each takes in a little of its whole class, so that a cluster of one is no copy of a row.
    """
    means = []
    for label in counts.nonzero()[:, 0].tolist():
        nodes = (labels == label).nonzero()[:, 0]
        weights = k_means(space[nodes], int(counts[label])) * confidence[nodes]
        blend = torch.rand(weights.shape).to(x) * confidence[nodes]
        weights = 0.9 * weights / weights.sum(1, keepdim=True) + 0.1 * blend / blend.sum(1, keepdim=True)
        means.append(weights @ x[nodes])
    return torch.cat(means)
