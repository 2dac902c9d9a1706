"""The backbones of GUIDE's paper. Each equals its PyG layers, but propagates the features only once."""

import inspect

import torch
from torch import Tensor
from torch.nn import BatchNorm1d, Linear, Module, ReLU, Sequential
from torch.nn.functional import linear

from fastfair.nn.graph import Graph


def glorot_linear(in_channels: int, out_channels: int) -> Linear:
    """A linear layer that starts as `GCNConv`'s does."""
    layer = Linear(in_channels, out_channels)
    torch.nn.init.xavier_uniform_(layer.weight)
    torch.nn.init.zeros_(layer.bias)
    return layer


class Backbone(Module):
    """Maps a `Graph` to the embeddings of its wanted nodes."""

    #: Whether training and evaluation give the same output, so that one pass serves both.
    modeless = True

    def followed_by(self, head: Linear, graph: Graph) -> Tensor:
        return head(self(graph))


class EndsInLinear(Backbone):
    linear: Linear

    def last_input(self, graph: Graph) -> Tensor:
        raise NotImplementedError

    def forward(self, graph: Graph) -> Tensor:
        return self.linear(self.last_input(graph))

    def followed_by(self, head: Linear, graph: Graph) -> Tensor:
        # Two linear layers are one, so the embeddings need not be formed.
        weight, bias = head.weight @ self.linear.weight, head(self.linear.bias)
        return linear(self.last_input(graph), weight).squeeze(1) + bias


class GCN(EndsInLinear):
    """One `GCNConv`, with no activation."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.linear = glorot_linear(in_channels, width)

    def last_input(self, graph: Graph) -> Tensor:
        return graph.wanted_smoothed


class GIN(EndsInLinear):
    """One `GINConv`, over Linear, ReLU, BatchNorm and Linear."""

    modeless = False

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.hidden = Sequential(glorot_linear(in_channels, width), ReLU(), BatchNorm1d(width))
        self.linear = glorot_linear(width, width)

    def last_input(self, graph: Graph) -> Tensor:
        return graph.wanted(self.hidden(graph.summed))


class JumpingKnowledge(Backbone):
    """Two `GCNConv` with ReLU, joined by their maximum."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.first, self.second = glorot_linear(in_channels, width), glorot_linear(width, width)

    def forward(self, graph: Graph) -> Tensor:
        first = self.first(graph.smoothed).relu()
        second = self.second(graph.wanted(graph.smooth(first)))
        # This is max(first, ReLU(second)), since first is not negative, with a cheaper derivative.
        first = graph.wanted(first)
        return first + (second - first).relu()


class UserBackbone(Backbone):
    """A module called as `module(x, edge_index)`, and given `edge_weight` too if it takes it and there is one."""

    modeless = False

    def __init__(self, module: Module) -> None:
        super().__init__()
        self.module = module
        self._weighted = "edge_weight" in inspect.signature(module.forward).parameters

    @torch.no_grad()
    def width(self, graph: Graph) -> int:
        """Found by running the module, which also sizes its lazy layers."""
        return self.eval()(graph).shape[1]

    def forward(self, graph: Graph) -> Tensor:
        edge_index, weight = graph.edges()
        weights = {"edge_weight": weight} if self._weighted and weight is not None else {}
        embeddings = self.module(graph.x, edge_index, **weights)
        if not isinstance(embeddings, Tensor) or embeddings.dim() not in (1, 2) or len(embeddings) != len(graph.x):
            found = f"shape {list(embeddings.shape)}" if isinstance(embeddings, Tensor) else type(embeddings).__name__
            raise ValueError(f"backbone must return embeddings of shape [{len(graph.x)}, d], but returned {found}")
        return graph.wanted(embeddings.reshape(len(graph.x), -1))


BACKBONES = {"gcn": GCN, "gin": GIN, "jk": JumpingKnowledge}
