from __future__ import annotations

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fastfair.ops.product import product
from fastfair.similarity import edges
from fastfair.similarity.sparse import Csr, Sparse


class Graph:
    """A backbone's input. What no parameter affects is computed on first use, and kept."""

    def __init__(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> None:
        self.x, self._edges = x, (edge_index, edge_weight)
        self._rows: Tensor | None = None

    @staticmethod
    def on(device: torch.device, x: Tensor, data: Any) -> Graph:
        """The features x, with the edges of a PyG `Data`."""
        weight = None if data.edge_weight is None else data.edge_weight.to(device)
        return Graph(x.to(device), data.edge_index.to(device), weight)

    def at(self, rows: Tensor) -> Graph:
        """The same graph, for which a backbone need only give these nodes' embeddings."""
        view = self.with_features(self.x)
        view._rows = rows
        return view

    def with_features(self, x: Tensor) -> Graph:
        return Graph(x, *self._edges)

    def edges(self) -> tuple[Tensor, Tensor | None]:
        """edge_index, and the weights if there are any."""
        return self._edges

    def wanted(self, per_node: Tensor) -> Tensor:
        return per_node if self._rows is None else per_node.index_select(0, self._rows)

    @cached_property
    def adjacency(self) -> Csr:
        """The symmetrised A + I, on the CPU in float64."""
        return edges.adjacency(self._edges[0], len(self.x), self._edges[1])

    @cached_property
    def normalized(self) -> Sparse:
        """Â = D^-½ (A + I) D^-½."""
        a = self.adjacency
        scale = a.row_sums(a.weights).rsqrt()
        return self._symmetric(a.weights * (a.per_entry(scale) * scale.index_select(0, a.columns)))

    @cached_property
    def unnormalized(self) -> Sparse:
        """A + I."""
        return self._symmetric(self.adjacency.weights)

    def smooth(self, h: Tensor) -> Tensor:
        """Âh."""
        return product(self.normalized, h)

    def sum(self, h: Tensor) -> Tensor:
        """(A + I)h."""
        return product(self.unnormalized, h)

    @cached_property
    def smoothed(self) -> Tensor:
        return self.smooth(self.x).contiguous()

    @cached_property
    def wanted_smoothed(self) -> Tensor:
        return self.wanted(self.smoothed)

    @cached_property
    def summed(self) -> Tensor:
        return self.sum(self.x).contiguous()

    def _symmetric(self, weights: Tensor) -> Sparse:
        dtype = torch.promote_types(self.x.dtype, torch.float32)
        matrix = self.adjacency.with_weights(weights).to(self.x.device, dtype)
        return Sparse(matrix, matrix)
