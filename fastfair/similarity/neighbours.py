"""Links each row of a table to its nearest."""

import torch
from torch import Tensor

from fastfair.similarity.edges import undirected

NEIGHBOURS = 10


def link_nearest(x: Tensor, count: int) -> Tensor:
    """An undirected edge_index, by Euclidean distance."""
    from sklearn.neighbors import NearestNeighbors

    if not (count := min(count, len(x) - 1)):
        return torch.zeros(2, 0, dtype=torch.long)
    nearest = torch.from_numpy(NearestNeighbors(n_neighbors=count).fit(x.numpy()).kneighbors(return_distance=False))
    return undirected(torch.stack([torch.arange(len(x)).repeat_interleave(count), nearest.flatten()]), len(x))[0]
