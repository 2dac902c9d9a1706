"""Each node's nearest neighbours, by the cosine between features."""

import torch
from torch import Tensor

from fastfair.similarity.neighbours import EXACT_ROWS, nearest_rows
from fastfair.similarity.sparse import Csr

_BLOCK_ENTRIES = 2**22
# A cosine below this is a zero that has been rounded.
_LEAST_COSINE = 1e-12


def nearest_by_cosine(x: Tensor, k: int, dtype: torch.dtype) -> Csr:
    """At most k positive entries a row: the diagonal and the largest others, with ties to the lower index."""
    num_nodes, k = len(x), min(k, len(x))
    x, tiny = x.double(), torch.finfo(torch.float64).tiny
    unit = torch.nn.functional.normalize(x / x.abs().amax(1, keepdim=True).clamp_min(tiny))
    lengths, columns, weights = [], [], []
    indexed = _from_index(unit, k) if unit.any(1).sum() > max(EXACT_ROWS, k) else None
    row_size = max(num_nodes, 1) if indexed is None else k * x.shape[1]
    for nodes in torch.arange(num_nodes, device=x.device).split(max(1, _BLOCK_ENTRIES // row_size)):
        own = nodes[:, None]
        if indexed is None:
            cosine = (unit[nodes] @ unit.T).scatter_(1, own, 2.0)
            nearest = _largest(cosine.float(), k).sort().values
            value = cosine.gather(1, nearest).clamp_max(1)
        else:
            nearest = indexed[nodes]
            value = (unit[nearest] @ unit[nodes, :, None])[..., 0].clamp_max(1).masked_fill(nearest == own, 1)
        keep = value > _LEAST_COSINE
        lengths.append(keep.sum(1))
        columns.append(nearest[keep])
        weights.append(value[keep].to(dtype))
    return Csr.from_lengths(torch.cat(lengths).cpu(), torch.cat(columns).cpu(), torch.cat(weights).cpu())


def _from_index(unit: Tensor, k: int) -> Tensor:
    """[N, k] columns, in order. Between unit vectors, the nearest have the largest cosine."""
    nonzero = unit.any(1).nonzero()[:, 0]
    others = nonzero[: k - 1].repeat(len(unit), 1)
    if k > 1:
        others[nonzero] = nonzero[nearest_rows(unit[nonzero], k - 1).to(unit.device)]
    return torch.cat([torch.arange(len(unit), device=unit.device)[:, None], others], 1).sort().values


def _largest(rank: Tensor, k: int) -> Tensor:
    """The columns of each row's k largest. topk breaks ties as it likes, so rows with a tie at the cut are redone."""
    values, columns = rank.topk(min(k + 1, rank.shape[1]))
    if k < rank.shape[1]:
        tied = ((values[:, k - 1] == values[:, k]) & (values[:, k] > _LEAST_COSINE)).nonzero()[:, 0]
        rows, cut = rank[tied], values[tied, k, None]
        room = (values[tied, :k] == cut).sum(1, keepdim=True)
        at_cut = rows == cut
        chosen = (rows > cut) | (at_cut & (at_cut.cumsum(1, dtype=torch.int32) <= room))
        columns[tied, :k] = chosen.nonzero()[:, 1].view(-1, k)
    return columns[:, :k]
