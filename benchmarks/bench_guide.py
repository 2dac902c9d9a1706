"""A whole GUIDE run, against the same method in PyG as its authors organise it."""

import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, leaky_relu
from torch_geometric.nn import GCNConv
from torch_geometric.utils import softmax

import fastfair as ff

INIT_EPOCHS, EPOCHS = 1000, 3000


class PlainGuide(torch.nn.Module):
    def __init__(self, graph):
        super().__init__()
        self.data, self.edges = graph.data, graph.edges
        self.conv, self.first_head = GCNConv(graph.data.num_features, 16), torch.nn.Linear(16, 1)
        self.value, self.scores = torch.nn.Linear(16, 16, bias=False), torch.nn.Linear(16, 2, bias=False)
        self.head = torch.nn.Sequential(torch.nn.LayerNorm(16), torch.nn.ReLU(), torch.nn.Linear(16, 1))
        in_group = [(graph.data.group[self.edges[0]] == p) for p in (0, 1)]
        self.laplacians = [self.laplacian(keep) for keep in (slice(None), *in_group)]
        self.pairs = [keep.sum() for keep in in_group]
        self.to(graph.device)
        self.optimizer = torch.optim.Adam(self.parameters(), 1e-3, weight_decay=1e-5)

    def laplacian(self, keep):
        i, j, weight = (x[keep] for x in self.edges)
        index = torch.stack([torch.cat([i, j, i, j]), torch.cat([i, j, j, i])])
        values, size = torch.cat([weight, weight, -weight, -weight]) / 2, (self.data.num_nodes,) * 2
        return torch.sparse_coo_tensor(index, values, size, check_invariants=False).coalesce()

    def loss(self, fair, mask):
        from sklearn.metrics import roc_auc_score

        data, (i, j, weight) = self.data, self.edges
        embeddings = self.conv(data.x, data.edge_index)
        if fair:
            value = self.value(embeddings.detach())
            a, b = self.scores(value).T
            share = softmax(weight * leaky_relu(a[i] + b[j], 0.2), i, num_nodes=len(value))
            z = self.head(torch.zeros_like(value).index_add(0, i, share[:, None] * value.index_select(0, j)))
        else:
            z = self.first_head(embeddings)
        roc_auc_score(data.y[mask].cpu(), z[mask, 0].detach().cpu())
        loss = binary_cross_entropy_with_logits(z[mask, 0], data.y[mask].float())
        if not fair:
            return loss
        total, *groups = ((z.T @ torch.sparse.mm(laplacian, z)).trace() for laplacian in self.laplacians)
        return loss + 5e-6 * total + ff.reference.gdif_loss(torch.stack(groups) / torch.stack(self.pairs))

    def epoch(self, fair):
        self.optimizer.zero_grad()
        self.loss(fair, self.data.train_mask).backward()
        self.optimizer.step()
        self.loss(fair, self.data.val_mask)


@pytest.mark.parametrize("way", ["fastfair", "PyG, scaled from a few epochs"])
def test_guide(measure, graph, way):
    if graph.sim.nnz > 5e6 and graph.device.type == "cpu":
        pytest.skip("takes minutes")
    job = f"GUIDE, whole run, {graph.name}"
    if way == "fastfair":
        return measure(job, way, lambda: ff.GUIDE(device=graph.device).fit(graph.data), once=True)
    plain = PlainGuide(graph)
    measure(job, way, lambda: [plain.epoch(fair) for fair in [False] + [True] * (EPOCHS // INIT_EPOCHS)], INIT_EPOCHS)
