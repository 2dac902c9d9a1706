import pytest
import torch
from torch_geometric.nn import GATConv, GCNConv, GINConv

import fastfair as ff
from fastfair.nn.backbones import GCN, GIN, JumpingKnowledge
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
    gcn, gin, jk = GCN(12, 16), GIN(12, 16), JumpingKnowledge(12, 16)
    first = conv_like(jk.first)(x, edges).relu()
    expected = {
        gcn: conv_like(gcn.linear)(x, edges),
        gin: GINConv(torch.nn.Sequential(*gin.hidden, gin.linear))(x, edges),
        jk: first.maximum(conv_like(jk.second)(first, edges).relu()),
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
    sim = similarity("factored", 40, 200)
    group = groups(sim)
    nodes = ((group == 0) | (group == 2)).nonzero()[:, 0].flip(0)
    z, part = torch.randn(len(nodes), 2), sim.subgraph(nodes)
    expected = ff.reference.gdif_loss(ff.reference.group_unfairness(z, part, group[nodes] // 2))
    fairness = ff.nn.FairnessLoss(sim, group, alpha=0, beta=1)
    torch.testing.assert_close(fairness(z, nodes), expected)
    assert fairness(z[:1], nodes[:1]) == 0


def test_a_group_of_isolated_nodes_is_left_out():
    sim = ff.Similarity.from_graph(torch.tensor([[0, 2], [1, 3]]), 5)
    fairness = ff.nn.FairnessLoss(sim, torch.tensor([0, 0, 1, 1, 2]), alpha=0, beta=1)
    assert fairness(torch.tensor([0.0, 1, 0, 2, 7])).item() == pytest.approx(3**2 + 0.75**2)
