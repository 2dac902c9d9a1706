from typing import Any

from torch import Tensor

from fastfair._runtime import native
from fastfair.ops.inputs import has_kernels, padded
from fastfair.similarity.sparse import CSR_TENSORS, SPARSE_SCHEMA, Sparse, split_sparse


def product(sparse: Sparse, x: Tensor) -> Tensor:
    """A constant sparse matrix times x, [N, d], in x's dtype. This is how the backbones propagate."""
    matrix, transpose = sparse
    if not has_kernels(x.device):
        terms = (matrix.weights[:, None] * x[matrix.columns]).to(x.dtype)
        return x.new_zeros(matrix.num_rows(), x.shape[1]).index_add(0, matrix.rows(), terms)
    if x.shape[0] != transpose.num_rows():
        raise ValueError(f"x must have {transpose.num_rows()} rows, but has shape {list(x.shape)}")
    out = _product(padded(x), *matrix, *transpose)
    return (out if out.shape[1] == x.shape[1] else out[:, : x.shape[1]]).to(x.dtype)


@native.define(
    f"product(Tensor x, {SPARSE_SCHEMA}) -> Tensor",
    lambda x, offsets, *_: x.new_empty(offsets.shape[0] - 1, x.shape[1]),
)
def _product(out: Tensor, x: Tensor, *sparse: Tensor) -> None:
    native.launch("product", x, split_sparse(sparse)[0], out)


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.sparse = inputs[1:]


def _gradient(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _product(grad, *ctx.sparse[CSR_TENSORS:], *ctx.sparse[:CSR_TENSORS]), *[None] * len(ctx.sparse)


_product.differentiate(_gradient, _save, 1)
