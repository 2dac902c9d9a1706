from typing import Any

import torch
from torch import Tensor

from fastfair._runtime import native
from fastfair.ops.inputs import has_kernels

_NODES_IN_A_PART = 2048


def slots_of(group: Tensor, num_groups: int) -> Tensor:
    """1 + each node's group. A group that was never checked and is out of range counts as unknown."""
    return (group + 1).clamp_min_(0).masked_fill_(group >= num_groups, 0)


def group_sum(values: Tensor, group: Tensor | None, num_groups: int) -> Tensor:
    """The sum of the values in no group, then of each group's: [1 + G]. It has the same bits at any thread count."""
    if has_kernels(values.device):
        return _forward(values, group, num_groups)
    if group is None:
        return values.sum(0, keepdim=True)
    return values.new_zeros(1 + num_groups).index_add(0, slots_of(group, num_groups), values)


@native.define(
    "group_sum(Tensor values, Tensor? group, SymInt num_groups) -> Tensor",
    lambda values, group, num_groups: values.new_empty(1 + num_groups),
)
def _forward(sums: Tensor, values: Tensor, group: Tensor | None, num_groups: int) -> None:
    partial = values.new_empty(min(1 + values.shape[0] // _NODES_IN_A_PART, 256), sums.shape[0], dtype=torch.float64)
    native.launch("group_sum", values, group, partial, sums)


@native.define(
    "group_sum_backward(Tensor grad, Tensor group) -> Tensor", lambda grad, group: grad.new_empty(group.shape)
)
def _backward(grad_values: Tensor, grad: Tensor, group: Tensor) -> None:
    torch.index_select(grad, 0, slots_of(group, len(grad) - 1), out=grad_values)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.size = inputs[0].shape[0]


def _gradient(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
    (group,) = ctx.saved_tensors
    return grad[:1].expand(ctx.size) if group is None else _backward(grad, group), None, None


def _second_gradient(ctx: Any, direction: Tensor) -> tuple[Tensor, None]:
    return _forward(direction, *ctx.saved_tensors, ctx.size - 1), None


_forward.differentiate(_gradient, _save, 1)
_backward.differentiate(_second_gradient, _save, 1)
