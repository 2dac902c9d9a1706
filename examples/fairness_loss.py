"""Add the fairness loss to your own PyG model. Two lines change."""

import torch
from torch_geometric.nn.models import GraphSAGE

import fastfair as ff

data = ff.datasets.load("synthetic")


def train(fair: bool) -> ff.Report:
    torch.manual_seed(0)
    model = GraphSAGE(data.num_features, 32, num_layers=2, out_channels=1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    fairness = ff.nn.FairnessLoss(ff.Similarity.from_graph(data.edge_index, data.num_nodes), data.group)  # 1
    for _ in range(100):
        optimizer.zero_grad()
        logits = model(data.x, data.edge_index)[:, 0]
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            logits[data.train_mask], data.y[data.train_mask].float()
        )
        if fair:
            loss = loss + fairness(logits)  # 2
        loss.backward()
        optimizer.step()
    return ff.audit(model(data.x, data.edge_index), data)


plain, fair = train(fair=False), train(fair=True)
for key in ("auc", "individual_unfairness", "geary_c", "gdif"):
    print(f"{key:<24}{plain.describe(key):>12} -> {fair.describe(key)}")
