"""The synthetic graph's adjacency, as a function of its features."""

import torch
from torch import Tensor
from torch.nn import Linear, Parameter

from fastfair.ops.pair_mlp import pair_mlp


class AdjacencyMLP(torch.nn.Module):
    """sigmoid(MLP([x_i; x_j])), symmetrised, with a zero diagonal. The MLP has three layers, and BatchNorm."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        first = Linear(2 * in_channels, width).weight.detach()
        # W₁ above W₂. BatchNorm would cancel the first two layers' biases, so they have none.
        self.first = Parameter(torch.cat(first.chunk(2, 1)))
        self.second = Linear(width, width, bias=False)
        self.last = Linear(width, 1)
        self.scales, self.shifts = Parameter(torch.ones(2, width)), Parameter(torch.zeros(2, width))

    def forward(self, x: Tensor) -> Tensor:
        # The first layer is W₁x_i + W₂x_j. Over all pairs, its mean and variance are the sums of the two parts'.
        parts = (x - x.mean(0)) @ self.first.T
        variance = parts.square().mean(0).view(2, -1).sum(0)
        left, right = (parts.view(len(x), 2, -1) * (self.scales[0] * (variance + 1e-5).rsqrt())).unbind(1)
        head = torch.stack([self.scales[1], self.shifts[1], self.last.weight[0]])
        logits = pair_mlp(left + self.shifts[0], right, self.second.weight, head) + self.last.bias
        return ((logits + logits.T) / 2).sigmoid() * (1 - torch.eye(len(x), dtype=x.dtype, device=x.device))


def normalized(adjacency: Tensor) -> Tensor:
    """D^-½ (A + I) D^-½."""
    scale = (adjacency.sum(1) + 1).rsqrt()
    return torch.diag(scale.square()).addcmul(adjacency, scale[:, None] * scale)


def as_edges(adjacency: Tensor) -> tuple[Tensor, Tensor]:
    """(edge_index, edge_weight) of every pair off the diagonal."""
    edge_index = (~torch.eye(len(adjacency), dtype=torch.bool, device=adjacency.device)).nonzero().T.contiguous()
    return edge_index, adjacency[edge_index[0], edge_index[1]]
