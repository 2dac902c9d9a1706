"""The gaps between groups in how often they are given an outcome, in a form that can be trained on."""

from typing import Any

import torch
from torch import Tensor

from fastfair._runtime import checks
from fastfair.groups import Groups


def membership(index: Tensor, num_groups: int, dtype: torch.dtype) -> Tensor:
    """[G, N], from `Groups.index`."""
    return (index == torch.arange(num_groups, device=index.device)[:, None]).to(dtype)


def group_rates(decisions: Tensor, member: Tensor, merit: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """How often each group is given each class, [G, C]; and among how many nodes, which for some may be none.

    `decisions` is [N, C]. With `merit`, how far each node is of each class, these are true positive rates.
    """
    sizes = member.sum(1, keepdim=True).expand(-1, decisions.shape[1]) if merit is None else member @ merit
    return member @ (decisions if merit is None else decisions * merit) / sizes.where(sizes > 0, 1), sizes


def widest_gap(rates: Tensor, sizes: Tensor) -> Tensor:
    """Between any two groups, in any class."""
    return (rates.where(sizes > 0, 0).amax(0) - rates.where(sizes > 0, 1).amin(0)).amax().clamp_min(0)


class ParityLoss(torch.nn.Module):
    """A differentiable Δ_SP or Δ_EO: the widest gap between groups' mean probabilities.

        Δ_SP = max_p E[σ(z) | p] − min_p E[σ(z) | p]        Δ_EO is the same among the nodes with y = 1

    With more than two classes it is the worst class's gap. A group that a batch lacks is left out.

    Args:
        group: Each node's group, in any form that `Groups.of` reads.
        metric: "delta_sp" or "delta_eo".

    Shapes:
        `logits` is `[N]` or `[N, C]`, and `y` is `[N]`, with −1 for unlabelled. With `nodes`, node numbers or a mask,
        only those count, and either may have a row for each of them instead. The result is a scalar.

    Example:
        >>> parity = ff.nn.ParityLoss(torch.tensor([0, 0, 1, 1]))
        >>> round(parity(torch.tensor([9.0, 9.0, 9.0, -9.0])).item(), 2)
        0.5
    """

    index: Tensor

    def __init__(self, group: Any, metric: str = "delta_sp") -> None:
        super().__init__()
        groups = Groups.of(group)
        self.metric, self.num_groups = checks.one_of("metric", metric, ("delta_sp", "delta_eo")), len(groups)
        self.register_buffer("index", groups.index, persistent=False)

    def forward(self, logits: Tensor, y: Tensor | None = None, nodes: Any = None) -> Tensor:
        index = self.index.to(logits.device)
        if nodes is not None:
            given, nodes = (
                checks.as_tensor("nodes", nodes),
                checks.node_numbers("nodes", nodes, len(index)).to(index.device),
            )
            # A list of all the nodes is a batch, in whose order the rows already are.
            if len(nodes) < len(index) or given.dtype == torch.bool:
                logits = logits.index_select(0, nodes) if len(logits) == len(index) else logits
                y = y[nodes] if y is not None and len(y) == len(index) else y
            index = index[nodes]
        checks.shaped("logits", logits, (len(index),), (len(index), "C"))
        z = logits.reshape(len(index), -1).to(torch.promote_types(logits.dtype, torch.float32))
        z = z.diff() if z.shape[1] == 2 else z
        decisions, merit = z.sigmoid() if z.shape[1] == 1 else z.softmax(1), None
        if self.metric == "delta_eo":
            if y is None:
                raise ValueError("delta_eo needs the labels: pass y")
            checks.shaped("y", y, (len(index),), (len(index), 1))
            classes = torch.arange(z.shape[1], device=z.device) + (z.shape[1] == 1)
            merit = (y.reshape(-1, 1) == classes).to(z.dtype)
        return widest_gap(*group_rates(decisions, membership(index, self.num_groups, z.dtype), merit))
