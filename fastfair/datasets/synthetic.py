from typing import Any

import torch

from fastfair._runtime import checks
from fastfair.datasets.fields import Fields
from fastfair.datasets.splits import random_split
from fastfair.similarity.edges import undirected


def synthetic(
    num_nodes: int = 3000,
    num_features: int = 12,
    num_classes: int = 2,
    num_groups: int = 2,
    degree: int = 10,
    bias: float = 1.0,
    seed: int = 0,
) -> Any:
    """A seeded graph with a planted bias. It describes no real people.

    Nodes lie on a ring and link to those nearby, and their class follows their place. Each group is half the size
    of the one before.

    Args:
        num_nodes: N.
        num_features: The width of x.
        num_classes: C.
        num_groups: G.
        degree: About how many neighbours a node has.
        bias: How much noisier the later groups' features and links are, how far the first feature gives the group
            away, and how much the group sways the class.
        seed: Decides the graph.

    Example:
        >>> ff.datasets.synthetic(90, num_groups=2).group.bincount().tolist()
        [61, 29]
    """
    for name, value in (("num_nodes", num_nodes), ("num_classes", num_classes), ("degree", degree)):
        checks.whole_number(name, value, 2)
    checks.whole_number("num_features", num_features, 1)
    checks.whole_number("num_groups", num_groups, 1)
    rng = torch.Generator().manual_seed(seed)

    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=rng)

    def smooth(columns: int) -> torch.Tensor:
        """Noise of unit variance that drifts along the ring."""
        knots = normal(1, columns, max(2, num_nodes // (4 * degree)))
        drift = torch.nn.functional.interpolate(knots, num_nodes, mode="linear")[0].T
        return (drift - drift.mean(0)) / drift.std(0)

    shares = 0.5 ** torch.arange(num_groups)
    ranks = (smooth(1)[:, 0] + 0.3 * normal(num_nodes)).argsort().argsort() / num_nodes
    group = torch.bucketize(ranks, (shares.cumsum(0) / shares.sum())[:-1])
    disadvantage = bias * group / max(num_groups - 1, 1)
    merit = smooth(num_classes) + 0.4 * normal(num_nodes, num_classes)
    merit[:, 0] += 0.7 * disadvantage
    x = merit @ normal(num_classes, num_features) / num_classes**0.5
    x += (1 + disadvantage[:, None]) * 1.5 * normal(num_nodes, num_features)
    x[:, 0] += 3 * disadvantage

    first = torch.arange(num_nodes).repeat(degree // 2)
    second = (first + (degree * (1 + disadvantage[first]) * normal(len(first))).round().long()) % num_nodes
    edge_index = undirected(torch.stack([first, second]), num_nodes)[0]
    masks = random_split(torch.ones(num_nodes, dtype=torch.bool), seed)
    return Fields(x=x / x.std(0), edge_index=edge_index, y=merit.argmax(1), group=group, **masks).to_data()
