"""Draws the README's chart from the file that `make bench ARGS=--benchmark-json=FILE` writes."""

import json
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from fastfair.report.plots import COLOURS, STYLE

HEADLINES = {
    "GUIDE, whole run, credit": "GUIDE on Credit, a whole run",
    "similarity_attention, pokec-n, width 16": "Attention on Pokec-n",
    "similarity_attention, credit, width 16": "Attention on Credit",
    "FairnessLoss, S from the graph, pokec-n, width 16": "The fairness loss on Pokec-n",
    "gcond, an epoch, cora": "An epoch of GCond on Cora",
    "doscond, an epoch, ogbn-arxiv": "An epoch of DosCond on ogbn-arxiv",
}
# These are not ways of doing the job from the stored S.
NOT_BASELINES = ("fastfair", "torch.sparse, on the factor")


def main(results, picture):
    runs = json.loads(Path(results).read_text(encoding="utf-8"))["benchmarks"]
    bars = []
    for job, label in HEADLINES.items():
        seconds = {run["extra_info"]["way"]: run["extra_info"]["seconds"] for run in runs if run["group"] == job}
        bars.append((min(s for way, s in seconds.items() if way not in NOT_BASELINES) / seconds["fastfair"], label))
    ratios, labels = zip(*sorted(bars), strict=True)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(7, 2.4), layout="constrained")
        axes = figure.subplots()
        axes.bar_label(axes.barh(labels, ratios, color=COLOURS[1]), fmt="{:.0f}×", padding=3)
        axes.set(xlabel="Times faster than the fastest plain PyTorch, on two CPU cores", xlim=(0, 1.08 * max(ratios)))
        figure.savefig(picture, dpi=120)


if __name__ == "__main__":
    main(*sys.argv[1:])
