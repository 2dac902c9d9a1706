"""How many nodes a condensed graph has, and of which classes."""

from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor


def node_count(num_nodes: Any, whole: int, classes: int) -> int:
    """The budget, given as a count or as a fraction of all nodes."""
    if isinstance(num_nodes, Integral) and not isinstance(num_nodes, bool):
        count = int(num_nodes)
    elif isinstance(num_nodes, Real) and 0 < float(num_nodes) < 1:
        count = round(float(num_nodes) * whole)
    else:
        raise ValueError(f"num_nodes must be a whole number or a fraction between 0 and 1, but is {num_nodes!r}")
    if count < classes:
        raise ValueError(f"num_nodes gives {count} nodes, fewer than the {classes} classes, each of which needs one")
    if count > whole:
        raise ValueError(f"num_nodes is {count:,}, more than the graph's {whole:,} nodes")
    return count


def apportion(sizes: Tensor, total: int) -> Tensor:
    """Whole shares of `total`, as near to proportional as they can be while each size that is not 0 gets at least 1."""
    quota = sizes.double() * total / sizes.sum()
    shares = torch.where(sizes > 0, quota.floor().clamp_min(1), 0).long()
    while (excess := int(shares.sum()) - total) != 0:
        if excess < 0:
            shares[(quota - shares).where(sizes > 0, -torch.inf).argmax()] += 1
        else:
            shares[(shares - quota).where(shares > 1, -torch.inf).argmax()] -= 1
    return shares


def draw_by_class(labels: Tensor, counts: Tensor) -> Tensor:
    """Places in `labels`, class after class. A class repeats its nodes only once all have been drawn."""
    drawn = []
    for label in counts.nonzero()[:, 0].tolist():
        members = (labels == label).nonzero()[:, 0]
        drawn.append(members[torch.randperm(len(members))][torch.arange(int(counts[label])) % len(members)])
    return torch.cat(drawn)
