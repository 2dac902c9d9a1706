"""Σ_{i∈p} r_i for every group, which is all that IF, U and the fairness loss need of r."""

from typing import Any

import torch
from torch import Tensor

from fastfair import _native
from fastfair.ops.group_sum import fill_group_sums, group_sum
from fastfair.ops.inputs import check_embeddings, padded_embeddings
from fastfair.ops.node_unfairness import allocate_summary, node_unfairness
from fastfair.ops.quadratic import allocate_gradient, register_quadratic
from fastfair.similarity import Similarity
from fastfair.similarity.pieces import Minority, Pieces
from fastfair.similarity.sparse import SPARSE_SCHEMA, split_sparse

_STRUCTURE = f"SymInt num_groups, Tensor starts, Tensor slots, {SPARSE_SCHEMA}"
_PARTS = 64
# The work on a column grows with the square of its number of pieces.
_MOST_GROUPS = 4


Plan = Pieces | Minority | None


def plan_for(sim: Similarity, dtype: torch.dtype, group: Tensor | None, num_groups: int) -> Plan:
    """S rearranged by group, if that spares `group_totals` a pass. With groups, making it costs many passes."""
    if not _native.has_shortcuts(sim.device) or sim.split():
        return None
    operand = sim.operand(dtype)
    if sim.factored:
        if group is None:
            return Pieces.whole(operand)
        return Pieces.split(operand, group, num_groups) if num_groups <= _MOST_GROUPS else None
    if not operand.is_symmetric():
        return None
    return Minority.none(operand.matrix) if group is None else Minority.split(operand.matrix, group)


def group_totals(z: Tensor, sim: Similarity, group: Tensor | None, num_groups: int, plan: Plan = None) -> Tensor:
    """The total of the nodes in no group, and then of each group: [1 + G]."""
    check_embeddings(z, sim)
    if group is None:
        plan = plan_for(sim, torch.promote_types(z.dtype, torch.float32), None, 0)
    if plan is None:
        return group_sum(node_unfairness(z, sim), group, num_groups)
    if isinstance(plan, Minority):
        return _stored(padded_embeddings(z), group, num_groups, plan.majority, *plan.both[0], *plan.both[1])[0]
    return _forward(padded_embeddings(z), num_groups, plan.starts, plan.slots, *plan.factor[0], *plan.factor[1])[0]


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

_STORED = f"Tensor? group, SymInt num_groups, SymInt majority, {SPARSE_SCHEMA}"


@_native.define(
    f"stored_unfairness(Tensor z, {_STORED}) -> (Tensor, Tensor)",
    lambda z, group, num_groups, *_: (z.new_empty(1 + num_groups), z.new_empty(z.shape)),
)
def _stored(outputs: tuple[Tensor, Tensor], z: Tensor, group: Tensor | None, *structure: Any) -> None:
    (sums, pull), unfairness = outputs, z.new_empty(len(z))
    _native.launch("node_unfairness", z, *split_sparse(structure[2:]), False, unfairness, pull, z.new_empty(0))
    fill_group_sums(sums, unfairness, group)


@_native.define(
    f"stored_unfairness_backward(Tensor grad, Tensor z, Tensor pull, {_STORED}) -> Tensor", allocate_gradient
)
def _stored_backward(
    grad_z: Tensor, grad: Tensor, z: Tensor, pull: Tensor, group: Tensor | None, num_groups: int, *structure: Any
) -> None:
    """Were every node's weight the majority's, the gradient would be a multiple of the pull. The rest add to that."""
    usual = float(grad[structure[0]])
    if group is None:
        torch.mul(pull, 4 * usual, out=grad_z)
        return
    excess, empty = (grad - usual).index_select(0, group + 1), z.new_empty(0)
    arguments = False, excess, pull, empty, empty, z.new_empty(len(z), 2), grad_z
    _native.launch("node_unfairness_backward", z, *split_sparse(structure[1:]), *arguments)
    grad_z.add_(pull, alpha=4 * usual)


register_quadratic(_stored, _stored_backward)
