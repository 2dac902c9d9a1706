"""A link predictor whose embeddings are as smooth for one group as for another."""

import torch
from torch_geometric.nn import GAE
from torch_geometric.nn.models import GCN
from torch_geometric.transforms import RandomLinkSplit

import fastfair as ff

torch.manual_seed(0)
data = ff.datasets.synthetic(1500, bias=2)
train, _, test = RandomLinkSplit(num_val=0, is_undirected=True, split_labels=True)(data)
sim = ff.Similarity.from_graph(train.edge_index, data.num_nodes)  # of the training edges alone
fairness, results = ff.nn.FairnessLoss(sim, data.group), {}

for weight in (0, 1):
    model = GAE(GCN(data.num_features, 32, num_layers=2))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(80):
        optimizer.zero_grad()
        z = model.encode(train.x, train.edge_index)
        (model.recon_loss(z, train.pos_edge_label_index) + weight * fairness(z)).backward()
        optimizer.step()
    auc = model.test(z, test.pos_edge_label_index, test.neg_edge_label_index)[0]
    results[weight] = auc, ff.audit(z, data, sim, kind="embedding").metrics["gdif"]
    print(f"Weight {weight}: link AUC {auc:.3f}, GDIF {results[weight][1]:.3f}")
