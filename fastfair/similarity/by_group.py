from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from fastfair.similarity.sparse import Csr, Sparse


class SplitFactor(NamedTuple):
    """The factor B with each column split into a subcolumn for each group that has members in it."""

    #: Where each column's subcolumns start.
    starts: Tensor
    #: 1 + the group of each subcolumn.
    slots: Tensor
    factor: Sparse

    @staticmethod
    def whole(factor: Sparse) -> SplitFactor:
        columns = factor.transpose.num_rows()
        return SplitFactor(torch.arange(columns + 1), torch.zeros(columns, dtype=torch.long), factor)

    @staticmethod
    def split(factor: Sparse, group: Tensor, num_groups: int) -> SplitFactor:
        matrix, transpose = factor
        # Long columns come first, so that the summaries that are read most share cache lines.
        rank = transpose.lengths().argsort(descending=True, stable=True).argsort()
        keys = rank.index_select(0, matrix.columns) * (1 + num_groups) + matrix.per_entry(group + 1)
        used = torch.zeros(transpose.num_rows(), 1 + num_groups, dtype=torch.bool)
        used.view(-1)[keys] = True
        slots = used.nonzero()[:, 1].contiguous()
        split = matrix._replace(columns=(used.view(-1).cumsum(0) - 1)[keys].int())
        return SplitFactor(Csr.offsets_for(used.sum(1)), slots, Sparse(split, split.transposed(len(slots))))


class Minority(NamedTuple):
    """A symmetric S, and beside it only its columns outside the group that holds the most entries."""

    #: 1 + that group.
    majority: int
    both: Sparse

    @staticmethod
    def none(matrix: Csr) -> Minority:
        empty = Csr(torch.zeros_like(matrix.offsets), matrix.columns[:0], matrix.weights[:0], matrix.schedule)
        return Minority(0, Sparse(matrix, empty))

    @staticmethod
    def split(matrix: Csr, group: Tensor) -> Minority | None:
        """None if it would hold over half of S."""
        entries = (group + 1).bincount(matrix.lengths().double())
        if 2 * entries.max() < entries.sum():
            return None
        # By symmetry, those columns are the transpose of those rows.
        outside = group + 1 != entries.argmax()
        kept = matrix.entries_of(outside.nonzero()[:, 0])[1]
        rows = Csr.from_lengths(matrix.lengths() * outside, matrix.columns[kept], matrix.weights[kept])
        return Minority(int(entries.argmax()), Sparse(matrix, rows.transposed(matrix.num_rows())))
