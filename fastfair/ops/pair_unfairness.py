from typing import Any

import torch
from torch import Tensor

from fastfair import _native, reference
from fastfair.ops.inputs import check_embeddings, has_kernels, padded_embeddings
from fastfair.ops.quadratic import derivative_along
from fastfair.similarity import Similarity

_ARGUMENTS = "(Tensor z, Tensor edge_index, Tensor weight) -> Tensor"


def pair_unfairness(z: Tensor, sim: Similarity, nodes: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """(edge_index, S_ij ‖z_i − z_j‖²) for each entry of S, or for those in the rows of `nodes`.

    z is [N] or [N, d]. With `nodes`, only their rows of a factored S are formed.
    """
    check_embeddings(z, sim)
    if not has_kernels(z.device):
        return reference.pair_unfairness(z, sim, nodes)
    z = padded_embeddings(z)
    edge_index, weight = sim.to_edges(nodes, z.dtype)
    return edge_index, _forward(z, edge_index, weight)


@_native.define(f"pair_unfairness{_ARGUMENTS}", lambda z, edge_index, weight: weight.new_empty(weight.shape))
def _forward(out: Tensor, z: Tensor, edge_index: Tensor, weight: Tensor) -> None:
    _native.launch("pair_unfairness", z, edge_index, weight, out)


@_native.define(f"pair_unfairness_backward{_ARGUMENTS}", lambda z, *_: z.new_zeros(z.shape))
def _backward(grad_z: Tensor, z: Tensor, edge_index: Tensor, weight: Tensor) -> None:
    _native.launch("pair_unfairness_backward", z, edge_index, weight, grad_z)


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _gradient(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
    z, edge_index, weight = ctx.saved_tensors
    return _backward(z, edge_index, weight * grad), None, None


def _second_gradient(ctx: Any, direction: Tensor) -> tuple[Tensor, None, Tensor | None]:
    z, edge_index, weight = ctx.saved_tensors
    by_weight = None
    if ctx.needs_input_grad[2]:
        ones = torch.ones_like(weight, dtype=torch.float64)
        by_weight = derivative_along(lambda x: _forward(x, edge_index, ones), z, direction)
    return _backward(direction, edge_index, weight), None, by_weight


torch.library.register_autograd(_forward, _gradient, setup_context=_save)
torch.library.register_autograd(_backward, _second_gradient, setup_context=_save)
