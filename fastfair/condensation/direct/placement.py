"""Places labelled nodes so that a given linear classifier is the one that separates them best."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

# The nodes' logits, as a share of the real nodes'; but weight decay must not outweigh the distance between classes.
_MARGIN, _LEAST_DISTANCE = 0.4, 0.15


def place(weight: Tensor, bias: Tensor, real: Tensor, anchors: Tensor, y: Tensor, unit: Tensor) -> Tensor:
    """Moves each of `anchors` to its label's side of the logits `x @ weight + bias`. Lengths are in `unit`s.

    Every node lies at the same margin, so all are support vectors. Along the decision boundary the classes get the
    same mean, so that no other direction tells them apart, and a model learns the same boundary early and late.
    """
    weight, bias = weight - weight.mean(1, keepdim=True), bias - bias.mean()
    member = one_hot(y, len(bias)).to(weight)
    # Centred logits have one direction fewer than classes, which rounding must not revive.
    sides, inverse = member - 1 / len(bias), torch.linalg.pinv(weight, rtol=1e-3)
    sizes = [tensor.square().sum(1).mean().sqrt() for tensor in (real @ weight, sides, unit * sides @ inverse)]
    margin = torch.maximum(_MARGIN * sizes[0] / sizes[1], _LEAST_DISTANCE / sizes[2].clamp_min(1e-12))
    along = anchors - (member.T @ anchors / member.sum(0).clamp_min(1)[:, None])[y]
    return along + (margin * sides - bias - along @ weight) @ inverse
