"""Lays out reports as one self-contained page."""

import math
from importlib.resources import files
from typing import Any

import torch

from fastfair import __version__, ops
from fastfair.metrics.estimates import share
from fastfair.metrics.metric import GROUP_METRICS, METRICS, formatted
from fastfair.metrics.scores import log_probabilities
from fastfair.report.cautions import merged_notes

_MOST_GROUPS_DRAWN = 30


def render(template: str, context: dict[str, Any]) -> str:
    import jinja2

    loader = jinja2.FunctionLoader(lambda name: files("fastfair.report").joinpath(name).read_text(encoding="utf-8"))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return environment.get_template(template).render(context, version=__version__)


def page(reports: dict[str, Any], title: str, individuals: bool) -> str:
    """The last report is the subject, and any others stand before it for comparison."""
    from fastfair.report import plots

    subject = list(reports.values())[-1]
    for name, report in reports.items():
        if list(report.by_group.index) != list(subject.by_group.index):
            raise ValueError(f"the report {name!r} is about other groups, so it cannot stand beside this one")
    groups, columns = list(map(str, subject.by_group.index)), [key for key in GROUP_METRICS if key in subject.by_group]
    per_pair = {name: _per_pair(report.sample) for name, report in reports.items() if report.sample.sim}
    stages = {
        f"{name}, {stage}" if sum(bool(other.history) for other in reports.values()) > 1 else stage: losses
        for name, report in reports.items()
        for stage, losses in report.history.items()
        if len(losses)
    }
    curve = subject.calibration_curve()
    context = {
        "title": title,
        "models": list(reports),
        "subject": subject,
        "notes": merged_notes(reports),
        "metrics": [
            (METRICS[key], [(report.describe(key), _between(report.intervals.get(key))) for report in reports.values()])
            for key in subject.metrics
        ],
        "group_metrics": [GROUP_METRICS[key] for key in columns],
        "groups": [_group_rows(place, reports, columns) for place in range(len(groups))],
        "calibration": curve is not None and plots.calibration(curve),
        "spread": per_pair and plots.spread(groups[:_MOST_GROUPS_DRAWN], per_pair),
        "worst": individuals and subject.sample.sim and worst_treated(subject),
        "trade_off": subject.trade_off is not None and plots.trade_off(subject.trade_off),
        "curves": stages and plots.curves(stages),
        "drawing": subject.graph is not None and plots.small_graph(subject.graph, subject.class_names),
    }
    return render("page.html", context)


def _between(interval: Any) -> str:
    return "" if interval is None or math.isnan(interval[0]) else " to ".join(map(formatted, interval))


def _per_pair(sample: Any) -> list[Any]:
    """For each group, its nodes' unfairness over their numbers of pairs."""
    pairs = sample.sim.row_lengths().cpu().numpy()
    values, index = share(sample.node_unfairness.numpy(), pairs), sample.groups.index.numpy()
    return [values[(index == p) & (pairs > 0)] for p in range(min(len(sample.groups), _MOST_GROUPS_DRAWN))]


def _group_rows(place: int, reports: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    subject = list(reports.values())[-1]
    rows = {
        name: [
            (formatted(report.by_group[key].iloc[place]), _between(report.group_intervals[key][place]))
            if key in report.by_group
            else ("", "")
            for key in columns
        ]
        for name, report in reports.items()
    }
    sizes = subject.by_group[["nodes", "test_nodes"]].iloc[place].to_dict()
    return sizes | {"name": subject.by_group.index[place], "small": not subject.sample.judged[place], "rows": rows}


def worst_treated(report: Any, count: int = 10, neighbours: int = 3) -> list[dict[str, Any]]:
    """The nodes with the most unfairness, each with the similar nodes that add most to it."""
    sample = report.sample
    scores, sim = sample.scores.to(sample.sim.device), sample.sim

    def described(node: int) -> dict[str, Any]:
        own, group = sample.scores[node : node + 1], int(sample.groups.index[node])
        if sample.logits is None:
            score = f"{own.item():.4g}" if own.dim() == 1 else ""
        else:
            chances = log_probabilities(own)[0].exp()
            score = (
                f"{chances[1]:.2f}" if sample.binary else f"{report.class_names[chances.argmax()]} {chances.max():.2f}"
            )
        name = report.node_names[node] if report.node_names else str(node)
        return {"name": name, "group": sample.groups.names[group] if group >= 0 else "unknown", "score": score}

    values, nodes = sample.node_unfairness.topk(min(count, len(scores)))
    treated = []
    for node, value in zip(nodes[values > 0].tolist(), values.tolist(), strict=False):
        (_, others), added = ops.pair_unfairness(scores, sim, torch.tensor([node]))
        top = added.topk(min(neighbours, int((added > 0).sum()))).indices
        pairs = zip(others[top].tolist(), sim.to_edges(torch.tensor([node]))[1][top].tolist(), strict=True)
        similar = [described(j) | {"similarity": f"{s:.2f}"} for j, s in pairs]
        treated.append(described(node) | {"unfairness": f"{value:.3g}", "neighbours": similar})
    return treated
