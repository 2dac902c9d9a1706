"""A graph as the evaluation models see it: cut down to what reaches the nodes whose output is wanted."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from fastfair.nn.graph import Graph
from fastfair.ops.product import product
from fastfair.similarity.sparse import Csr, Sparse

Matrix = Tensor | Sparse
# BLAS is faster than the sparse kernel above this share of non-zeros, and on anything this small.
_DENSE_SHARE, _DENSE_SIZE = 0.1, 2**16


def times(matrix: Matrix, x: Tensor) -> Tensor:
    return matrix @ x if isinstance(matrix, Tensor) else product(matrix, x)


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


def operator(graph: Graph, name: str) -> Csr:
    """One way to mix a node with its neighbours, on the CPU."""
    a = graph.adjacency
    if name == "self":
        nodes = torch.arange(a.num_rows())
        return Csr.from_sorted(nodes, nodes, a.weights.new_ones(a.num_rows()), a.num_rows())
    if name == "gcn":
        return graph.normalized.matrix.to(torch.device("cpu"), torch.float64)
    weights = a.weights * (a.columns != a.rows())
    degree = a.row_sums(weights)
    inverse = degree.where(degree > 0, 1).reciprocal()
    if name == "mean":
        return a.with_weights(weights * a.per_entry(inverse))
    assert name == "chebyshev"
    return a.with_weights(-weights * (a.per_entry(inverse) * inverse[a.columns]).sqrt())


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
    return parts, columns


class View(NamedTuple):
    #: The first layer's input, already propagated.
    inputs: Matrix
    #: What the last layer's outputs are multiplied by.
    operators: list[Matrix]
    #: The wanted rows, where the operators give more.
    rows: Tensor | None = None


def two_layer_view(graph: Graph, rows: Tensor, names: tuple[str, ...]) -> View:
    matrices = [operator(graph, name) for name in names]
    operators, reached = restricted(matrices, rows, graph.x)
    inputs = []
    for matrix in matrices:
        (mixer,), sources = restricted([matrix], reached, graph.x)
        inputs.append(times(mixer, graph.x[sources]))
    return View(packed(torch.cat(inputs, 1)), operators)


def propagated_twice(graph: Graph, rows: Tensor) -> Tensor:
    """These rows of Â²X."""
    return graph.smooth(graph.smoothed)[rows]
