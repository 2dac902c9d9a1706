from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fastfair import _native

_JOIN, _MOMENTS, _SCORE, _SCORE_MOMENTS, _SCORE_BACKWARD, _JOIN_BACKWARD = range(6)


def pair_mlp(left: Tensor, right: Tensor, weight: Tensor, head: Tensor) -> Tensor:
    """out_ij = w · ReLU(BatchNorm(weight @ ReLU(left_i + right_j))), with the statistics of all pairs.

    `head` is [3, width]: BatchNorm's scale and shift, and w.
    """
    if _native.has_shortcuts(left.device) and left.shape[1] % 8 == 0:
        return _PairMlp.apply(torch.stack([left, right]), weight, head)
    hidden = (left[:, None] + right).relu_().flatten(0, 1) @ weight.T
    active = torch.nn.functional.batch_norm(hidden, None, None, head[0], head[1], training=True).relu_()
    return (active @ head[2]).view(len(left), len(right))


def _sums(step: int, pairs: Tensor, input: Tensor | None, vectors: Tensor | None) -> Tensor:
    sums = pairs.new_zeros(len(pairs), 2, pairs.shape[2])
    _native.launch("pair_mlp", pairs, step, input, vectors, sums)
    return sums


class _PairMlp(torch.autograd.Function):
    """The backward pass writes over what the forward pass kept, so it can run only once."""

    @staticmethod
    def forward(ctx: Any, parts: Tensor, weight: Tensor, head: Tensor) -> Tensor:
        (_, nodes, width), (scale, shift, last) = parts.shape, head
        joined = parts.new_empty(nodes, nodes, width)
        _native.launch("pair_mlp", joined, _JOIN, parts, None, None)
        hidden = joined @ weight.T
        offset, squares = _sums(_MOMENTS, hidden, None, None).sum(0) / nodes**2
        mean, inverse = hidden[0, 0] + offset, ((squares - offset.square()).clamp_min_(0) + 1e-5).rsqrt()
        slope = scale * inverse
        affine = slope, shift - mean * slope
        out = parts.new_empty(nodes, nodes)
        _native.launch("pair_mlp", hidden, _SCORE, None, torch.stack([*affine, last]), out)
        ctx.save_for_backward(parts, weight, head)
        ctx.kept = joined, hidden, mean, inverse, affine
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        (parts, weight, (scale, shift, last)), (joined, hidden, mean, inverse, affine) = ctx.saved_tensors, ctx.kept
        del ctx.kept
        passed, along = _sums(_SCORE_MOMENTS, hidden, grad, torch.stack([*affine, mean])).sum(0)
        along, gain = along * inverse, last * affine[0]
        tilt = gain * along * inverse / grad.numel()
        vectors = torch.stack([*affine, gain, gain * passed / grad.numel() - mean * tilt, tilt])
        _native.launch("pair_mlp", hidden, _SCORE_BACKWARD, grad, vectors, None)
        by_hidden = hidden.flatten(0, 1)
        by_weight = by_hidden.T @ joined.flatten(0, 1) if ctx.needs_input_grad[1] else None
        torch.mm(by_hidden, weight, out=joined.flatten(0, 1))
        by_head = torch.stack([last * along, last * passed, scale * along + shift * passed])
        return _sums(_JOIN_BACKWARD, joined, parts, None).transpose(0, 1), by_weight, by_head
