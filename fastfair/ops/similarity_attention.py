from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fastfair import reference
from fastfair._runtime import checks, distributed, native
from fastfair.ops.inputs import check_device, check_floats, check_similarity, has_kernels, padded
from fastfair.reference.similarity_attention import attend, draw_seed
from fastfair.similarity import Similarity
from fastfair.similarity.sparse import SPARSE_SCHEMA, Csr, split_sparse

#: Second derivatives use the plain formula, up to this many entries of S × heads × width.
MAX_SECOND_ORDER_SIZE = 2**27

_INPUTS = "Tensor value, Tensor score_dst, Tensor score_src"
_SETTINGS = f"float negative_slope, float dropout, Tensor? seed, {SPARSE_SCHEMA}"


def similarity_attention(
    value: Tensor,
    score_dst: Tensor,
    score_src: Tensor,
    sim: Similarity,
    negative_slope: float = 0.2,
    dropout: float = 0.0,
) -> Tensor:
    """GUIDE's attention (Song et al., KDD 2022), over the entries in each row of S:

        λ_ij = softmax_j(S_ij · LeakyReLU(score_dst_i + score_src_j))        out_i = Σ_j λ_ij value_j

    Args:
        value: `[N, d]`, or `[N, H, d]` for several heads.
        score_dst: `[N]`, or `[N, H]`.
        score_src: The same. −∞ masks a node.
        sim: S.
        negative_slope: LeakyReLU's.
        dropout: The chance that each λ_ij is dropped. Pass 0 when evaluating.

    Returns:
        A tensor of the shape and dtype of `value`.

    Example:
        >>> sim = ff.Similarity.from_matrix(torch.ones(3, 3))
        >>> ff.ops.similarity_attention(torch.randn(3, 8), torch.randn(3), torch.randn(3), sim).shape
        torch.Size([3, 8])
    """
    _check(value, score_dst, score_src, sim, negative_slope, dropout)
    if not has_kernels(value.device):
        return reference.similarity_attention(value, score_dst, score_src, sim, negative_slope, dropout)
    v = padded(value if value.dim() == 3 else value[:, None])
    a, b = (score.to(v.dtype).reshape(v.shape[:2]).contiguous() for score in (score_dst, score_src))
    matrix, transpose = sim.matrix(v.dtype)
    inputs = v, a, b, negative_slope, dropout, draw_seed(dropout, v.device), *matrix, *transpose
    out = _Sharded.apply(*inputs) if sim.sharded else _forward(*inputs)[0]
    if v.shape[2] != value.shape[-1]:
        out = out[:, :, : value.shape[-1]].contiguous()
    return out.view(value.shape).to(value.dtype)


def _check(value: Tensor, score_dst: Tensor, score_src: Tensor, sim: Similarity, slope: float, dropout: float) -> None:
    check_similarity(sim)
    for name, tensor in (("value", value), ("score_dst", score_dst), ("score_src", score_src)):
        check_floats(name, tensor)
        check_device(name, tensor, sim)
    checks.shaped("value", value, (sim.num_nodes, "d"), (sim.num_nodes, "H", "d"))
    checks.shaped("score_dst", score_dst, tuple(value.shape[:-1]))
    checks.shaped("score_src", score_src, tuple(value.shape[:-1]))
    checks.dropout(dropout)
    if not -torch.inf < slope < torch.inf:
        raise ValueError(f"negative_slope must be finite, but is {slope}")


@native.define(
    f"similarity_attention({_INPUTS}, {_SETTINGS}) -> (Tensor, Tensor, Tensor)",
    lambda value, *_: (
        value.new_empty(value.shape),
        value.new_empty(value.shape),
        value.new_empty(*value.shape[:2], 2),
    ),
)
def _forward(outputs: tuple[Tensor, ...], *inputs: Any) -> None:
    matrix, _ = split_sparse(inputs[6:])
    native.launch("similarity_attention", (*inputs[:3], *outputs), matrix, *inputs[3:6], torch.empty_like(inputs[1]))


@native.define(
    f"similarity_attention_backward(Tensor grad, {_INPUTS}, Tensor out, Tensor out_by_dst, Tensor softmax, {_SETTINGS})"
    " -> (Tensor, Tensor, Tensor)",
    lambda grad, *inputs: tuple(x.new_empty(x.shape) for x in inputs[:3]),
)
def _backward(grads: tuple[Tensor, ...], grad: Tensor, *inputs: Any) -> None:
    _, transpose = split_sparse(inputs[9:])
    records = grad.new_empty(*grad.shape[:2], 4)
    native.launch("similarity_attention_backward", inputs[:6], transpose, *inputs[6:9], grad, records, *grads)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs[:3], *output)
    ctx.settings = inputs[3:]


def _gradient(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    value, score_dst, score_src, out, out_by_dst, softmax = ctx.saved_tensors
    grads = (None, None, None)
    if grad is not None:
        grads = _backward(grad, value, score_dst, score_src, out.detach(), out_by_dst, softmax, *ctx.settings)
    return *grads, *[None] * len(ctx.settings)


def _save_backward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.settings = inputs[7:]


def _second_gradient(ctx: Any, *directions: Tensor) -> tuple[Tensor | None, ...]:
    matrix = Csr(*split_sparse(ctx.settings[3:])[0])
    size = matrix.columns.shape[0] * ctx.saved_tensors[0].shape[1:].numel()
    if size > MAX_SECOND_ORDER_SIZE:
        raise RuntimeError(
            f"second derivatives of similarity_attention are limited to {MAX_SECOND_ORDER_SIZE:,} entries of S × "
            f"heads × width, but this has {size:,}. Make S smaller with top_k or subgraph."
        )
    entries = matrix.rows(), matrix.columns.long(), matrix.weights

    def first_gradient(grad: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        return torch.func.vjp(lambda v, a, b: attend(v, a, b, *entries, *ctx.settings[:3]), *inputs)[1](grad)

    return *torch.func.vjp(first_gradient, *ctx.saved_tensors)[1](directions), *[None] * (3 + len(ctx.settings))


_forward.differentiate(_gradient, _save, 3)
_backward.differentiate(_second_gradient, _save_backward, 7)


class _Sharded(torch.autograd.Function):
    """Each rank attends over its rows. The ranks' transposes hold each entry once, so their gradients add up."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        out, out_by_dst, softmax = _forward(*inputs)
        # On a GPU, an empty row's shift is −∞.
        out, softmax = distributed.summed([out, softmax.nan_to_num(torch.nan, torch.inf, 0)])
        ctx.save_for_backward(*inputs[:3], out, out_by_dst, softmax)
        ctx.settings = inputs[3:]
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *distributed.summed(_backward(grad, *ctx.saved_tensors, *ctx.settings)), *[None] * len(ctx.settings)
