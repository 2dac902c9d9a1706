import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.utils import contains_self_loops, is_undirected

import fastfair as ff
from fastfair.condensation.direct.placement import Layout, place
from fastfair.condensation.direct.target import Linear
from fastfair.condensation.models import MODELS
from fastfair.nn.graph import Graph


def scored(small, data, model="gcn"):
    """On every node, since gaps on a few test nodes are mostly noise."""
    everywhere = data.clone()
    everywhere.test_mask = torch.ones_like(data.test_mask)
    return ff.evaluate(small, everywhere, model, seeds=1).metrics


def subsets(data, model="gcn"):
    runs = [scored(ff.condense(data, 40, "random", seed=seed), data, model) for seed in range(3)]
    return {key: sum(run[key] for run in runs) / 3 for key in runs[0]}


@pytest.mark.parametrize(("classes", "groups", "scale"), [(2, 2, 100), (2, 3, 1), (5, 2, 1)])
def test_the_defaults_match_a_random_subset_with_smaller_gaps(classes, groups, scale):
    data = ff.datasets.synthetic(num_classes=classes, num_groups=groups)
    data.x *= scale
    direct, random = scored(ff.condense(data, 40, "direct"), data), subsets(data)
    assert direct["balanced_accuracy"] > random["balanced_accuracy"] - 0.02
    assert direct["delta_sp"] + direct["delta_eo"] < random["delta_sp"] + random["delta_eo"]


@pytest.fixture(scope="module")
def swayed():
    """This seed plants a wide gap."""
    data = ff.datasets.synthetic(seed=2)
    return data, ff.condense(data, 40, "direct"), ff.condense(data, 40, "direct", fairness=None)


@pytest.mark.parametrize("model", MODELS)
def test_the_gaps_narrow_for_every_model(swayed, model):
    data, *graphs = swayed
    fair, unfair = (scored(small, data, model) for small in graphs)
    assert fair["delta_sp"] + fair["delta_eo"] < 0.7 * (unfair["delta_sp"] + unfair["delta_eo"])
    assert fair["balanced_accuracy"] > unfair["balanced_accuracy"] - 0.05


def test_it_depends_on_its_seed_and_on_no_test_label(data):
    scrambled = data.clone()
    scrambled.y[data.test_mask] = torch.randint(5, (int(data.test_mask.sum()),))
    x = ff.condense(data, 20, "direct").x
    assert torch.equal(ff.condense(scrambled, 20, "direct").x, x)
    assert not torch.equal(ff.condense(data, 20, "direct", seed=1).x, x)
    assert torch.equal(
        *(ff.condense(data, 20, "direct", **off).x for off in ({"fairness": None}, {"fairness_weight": 0}))
    )


@pytest.mark.parametrize("structure", [True, False])
@pytest.mark.parametrize("size", [2, 7, 600])
def test_any_budget_is_met_and_saved(data, size, structure, tmp_path):
    ff.save(ff.condense(data, size, "direct", structure=structure), tmp_path / "graph")
    small = ff.load(tmp_path / "graph")
    assert small.num_nodes == size
    assert (small.num_edges > 0) == (structure and size > 2)
    assert scored(small, data)["balanced_accuracy"] > 0.75


def test_the_kind_of_groups_decides_which_gaps_are_closed(data):
    assert ff.condense(data, 8, "direct").settings["fairness"] == "outcomes"
    del data.group
    assert ff.condense(data, 8, "direct").settings["fairness"] == "accuracy"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fairness": "adversarial"}, "fairness for direct"),
        ({"inner_steps": 3}, "inner_steps is a setting of gradient"),
    ],
)
def test_settings_of_other_methods_are_refused(data, settings, message):
    with pytest.raises(ValueError, match=message):
        ff.condense(data, 8, "direct", **settings)


@given(st.lists(st.integers(0, 23), min_size=2, max_size=4).filter(any))
def test_propagation_cancels_the_difference_within_a_side(counts):
    layout = Layout(torch.tensor(counts), linked=True)
    edges, size = layout.edge_index, sum(counts)
    assert is_undirected(edges, num_nodes=size)
    assert not contains_self_loops(edges)
    assert torch.equal(*layout.y[edges])
    differences = layout.sign * torch.rand(size)[layout.side]
    assert Graph(differences[:, None], edges, layout.edge_weight).smoothed.abs().max() < 0.03


@pytest.mark.parametrize("classes", [2, 4])
def test_every_node_is_placed_at_the_same_margin(classes):
    weight, y = torch.randn(1 if classes == 2 else classes, 10), torch.arange(classes).repeat_interleave(5)
    weight, bias = (weight, torch.ones(1, 1)) if classes == 2 else (weight - weight.mean(0), torch.zeros(classes, 1))
    logits = place(Linear(weight, bias), torch.randn(99, 10), torch.randn(len(y), 10), y, classes) @ weight.T + bias.T
    margins = logits[:, 0] * (2 * y - 1) if classes == 2 else logits.gather(1, y[:, None])[:, 0]
    assert margins[0] > 0
    torch.testing.assert_close(margins, margins[0].expand(len(y)), atol=1e-4, rtol=1e-4)


def test_a_rare_class_is_not_swamped(data):
    data.train_mask &= (data.y == 0) | (torch.arange(600) % 5 == 0)
    small = ff.condense(data, 20, "direct")
    assert small.y.bincount().tolist() == [10, 10]
    assert scored(small, data)["balanced_accuracy"] > 0.78
