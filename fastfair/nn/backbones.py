"""The built-in graph networks. Each equals its PyG layers, but propagates the features only once."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import BatchNorm1d, Linear, Module, ModuleList, ParameterList, ReLU, Sequential

from fastfair.nn.graph import Blocks, Graph
from fastfair.nn.matrices import Matrix, times
from fastfair.nn.similarity_attention import SimilarityAttention


def glorot_linear(in_channels: int, out_channels: int, bias: bool = True) -> Linear:
    """A linear layer that starts as `GCNConv`'s does."""
    layer = Linear(in_channels, out_channels, bias)
    torch.nn.init.xavier_uniform_(layer.weight)
    if bias:
        torch.nn.init.zeros_(layer.bias)
    return layer


def affine(inputs: Matrix, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.addmm(bias, inputs, weight.T) if isinstance(inputs, Tensor) else times(inputs, weight.T) + bias


class Backbone(Module):
    """Maps a `Graph` to the embeddings of its wanted nodes."""

    #: Whether training and evaluation give the same output, so that one pass serves both.
    modeless = False
    dropout = 0.0

    def followed_by(self, head: Linear, graph: Graph) -> Tensor:
        return head(self(graph))

    def _dropped(self, h: Tensor) -> tuple[Tensor, float]:
        """h after dropout; and the factor that makes up for it, which a caller can apply to fewer numbers."""
        if not self.training or not self.dropout:
            return h, 1.0
        if self.dropout != 0.5:
            return h * (torch.rand_like(h) >= self.dropout), 1 / (1 - self.dropout)
        # Drawing 64 bits at a time takes an eighth of the draws, which are most of a step on a whole graph.
        bits = torch.empty(-(-h.numel() // 8), dtype=torch.long, device=h.device).random_()
        return h * bits.view(torch.uint8)[: h.numel()].bitwise_and_(1).view(h.shape), 2.0


class Convolutions(Backbone):
    """Layers of Σ_k P_k h W_k + b for the operators P_k that are named, with ReLU and dropout between them."""

    def __init__(
        self, names: tuple[str, ...], widths: Sequence[int], dropout: float, new: Callable[..., Linear] = glorot_linear
    ) -> None:
        super().__init__()
        self.names, self.dropout, self.modeless = names, dropout, not dropout or len(widths) == 2
        self.linear = new(len(names) * widths[0], widths[1])
        self.later = ModuleList(new(inputs, len(names) * width, False) for inputs, width in pairwise(widths[1:]))
        self.biases = ParameterList(torch.zeros(width) for width in widths[2:])

    def forward(self, graph: Graph | Blocks, head: Linear | None = None) -> Tensor:
        inputs, operators = graph.blocks(self.names, 1 + len(self.later)) if isinstance(graph, Graph) else graph
        weights, biases = [layer.weight for layer in (self.linear, *self.later)], [self.linear.bias, *self.biases]
        if head is not None:
            # Two linear maps are one, so the embeddings need not be formed.
            parts = weights[-1].chunk(len(self.names) if operators else 1)
            folded = [head.weight @ part for part in parts]
            weights[-1] = folded[0] if len(folded) == 1 else torch.cat(folded)
            biases[-1] = torch.addmv(head.bias, head.weight, biases[-1])
        h = affine(inputs, weights[0], biases[0])
        for matrices, weight, bias in zip(operators, weights[1:], biases[1:], strict=True):
            h, factor = self._dropped(h.relu_())
            h = sum(map(times, matrices, (h @ (factor * weight).T).chunk(len(matrices), 1)), bias)
        return h

    def followed_by(self, head: Linear, graph: Graph) -> Tensor:
        return self(graph, head).squeeze(1)


class GIN(Backbone):
    """`GINConv` layers, each over Linear, ReLU, BatchNorm and Linear."""

    def __init__(self, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.layers = ModuleList(
            Sequential(glorot_linear(inputs, width), ReLU(), BatchNorm1d(width), glorot_linear(width, width))
            for inputs, width in pairwise(widths)
        )

    def forward(self, graph: Graph) -> Tensor:
        *earlier, final = self.layers
        *hidden, last = final.children()
        h = graph.propagated("sum")
        for layer in earlier:
            h = graph.propagate("sum", torch.mul(*self._dropped(layer(h).relu())))
        return last(graph.wanted(Sequential(*hidden)(h)))


class JumpingKnowledge(Backbone):
    """At least two `GCNConv` with ReLU, joined by their maximum."""

    def __init__(self, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.dropout, self.modeless = dropout, not dropout
        self.layers = ModuleList(
            glorot_linear(*shape) for shape in pairwise([*widths, widths[-1]][: max(3, len(widths))])
        )

    def forward(self, graph: Graph) -> Tensor:
        first, *later = self.layers
        h = largest = first(graph.propagated()).relu()
        for layer in later:
            h, factor = self._dropped(h)
            mixed = graph.propagate("gcn", h if factor == 1 else factor * h)
            if layer is later[-1]:
                mixed, largest = graph.wanted(mixed), graph.wanted(largest)
            # This is the maximum with ReLU(h), since `largest` is not negative, with a cheaper derivative.
            largest = largest + ((h := layer(mixed)) - largest).relu()
            h = h if layer is later[-1] else h.relu()
        return largest


class GAT(Backbone):
    """`GATConv` layers of one head."""

    def __init__(self, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.layers = ModuleList(SimilarityAttention(*shape, dropout=dropout) for shape in pairwise(widths))

    def forward(self, graph: Graph) -> Tensor:
        first, *later = self.layers
        h = first(graph.x, graph.links())
        for layer in later:
            h = layer(torch.mul(*self._dropped(h.relu())), graph.links())
        return graph.wanted(h)


#: The operators of each network that is made of `Convolutions`.
OPERATORS = {"gcn": ("gcn",), "sage": ("self", "mean"), "mlp": ("self",), "cheby": ("self", "chebyshev")}
#: Each is built from its widths, the first being that of the features, and its dropout.
BACKBONES: dict[str, Callable[[Sequence[int], float], Backbone]] = {
    "gcn": partial(Convolutions, OPERATORS["gcn"]),
    "gin": GIN,
    "jk": JumpingKnowledge,
    "sage": partial(Convolutions, OPERATORS["sage"]),
    "gat": GAT,
    "mlp": partial(Convolutions, OPERATORS["mlp"]),
}
