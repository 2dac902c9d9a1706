import pytest
import torch
from torch_geometric.nn import GATConv, GCNConv, GINConv, SAGEConv

import fastfair as ff
from fastfair.nn.backbones import BACKBONES
from fastfair.nn.graph import Graph
from tests.ops.cases import groups, similarity


@pytest.mark.parametrize("concat", [True, False])
def test_attention_with_unit_similarity_is_gat(data, concat):
    sim = ff.Similarity.from_edges(data.edge_index.flip(0), torch.ones(data.num_edges), data.num_nodes)
    ours, gat = ff.nn.SimilarityAttention(12, 5, 3, concat), GATConv(12, 5, 3, concat, add_self_loops=False)
    torch.nn.init.normal_(gat.bias)
    state = {"weight": gat.lin.weight, "att_dst": gat.att_dst[0], "att_src": gat.att_src[0], "bias": gat.bias}
    ours.load_state_dict(state)
    torch.testing.assert_close(ours(data.x, sim), gat(data.x, data.edge_index))


def test_attention_drops_only_in_training():
    sim, x, layer = similarity("factored"), torch.randn(40, 3), ff.nn.SimilarityAttention(3, 4, dropout=0.5)
    assert not torch.equal(layer(x, sim), layer(x, sim))
    assert torch.equal(layer.eval()(x, sim), layer(x, sim))


def conv_like(linear):
    conv = GCNConv(linear.in_features, linear.out_features)
    conv.lin.weight, conv.bias = linear.weight, torch.nn.init.normal_(linear.bias)
    return conv


def test_backbones_equal_their_pyg_layers(data):
    x, edges, rows = data.x, data.edge_index, torch.tensor([9, 2, 400])
    gcn, deep, gin, jk, sage, gat = (
        BACKBONES[name]([12, *[16] * layers], 0.5).eval()
        for name, layers in (("gcn", 1), ("gcn", 3), ("gin", 2), ("jk", 2), ("sage", 1), ("gat", 1))
    )
    first, hidden = conv_like(jk.layers[0])(x, edges).relu(), conv_like(deep.linear)(x, edges)
    for layer, bias in zip(deep.later, deep.biases, strict=True):
        conv = GCNConv(16, 16)
        conv.lin.weight, conv.bias = layer.weight, torch.nn.init.normal_(bias)
        hidden = conv(hidden.relu(), edges)
    pyg_sage, pyg_gat, (attention,) = SAGEConv(12, 16), GATConv(12, 16), gat.layers
    sage.linear.load_state_dict(
        {"weight": torch.cat([pyg_sage.lin_r.weight, pyg_sage.lin_l.weight], 1), "bias": pyg_sage.lin_l.bias}
    )
    attention.load_state_dict(
        {
            "weight": pyg_gat.lin.weight,
            "att_dst": pyg_gat.att_dst[0],
            "att_src": pyg_gat.att_src[0],
            "bias": pyg_gat.bias,
        }
    )
    first_gin, second_gin = map(GINConv, gin.layers)
    expected = {
        gcn: conv_like(gcn.linear)(x, edges),
        deep: hidden,
        gin: second_gin(first_gin(x, edges).relu(), edges),
        jk: first.maximum(conv_like(jk.layers[1])(first, edges).relu()),
        sage: pyg_sage(x, edges),
        gat: pyg_gat(x, edges),
    }
    for backbone, embeddings in expected.items():
        torch.testing.assert_close(backbone(Graph(x, edges)), embeddings, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(backbone(Graph(x, edges).at(rows)), embeddings[rows], atol=1e-4, rtol=1e-4)


def test_the_default_loss_does_not_grow_with_the_graph(data):
    z, losses = torch.randn(600), []
    for copies in (1, 5):
        edges = torch.cat([data.edge_index + 600 * copy for copy in range(copies)], 1)
        sim = ff.Similarity.from_graph(edges, 600 * copies)
        losses.append(ff.nn.FairnessLoss(sim, data.group.repeat(copies))(z.repeat(copies)))
    torch.testing.assert_close(*losses)


def test_the_loss_follows_to():
    sim = similarity("factored")
    fairness, z = ff.nn.FairnessLoss(sim, groups(sim)), torch.randn(40)
    assert torch.equal(fairness(z), fairness.half()(z))
    assert not fairness.state_dict()
    assert torch.nn.Sequential(fairness).to("meta")[0].sim.device.type == "meta"
    assert sim.device.type == "cpu"


def test_a_batch_leaves_out_the_groups_that_it_lacks():
    sim = ff.Similarity.from_graph(torch.tensor([[0, 2, 4], [1, 3, 5]]), 6)
    fairness = ff.nn.FairnessLoss(sim, torch.tensor([0, 0, 1, 1, 2, 2]), alpha=0, beta=1)
    z, nodes = torch.tensor([0.0, 1, 0, 2, 7]), torch.tensor([5, 4, 0, 1, 2])
    assert fairness(z, nodes).item() == pytest.approx(3**2 + 0.75**2)
    assert fairness(z[:1], nodes[:1]) == 0


@pytest.mark.parametrize("kind", ["factored", "asymmetric"])
def test_a_batch_of_all_nodes_gives_the_full_loss(device, kind):
    sim = similarity(kind, device=device)
    fairness, z, order = ff.nn.FairnessLoss(sim, groups(sim)), torch.randn(40, 3, device=device), torch.randperm(40)
    torch.testing.assert_close(fairness(z[order], order), fairness(z))


def neighbourhoods(data, seeds, fanout):
    """Random nodes and a few neighbours of each, as a neighbour loader gives them."""
    nodes = torch.randperm(data.num_nodes)[:seeds]
    source, target = data.edge_index[:, torch.isin(data.edge_index[0], nodes)]
    return torch.cat([nodes, target[torch.rand(len(source)) < fanout / source.bincount()[source]]]).unique()


@pytest.mark.parametrize(("seeds", "fanout", "tolerance"), [(200, 0, 0.05), (60, 4, 0.15)])
def test_batches_estimate_the_full_terms(seeds, fanout, tolerance):
    data = ff.datasets.synthetic(2000, bias=2)
    fairness, z = ff.nn.FairnessLoss(ff.Similarity.from_graph(data.edge_index, 2000), data.group), data.x[:, 1:4]
    batches = [neighbourhoods(data, seeds, fanout) for _ in range(60)]
    estimates = [torch.hstack(fairness.terms(z[nodes], nodes)) for nodes in batches]
    torch.testing.assert_close(torch.stack(estimates).mean(0), torch.hstack(fairness.terms(z)), rtol=tolerance, atol=0)


def test_a_running_loss_is_right_with_16_seeds_a_batch():
    data = ff.datasets.synthetic(2000, bias=2)
    fairness = ff.nn.FairnessLoss(ff.Similarity.from_graph(data.edge_index, 2000), data.group, running=True)
    z = GCNConv(12, 3)(data.x, data.edge_index).detach().requires_grad_()
    batches = [neighbourhoods(data, 16, 4) for _ in range(2000 // 16)]
    estimates = [torch.hstack(fairness.terms(z[nodes], nodes)) for nodes in batches]
    torch.testing.assert_close(torch.stack(estimates).mean(0), torch.hstack(fairness.terms(z)), rtol=0.1, atol=0)
    fairness(z, torch.arange(2000))
    mean = sum(fairness(z[nodes], nodes) for nodes in torch.randperm(2000).split(100)) / 20
    torch.testing.assert_close(*(torch.autograd.grad(loss, z) for loss in (mean, fairness(z))))


def test_training_on_sampled_neighbourhoods_lowers_the_full_loss():
    data = ff.datasets.synthetic(2000, bias=2)
    fairness, model = (
        ff.nn.FairnessLoss(ff.Similarity.from_graph(data.edge_index, 2000), data.group, beta=0.1),
        GCNConv(12, 8),
    )
    optimizer, before = torch.optim.Adam(model.parameters(), 0.05), fairness(model(data.x, data.edge_index))
    for _ in range(40):
        nodes = neighbourhoods(data, 100, 4)
        batch = data.subgraph(nodes)
        optimizer.zero_grad()
        fairness(model(batch.x, batch.edge_index), nodes).backward()
        optimizer.step()
    assert fairness(model(data.x, data.edge_index)) < before / 2


def test_a_group_of_isolated_nodes_is_left_out():
    sim = ff.Similarity.from_graph(torch.tensor([[0, 2], [1, 3]]), 5)
    fairness = ff.nn.FairnessLoss(sim, torch.tensor([0, 0, 1, 1, 2]), alpha=0, beta=1)
    assert fairness(torch.tensor([0.0, 1, 0, 2, 7])).item() == pytest.approx(3**2 + 0.75**2)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("metric", ["delta_sp", "delta_eo"])
def test_the_parity_loss_of_sure_logits_is_the_audits_gap(metric, classes):
    data = ff.datasets.synthetic(900, num_classes=classes, num_groups=3)
    logits, loss = 1e5 * data.x[:, :classes], ff.nn.ParityLoss(data.group + 4, metric)
    expected, nodes = ff.audit(logits, data, mask=data.train_mask).metrics[metric], data.train_mask.nonzero()[:, 0]
    for arguments in (
        (logits, data.y, data.train_mask),
        (logits[nodes], data.y[nodes], nodes),
        (logits[nodes], data.y, nodes),
    ):
        assert loss(*arguments).item() == pytest.approx(expected, abs=1e-3)


def test_the_parity_loss_closes_a_gap_in_a_plain_loop():
    data, layer = ff.datasets.synthetic(1500, bias=2), torch.nn.Linear(12, 1)
    optimizer, parity, gaps = torch.optim.Adam(layer.parameters(), 0.02), ff.nn.ParityLoss(data.group), []
    for weight in (0, 2):
        for _ in range(150):
            optimizer.zero_grad()
            z = layer(data.x)[:, 0]
            (torch.nn.functional.binary_cross_entropy_with_logits(z, data.y.float()) + weight * parity(z)).backward()
            optimizer.step()
        gaps.append(ff.audit(z, data, mask=data.y >= 0).metrics["delta_sp"])
    assert gaps[1] < gaps[0] / 2
    assert parity(z) < 0.02
