from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fastfair._runtime import native

_JOIN, _HIDDEN, _SCORE, _SCORE_MOMENTS, _BACKWARD = range(5)
_PARTS, _WIDTHS = 16, range(16, 513, 16)


def pair_mlp(left: Tensor, right: Tensor, weight: Tensor, head: Tensor) -> Tensor:
    """out_ij = w · ReLU(BatchNorm(weight @ ReLU(left_i + right_j))), with the statistics of all pairs.

    `head` is [3, width]: BatchNorm's scale and shift, and w.
    """
    if native.has_shortcuts(left.device) and left.shape[1] in _WIDTHS:
        return _PairMlp.apply(torch.stack([left, right]), weight, head)
    hidden = (left[:, None] + right).relu_().flatten(0, 1) @ weight.T
    active = torch.nn.functional.batch_norm(hidden, None, None, head[0], head[1], training=True).relu_()
    return (active @ head[2]).view(len(left), len(right))


class _PairMlp(torch.autograd.Function):
    """The backward pass writes over what the forward pass kept, so it can run only once."""

    @staticmethod
    def forward(ctx: Any, sides: Tensor, weight: Tensor, head: Tensor) -> Tensor:
        (_, nodes, width), (scale, shift, last) = sides.shape, head
        hidden, sums = sides.new_empty(nodes, nodes, width), sides.new_zeros(nodes, 2, width)
        # Moments about one of the pairs do not cancel.
        pivot = weight @ sides[:, 0].sum(0).relu_()
        native.launch("pair_mlp", hidden, _HIDDEN, sides, weight.T, None, pivot, sums)
        offset, squares = sums.sum(0) / nodes**2
        mean, inverse = pivot + offset, ((squares - offset.square()).clamp_min_(0) + 1e-5).rsqrt()
        slope = scale * inverse
        affine = slope, shift - mean * slope
        out = sides.new_empty(nodes, nodes)
        native.launch("pair_mlp", hidden, _SCORE, sides, None, None, torch.stack([*affine, last]), out)
        ctx.save_for_backward(sides, weight, head)
        ctx.kept = hidden, mean, inverse, affine
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        (sides, weight, (scale, shift, last)), (hidden, mean, inverse, affine) = ctx.saved_tensors, ctx.kept
        del ctx.kept
        sums, by_parts = sides.new_zeros(len(hidden), 2, len(weight)), sides.new_zeros(1 + _PARTS, *sides.shape[1:])
        native.launch("pair_mlp", hidden, _SCORE_MOMENTS, sides, None, grad, torch.stack([*affine, mean]), sums)
        passed, along = sums.sum(0)
        along, gain = along * inverse, last * affine[0]
        through_variance = gain * along * inverse / grad.numel()
        vectors = torch.stack([*affine, gain, gain * passed / grad.numel() - mean * through_variance, through_variance])
        native.launch("pair_mlp", hidden, _BACKWARD, sides, weight, grad, vectors, by_parts)
        by_weight = None
        if ctx.needs_input_grad[1]:
            joined = torch.empty_like(hidden)
            native.launch("pair_mlp", joined, _JOIN, sides, None, None, None, None)
            by_weight = hidden.flatten(0, 1).T @ joined.flatten(0, 1)
        by_head = torch.stack([last * along, last * passed, scale * along + shift * passed])
        return torch.stack([by_parts[0], by_parts[1:].sum(0)]), by_weight, by_head
