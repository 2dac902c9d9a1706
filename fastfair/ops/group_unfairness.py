import copy
from typing import Any

import torch
from torch import Tensor

from fastfair._runtime import checks
from fastfair.ops.group_sum import slots_of
from fastfair.ops.group_totals import Plan, group_totals, plan_for
from fastfair.ops.inputs import check_device, check_floats, check_similarity
from fastfair.similarity import Similarity

_REMEMBERED = 4


def individual_unfairness(z: Tensor, sim: Similarity) -> Tensor:
    """IF = ½ Σ_ij S_ij ‖z_i − z_j‖², which is tr(ZᵀLZ) for symmetric S. z is [N] or [N, d]."""
    return group_totals(z, sim, None, 0).view(()) / 2


def group_unfairness(z: Tensor, sim: Similarity, group: Tensor, num_groups: int | None = None) -> Tensor:
    """U_p = Σ_{i∈p} r_i / m_p (Song et al., KDD 2022), where m_p counts the entries in group p's rows of S.

    `group` is [N] integers, −1 for unknown, and the result is [G]. Give `num_groups` to compile this, or to spare
    a GPU the wait that checking `group` takes.
    """
    check_similarity(sim)
    group = group_tensor(group, sim.num_nodes)
    check_device("group", group, sim)
    if num_groups is not None and (torch.compiler.is_compiling() or not group.is_cpu):
        return group_totals(z, sim, group, num_groups, pairs=pairs_by_group(sim, group, num_groups))
    for grouping in sim.recent_groupings:
        if grouping.asked == num_groups and torch.equal(grouping.group, group):
            break
    else:
        grouping = Grouping(sim, group, num_groups)
        sim.recent_groupings = [grouping, *sim.recent_groupings][:_REMEMBERED]
    return grouping.totals(z, sim, grouping.pairs)


class Grouping:
    """Groups that have been checked against an S, and what is prepared for them."""

    def __init__(self, sim: Similarity, group: Tensor, num_groups: int | None = None) -> None:
        # What is made in inference mode could not be used in training later.
        with torch.inference_mode(False):
            self.group, self.asked, self.count = group.clone(), num_groups, count_groups(group, num_groups)
            self.pairs = pairs_by_group(sim, self.group, self.count)
        check_pairs(self.pairs)
        self._plans: dict[torch.dtype, Plan] = {}

    def moved(self, group: Tensor) -> "Grouping":
        """The same groups, given their copy on another device."""
        other = copy.copy(self)
        other.group, other.pairs, other._plans = group, self.pairs.to(group.device), {}
        return other

    def plan(self, sim: Similarity, dtype: torch.dtype) -> Plan:
        if dtype not in self._plans and not torch.compiler.is_compiling():
            with torch.inference_mode(False):
                self._plans[dtype] = plan_for(sim, dtype, self.group, self.count)
        return self._plans.get(dtype)

    def totals(self, z: Tensor, sim: Similarity, pairs: Tensor | None = None) -> Tensor:
        """As `group_totals`."""
        check_floats("z", z)
        return group_totals(
            z, sim, self.group, self.count, self.plan(sim, torch.promote_types(z.dtype, torch.float32)), pairs
        )


def group_tensor(group: Any, num_nodes: int) -> Tensor:
    group = checks.integers("group", group)
    checks.shaped("group", group, (num_nodes,))
    return group


def count_groups(group: Tensor, num_groups: int | None = None) -> int:
    """Checks the values of `group`."""
    if num_groups is not None:
        checks.in_range("group", group, -1, checks.whole_number("num_groups", num_groups, 1))
        return num_groups
    checks.in_range("group", group, -1, max(len(group), 2**16))
    if not len(group) or group.max() < 0:
        raise ValueError("group is -1 (unknown) for every node")
    return int(group.max()) + 1


def require_two_groups(group: Tensor, who: str, need: str) -> None:
    if count_groups(group) < 2 or len(group[group >= 0].unique()) < 2:
        raise ValueError(f"the {who} are all in one group, but {need}")


def pairs_by_group(sim: Similarity, group: Tensor, num_groups: int) -> Tensor:
    """m_p, [G]."""
    return group.new_zeros(1 + num_groups).index_add(0, slots_of(group, num_groups), sim.row_lengths())[1:]


def check_pairs(pairs: Tensor) -> None:
    if not pairs.all():
        raise ValueError(
            f"group {int(pairs.argmin())} has no stored pairs in S, so its unfairness is undefined. "
            "Number the groups from 0 with no gaps, and give -1 to nodes that should be left out."
        )
