"""The fairness loss on sampled neighbourhoods of a graph of ogbn-arxiv's size. It needs no pyg-lib."""

import torch
from torch_geometric.nn.models import GraphSAGE

import fastfair as ff

torch.manual_seed(0)
data = ff.datasets.synthetic(169_343)
fairness = ff.nn.FairnessLoss(ff.Similarity.from_graph(data.edge_index, data.num_nodes), data.group, running=True)
model = GraphSAGE(data.num_features, 32, num_layers=2, out_channels=1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
source, target = data.edge_index

for seeds in torch.randperm(data.num_nodes).split(4096):
    reached = torch.zeros(data.num_nodes, dtype=torch.bool).index_fill_(0, seeds, True)
    reached[source[reached[target] & (torch.rand(len(source)) < 0.5)]] = True
    batch, nodes = data.subgraph(reached), reached.nonzero()[:, 0]
    logits = model(batch.x, batch.edge_index)[:, 0]
    labelled = batch.train_mask
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits[labelled], batch.y[labelled].float())
    optimizer.zero_grad()
    (loss + fairness(logits, nodes)).backward()
    optimizer.step()

report = ff.audit(model(data.x, data.edge_index), data)
print(*(f"{key}: {report.describe(key)}" for key in ("auc", "geary_c", "gdif")), sep="\n")
