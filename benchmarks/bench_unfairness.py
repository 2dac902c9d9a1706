import pytest
import torch

import fastfair as ff
from benchmarks import baselines
from benchmarks.ways import compiled, skip_if_unfit, with_gradient

ALPHA, BETA = 1e-6, 1.0
FROM_STORED_S = ["torch.sparse", "eager", "torch.compile", "torch-scatter", "fastfair.reference"]


def node_unfairness(way, graph):
    n, dtype = graph.num_nodes, graph.weight_dtype
    ones = torch.ones(n, 1, dtype=dtype, device=graph.device)
    if way == "torch.sparse, on the factor":
        factor, transpose = (baselines.torch_csr(matrix, n) for matrix in graph.sim.operand(dtype))
        return baselines.unfairness_by_products(lambda x: factor @ (transpose @ x), ones)
    matrix = graph.sim.matrix(dtype).matrix
    if way == "torch.sparse":
        return baselines.unfairness_by_products(baselines.torch_csr(matrix, n).matmul, ones)
    if way == "torch-scatter":
        return lambda z: baselines.unfairness_scatter(z, *graph.edges[1:], matrix.offsets)
    if way == "fastfair.reference":
        return lambda z: ff.reference.node_unfairness(z, graph.sim)
    function = compiled(baselines.unfairness_eager) if way == "torch.compile" else baselines.unfairness_eager
    return lambda z: function(z, *graph.edges)


def fairness_loss(way, graph, sim):
    if way == "fastfair":
        return ff.nn.FairnessLoss(sim, graph.data.group, ALPHA, BETA)
    return baselines.fairness_loss(node_unfairness(way, graph), graph.data.group, sim.row_lengths(), ALPHA, BETA)


@pytest.mark.parametrize("way", ["fastfair", "torch.sparse, on the factor", "torch.sparse"])
def test_fairness_loss_from_the_graph(measure, graph, width, way):
    call = with_gradient(fairness_loss(way, graph, graph.sim), graph.random(width))
    measure(f"FairnessLoss, S from the graph, {graph.name}, width {width}", way, call)


@pytest.mark.parametrize("way", ["fastfair", *FROM_STORED_S])
def test_fairness_loss_explicit(measure, graph, width, way):
    skip_if_unfit(way, graph, width)
    call = with_gradient(fairness_loss(way, graph, graph.explicit), graph.random(width))
    streamed = graph.bytes_of_s if way == "fastfair" else None
    measure(f"FairnessLoss, S explicit, {graph.name}, width {width}", way, call, streamed=streamed)


@pytest.mark.parametrize("way", ["fastfair", "torch.sparse, on the factor"])
@pytest.mark.parametrize("op", ["node_unfairness", "individual_unfairness", "group_unfairness"])
def test_unfairness(measure, graph, width, op, way):
    group = graph.data.group
    if way == "fastfair":
        arguments = (graph.sim, group, int(group.max()) + 1) if op == "group_unfairness" else (graph.sim,)
        call = with_gradient(lambda z: getattr(ff.ops, op)(z, *arguments), graph.random(width))
    else:
        unfairness = node_unfairness(way, graph)
        averaging = baselines.group_averaging(group, graph.sim.row_lengths()).to(graph.weight_dtype)
        reduce = {"node": lambda r: r, "individual": lambda r: r.sum() / 2, "group": averaging.matmul}[op.split("_")[0]]
        call = with_gradient(lambda z: reduce(unfairness(z)), graph.random(width))
    measure(f"{op}, S from the graph, {graph.name}, width {width}", way, call)


@pytest.mark.parametrize("way", ["fastfair", "eager", "torch.compile"])
def test_pair_unfairness(measure, graph, width, way):
    """For the rows of one node in ten, which each way must first pick from the stored S."""
    skip_if_unfit(way, graph, width)
    nodes, sim = torch.arange(0, graph.num_nodes, 10, device=graph.device), graph.explicit
    plain = compiled(baselines.pair_unfairness_eager) if way == "torch.compile" else baselines.pair_unfairness_eager

    def pairs(z):
        if way == "fastfair":
            return ff.ops.pair_unfairness(z, sim, nodes)[1]
        (i, j), weight = sim.to_edges(nodes)
        return plain(z, i, j, weight)

    measure(f"pair_unfairness, {graph.name}, width {width}", way, with_gradient(pairs, graph.random(width)))
