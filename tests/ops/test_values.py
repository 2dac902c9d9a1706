"""Values worked out by hand, or published."""

import math

import pytest
import torch

import fastfair as ff

EDGES, WEIGHTS = torch.tensor([[0, 0, 1, 2], [0, 1, 2, 0]]), torch.tensor([1.0, 0.5, 2.0, 0.25])


@pytest.fixture(params=["ops", "reference"])
def module(request):
    return getattr(ff, request.param)


def test_unfairness(module, device):
    sim, z = ff.Similarity.from_edges(EDGES, WEIGHTS, 4).to(device), torch.tensor([0.0, 2, 5, 9], device=device)
    assert module.node_unfairness(z, sim).tolist() == [2, 18, 6.25, 0]
    assert module.individual_unfairness(z, sim).item() == 13.125
    assert module.group_unfairness(z, sim, torch.tensor([0, 1, -1, 1], device=device)).tolist() == [1, 18]
    edge_index, values = module.pair_unfairness(z, sim, torch.tensor([2, 0]))
    assert (edge_index.tolist(), values.tolist()) == ([[2, 0, 0], [0, 0, 1]], [6.25, 0, 2])


def test_gdif(module):
    u = torch.tensor([1.0, 2.0, 4.0])
    assert module.gdif(u).item() == 8
    assert module.gdif_loss(u).item() == 2 * (0.25 + 1) + 0.5625 + 9


def test_attention(module, device):
    sim = ff.Similarity.from_edges(EDGES, WEIGHTS, 4).to(device)
    value, a, b = torch.tensor([[1.0, 3, 5, 7], [1, 0, 0, 0], [1, -6, 0, 0]], device=device)
    own, other = math.exp(2), math.exp(0.5 * 0.2 * -5)
    out = module.similarity_attention(value[:, None], a, b, sim)
    assert out[:, 0].tolist() == pytest.approx([(own + 3 * other) / (own + other), 5, 1, 0])


def test_dropout_is_unbiased_and_fresh(device):
    sim = ff.Similarity.from_matrix(torch.ones(200, 200)).to(device)
    value, score = torch.ones(200, 2, 1, device=device), torch.zeros(200, 2, device=device)
    first, second = (ff.ops.similarity_attention(value, score, score, sim, dropout=0.25) for _ in range(2))
    assert first.mean().item() == pytest.approx(1, abs=0.01)
    assert first.std().item() == pytest.approx(math.sqrt(1 / 3 / 200), rel=0.15)
    assert not torch.equal(first, second)
    assert not torch.equal(first[:, 0], first[:, 1])


@pytest.mark.slow
@pytest.mark.parametrize("explicit", [False, True])
def test_the_authors_laplacians_on_income(data_root, explicit):
    from fastfair.metrics.scores import geary_c
    from fastfair.ops.group_unfairness import pairs_by_group

    data = ff.datasets.load("income")
    sim = ff.Similarity.from_graph(data.edge_index, data.num_nodes)
    if explicit:
        sim = ff.Similarity.from_edges(*sim.to_edges(), data.num_nodes)
    i = torch.arange(data.num_nodes, dtype=torch.float64)
    z = torch.stack([i.sin(), (i / 2).cos()], 1)
    assert pairs_by_group(sim, data.group, 2).tolist() == [1_696_490, 301_151]
    assert ff.ops.group_unfairness(z, sim, data.group).tolist() == pytest.approx([0.3901709, 0.4720034], abs=1e-7)
    assert ff.ops.individual_unfairness(z, sim).item() == pytest.approx(402_032.63, abs=0.02)
    assert geary_c(z, sim) == pytest.approx(0.997896, abs=1e-6)
