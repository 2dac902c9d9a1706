import pytest
import torch
from torch_geometric import nn as pyg
from torch_geometric.data import Data

import fastfair as ff
from fastfair.condensation.models import MODELS
from fastfair.nn.graph import Graph


def pyg_layer(name, weights, x, edge_index, weight):
    """One layer with no bias, from a weight matrix for each operator."""
    size = weights[0].shape[::-1]
    if name == "gcn":
        conv = pyg.GCNConv(*size, bias=False)
        conv.lin.weight.data = weights[0]
    elif name == "cheby":
        conv = pyg.ChebConv(*size, K=2, bias=False)
        conv.lins[0].weight.data, conv.lins[1].weight.data = weights
    elif name == "sage":
        conv = pyg.GraphConv(*size, bias=False)
        conv.lin_root.weight.data, conv.lin_rel.weight.data = weights
        weight = weight / torch.zeros(len(x)).index_add(0, edge_index[1], weight)[edge_index[1]]
    else:
        return x @ weights[0].T
    return conv(x, edge_index, weight)


@pytest.mark.parametrize("sparse_features", [False, True])
@pytest.mark.parametrize("name", [name for name in MODELS if name != "gat"])
def test_models_equal_their_pyg_layers(name, sparse_features):
    data = ff.datasets.synthetic(1500, num_features=100)
    x, edge_index = data.x * (torch.rand(1500, 100) < (0.003 if sparse_features else 1)), data.edge_index
    weight, rows, model = (
        1.1 + edge_index.sum(0).sin(),
        torch.randperm(1500)[:300],
        MODELS[name]([100, 8, 3], 0.5).eval(),
    )
    if name == "sgc":
        expected = model.linear(pyg.APPNP(K=2, alpha=0)(x, edge_index, weight))
    else:
        layers = getattr(model, "mlp", model)
        count = len(layers.names)
        hidden = pyg_layer(name, layers.linear.weight.data.chunk(count, 1), x, edge_index, weight) + layers.linear.bias
        expected = (
            pyg_layer(name, layers.later[0].weight.data.chunk(count), hidden.relu(), edge_index, weight)
            + layers.biases[0]
        )
        expected = pyg.APPNP(K=10, alpha=0.1)(expected, edge_index, weight) if name == "appnp" else expected
    torch.testing.assert_close(model(Graph(x, edge_index, weight).at(rows)), expected[rows])


@pytest.mark.parametrize("rate", [0.5, 0.2])
def test_dropout_is_unbiased(data, rate):
    model = MODELS["mlp"]([12, 64, 2], rate)
    view = Graph(data.x[:1].expand(600, 12), data.edge_index)
    noisy, exact = model(view), model.eval()(view)
    assert noisy.std(0).min() > 0.02
    torch.testing.assert_close(noisy.mean(0), exact[0], atol=0.04, rtol=0)


@pytest.mark.parametrize("model", MODELS)
def test_each_model_learns_from_a_subset(data, model):
    report = ff.evaluate(ff.condense(data, 80, "random"), data, model, seeds=2, steps=30)
    assert report.metrics["balanced_accuracy"] > 0.6
    assert {"accuracy", "delta_acc", "sigma_acc", "delta_sp", "delta_eo"} < report.metrics.keys() == report.std.keys()


def test_the_spread_is_over_seeds(data):
    each = torch.tensor([ff.evaluate(None, data, seeds=[seed], steps=5).metrics["log_loss"] for seed in range(3)])
    report = ff.evaluate(None, data, seeds=3, steps=5)
    assert [report.metrics["log_loss"], report.std["log_loss"]] == pytest.approx(
        [each.mean().item(), each.std().item()], rel=1e-3
    )


def test_light_edges_can_be_dropped(data):
    small = ff.condense(data, 10, epochs=0, sparsify=False)
    bare = Data(x=small.x, y=small.y, edge_index=small.edge_index[:, :0])
    dropped, kept = (ff.evaluate(small, data, seeds=1, steps=5, min_edge_weight=least).metrics for least in (2, 0))
    assert kept != dropped == ff.evaluate(bare, data, seeds=1, steps=5).metrics


def test_selection_by_each_measure_is_best_by_that_measure(data):
    data.val_mask &= (data.y == 0) | (torch.arange(600) % 8 == 0)
    data.test_mask, small = data.val_mask, ff.condense(data, 10, "random")
    keys = "accuracy", "balanced_accuracy"
    plain, balanced = (ff.evaluate(small, data, "gcn", 3, key, steps=30, validate_every=1).metrics for key in keys)
    assert plain["accuracy"] > balanced["accuracy"]
    assert plain["balanced_accuracy"] < balanced["balanced_accuracy"]


def test_a_graph_for_other_data_is_refused(data):
    with pytest.raises(ValueError, match=r"small.x must have shape \[n, 12\]"):
        ff.evaluate(ff.datasets.synthetic(20, num_features=3), data)


def test_timing_counts_training_and_leaves_validation_out(data, monkeypatch):
    """On a clock by which a training pass takes a second for each node, and any other pass an hour."""
    now = [0.0]

    class Timed(pyg.GCNConv):
        def forward(self, x, edge_index):
            now[0] += len(x) if self.training else 3600
            return super().forward(x, edge_index)

    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    report = ff.evaluate(ff.condense(data, 10, "random"), data, lambda: Timed(12, 2), seeds=2, steps=5)
    assert report.timing == {"training": 50, "training_on_whole": 3000, "saved": 2950}


@pytest.mark.parametrize(
    "make", [lambda: pyg.GCN(12, 8, 2, 2), lambda features, classes: pyg.GraphSAGE(features, 8, 2, classes)]
)
def test_a_users_own_model_is_evaluated(data, make):
    small = ff.condense(data, 80, "random")
    first, second = (ff.evaluate(small, data, make, seeds=2, steps=40) for _ in range(2))
    assert first.metrics == second.metrics
    assert first.metrics["balanced_accuracy"] > 0.7
    assert first.std["log_loss"] > 0


def test_without_groups_there_are_no_gaps(data):
    del data.group
    report = ff.evaluate(ff.condense(data, 20, "direct", fairness=None), data, seeds=1, steps=20)
    assert "accuracy" in report.metrics
    assert "delta_sp" not in report.metrics
    assert "no groups" in report.to_html()


def test_a_graph_ranks_models_as_it_does_itself(data):
    models = {f"{steps} steps": {"steps": steps, "model": "sgc"} for steps in (1, 8, 80)}
    agreement, table = ff.rank_agreement(None, data, models, metric="log_loss")
    assert agreement == pytest.approx(1)
    assert ff.rank_agreement(None, data, models, -table["whole"], metric="log_loss")[0] == pytest.approx(-1)
