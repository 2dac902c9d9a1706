import pytest
import torch

import fastfair as ff
from fastfair.ops.product import product
from fastfair.similarity.sparse import Sparse
from tests.command import python
from tests.ops.cases import evaluate, similarity

pytestmark = pytest.mark.slow
FAR = 2**32 + 3


def moved_far(matrix, path):
    """The same rows, stored after 2³² unused entries of a sparse file."""
    arrays = []
    for name, values in (("columns", matrix.columns), ("weights", matrix.weights)):
        arrays.append(torch.from_file(f"{path}-{name}", True, FAR + len(values), dtype=values.dtype))
        arrays[-1][FAR:] = values
    return matrix._replace(offsets=matrix.offsets + FAR, columns=arrays[0], weights=arrays[1])


@pytest.mark.parametrize("width", [1, 16])
def test_entries_past_32_bits_are_indexed(tmp_path, width):
    near, far, z = similarity("asymmetric"), similarity("asymmetric"), torch.randn(40, width)
    held = near.matrix(torch.float32)
    far._matrices[torch.float32] = Sparse(*(moved_far(csr, tmp_path / str(n)) for n, csr in enumerate(held)))
    for op in (
        ff.ops.node_unfairness,
        lambda z, sim: ff.ops.similarity_attention(z, z[:, 0], z[:, -1], sim),
        lambda z, sim: product(sim.matrix(torch.float32), z),
    ):
        torch.testing.assert_close(*(evaluate(lambda z, op=op, sim=sim: op(z, sim), z) for sim in (near, far)))
    for path in tmp_path.iterdir():
        path.unlink()


def test_the_loss_on_arxiv_stays_under_one_and_a_half_gigabytes(data_root):
    peak = python(
        """
import re, torch, fastfair as ff
data = ff.datasets.load("ogbn-arxiv")
fairness = ff.nn.FairnessLoss(ff.Similarity.from_graph(data.edge_index, data.num_nodes), data.group)
fairness(torch.randn(data.num_nodes, 40, requires_grad=True)).backward()
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    )
    assert int(peak) * 1024 < 1.5e9
