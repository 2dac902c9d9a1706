"""Forms S from neighbourhoods, with the native builder. Everything here is on the CPU, in float64."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from fastfair._runtime import distributed, memory, native
from fastfair.similarity.sparse import SPARSE_SCHEMA, Csr, Sparse, split_sparse


def cosine_factor(adjacency: Csr) -> Sparse:
    """B, the rows of a symmetric matrix scaled to unit length, so that the cosine similarity is BBᵀ."""
    weights = [torch.empty_like(adjacency.weights) for _ in range(2)]
    native.launch("unit_rows", adjacency.weights.new_empty(adjacency.num_rows()), adjacency, *weights)
    return Sparse(*map(adjacency.with_weights, weights))


def _allocate_counts(offsets: Tensor, *_: Any) -> Tensor:
    return offsets.new_empty(offsets.shape[0] - 1)


@native.define(f"count_similar({SPARSE_SCHEMA}) -> Tensor", _allocate_counts)
def _count_similar(counts: Tensor, *tensors: Tensor) -> None:
    factor, num_nodes = split_sparse(tensors), len(counts)
    hubs = torch.empty_like(counts)
    native.launch("find_hubs", torch.arange(num_nodes), *factor, hubs)
    native.launch("count_similar", hubs.argsort(), *factor, hubs, torch.get_num_threads(), counts)


def count_similar(factor: Sparse) -> Tensor:
    """The length of each row of S, which is not formed."""
    return _count_similar(*factor.matrix, *factor.transpose)


def form(factor: Sparse, lengths: Tensor, dtype: torch.dtype, jaccard: bool = False, sharded: bool = False) -> Csr:
    """S, with rows of these lengths. If it is sharded, the other ranks' rows are empty."""
    own = distributed.own_run(lengths) if sharded else slice(0, len(lengths))
    rows = form_rows(factor, torch.arange(own.start, own.stop), lengths[own], dtype, jaccard)
    return Csr.from_lengths(pad(lengths[own], (own.start, len(lengths) - own.stop)), rows.columns, rows.weights)


def form_rows(factor: Sparse, rows: Tensor, lengths: Tensor, dtype: torch.dtype, jaccard: bool = False) -> Csr:
    """These rows of S. A row given less than its full length keeps its diagonal and its largest entries."""
    entries = int(lengths.sum())
    _refuse_if_too_large(entries, dtype)
    formed = Csr.from_lengths(lengths, *(torch.empty(entries, dtype=kind) for kind in (torch.int32, dtype)))
    row_sums = factor.matrix.row_sums(factor.matrix.weights) if jaccard else None
    outputs = formed.offsets, formed.columns, formed.weights
    native.launch("fill_similar", rows, *factor, row_sums, *outputs, torch.get_num_threads())
    return formed


def _refuse_if_too_large(entries: int, dtype: torch.dtype) -> None:
    needed, limit = entries * (4 + dtype.itemsize), memory.limit()
    if needed > limit * 3 // 4:
        raise MemoryError(
            f"S has {entries:,} entries and needs {needed / 1e9:,.1f} GB, over three quarters of the "
            f"{limit / 1e9:,.1f} GB that this process may use. Keep each node's nearest, with "
            "Similarity.from_graph(..., top_k=100) or --top-k 100; or use FairClassifier, which never forms S."
        )
