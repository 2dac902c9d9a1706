"""Each job on a generated graph, and on two with ten times its entries: one denser, and one with more nodes."""

import pytest
import torch

import fastfair as ff
from benchmarks import graphs
from benchmarks.ways import with_gradient


@pytest.fixture(scope="module", params=["generated-large", "generated-dense", "generated-huge"])
def sized(request):
    return graphs.Workload(request.param, torch.device(request.config.option.device), torch.float32)


@pytest.mark.parametrize("job", ["building S", "FairnessLoss", "similarity_attention"])
def test_scaling(measure, sized, job):
    sim = sized.sim
    if job == "building S":

        def call():
            ff.Similarity.from_graph(sized.data.edge_index, sized.num_nodes).materialize()

    elif job == "FairnessLoss":
        call = with_gradient(ff.nn.FairnessLoss(sim, sized.data.group), sized.random(16))
    else:
        inputs = sized.random(16), sized.random(), sized.random()
        call = with_gradient(lambda *x: ff.ops.similarity_attention(*x, sim), *inputs)
    measure(f"Scaling of {job}", f"{sim.num_nodes:,} nodes, {sim.nnz / 1e6:,.0f}M entries", call)
