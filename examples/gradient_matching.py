"""Swap the fused distance into your own condensation loop. One line changes."""

import torch
from torch_geometric.data import Data

import fastfair as ff

torch.manual_seed(0)
data = ff.datasets.load("synthetic")
real_x, real_y = data.x[data.train_mask], data.y[data.train_mask]
x, y = torch.randn(10, data.num_features, requires_grad=True), torch.arange(10) % 2
optimizer = torch.optim.Adam([x], lr=0.05)


def gradients(model: torch.nn.Module, x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, ...]:
    loss = torch.nn.functional.cross_entropy(model(x), y)
    return torch.autograd.grad(loss, list(model.parameters()), create_graph=x.requires_grad)


for _ in range(200):
    model = torch.nn.Sequential(torch.nn.Linear(data.num_features, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2))
    optimizer.zero_grad()
    for label in (0, 1):
        real = gradients(model, real_x[real_y == label], real_y[real_y == label])
        synthetic = gradients(model, x[y == label], y[y == label])
        ff.ops.gradient_distance(synthetic, real).backward()  # in place of a loop over layers
    optimizer.step()

small = Data(x=x.detach(), y=y, edge_index=torch.zeros(2, 0, dtype=torch.long))
report = ff.evaluate(small, data, seeds=1, steps=100)
print(f"A GCN trained on {len(x)} nodes has balanced accuracy {report.describe('balanced_accuracy')}")
