"""Σ_{i∈p} r_i for every group, which is all that IF, U and the fairness loss need of r."""

from typing import Any

import torch
from torch import Tensor

from fastfair import _native
from fastfair.ops.group_sum import group_sum
from fastfair.ops.inputs import check_embeddings, padded_embeddings
from fastfair.ops.node_unfairness import allocate_summary, node_unfairness
from fastfair.ops.quadratic import allocate_gradient, register_quadratic
from fastfair.similarity import Similarity
from fastfair.similarity.pieces import Pieces
from fastfair.similarity.sparse import SPARSE_SCHEMA, split_sparse

_STRUCTURE = f"SymInt num_groups, Tensor starts, Tensor slots, {SPARSE_SCHEMA}"
_PARTS = 64
# The work on a column grows with the square of its number of pieces.
_MOST_GROUPS = 4


def takes_pieces(sim: Similarity, num_groups: int) -> bool:
    """Whether splitting the factor by group, once, makes `group_totals` faster."""
    return sim.factored and num_groups <= _MOST_GROUPS and _native.has_shortcuts(sim.device)


def group_totals(
    z: Tensor, sim: Similarity, group: Tensor | None, num_groups: int, pieces: Pieces | None = None
) -> Tensor:
    """The total of the nodes in no group, and then of each group: [1 + G]."""
    check_embeddings(z, sim)
    if pieces is None and not (group is None and takes_pieces(sim, 0)):
        return group_sum(node_unfairness(z, sim), group, num_groups)
    z = padded_embeddings(z)
    starts, slots, (matrix, transpose) = pieces or Pieces.whole(sim.operand(z.dtype))
    return _forward(z, num_groups, starts, slots, *matrix, *transpose)[0]


@_native.define(
    f"group_unfairness(Tensor z, {_STRUCTURE}) -> (Tensor, Tensor)",
    lambda z, num_groups, starts, slots, *_: (z.new_empty(1 + num_groups), allocate_summary(z, slots.shape[0])),
)
def _forward(outputs: tuple[Tensor, Tensor], z: Tensor, num_groups: int, *structure: Any) -> None:
    # Each part's sums get cache lines of their own.
    partial = torch.zeros(_PARTS, 16 + num_groups, dtype=torch.float64)
    _native.launch("group_unfairness", z, *split_sparse(structure[2:]), *structure[:2], partial, *outputs)


@_native.define(
    f"group_unfairness_backward(Tensor grad, Tensor z, Tensor summary, {_STRUCTURE}) -> Tensor", allocate_gradient
)
def _backward(grad_z: Tensor, grad: Tensor, z: Tensor, summary: Tensor, num_groups: int, *structure: Any) -> None:
    pieces, scratch = (*split_sparse(structure[2:]), *structure[:2]), summary.new_empty(summary.shape)
    _native.launch("group_unfairness_backward", z, *pieces, _PARTS, grad, summary, scratch, grad_z)


register_quadratic(_forward, _backward)
