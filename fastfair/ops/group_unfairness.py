import copy
from typing import Any

import torch
from torch import Tensor

from fastfair._runtime import checks, native
from fastfair.groups import Groups, group_codes
from fastfair.ops.group_sum import slots_of
from fastfair.ops.group_totals import Plan, group_totals, plan_for
from fastfair.ops.inputs import check_device, check_floats, check_similarity
from fastfair.similarity import Similarity

_REMEMBERED = 4


def individual_unfairness(z: Tensor, sim: Similarity) -> Tensor:
    """IF = ½ Σ_ij S_ij ‖z_i − z_j‖², which is tr(ZᵀLZ) for symmetric S.

    Args:
        z: `[N]` or `[N, d]`.
        sim: S.

    Example:
        >>> sim = ff.Similarity.from_matrix(torch.ones(3, 3))
        >>> ff.ops.individual_unfairness(torch.tensor([0.0, 1, 3]), sim).item()
        14.0
    """
    return group_totals(z, sim, None, 0).view(()) / 2


def group_unfairness(z: Tensor, sim: Similarity, group: Tensor, num_groups: int | None = None) -> Tensor:
    """U_p = Σ_{i∈p} r_i / m_p (Song et al., KDD 2022), where m_p counts the entries in group p's rows of S.

    Args:
        z: `[N]` or `[N, d]`.
        sim: S.
        group: `[N]` integer codes, of which negative ones are unknown; or one-hot.
        num_groups: Says that the codes run from 0. Give it to compile this, or to spare a GPU a wait.

    Returns:
        U, `[G]`, for the codes that occur, in ascending order.

    Example:
        >>> sim = ff.Similarity.from_matrix(torch.ones(3, 3))
        >>> ff.ops.group_unfairness(torch.tensor([0.0, 1, 3]), sim, torch.tensor([1, 1, 2])).tolist()[0]
        2.5
    """
    check_similarity(sim)
    group = group_codes(group, sim.num_nodes)
    check_device("group", group, sim)
    if num_groups is not None and (not native.is_eager(z) or not group.is_cpu):
        return group_totals(z, sim, group, num_groups, pairs=pairs_by_group(sim, group, num_groups))
    for given, count, grouping in sim.recent_groupings:
        if count == num_groups and torch.equal(given, group):
            return grouping.totals(z, sim, grouping.pairs)
    with native.untransformed():
        grouping = Grouping(sim, group, num_groups)
        sim.recent_groupings = [(group.clone(), num_groups, grouping), *sim.recent_groupings][:_REMEMBERED]
    return grouping.totals(z, sim, grouping.pairs)


class Grouping:
    """Groups that have been checked against an S, and what is prepared for them."""

    def __init__(self, sim: Similarity, group: Any, num_groups: int | None = None) -> None:
        with native.untransformed():
            if num_groups is None:
                groups = Groups.of(group, sim.num_nodes)
                self.group, names = groups.index.to(sim.device), groups.names
            else:
                self.group, names = group.clamp_min(-1), list(range(checks.whole_number("num_groups", num_groups, 1)))
                checks.in_range("group", self.group, -1, num_groups)
            self.count, self.pairs = len(names), pairs_by_group(sim, self.group, len(names))
        if not self.pairs.all():
            raise ValueError(
                f"group {names[int(self.pairs.argmin())]} has no stored pairs in S, so its unfairness is undefined. "
                "Give -1 to nodes that should be left out."
            )
        self._plans: dict[torch.dtype, Plan] = {}

    def moved(self, group: Tensor) -> "Grouping":
        """The same groups, given their copy on another device."""
        other = copy.copy(self)
        other.group, other.pairs, other._plans = group, self.pairs.to(group.device), {}
        return other

    def plan(self, sim: Similarity, dtype: torch.dtype) -> Plan:
        if dtype not in self._plans and not torch.compiler.is_compiling():
            with native.untransformed():
                self._plans[dtype] = plan_for(sim, dtype, self.group, self.count)
        return self._plans.get(dtype)

    def totals(self, z: Tensor, sim: Similarity, pairs: Tensor | None = None) -> Tensor:
        """As `group_totals`."""
        check_floats("z", z)
        return group_totals(
            z, sim, self.group, self.count, self.plan(sim, torch.promote_types(z.dtype, torch.float32)), pairs
        )


def pairs_by_group(sim: Similarity, group: Tensor, num_groups: int) -> Tensor:
    """m_p, [G]."""
    return group.new_zeros(1 + num_groups).index_add(0, slots_of(group, num_groups), sim.row_lengths())[1:]
