"""An epoch of each of GUIDE's baselines, against plain PyG with its normalisation cached and S's Laplacian in CSR."""

import pytest
import torch
from torch.nn import BatchNorm1d, Linear, ReLU, Sequential
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity
from torch.nn.utils.parametrizations import spectral_norm
from torch_geometric.nn import GCNConv, GINConv
from torch_geometric.utils import dropout_edge

from benchmarks.baselines import torch_csr, unfairness_by_products
from fastfair.experiments import preset
from fastfair.methods import METHODS

EPOCHS = 200


class Plain(torch.nn.Module):
    def __init__(self, method, backbone, graph):
        super().__init__()
        self.method, self.data, features, cached = method, graph.data, graph.data.num_features, method != "nifty"
        if backbone == "gin":
            layers = [GINConv(Sequential(Linear(features, 16), ReLU(), BatchNorm1d(16), Linear(16, 16)))]
        else:
            layers = [GCNConv(width, 16, cached=cached) for width in (features, 16)[: 1 + (backbone == "jk")]]
        self.layers, self.head = torch.nn.ModuleList(layers), Linear(16, 1)
        for layer in list(self.layers.modules()):
            if method == "nifty" and type(layer).__name__ == "Linear":
                spectral_norm(layer)
        self.extra = Sequential(Linear(16, 16), ReLU(), Linear(16, 16)) if method == "nifty" else Linear(16, 1)
        self.to(graph.device)
        self.optimizer = torch.optim.Adam([*self.layers.parameters(), *self.head.parameters()], 1e-3)
        self.extra_optimizer = torch.optim.Adam(self.extra.parameters(), 1e-3)
        if method == "inform":
            s = torch_csr(graph.sim.matrix(torch.float32).matrix, graph.num_nodes)
            self.unfairness = unfairness_by_products(s.matmul, torch.ones(graph.num_nodes, 1, device=graph.device))

    def embed(self, x, edge_index):
        if len(self.layers) == 1:
            return self.layers[0](x, edge_index)
        first = self.layers[0](x, edge_index).relu()
        return first.maximum(self.layers[1](first, edge_index).relu())

    def entropy(self, logits, mask):
        return binary_cross_entropy_with_logits(logits[mask, 0], self.data.y[mask].float())

    def loss(self, mask):
        data, group = self.data, self.data.group[:, None].float()
        if self.method == "nifty" and self.training:
            views = []
            for flip in (False, True):
                x, noisy = data.x.clone(), torch.rand(data.num_features, device=mask.device) < 0.1
                x[:, noisy] += torch.randn_like(x[:, noisy])
                x[:, 1] = 1 - x[:, 1] if flip else x[:, 1]
                views.append(self.embed(x, dropout_edge(data.edge_index, 0.001)[0]))
            pairs = zip(views, reversed(views), strict=True)
            agreement = sum(cosine_similarity(self.extra(a[mask]), b[mask].detach()).mean() for a, b in pairs)
            return (sum(self.entropy(self.head(view), mask) for view in views) - agreement) / 4
        embeddings = self.embed(data.x, data.edge_index)
        loss = self.entropy(logits := self.head(embeddings), mask)
        if self.method == "inform":
            loss = loss + 2.5e-6 * self.unfairness(logits).sum()
        if self.method == "fairgnn":
            loss = loss + 4 * ((group - group.mean()) * logits.sigmoid()).mean().abs()
            if self.training:
                loss = loss - 1000 * binary_cross_entropy_with_logits(self.extra(embeddings), group)
        return loss

    def epoch(self):
        self.train().zero_grad()
        self.loss(self.data.train_mask).backward()
        self.optimizer.step()
        if self.method == "fairgnn":
            torch._foreach_neg_([parameter.grad for parameter in self.extra.parameters()])
        self.extra_optimizer.step()
        with torch.no_grad():
            self.eval().loss(self.data.val_mask)


@pytest.mark.parametrize("way", ["fastfair", "PyG"])
@pytest.mark.parametrize("backbone", ["gcn", "gin", "jk"])
@pytest.mark.parametrize("method", ["inform", "pfr", "fairgnn", "nifty"])
def test_baseline_epoch(measure, graph, method, backbone, way):
    """fastfair's time is that of a short fit, set-up included, over its epochs."""
    if graph.sim.nnz > 5e6 and graph.device.type == "cpu":
        pytest.skip("takes minutes")
    job = f"An epoch of {METHODS[method].__name__}, {backbone.upper()}, {graph.name}"
    if way == "PyG":
        return measure(job, way, Plain(method, backbone, graph).epoch)
    model = METHODS[method](
        **preset(method, "credit") | {"backbone": backbone, "epochs": EPOCHS, "device": graph.device}
    )
    measure(job, way, lambda: model.fit(graph.data, graph.sim), 1 / EPOCHS, once=True)
