"""The report's charts, as SVG images that need nothing from outside the page."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib
import numpy as np
import torch
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from torch import Tensor

from fastfair.metrics import METRICS

COLOURS = ["#8a94a3", "#1f6fb5", "#d97a1e", "#3b9463"]
MARKERS = "osD^vP*X<>"
STYLE: Any = {
    "font.size": 9,
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fastfair",
    # Users' names may hold dollar signs.
    "text.parse_math": False,
}


def chart(draw: Callable[..., None]) -> Callable[..., str]:
    @wraps(draw)
    def image(*arguments: Any) -> str:
        # The browser draws the text, so a glyph that matplotlib's font lacks does not matter.
        with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
            figure, svg = Figure(figsize=(9, 2.8), layout="constrained"), io.BytesIO()
            draw(figure, *arguments)
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    return image


def _label(name: object) -> str:
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= 32 else text[:31] + "…"


@chart
def spread(figure: Figure, groups: list[str], models: dict[str, list[np.ndarray]]) -> None:
    """A box for each group and model, from the 25th to the 75th percentile, with whiskers to the 5th and 95th."""
    figure.set_figheight(0.9 + 0.26 * len(groups) * len(models))
    axes, height = figure.subplots(), 0.8 / len(models)
    for place, (name, values) in enumerate(models.items()):
        colour = COLOURS[(place + (len(models) == 1)) % len(COLOURS)]
        low, first, median, third, high = np.array(
            [np.percentile(x, [5, 25, 50, 75, 95]) if len(x) else [np.nan] * 5 for x in values]
        ).T
        y = np.arange(len(groups)) - 0.4 + height * (place + 0.5)
        axes.hlines(y, low, high, colour)
        axes.barh(
            y,
            third - first,
            height * 0.75,
            first,
            color=colour,
            hatch=("", "///", "xxx")[(len(models) - 1 - place) % 3],
            label=_label(name),
        )
        axes.vlines(median, y - height * 0.37, y + height * 0.37, "white", zorder=3)
    axes.set_yticks(range(len(groups)), map(_label, groups))
    axes.invert_yaxis()
    axes.set(xlabel="Unfairness of a node, for each node that it is similar to", xlim=(0, None))
    if len(models) > 1:
        figure.legend(loc="outside right upper")


@chart
def calibration(figure: Figure, curve: Any) -> None:
    """Of all nodes, and of the largest groups."""
    figure.set_size_inches(4.4, 4.6)
    axes, curve = figure.subplots(), curve[curve["nodes"] >= 10]
    axes.plot([0, 1], [0, 1], ":", color=COLOURS[0])
    largest = curve.groupby("group")["nodes"].sum().nlargest(6).index
    for marker, name in zip(MARKERS, [None, *largest], strict=False):
        own = curve[curve["group"].isna() if name is None else curve["group"] == name]
        style = {"color": "black", "label": "All"} if name is None else {"label": _label(name), "linewidth": 0.8}
        axes.plot(own["probability"], own["observed"], marker=marker, markersize=4, **style)
    axes.set(xlabel="Mean probability", ylabel="Share observed")
    figure.legend(loc="outside lower center", ncols=2)


@chart
def trade_off(figure: Figure, points: Any) -> None:
    """A panel for each kind of fairness. Rows with a `traces` are joined by a line in that panel alone."""
    figure.set_figheight(3.6)
    panels = {key: METRICS[key].label for key in ("geary_c_ranks", "delta_sp", "delta_mean") if key in points}
    panels = panels or {"accuracy": "Accuracy"}
    quality = next(key for key in ("auc", "r2") if key in points)
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (key, label) in zip(row, panels.items(), strict=True):
        for place, (method, own) in enumerate(points.sort_values(key).groupby("method")):
            traces = own.get("traces")
            line = traces is not None and traces.notna().any()
            own = own[traces == key] if line else own
            style = MARKERS[place % len(MARKERS)] + "-" * int(line)
            axes.plot(own[key], own[quality], style, color=f"C{place}", label=_label(method))
        axes.set(xlabel=label, xlim=(0, None))
    row[0].set(ylabel=f"{METRICS[quality].label} on the test nodes")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside right upper")


@chart
def curves(figure: Figure, stages: dict[str, Tensor]) -> None:
    for axes, (name, losses) in zip(figure.subplots(1, len(stages), squeeze=False)[0], stages.items(), strict=True):
        for column, label, colour in zip(losses.T, ("training", "validation"), COLOURS[1:], strict=False):
            axes.plot(
                range(1, len(column) + 1),
                column.numpy(),
                "-" if label == "training" else "--",
                label=label,
                color=colour,
                linewidth=1.2,
            )
        # The first epochs can be far above the rest.
        low, high = float(losses.min()), float(losses.quantile(0.98))
        axes.set(
            title=_label(name),
            xlabel="Epoch",
            ylabel="Loss",
            ylim=(low - 0.05 * (high - low), high + 0.1 * (high - low) + 1e-9),
        )
        if losses.shape[1] > 1:
            axes.legend()


@chart
def small_graph(figure: Figure, graph: Any, classes: list[str]) -> None:
    """Nodes around a circle, class after class, with the heaviest edges: three for each node."""
    figure.set_figheight(5)
    axes, y = figure.subplots(), graph.y.cpu()
    angle = 2 * torch.pi * y.argsort(stable=True).argsort() / len(y)
    places = torch.stack([angle.sin(), angle.cos()], 1).numpy()
    pairs = graph.edge_index.cpu()
    weight = (torch.ones(pairs.shape[1]) if graph.edge_weight is None else graph.edge_weight.cpu()) * (
        pairs[0] < pairs[1]
    )
    heaviest, chosen = weight.topk(min(3 * len(y), int((weight > 0).sum())))
    if len(chosen):
        shades = [(0.2, 0.25, 0.3, 0.6 * share) for share in (heaviest / heaviest[0]).tolist()]
        axes.add_collection(LineCollection(list(places[pairs[:, chosen].T.numpy()]), colors=shades, linewidths=0.8))
    for label in y.unique().tolist():
        colour = matplotlib.colormaps["tab10" if len(classes) <= 10 else "tab20"](label % 20)
        across, up = places[(y == label).numpy()].T
        axes.scatter(
            across,
            up,
            s=min(90, 4000 / len(y)),
            color=colour,
            marker=MARKERS[label % len(MARKERS)],
            zorder=3,
            label=_label(classes[label]),
        )
    axes.set_aspect("equal")
    axes.axis("off")
    if len(classes) <= 20:
        axes.legend(title="Class", loc="center left", bbox_to_anchor=(1, 0.5))
