"""Σ_{i∈p} r_i for every group, which is all that IF, U and the fairness loss need of r."""

from typing import Any

import torch
from torch import Tensor

from fastfair._runtime import native
from fastfair.ops.group_sum import group_sum
from fastfair.ops.inputs import check_embeddings, padded_embeddings
from fastfair.ops.node_unfairness import allocate_kept, allocate_summary, node_unfairness
from fastfair.ops.quadratic import allocate_gradient, register_quadratic
from fastfair.similarity import Similarity
from fastfair.similarity.by_group import Minority, SplitFactor
from fastfair.similarity.sparse import SPARSE_SCHEMA, Sparse, split_sparse

_STRUCTURE = f"SymInt num_groups, Tensor? pairs, Tensor starts, Tensor slots, {SPARSE_SCHEMA}"
# The work on a column grows with the square of its number of subcolumns.
_MOST_GROUPS = 4


#: S as it is; or rearranged by group, which spares a pass. None is for groups that have not been checked.
Plan = Sparse | SplitFactor | Minority | None


def plan_for(sim: Similarity, dtype: torch.dtype, group: Tensor | None, num_groups: int) -> Plan:
    """With groups, making a plan costs several passes."""
    if not native.has_shortcuts(sim.device) or sim.split():
        return None
    operand = sim.operand(dtype)
    if sim.factored and num_groups <= _MOST_GROUPS:
        return SplitFactor.whole(operand) if group is None else SplitFactor.split(operand, group, num_groups)
    if sim.factored or not operand.is_symmetric():
        return operand
    return Minority.none(operand.matrix) if group is None else Minority.split(operand.matrix, group) or operand


def group_totals(
    z: Tensor, sim: Similarity, group: Tensor | None, num_groups: int, plan: Plan = None, pairs: Tensor | None = None
) -> Tensor:
    """The total of the nodes in no group, and then of each group: [1 + G]. Or, given m_p as `pairs`, U: [G]."""
    check_embeddings(z, sim)
    if group is None:
        plan = plan_for(sim, torch.promote_types(z.dtype, torch.float32), None, 0)
    if plan is None or native.is_transformed():
        totals = group_sum(node_unfairness(z, sim), group, num_groups)
        return totals if pairs is None else totals[1:] / pairs
    z = padded_embeddings(z)
    if isinstance(plan, SplitFactor):
        return _forward(z, num_groups, pairs, plan.starts, plan.slots, *plan.factor[0], *plan.factor[1])[0]
    majority, (matrix, transpose) = plan if isinstance(plan, Minority) else (-1, plan)
    return _by_nodes(z, num_groups, pairs, group, sim.factored, majority, *matrix, *transpose)[0]


def _allocate_result(z: Tensor, num_groups: int, pairs: Tensor | None) -> Tensor:
    return z.new_empty(1 + num_groups if pairs is None else num_groups)


@native.define(
    f"group_unfairness(Tensor z, {_STRUCTURE}) -> (Tensor, Tensor)",
    lambda z, count, pairs, _, slots, *__: (_allocate_result(z, count, pairs), allocate_summary(z, slots.shape[0])),
)
def _forward(outputs: tuple[Tensor, Tensor], z: Tensor, _: int, *structure: Any) -> None:
    native.launch("group_unfairness", z, *split_sparse(structure[3:]), *structure[:3], *outputs)


@native.define(
    f"group_unfairness_backward(Tensor grad, Tensor z, Tensor summary, {_STRUCTURE}) -> Tensor", allocate_gradient
)
def _backward(grad_z: Tensor, grad: Tensor, z: Tensor, summary: Tensor, _: int, *structure: Any) -> None:
    subcolumns, scratch = (*split_sparse(structure[3:]), *structure[:3]), native.scratch_like(summary)
    native.launch("group_unfairness_backward", z, *subcolumns, grad, summary, scratch, grad_z)


register_quadratic(_forward, _backward)

_BY_NODES = f"SymInt num_groups, Tensor? pairs, Tensor? group, bool factored, SymInt majority, {SPARSE_SCHEMA}"


@native.define(
    f"summed_unfairness(Tensor z, {_BY_NODES}) -> (Tensor, Tensor, Tensor)",
    lambda z, count, pairs, *rest: (_allocate_result(z, count, pairs), *allocate_kept(z, rest[1], rest[3:])),
)
def _by_nodes(outputs: tuple[Tensor, ...], z: Tensor, _: int, *structure: Any) -> None:
    native.launch("summed_unfairness", z, *split_sparse(structure[4:]), *structure[:3], *outputs)


@native.define(
    f"summed_unfairness_backward(Tensor grad, Tensor z, Tensor pull, Tensor summary, {_BY_NODES}) -> Tensor",
    allocate_gradient,
)
def _by_nodes_backward(grad_z: Tensor, grad: Tensor, z: Tensor, pull: Tensor, summary: Tensor, *structure: Any) -> None:
    operand, scratch = (*split_sparse(structure[5:]), *structure[1:5]), native.scratch_like(summary)
    native.launch("summed_unfairness_backward", z, *operand, grad, pull, summary, scratch, grad_z)


register_quadratic(_by_nodes, _by_nodes_backward)
