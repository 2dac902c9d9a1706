"""Draws the README's chart from the file that `make bench ARGS=--benchmark-json=FILE` writes."""

import json
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from fastfair.report.plots import COLOURS, STYLE

HEADLINES = {
    "GUIDE, whole run, credit": "GUIDE on Credit, a whole run",
    "GUIDE, whole run, pokec-n": "GUIDE on Pokec-n, a whole run",
    "similarity_attention, pokec-n, width 16": "Attention on Pokec-n",
    "similarity_attention, credit, width 16": "Attention on Credit",
    "FairnessLoss, S from the graph, pokec-n, width 16": "The fairness loss on Pokec-n",
    "gcond, an epoch, cora": "An epoch of GCond on Cora",
    "doscond, an epoch, ogbn-arxiv": "An epoch of DosCond on ogbn-arxiv",
}
AUTHORS = "authors' organisation"


def main(results, picture):
    runs = json.loads(Path(results).read_text(encoding="utf-8"))["benchmarks"]
    kinds = {"Against the fastest plain PyTorch": [], "Against the method as its authors organise it": []}
    for job, label in HEADLINES.items():
        seconds = {run["extra_info"]["way"]: run["extra_info"]["seconds"] for run in runs if run["group"] == job}
        own, authors = seconds.pop("fastfair"), seconds.pop(AUTHORS, None)
        for bars, baseline in zip(kinds.values(), (min(seconds.values(), default=None), authors), strict=True):
            bars += [(baseline / own, label)] if baseline else []
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(7, 3.6), layout="constrained")
        panels = figure.subplots(2, sharex=True, height_ratios=[len(bars) for bars in kinds.values()])
        for axes, (title, bars), colour in zip(panels, kinds.items(), (COLOURS[1], COLOURS[0]), strict=True):
            ratios, labels = zip(*sorted(bars), strict=True)
            axes.bar_label(
                axes.barh(labels, ratios, color=colour), [f"{r:.{int(r < 10)}f}×" for r in ratios], padding=3
            )
            axes.set_title(title, loc="left")
            axes.margins(x=0.08)
        axes.set_xlabel("Times faster, on two CPU cores")
        figure.savefig(picture, dpi=120)


if __name__ == "__main__":
    main(*sys.argv[1:])
