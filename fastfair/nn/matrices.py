"""Constant matrices, each held in the form that multiplies fastest."""

from collections.abc import Callable

import torch
from torch import Tensor

from fastfair.ops.product import product
from fastfair.similarity.sparse import Csr, Sparse

Matrix = Tensor | Sparse | Callable[[Tensor], Tensor]
# BLAS is faster than the sparse kernel above this share of non-zeros, and on anything this small.
_DENSE_SHARE, _DENSE_SIZE = 0.1, 2**16


def times(matrix: Matrix, x: Tensor) -> Tensor:
    if isinstance(matrix, Tensor):
        return matrix @ x
    return product(matrix, x) if isinstance(matrix, Sparse) else matrix(x)


def packed(dense: Tensor) -> Matrix:
    if dense.numel() <= _DENSE_SIZE or dense.count_nonzero() > _DENSE_SHARE * dense.numel():
        return dense.contiguous()
    rows, columns = dense.nonzero().T
    return _matrix(rows, columns, dense[rows, columns], dense.shape[0], dense.shape[1], dense)


def _matrix(rows: Tensor, columns: Tensor, weights: Tensor, num_rows: int, num_columns: int, like: Tensor) -> Matrix:
    """From entries in order of row, on the device and in the dtype of `like`."""
    if num_rows * num_columns <= max(_DENSE_SIZE, len(rows) / _DENSE_SHARE):
        return weights.new_zeros(num_rows, num_columns).index_put_((rows, columns), weights).to(like)
    matrix = Csr.from_sorted(rows, columns, weights, num_rows)
    return Sparse(matrix, matrix.transposed(num_columns)).to(like.device, like.dtype)


def restricted(matrices: list[Csr], rows: Tensor, like: Tensor) -> tuple[list[Matrix], Tensor]:
    """These rows of the matrices, with only the columns that they use; and those columns."""
    picked = [(matrix, *matrix.entries_of(rows.cpu())) for matrix in matrices]
    used = torch.zeros(matrices[0].num_rows(), dtype=torch.bool)
    for matrix, _, entries in picked:
        used[matrix.columns[entries]] = True
    number, columns = used.cumsum(0) - 1, used.nonzero()[:, 0]
    parts = [
        _matrix(place, number[matrix.columns[entries]], matrix.weights[entries], len(rows), len(columns), like)
        for matrix, place, entries in picked
    ]
    return parts, columns.to(like.device)
