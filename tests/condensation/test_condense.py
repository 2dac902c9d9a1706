import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.nn import GCNConv
from torch_geometric.nn.models import GCN

import fastfair as ff
from fastfair.condensation.budget import apportion

METHODS = ["gcond", "doscond", "random"]
QUICK = {"epochs": 12, "outer_steps": 3, "adjacency_channels": 16, "hidden_channels": 8, "sparsify": False}


def same(first, second):
    return all(torch.equal(first[key], second[key]) for key in ("x", "edge_index", "edge_weight", "y"))


@given(sizes=st.lists(st.integers(0, 1000), min_size=1, max_size=12).filter(any), extra=st.integers(0, 300))
def test_the_budget_is_met_exactly(sizes, extra):
    sizes = torch.tensor(sizes)
    shares = apportion(sizes, int(sizes.count_nonzero()) + extra)
    assert shares.sum() == sizes.count_nonzero() + extra
    assert torch.equal(shares > 0, sizes > 0)
    assert (shares < sizes / sizes.sum() * shares.sum() + 1.001).all()


@pytest.mark.parametrize("structure", [True, False])
@pytest.mark.parametrize("method", METHODS)
def test_the_result_is_a_plain_pyg_graph(data, method, structure):
    small = ff.condense(data, 0.1, method, structure=structure, **QUICK)
    assert small.validate()
    assert (small.x.shape, small.y.shape) == ((60, 12), (60,))
    assert (small.num_edges > 0) == structure
    assert not small.has_self_loops()
    assert not structure or small.is_undirected()
    GCNConv(12, 2)(small.x, small.edge_index, small.edge_weight).sum().backward()
    assert not small.x.requires_grad


def test_nodes_start_from_real_ones_of_their_class(data):
    small = ff.condense(data, 20, epochs=0)
    assert torch.equal(data.y[torch.cdist(small.x, data.x).argmin(1)], small.y)


def test_a_budget_above_the_training_nodes_gives_distinct_nodes(data):
    assert len(ff.condense(data, 400, epochs=0, structure=False).x.unique(dim=0)) == 400


@pytest.mark.parametrize("fairness", ["adversarial", "parity"])
@pytest.mark.parametrize("method", ["gcond", "doscond"])
def test_a_weight_of_zero_is_exactly_the_plain_method(data, method, fairness):
    plain = ff.condense(data, 10, method, None, **QUICK)
    assert same(ff.condense(data, 10, method, fairness, 0, **QUICK), plain)
    assert not same(ff.condense(data, 10, method, fairness, 1, **QUICK), plain)


@pytest.mark.parametrize("upstream", ["sgc", "mlp", "gcn", GCN(12, 8, 2, 2)], ids=lambda model: str(model)[:3])
def test_it_depends_on_its_seed_and_on_no_test_label(data, upstream):
    scrambled = data.clone()
    scrambled.y[data.test_mask] = torch.randint(5, (int(data.test_mask.sum()),))
    small = ff.condense(data, 10, upstream=upstream, **QUICK)
    assert same(ff.condense(scrambled, 10, upstream=upstream, **QUICK), small)
    assert not same(ff.condense(data, 10, upstream=upstream, seed=1, **QUICK), small)


@pytest.mark.parametrize(("method", "scale", "classes"), [("gcond", 1, 2), ("gcond", 1000, 5), ("doscond", 1e-4, 3)])
def test_defaults_work_at_any_scale(method, scale, classes):
    data = ff.datasets.synthetic(1500, num_classes=classes, num_groups=3)
    data.x = data.x * scale
    small = ff.condense(data, 25, method)
    assert 0.3 < small.x.std() / data.x.std() < 3
    condensed, whole = (ff.evaluate(x, data, seeds=1, steps=100).metrics["balanced_accuracy"] for x in (small, None))
    assert condensed > whole - 0.1 > 1 / classes + 0.15


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_nodes": 1}, "1 nodes, fewer than the 2 classes"),
        ({"num_nodes": 1.5}, "whole number or a fraction"),
        ({"num_nodes": 601}, "more than the graph's 600"),
        ({"num_nodes": 301, "method": "random"}, "only 300 to draw from"),
        ({"method": "random", "fairness": "parity"}, "cannot take fairness"),
        ({"method": "gcnd"}, "Did you mean 'gcond'"),
        ({"fairness_weight": -1}, "fairness_weight must be"),
        ({"upstream": GCN(12, 8, 2, 5)}, "must give 2 logits"),
        ({"upstream": GCN(12, 8, 2, 2, cached=True)}, "cached=True"),
    ],
)
def test_bad_input_is_named(data, arguments, message):
    with pytest.raises(ValueError, match=message):
        ff.condense(data, **{"num_nodes": 10} | arguments)


def test_edges_are_refused_past_the_limit():
    with pytest.raises(ValueError, match=r"at most 1,500.*structure off"):
        ff.condense(ff.datasets.synthetic(), 1501)
