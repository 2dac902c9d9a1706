from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from fastfair.similarity.sparse import Csr, Sparse


class Pieces(NamedTuple):
    """The factor B with each column split into a piece for each group that has members in it."""

    #: Where each column's pieces start.
    starts: Tensor
    #: 1 + the group of each piece.
    slots: Tensor
    factor: Sparse

    @staticmethod
    def whole(factor: Sparse) -> Pieces:
        columns = factor.transpose.num_rows()
        return Pieces(torch.arange(columns + 1), torch.zeros(columns, dtype=torch.long), factor)

    @staticmethod
    def split(factor: Sparse, group: Tensor, num_groups: int) -> Pieces:
        matrix, transpose = factor
        # Long columns come first, so that the summaries that are read most share cache lines.
        rank = transpose.lengths().argsort(descending=True, stable=True).argsort()
        keys = rank.index_select(0, matrix.columns) * (1 + num_groups) + matrix.per_entry(group + 1)
        used = torch.zeros(transpose.num_rows(), 1 + num_groups, dtype=torch.bool)
        used.view(-1)[keys] = True
        slots = used.nonzero()[:, 1].contiguous()
        split = matrix._replace(columns=(used.view(-1).cumsum(0) - 1)[keys].int())
        return Pieces(Csr.offsets_for(used.sum(1)), slots, Sparse(split, split.transposed(len(slots))))
