"""Places labelled nodes so that a given linear classifier is the one that separates them best."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fastfair.condensation.direct.target import Linear

# The nodes' logits, as a share of the real nodes'; but weight decay must not outweigh the distance between classes.
_MARGIN, _LEAST_DISTANCE = 0.4, 0.15
# Edges are heavy, so that a node's own features count for little once they are propagated.
_EDGE_WEIGHT = 20.0


class Layout:
    """Nodes come class after class. Those of a class form sides of two, and each side is linked to one other.

    A side shares a place. Its nodes can differ from it in opposite ways, which propagation cancels, so models that
    propagate and models that read a node's own features can be taught different things.
    """

    def __init__(self, counts: Tensor, linked: bool) -> None:
        self.y = y = torch.repeat_interleave(counts)
        rank, size = torch.arange(len(y)) - torch.searchsorted(y, y), counts[y]
        paired = (size >= 4) & linked
        #: Each node's side within its class. What is left over joins the last side, or else stands alone.
        self.side = torch.where(paired, (rank // 2).minimum(size // 4 * 2 - 1), rank)
        #: ±1 for the two nodes of a side, and otherwise 0.
        self.sign = (1 - rank % 2 * 2) * (paired & (rank < size // 4 * 4))
        first = torch.searchsorted(y, y) + torch.where(paired, 2, 1) * (self.side ^ 1)
        # A side has at most five nodes.
        others = (first[:, None] + torch.arange(5)).clamp_max(len(y) - 1)
        wanted = (y[others] == y[:, None]) & (self.side[others] == self.side[:, None] ^ 1) & linked
        self.edge_index = torch.stack([wanted.nonzero()[:, 0], others[wanted]]).unique(dim=1)
        self.edge_weight = torch.full(self.edge_index.shape[1:], _EDGE_WEIGHT)


def place(target: Linear, real: Tensor, anchors: Tensor, y: Tensor, classes: int) -> Tensor:
    """Moves each of `anchors` to the side of its label. They and the `real` nodes are centred as `target` expects.

    Every node lies at the same margin, so all are support vectors. Along the decision boundary the classes get the
    same mean, so that no other direction tells them apart.
    """
    weight, bias = target.weight, target.bias[:, 0]
    member = one_hot(y, classes).to(weight.dtype)
    sides, inverse = 2 * member[:, 1:] - 1 if classes == 2 else member - 1 / classes, _inverse(target)
    sizes = [tensor.square().sum(1).mean().sqrt() for tensor in (real @ weight.T, sides, sides @ inverse)]
    margin = torch.maximum(_MARGIN * sizes[0] / sizes[1], _LEAST_DISTANCE / sizes[2].clamp_min(1e-12))
    along = anchors - (member.T @ anchors / member.sum(0).clamp_min(1)[:, None])[y]
    return along_boundary(target, along) + (margin * sides - bias) @ inverse


def along_boundary(target: Linear, moves: Tensor) -> Tensor:
    """The part of each move that changes no logit."""
    return moves - moves @ target.weight.T @ _inverse(target)


def _inverse(target: Linear) -> Tensor:
    # Centred logits have one direction fewer than classes, which rounding must not revive.
    return torch.linalg.pinv(target.weight, rtol=1e-3).T
