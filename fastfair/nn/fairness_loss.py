from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from fastfair import _checks, ops
from fastfair.ops.group_sum import group_sum
from fastfair.ops.group_totals import group_totals, takes_pieces
from fastfair.ops.group_unfairness import check_pairs, count_groups, group_tensor, pairs_by_group
from fastfair.ops.inputs import check_floats, check_similarity
from fastfair.similarity import Similarity
from fastfair.similarity.pieces import Pieces

#: The default α times W, the sum of S off its diagonal. IF / W does not grow with the graph.
ALPHA_TIMES_WEIGHT = 0.25
#: The default β times the number of pairs of groups.
BETA_TIMES_PAIRS = 1.0


class FairnessLoss(torch.nn.Module):
    """α · IF + β · (GDIF loss), the fairness terms of GUIDE (Song et al., KDD 2022).

        fairness = ff.nn.FairnessLoss(ff.Similarity.from_graph(data.edge_index, data.num_nodes), data.group)
        loss = task_loss + fairness(logits)

    `group` is [N] integers, −1 for unknown. Left unset, α is 0.25 / W, where W is the sum of S off its diagonal, and β
    is 1 / (the number of pairs of groups). A group whose members are similar to no other node has no unfairness to
    equalise, and is left out of the GDIF term.
    """

    group: Tensor
    _compared: Tensor
    _pairs: Tensor

    def __init__(self, sim: Similarity, group: Tensor, alpha: float | None = None, beta: float | None = None) -> None:
        super().__init__()
        check_similarity(sim)
        group = group_tensor(group, sim.num_nodes).to(sim.device, copy=True)
        self.sim, self.num_groups = sim, count_groups(group)
        check_pairs(pairs := pairs_by_group(sim, group, self.num_groups))
        self._weights, self._all_pairs = _weight_by_group(sim, group, self.num_groups), pairs.cpu()
        compared = self._weights[1:].nonzero()[:, 0].to(sim.device)
        for name, buffer in (("group", group), ("_compared", compared + 1), ("_pairs", pairs[compared])):
            self.register_buffer(name, buffer, persistent=False)
        self._pieces: dict[torch.dtype, Pieces] = {}
        self._pieces_for(torch.float32)
        group_pairs = max(1, len(compared) * (len(compared) - 1) // 2)
        self.alpha = _checks.non_negative("alpha", default_alpha(sim) if alpha is None else alpha)
        self.beta = _checks.non_negative("beta", BETA_TIMES_PAIRS / group_pairs if beta is None else beta)

    def forward(self, z: Tensor, nodes: Tensor | None = None) -> Tensor:
        """z is [N] or [N, d]. With `nodes`, z has a row for each of them, and the whole graph's loss is estimated."""
        individual, by_group = self.terms(z, nodes)
        loss = self.alpha * individual
        return loss.add(ops.gdif_loss(by_group), alpha=self.beta) if self.beta else loss

    def terms(self, z: Tensor, nodes: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """IF, and U of the groups that are compared."""
        check_floats("z", z)
        if nodes is not None:
            return self._estimated_terms(z, _checks.node_numbers("nodes", nodes, self.sim.num_nodes))
        pieces = self._pieces_for(torch.promote_types(z.dtype, torch.float32))
        sums = group_totals(z, self.sim, self.group, self.num_groups, pieces)
        return sums.sum() / 2, sums.index_select(0, self._compared) / self._pairs

    def _estimated_terms(self, z: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Each sum over the batch's pairs is scaled up by the share of S's weight that those pairs hold."""
        sim, group = self.sim.subgraph(nodes), self.group[nodes.to(self.group.device)]
        sums, held = group_totals(z, sim, group, self.num_groups), _weight_by_group(sim, group, self.num_groups)
        present = held[1:].nonzero()[:, 0]
        scales = (self._weights / held)[present + 1] / self._all_pairs[present]
        individual = sums.sum() * (float(self._weights.sum()) / (2 * float(held.sum()) or math.inf))
        return individual, sums[present + 1] * scales.to(sums)

    def _pieces_for(self, dtype: torch.dtype) -> Pieces | None:
        if not takes_pieces(self.sim, self.num_groups):
            return None
        if dtype not in self._pieces and not torch.compiler.is_compiling():
            self._pieces[dtype] = Pieces.split(self.sim.operand(dtype), self.group, self.num_groups)
        return self._pieces.get(dtype)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> FairnessLoss:
        super()._apply(fn, recurse)
        self.sim = self.sim.to(self.group.device)
        return self

    def extra_repr(self) -> str:
        return f"alpha={self.alpha:.3g}, beta={self.beta:.3g}, num_groups={self.num_groups}"


def default_alpha(sim: Similarity) -> float:
    return ALPHA_TIMES_WEIGHT / (float(sim.off_diagonal_sums().numpy().sum()) or 1)


def _weight_by_group(sim: Similarity, group: Tensor, num_groups: int) -> Tensor:
    """The sum of S off its diagonal, in the rows of no group and then of each: [1 + G], on the CPU."""
    return group_sum(sim.off_diagonal_sums(), group.cpu(), num_groups)
