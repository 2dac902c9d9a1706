"""Σ_{i∈p} r_i for every group, which is all that IF, U and the fairness loss need of r."""

from typing import Any

import torch
from torch import Tensor

from fastfair import _native
from fastfair.ops.group_sum import fill_group_sums, group_sum
from fastfair.ops.inputs import check_embeddings, padded_embeddings
from fastfair.ops.node_unfairness import allocate_kept, allocate_summary, fill, fill_gradient, node_unfairness
from fastfair.ops.quadratic import allocate_gradient, register_quadratic
from fastfair.similarity import Similarity
from fastfair.similarity.pieces import Minority, Pieces
from fastfair.similarity.sparse import SPARSE_SCHEMA, Sparse, split_sparse

_STRUCTURE = f"SymInt num_groups, Tensor starts, Tensor slots, {SPARSE_SCHEMA}"
_PARTS = 64
# The work on a column grows with the square of its number of pieces.
_MOST_GROUPS = 4


#: S as it is; or rearranged by group, which spares a pass. None is for groups that have not been checked.
Plan = Sparse | Pieces | Minority | None


def plan_for(sim: Similarity, dtype: torch.dtype, group: Tensor | None, num_groups: int) -> Plan:
    """With groups, making a plan costs several passes."""
    if not _native.has_shortcuts(sim.device) or sim.split():
        return None
    operand = sim.operand(dtype)
    if sim.factored and num_groups <= _MOST_GROUPS:
        return Pieces.whole(operand) if group is None else Pieces.split(operand, group, num_groups)
    if sim.factored or not operand.is_symmetric():
        return operand
    return Minority.none(operand.matrix) if group is None else Minority.split(operand.matrix, group) or operand


def group_totals(z: Tensor, sim: Similarity, group: Tensor | None, num_groups: int, plan: Plan = None) -> Tensor:
    """The total of the nodes in no group, and then of each group: [1 + G]."""
    check_embeddings(z, sim)
    if group is None:
        plan = plan_for(sim, torch.promote_types(z.dtype, torch.float32), None, 0)
    if plan is None:
        return group_sum(node_unfairness(z, sim), group, num_groups)
    if isinstance(plan, Pieces):
        return _forward(padded_embeddings(z), num_groups, plan.starts, plan.slots, *plan.factor[0], *plan.factor[1])[0]
    majority, (matrix, transpose) = plan if isinstance(plan, Minority) else (-1, plan)
    return _by_nodes(padded_embeddings(z), group, num_groups, majority, sim.factored, *matrix, *transpose)[0]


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
    pieces, scratch = (*split_sparse(structure[2:]), *structure[:2]), _native.scratch_like(summary)
    _native.launch("group_unfairness_backward", z, *pieces, _PARTS, grad, summary, scratch, grad_z)


register_quadratic(_forward, _backward)

_BY_NODES = f"Tensor? group, SymInt num_groups, SymInt majority, bool factored, {SPARSE_SCHEMA}"


@_native.define(
    f"summed_unfairness(Tensor z, {_BY_NODES}) -> (Tensor, Tensor, Tensor)",
    lambda z, group, count, _, factored, *sparse: (z.new_empty(1 + count), *allocate_kept(z, factored, sparse)),
)
def _by_nodes(outputs: tuple[Tensor, ...], z: Tensor, group: Tensor | None, *structure: Any) -> None:
    fill((unfairness := z.new_empty(z.shape[0]), *outputs[1:]), z, *structure[2:])
    fill_group_sums(outputs[0], unfairness, group)


@_native.define(
    f"summed_unfairness_backward(Tensor grad, Tensor z, Tensor pull, Tensor summary, {_BY_NODES}) -> Tensor",
    allocate_gradient,
)
def _by_nodes_backward(grad_z: Tensor, grad: Tensor, z: Tensor, pull: Tensor, summary: Tensor, *structure: Any) -> None:
    """Were every node's weight the majority's, the gradient would be a multiple of the pull. The rest add to that."""
    group, _, majority, *operand = structure
    if majority < 0:
        weights = grad.expand(len(z)) if group is None else grad.index_select(0, group + 1)
        return fill_gradient(grad_z, weights, z, pull, summary, *operand)
    usual = float(grad[majority])
    if group is None:
        torch.mul(pull, 4 * usual, out=grad_z)
    else:
        fill_gradient(grad_z, (grad - usual).index_select(0, group + 1), z, pull, summary, *operand)
        grad_z.add_(pull, alpha=4 * usual)


register_quadratic(_by_nodes, _by_nodes_backward)
