"""Condense once, then train PyG's own GraphSAGE on the saved graph in a plain loop."""

import torch
from torch_geometric.nn.models import GraphSAGE

import fastfair as ff

data = ff.datasets.synthetic(2000, num_classes=3)
ff.save(ff.condense(data, 30, method="direct"), "small.safetensors")

small = ff.load("small.safetensors")  # the last call to fastfair
torch.manual_seed(0)
model = GraphSAGE(small.num_features, 64, num_layers=2, out_channels=3, dropout=0.5)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
for _ in range(200):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(small.x, small.edge_index), small.y).backward()
    optimizer.step()
accuracy = (model.eval()(data.x, data.edge_index).argmax(1) == data.y)[data.test_mask].float().mean()
print(f"Test accuracy on the whole graph: {accuracy:.1%}")
