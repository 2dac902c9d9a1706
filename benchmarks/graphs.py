"""The graphs that are timed: real ones if $FASTFAIR_DATA is set, and otherwise generated ones."""

import os
from functools import cached_property

import torch

import fastfair as ff

# Nodes and mean degree. The first two are about the size of Credit and of Pokec-n.
GENERATED = {
    "generated-small": (30_000, 10),
    "generated-large": (66_000, 16),
    "generated-tiny": (600, 6),
    "generated-dense": (66_000, 56),
    "generated-huge": (660_000, 16),
}


def usual():
    return ["credit", "pokec-n"] if os.environ.get("FASTFAIR_DATA") else list(GENERATED)[:2]


def load(name):
    if name not in GENERATED:
        return ff.datasets.load(name)
    nodes, degree = GENERATED[name]
    data = ff.datasets.synthetic(nodes, degree=degree)
    if degree > 10:
        # Social graphs have a long tail of degrees and little locality.
        rng = torch.Generator().manual_seed(0)
        popularity = (torch.randn(nodes, generator=rng, dtype=torch.float64) * 0.8).exp()
        data.edge_index = torch.multinomial(popularity, nodes * degree, True, generator=rng).view(2, -1)
    return data


class Workload:
    def __init__(self, name, device, dtype):
        self.name, self.device, self.dtype = name, device, dtype
        self.data = load(name).to(device)
        self.num_nodes = self.data.num_nodes
        self.weight_dtype = torch.promote_types(dtype, torch.float32)
        self.sim = ff.Similarity.from_graph(self.data.edge_index, self.num_nodes)

    @cached_property
    def edges(self):
        (i, j), weight = self.sim.to_edges(dtype=self.weight_dtype)
        return i, j, weight

    @cached_property
    def explicit(self):
        return ff.Similarity.from_edges(*self.sim.to_edges(dtype=self.weight_dtype), self.num_nodes)

    @property
    def bytes_of_s(self):
        return self.sim.nnz * (4 + self.weight_dtype.itemsize)

    def random(self, *shape):
        rng = torch.Generator().manual_seed(len(shape))
        return torch.randn(self.num_nodes, *shape, generator=rng).to(self.device, self.dtype).requires_grad_()
