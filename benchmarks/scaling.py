"""Each job on a generated graph, in turns with two that have ten times its entries: one denser, one with more nodes."""

import argparse
import ctypes

import torch

import fastfair as ff
from benchmarks import graphs
from benchmarks.measuring import peak_memory, seconds, seconds_after_rest
from benchmarks.ways import with_gradient

WIDTH = 16
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def building(graph):
    return lambda: ff.Similarity.from_graph(graph.data.edge_index, graph.num_nodes).materialize()


def loss(graph):
    return with_gradient(ff.nn.FairnessLoss(graph.sim, graph.data.group), graph.random(WIDTH))


def attention(graph):
    inputs = graph.random(WIDTH), graph.random(), graph.random()
    return with_gradient(lambda *x: ff.ops.similarity_attention(*x, graph.sim), *inputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=12, help="for each comparison")
    parser.add_argument("--keep-memory", action="store_true", help="stop glibc from giving freed memory back")
    parser.add_argument("--rest", type=float, default=10, help="seconds before each build of S, or 0 for a loop")
    options = parser.parse_args()
    if options.keep_memory:
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)
    for name in ("generated-dense", "generated-huge"):
        pair = [graphs.Workload(which, torch.device("cpu"), torch.float32) for which in ("generated-large", name)]
        print(" against ".join(f"{graph.num_nodes:,} nodes and {graph.sim.nnz:,} entries" for graph in pair))
        for job in (building, loss, attention):
            calls = [job(graph) for graph in pair]
            # S is built once, into fresh memory. In a loop, only the smaller one would find its pages still warm.
            rested = job is building and options.rest and not options.keep_memory
            small, large = seconds_after_rest(calls, options.rest) if rested else seconds(calls, options.seconds)
            less, more = (peak_memory(call, False) for call in calls)
            memory = f"{less / 1e6:,.0f} MB and {more / max(less, 1):.1f}×" if less else ""
            print(f"  {job.__name__} | {small * 1e3:,.1f} ms and {large / small:.1f}× | {memory}", flush=True)


if __name__ == "__main__":
    main()
