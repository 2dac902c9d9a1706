from collections.abc import Sequence

import torch
from torch import Tensor

from fastfair.similarity import edges


def degree_groups(edge_index: Tensor, num_nodes: int, splits: Sequence[Tensor] = (), parts: float = 3) -> Tensor:
    """Groups of about equal size, from the lowest degree to the highest (Mao et al., 2023).

    Going up the distinct degrees, a
    group closes once it holds 1/`parts` of the split. What is left after ⌊parts⌋ groups joins the last.

    Args:
        edge_index: `[2, E]`.
        num_nodes: N.
        splits: Masks that are each cut separately, as the nodes in none are.
        parts: About how many groups to make.

    Example:
        >>> ff.datasets.degree_groups(torch.tensor([[0, 0], [1, 2]]), 3, parts=2).tolist()
        [1, 0, 0]
    """
    degree = edges.adjacency(edge_index, num_nodes).lengths()
    masks = [mask.cpu() for mask in splits]
    rest = ~torch.stack([torch.zeros(num_nodes, dtype=torch.bool), *masks]).any(0)
    group = torch.full((num_nodes,), -1)
    for mask in (rest, *masks):
        _, place, counts = degree[mask].unique(return_inverse=True, return_counts=True)
        numbers, current, held = [], 0, 0
        for count in counts.tolist():
            numbers.append(min(current, int(parts) - 1))
            held += count
            if held >= len(place) / parts:
                current, held = current + 1, 0
        group[mask] = torch.tensor(numbers, dtype=torch.long)[place]
    return group.to(edge_index.device)


def named_degree_groups(edge_index: Tensor, num_nodes: int) -> tuple[Tensor, list[str]]:
    """Up to three groups over all nodes, and their names."""
    group = degree_groups(edge_index, num_nodes)
    return group, ["low degree", "middle degree", "high degree"] if group.max() == 2 else ["low degree", "high degree"]


def follow_degree(group: Tensor, degree: Tensor, splits: Sequence[Tensor]) -> bool:
    """Whether, within each split, a node's degree decides its group."""
    pairs = degree * (int(group.max()) + 2) + group + 1
    return all(len(pairs[mask].unique()) == len(degree[mask].unique()) for mask in splits)
