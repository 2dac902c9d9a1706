"""The models that a condensed graph is evaluated with. Each equals its PyG layers, with edge weights honoured."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import Linear, Module

from fastfair.condensation.views import Matrix, View, packed, propagated_twice, times, two_layer_view
from fastfair.nn.graph import Graph


def _linear(layer: Linear, inputs: Matrix) -> Tensor:
    return layer(inputs) if isinstance(inputs, Tensor) else times(inputs, layer.weight.T) + layer.bias


def _dropout(x: Tensor, rate: float) -> Tensor:
    """Zeroes values, and leaves the scaling of the others to the caller, who can do it on fewer numbers."""
    if rate == 0.5:
        # Drawing 64 bits at a time takes an eighth of the draws, which are most of a step on a whole graph.
        bits = torch.empty(-(-x.numel() // 8), dtype=torch.long, device=x.device).random_()
        return x * bits.view(torch.uint8)[: x.numel()].bitwise_and_(1).view(x.shape)
    return x * (torch.rand_like(x) >= rate)


def page_rank(normalized: Matrix, start: Tensor) -> Tensor:
    """Ten steps of personalised PageRank that teleport with probability 0.1."""
    spread = start
    for _ in range(10):
        spread = times(normalized, spread).lerp_(start, 0.1)
    return spread


class TwoLayer(Module):
    """Two layers of Σ_k P_k h W_k + b, for the operators P_k that are named."""

    def __init__(self, names: tuple[str, ...], in_channels: int, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.names, self.dropout = names, dropout
        self.first = Linear(len(names) * in_channels, width)
        self.second = Linear(width, len(names) * classes, bias=False)
        self.bias = torch.nn.Parameter(torch.zeros(classes))

    def view(self, graph: Graph, rows: Tensor) -> View:
        return two_layer_view(graph, rows, self.names)

    def unmixed(self, view: View) -> Tensor:
        hidden = _linear(self.first, view.inputs).relu_()
        if self.training and self.dropout:
            return self.second(_dropout(hidden, self.dropout)) / (1 - self.dropout)
        return self.second(hidden)

    def forward(self, view: View) -> Tensor:
        parts = self.unmixed(view).chunk(len(self.names), 1)
        return sum(map(times, view.operators, parts), self.bias)


class APPNP(TwoLayer):
    """An MLP, and then personalised PageRank."""

    def view(self, graph: Graph, rows: Tensor) -> View:
        return View(packed(graph.x), [graph.normalized], rows)

    def forward(self, view: View) -> Tensor:
        return page_rank(view.operators[0], self.unmixed(view) + self.bias)[view.rows]


class SGC(Module):
    """Â²XW + b."""

    def __init__(self, in_channels: int, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.linear = Linear(in_channels, classes)

    def view(self, graph: Graph, rows: Tensor) -> View:
        return View(propagated_twice(graph, rows), [])

    def forward(self, view: View) -> Tensor:
        return _linear(self.linear, view.inputs)


#: Each is built from the features, the hidden width, the classes and the dropout.
MODELS: dict[str, Callable[[int, int, int, float], TwoLayer | SGC]] = {
    "gcn": partial(TwoLayer, ("gcn",)),
    "sage": partial(TwoLayer, ("self", "mean")),
    "sgc": SGC,
    "mlp": partial(TwoLayer, ("self",)),
    "appnp": partial(APPNP, ("self",)),
    "cheby": partial(TwoLayer, ("self", "chebyshev")),
}
