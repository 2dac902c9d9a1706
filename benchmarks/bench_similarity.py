import numpy as np
import pytest
import scipy.sparse
import torch

import fastfair as ff


def scipy_cosine(edge_index, n):
    """It is spared sorting the columns of S, which fastfair does."""
    first, second = edge_index.cpu().numpy().astype(np.int32)
    loops = np.arange(n, dtype=np.int32)
    pairs = np.concatenate([first, second, loops]), np.concatenate([second, first, loops])
    factor = scipy.sparse.csr_matrix((np.ones(len(pairs[0]), np.float32), pairs), (n, n))
    lengths = np.diff(factor.indptr)
    factor.data = np.repeat(lengths.astype(np.float32) ** -0.5, lengths)
    return factor @ factor.T


@pytest.mark.parametrize("way", ["fastfair", "SciPy"])
def test_building_s(measure, graph, way):
    arguments = graph.data.edge_index, graph.num_nodes
    build = scipy_cosine if way == "SciPy" else lambda *arguments: ff.Similarity.from_graph(*arguments).materialize()
    measure(f"building S from the edges, {graph.name}", way, lambda: build(*arguments))


def test_reading_s(measure, graph):
    """The floor that memory bandwidth sets for each pass over the stored S."""
    matrix = graph.sim.matrix(graph.weight_dtype).matrix
    arrays = matrix.weights, matrix.columns.view(torch.float32)
    measure(f"Reading S once, {graph.name}", "torch.max", lambda: [x.max() for x in arrays], streamed=graph.bytes_of_s)
