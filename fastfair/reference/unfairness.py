import torch
from torch import Tensor

from fastfair.groups import group_codes
from fastfair.reference.precision import widened
from fastfair.similarity import Similarity


def pair_unfairness(z: Tensor, sim: Similarity, nodes: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """(edge_index, S_ij ‖z_i − z_j‖²)."""
    z = widened(z if z.dim() == 2 else z[:, None])
    edge_index, weight = sim.to_edges(nodes, z.dtype)
    i, j = edge_index
    return edge_index, weight * (z[i] - z[j]).square().sum(1)


def node_unfairness(z: Tensor, sim: Similarity) -> Tensor:
    """r_i = Σ_j S_ij ‖z_i − z_j‖²."""
    edge_index, unfairness = pair_unfairness(z, sim)
    return unfairness.new_zeros(sim.num_nodes).index_add(0, edge_index[0], unfairness)


def individual_unfairness(z: Tensor, sim: Similarity) -> Tensor:
    """IF = ½ Σ_i r_i."""
    return node_unfairness(z, sim).sum() / 2


def group_unfairness(z: Tensor, sim: Similarity, group: Tensor, num_groups: int | None = None) -> Tensor:
    """U_p = Σ_{i∈p} r_i / m_p, where m_p counts the entries in group p's rows of S."""
    group = group_codes(group, sim.num_nodes)
    codes = group[group >= 0].unique() if num_groups is None else torch.arange(num_groups, device=group.device)
    member = group == codes[:, None]
    return (member * node_unfairness(z, sim)).sum(1) / (member * sim.row_lengths()).sum(1)
