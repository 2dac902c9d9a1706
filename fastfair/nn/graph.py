from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from fastfair.nn.matrices import Matrix, packed, restricted
from fastfair.ops.product import product
from fastfair.similarity import Similarity, edges
from fastfair.similarity.sparse import Csr, Sparse

T = TypeVar("T")
#: What PyG's layers take beside edge_index.
EDGE_FIELDS = ("edge_weight", "edge_attr", "edge_type")


class Blocks(NamedTuple):
    """A graph cut down to what reaches the wanted nodes through some layers."""

    #: The first layer's input, already propagated.
    inputs: Matrix
    #: For each later layer, what its outputs are multiplied by.
    operators: list[list[Matrix]]


class Graph:
    """A backbone's input. What no parameter affects is computed on first use, and kept.

    An operator mixes a node with its neighbours: "gcn" is Â = D^-½ (A + I) D^-½, "sum" is A + I, "mean" is D⁻¹A,
    "chebyshev" is −D^-½ A D^-½, and "self" is I.
    """

    def __init__(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None, **more: Tensor) -> None:
        self.x, self._edge_index = x, edge_index
        self._edge_fields = more if edge_weight is None else more | {"edge_weight": edge_weight}
        #: The nodes whose output is wanted, if not all.
        self.rows: Tensor | None = None
        self._whole: Graph | None = None
        self._of_edges: dict[Any, Any] = {}
        self._of_nodes: dict[Any, Any] = {}

    @staticmethod
    def on(device: torch.device, x: Tensor, data: Any) -> Graph:
        """The features x, with the edges of checked data."""
        fields = {name: data[name].to(device) for name in EDGE_FIELDS if isinstance(data.get(name), Tensor)}
        fields = {name: value.to(x.dtype) if value.is_floating_point() else value for name, value in fields.items()}
        return Graph(x.to(device), data.edge_index.to(device), **fields)

    def without_edges(self) -> Graph:
        return Graph(self.x, self._edge_index[:, :0])

    def weighted(self) -> Graph:
        """With weights of 1, if it has none."""
        return Graph(
            self.x, self._edge_index, **{"edge_weight": self.x.new_ones(self._edge_index.shape[1])} | self._edge_fields
        )

    def with_features(self, x: Tensor) -> Graph:
        graph = Graph(x, self._edge_index, **self._edge_fields)
        graph._of_edges = self._of_edges
        return graph

    def at(self, rows: Tensor) -> Graph:
        """The same graph, for which a backbone need only give these nodes' embeddings."""
        graph = self.with_features(self.x)
        graph.rows, graph._whole = rows, self.whole
        return graph

    @property
    def whole(self) -> Graph:
        return self._whole or self

    def edges(self) -> tuple[Tensor, dict[str, Tensor]]:
        """edge_index, and whichever of `EDGE_FIELDS` there are."""
        return self._edge_index, self._edge_fields

    def wanted(self, per_node: Tensor) -> Tensor:
        return per_node if self.rows is None else per_node.index_select(0, self.rows)

    @property
    def adjacency(self) -> Csr:
        """The symmetrised A + I, on the CPU in float64."""
        weight = self._edge_fields.get("edge_weight")
        return _kept(self._of_edges, "A + I", lambda: edges.adjacency(self._edge_index, len(self.x), weight))

    def operator(self, name: str) -> Csr:
        """On the CPU in float64."""
        a = self.adjacency
        if name == "sum":
            return a
        if name == "self":
            return Csr.from_lengths(
                torch.ones(len(self.x)).long(), torch.arange(len(self.x)), a.weights.new_ones(len(self.x))
            )
        # As in PyG, a mean takes in the node itself only through a self loop that was given.
        looped = torch.zeros(len(self.x), dtype=torch.bool)
        if name == "mean":
            ends = self._edge_index.cpu()
            looped[ends[0, ends[0] == ends[1]]] = True
        weights = a.weights if name == "gcn" else a.weights * ((a.columns != a.rows()) | a.per_entry(looped))
        degree = a.row_sums(weights)
        if name == "mean":
            return a.with_weights(weights / a.per_entry(degree.where(degree > 0, 1)))
        scale = degree.where(degree > 0, 1).rsqrt()
        weights = weights * (a.per_entry(scale) * scale.index_select(0, a.columns))
        return a.with_weights(weights if name == "gcn" else -weights)

    def propagate(self, name: str, h: Tensor) -> Tensor:
        """An operator times h, on all nodes."""

        def on_device() -> Sparse:
            matrix = self.operator(name)
            both = Sparse(matrix, matrix.transposed(len(self.x)) if name == "mean" else matrix)
            return both.to(self.x.device, torch.promote_types(self.x.dtype, torch.float32))

        if name == "self" or (name in ("gcn", "sum") and not self._edge_index.shape[1]):
            return h
        return product(_kept(self._of_edges, (name, self.x.dtype), on_device), h)

    def propagated(self, name: str = "gcn", steps: int = 1) -> Tensor:
        """An operator's power times x, on all nodes."""
        if not steps:
            return self.x
        key = "propagated", name, steps
        return _kept(
            self.whole._of_nodes, key, lambda: self.propagate(name, self.propagated(name, steps - 1)).contiguous()
        )

    def wanted_propagated(self, steps: int) -> Matrix:
        """The wanted rows of Â to some power times x."""
        return _kept(self._of_nodes, ("wanted", steps), lambda: packed(self.wanted(self.propagated("gcn", steps))))

    def links(self) -> Similarity:
        """A + I with every weight 1, over which similarity attention is GAT's."""

        def build() -> Similarity:
            ones = self.adjacency.with_weights((self.adjacency.weights > 0).double())
            return Similarity(Sparse(ones, ones), False, torch.float32, self.x.device)

        return _kept(self._of_edges, "links", build)

    def blocks(self, names: tuple[str, ...], layers: int) -> Blocks:
        def build() -> Blocks:
            if not self._edge_index.shape[1] and len(names) == 1 and names[0] in ("gcn", "self"):
                return Blocks(packed(self.wanted(self.x)), [[_unchanged]] * (layers - 1))
            matrices, operators = [self.operator(name) for name in names], []
            rows = torch.arange(len(self.x), device=self.x.device) if self.rows is None else self.rows
            for _ in range(layers - 1):
                step, rows = restricted(matrices, rows, self.x)
                operators.append(step)
            inputs = [self.propagated(name)[rows] for name in names]
            return Blocks(packed(inputs[0] if len(inputs) == 1 else torch.cat(inputs, 1)), operators[::-1])

        return _kept(self._of_nodes, ("blocks", names, layers), build)


def _unchanged(h: Tensor) -> Tensor:
    return h


def _kept(cache: dict[Any, Any], key: Any, compute: Callable[[], T]) -> T:
    if key not in cache:
        cache[key] = compute()
    return cache[key]
