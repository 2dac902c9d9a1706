from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from fastfair.experiments.presets import title_of
from fastfair.experiments.summary import Summary, heading, in_units
from fastfair.report.plots import COLOURS, STYLE

_ON_A_LOG_SCALE = ("individual_unfairness", "geary_c", "geary_c_ranks")


def draw(summary: Summary, path: Path) -> None:
    """A row of panels for each data set, and a panel for each metric."""
    lines = [[entry for entry in summary.entries.values() if entry.dataset == name] for name in summary.datasets]
    heights, columns = [1 + 0.2 * len(entries) for entries in lines], len(summary.grid.metrics(summary.datasets[0]))
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(2.5 + 2 * columns, 0.7 + sum(heights)), layout="constrained")
        panels = figure.subplots(len(lines), columns, squeeze=False, sharey="row", height_ratios=heights)
        for row, dataset, entries in zip(panels, summary.datasets, lines, strict=True):
            places = range(len(entries))
            for axes, key in zip(row, summary.grid.metrics(dataset), strict=True):
                means = [in_units(key, entry.mean(key)) for entry in entries]
                spreads = [in_units(key, entry.std(key)) for entry in entries]
                ours = axes.errorbar(means, places, xerr=spreads, fmt="o", color=COLOURS[1], markersize=4)
                published = [in_units(key, entry.published.get(key, float("nan"))) for entry in entries]
                (theirs,) = axes.plot(published, places, "x", color=COLOURS[2])
                wide = key in _ON_A_LOG_SCALE and max(means) > 10 * min(means) > 0
                axes.set(xlabel=heading(key), xscale="log" if wide else "linear")
                axes.grid(axis="y", alpha=0.3)
            row[0].set_yticks(places, [f"{entry.model.upper()}, {title_of(entry.method)}" for entry in entries])
            row[0].set(ylabel=dataset, ylim=(len(entries) - 0.5, -0.5))
        figure.legend([ours, theirs], ["Mean ± deviation", "Published"], loc="outside lower center", ncols=2)
        figure.suptitle(summary.grid.title)
        figure.savefig(path, dpi=130)
