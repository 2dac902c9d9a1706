"""Times each op beside its baselines over graphs, widths, heads, groups, dtypes, instruction sets and threads."""

import argparse
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

import torch

import fastfair as ff
from benchmarks import baselines, bench_gradient_distance, graphs
from benchmarks.bench_similarity_attention import attention
from benchmarks.bench_unfairness import node_unfairness
from benchmarks.measuring import seconds
from benchmarks.ways import compiled, with_gradient
from fastfair._runtime import native

GRAPHS = "german,cora,credit,recidivism,credit-dense,ogbn-arxiv,generated-huge"
WIDTHS = (1, 2, 7, 16, 40, 64, 256)
# Limits on entries × width: for holding S at all, for a baseline's row per entry, and for waiting on one.
MOST_ENTRIES, MOST_HELD, MOST_WORK = 1e8, 1.2e8, 1.5e9


@dataclass(frozen=True)
class Case:
    width: int = 16
    heads: int = 1
    groups: int = 2
    dtype: str = "float32"
    isa: str = native.module.instruction_set()
    threads: int = torch.get_num_threads()

    def __str__(self):
        changes = [f"{key} {value}" for key, value in vars(self).items() if value != getattr(Case, key)]
        return ", ".join(dict.fromkeys([f"width {self.width}", *changes]))


def cases(varied):
    """Every width; and, if `varied`, one other change at a time, at the narrowest width and a usual one."""
    yield from (Case(width) for width in WIDTHS)
    changes = [{"heads": 4}, {"groups": 5}, {"groups": 20}, {"dtype": "float64"}, {"dtype": "bfloat16"}, {"threads": 1}]
    changes += [{"isa": "avx2"}] if Case.isa == "avx512" else []
    yield from (replace(Case(width), **change) for change in changes if varied for width in (1, 16))


def unfairness_jobs(graph, case):
    z, sim = graph.random(case.width), graph.sim
    group = torch.arange(graph.num_nodes) * case.groups // graph.num_nodes if case.groups > 2 else graph.data.group % 2
    averaging = baselines.group_averaging(group, sim.row_lengths()).to(graph.weight_dtype)
    ways = ["torch.sparse, on the factor"]
    if sim.nnz < 1e6:
        ways += ["torch.sparse", *["eager"] * (sim.nnz * case.width < MOST_HELD)]

    def job(own, finish, ways=ways):
        plain = {way: node_unfairness(way, graph) for way in ways}
        return {"fastfair": own} | {way: lambda z, r=r: finish(r(z)) for way, r in plain.items()}, [z]

    def loss(r):
        return 5e-7 * r.sum() + ff.reference.gdif_loss(averaging @ r)

    if case.groups == 2:
        yield "node_unfairness", *job(partial(ff.ops.node_unfairness, sim=sim), lambda r: r)
        yield "individual_unfairness", *job(partial(ff.ops.individual_unfairness, sim=sim), lambda r: r.sum() / 2)
    yield "group_unfairness", *job(partial(ff.ops.group_unfairness, sim=sim, group=group), averaging.matmul)
    yield "FairnessLoss", *job(ff.nn.FairnessLoss(sim, group, 1e-6, 1), loss)
    if sim.nnz < MOST_ENTRIES:
        yield (
            "FairnessLoss, S explicit",
            *job(ff.nn.FairnessLoss(graph.explicit, group, 1e-6, 1), loss, ["torch.sparse"]),
        )


def pair_job(graph, case):
    nodes = torch.arange(0, graph.num_nodes, max(1, graph.sim.nnz // 200_000))

    def plain(z):
        (i, j), weight = graph.explicit.to_edges(nodes)
        return baselines.pair_unfairness_eager(z, i, j, weight)

    ways = {"fastfair": lambda z: ff.ops.pair_unfairness(z, graph.explicit, nodes)[1], "eager": plain}
    return "pair_unfairness", ways, [graph.random(case.width)]


def attention_job(graph, case, with_compile):
    work, heads = graph.sim.nnz * case.width * case.heads, (case.heads,) * (case.heads > 1)
    names = ["embedding_bag"] * (work < MOST_WORK) + ["eager"] * (work < MOST_HELD / 4)
    names += ["torch.compile"] * (with_compile and work < MOST_HELD and case == Case(case.width))

    def by_head(function):
        return lambda *x: torch.stack([function(*(part[:, h] for part in x)) for h in range(case.heads)], 1)

    ways = {name: by_head(attention(name, graph)) if heads else attention(name, graph) for name in names}
    inputs = [graph.random(*heads, case.width), graph.random(*heads), graph.random(*heads)]
    return "similarity_attention", {"fastfair": attention("fastfair", graph)} | ways, inputs


def distance_jobs(case, with_compile):
    dtype = getattr(torch, case.dtype)
    for classes, units in ((2, 2), (40, 256)):
        synthetic, real = ([torch.randn(classes, units, case.width, dtype=dtype)] for _ in range(2))
        functions = {"fastfair": ff.ops.gradient_distance, "eager": bench_gradient_distance.eager}
        if with_compile and case == Case(case.width):
            functions["torch.compile"] = compiled(bench_gradient_distance.eager)
        weight = torch.rand(classes, dtype=dtype)
        ways = {way: lambda x, f=f, real=real, w=weight: f([x], real, w) for way, f in functions.items()}
        yield f"gradient_distance, {classes}×{units} rows", ways, [synthetic[0].requires_grad_()]


def jobs(graph, case, with_compile):
    if case.heads == 1 and graph and graph.num_nodes * case.width < 5e7:
        yield from unfairness_jobs(graph, case)
    if case.groups == 2 and graph and graph.sim.nnz < MOST_ENTRIES:
        yield attention_job(graph, case, with_compile)
        yield from [pair_job(graph, case)] * (case.heads == 1)
    if case.groups == 2 and case.heads == 1 and not graph:
        yield from distance_jobs(case, with_compile)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", default=f"none,{GRAPHS}", help="none is for gradient_distance")
    parser.add_argument("--varied", default="none,cora,credit", help="the graphs on which more than the width varies")
    parser.add_argument("--only", default="", help="a part of the ops' names")
    parser.add_argument("--seconds", type=float, default=0.25)
    parser.add_argument("--no-compile", action="store_true")
    options, ratios = parser.parse_args(), {}
    for name in options.graphs.split(","):
        graph = None
        for case in cases(name in options.varied.split(",")):
            if name != "none" and (graph is None or graph.dtype != getattr(torch, case.dtype)):
                graph = graphs.Workload(name, torch.device("cpu"), getattr(torch, case.dtype))
            native.module.set_instruction_set(case.isa)
            torch.set_num_threads(case.threads)
            for op, ways, inputs in jobs(graph, case, not options.no_compile):
                if options.only not in op:
                    continue
                own, *others = seconds([with_gradient(way, *inputs) for way in ways.values()], options.seconds)
                line = f"{op} | {name} | {case} | {own * 1e3:,.3f} ms"
                if others:
                    best, way = min(zip(others, list(ways)[1:], strict=True))
                    line += f" | {best / own:.2f}× {way}"
                    ratios.setdefault(op, []).append((best / own, f"{name}, {case}"))
                print(line, flush=True)
    print("\nop | cases | lowest ratio | where | median | highest")
    for op, results in ratios.items():
        (lowest, where), values = min(results), [ratio for ratio, _ in results]
        print(f"{op} | {len(values)} | {lowest:.2f}× | {where} | {median(values):.1f}× | {max(values):.1f}×")


if __name__ == "__main__":
    main()
