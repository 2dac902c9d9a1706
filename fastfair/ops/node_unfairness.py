from typing import Any

import torch
from torch import Tensor

from fastfair import _native, reference
from fastfair.ops.inputs import check_embeddings, has_kernels, padded_embeddings
from fastfair.ops.quadratic import derivative_along, in_float64
from fastfair.similarity import Similarity
from fastfair.similarity.sparse import CSR_TENSORS, SPARSE_SCHEMA, split_sparse


def node_unfairness(z: Tensor, sim: Similarity) -> Tensor:
    """How differently each node is treated from those like it: r_i = Σ_j S_ij ‖z_i − z_j‖².

    z is [N] or [N, d], and the result is [N]. A factored S is never formed.
    """
    check_embeddings(z, sim)
    if not has_kernels(z.device):
        return reference.node_unfairness(z, sim)
    z = padded_embeddings(z)
    matrix, transpose = sim.operand(z.dtype)
    return _forward(z, sim.factored, *matrix, *transpose)[0]


def _allocate(z: Tensor, factored: bool, *sparse: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    columns = sparse[CSR_TENSORS].shape[0] - 1 if factored else 0
    return z.new_empty(z.shape[0]), z.new_empty(z.shape), z.new_empty(columns, 2 * z.shape[1] + 2)


@_native.define(f"node_unfairness(Tensor z, bool factored, {SPARSE_SCHEMA}) -> (Tensor, Tensor, Tensor)", _allocate)
def _forward(outputs: tuple[Tensor, ...], z: Tensor, factored: bool, *sparse: Tensor) -> None:
    _native.launch("node_unfairness", z, *split_sparse(sparse), factored, *outputs)


@_native.define(
    f"node_unfairness_backward(Tensor grad, Tensor z, Tensor pull, Tensor summary, bool factored, {SPARSE_SCHEMA})"
    " -> Tensor",
    lambda grad, z, *_: z.new_empty(z.shape),
)
def _backward(
    grad_z: Tensor, grad: Tensor, z: Tensor, pull: Tensor, summary: Tensor, factored: bool, *sparse: Tensor
) -> None:
    scratch = summary.new_empty(summary.shape)
    _native.launch("node_unfairness_backward", z, *split_sparse(sparse), factored, grad, pull, summary, scratch, grad_z)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(inputs[0], *output[1:])
    ctx.structure = inputs[1:]


def _gradient(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    grad_z = None if grad is None else _backward(grad, *ctx.saved_tensors, *ctx.structure)
    return grad_z, *[None] * len(ctx.structure)


def _save_backward(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.structure = inputs[4:]


def _second_gradient(ctx: Any, direction: Tensor) -> tuple[Tensor | None, ...]:
    (grad, z), (factored, *sparse) = ctx.saved_tensors, ctx.structure
    by_grad = by_z = None
    if ctx.needs_input_grad[0]:
        wide = in_float64(tuple(sparse))
        by_grad = derivative_along(lambda x: _forward(x, factored, *wide)[0], z, direction)
    if ctx.needs_input_grad[1]:
        # The gradient is a symmetric linear map of z.
        by_z = _backward(grad, direction, *_forward(direction.detach(), *ctx.structure)[1:], *ctx.structure)
    return by_grad, by_z, None, None, *[None] * len(ctx.structure)


torch.library.register_autograd(_forward, _gradient, setup_context=_save)
torch.library.register_autograd(_backward, _second_gradient, setup_context=_save_backward)
