"""Lays out reports as one self-contained page."""

from __future__ import annotations

import math
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from fastfair import __version__
from fastfair.metrics import rates
from fastfair.report import plots
from fastfair.report.evidence import Individuals, rate_intervals
from fastfair.report.report import GROUP_METRICS, METRICS, Report, format_metric, merged_notes

_MOST_GROUPS_DRAWN = 30


def page(reports: dict[str, Report], title: str) -> str:
    """The last report is the subject, and any others stand before it for comparison."""
    subject = list(reports.values())[-1]
    groups, classes = [str(name) for name in subject.by_group.index], subject.class_names
    overall, by_group = {}, {}
    for name, report in reports.items():
        if list(report.by_group.index) != list(subject.by_group.index):
            raise ValueError(f"the report {name!r} is about other groups, so it cannot stand beside this one")
        overall[name], by_group[name] = rate_intervals(report.confusion)
        if report.individuals:
            by_group[name]["unfairness"] = report.individuals.unfairness_intervals(len(groups))
    individuals = {name: report.individuals for name, report in reports.items() if report.individuals}
    per_pair = {
        name: [rates.share(*both)[both[1] > 0] for both in of.by_group(min(len(groups), _MOST_GROUPS_DRAWN))]
        for name, of in individuals.items()
    }
    stages = {
        f"{name}, {stage}" if sum(bool(other.history) for other in reports.values()) > 1 else stage: losses
        for name, report in reports.items()
        for stage, losses in report.history.items()
        if len(losses)
    }
    context = {
        "title": title,
        "version": __version__,
        "models": list(reports),
        "subject": subject,
        "notes": merged_notes(reports),
        "metrics": [
            (
                *METRICS[key],
                [(report.describe(key), _between(key, overall[name].get(key))) for name, report in reports.items()],
            )
            for key in METRICS
            if key in subject.metrics
        ],
        "group_metrics": [GROUP_METRICS[key] for key in GROUP_METRICS if key in subject.by_group],
        "groups": [_group_rows(place, reports, by_group, subject) for place in range(len(groups))],
        "spread": per_pair and plots.spread(groups[:_MOST_GROUPS_DRAWN], per_pair),
        "worst": subject.individuals and _worst(subject.individuals, groups, classes),
        "trade_off": subject.trade_off is not None and plots.trade_off(subject.trade_off),
        "curves": stages and plots.curves(stages),
        "drawing": subject.graph is not None and plots.small_graph(subject.graph, classes),
    }
    template = files("fastfair.report").joinpath("page.html").read_text(encoding="utf-8")
    return jinja2.Environment(autoescape=True, trim_blocks=True).from_string(template).render(context)


def _between(key: str, interval: np.ndarray | None) -> str:
    return (
        "" if interval is None or math.isnan(interval[0]) else " to ".join(format_metric(key, end) for end in interval)
    )


def _group_rows(place: int, reports: dict[str, Report], intervals: dict[str, Any], subject: Report) -> dict[str, Any]:
    rows = {
        name: [
            (format_metric(key, report.by_group[key].iloc[place]), _between(key, intervals[name][key][place]))
            if key in report.by_group
            else ("", "")
            for key in GROUP_METRICS
            if key in subject.by_group
        ]
        for name, report in reports.items()
    }
    sizes = subject.by_group[["nodes", "test_nodes"]].iloc[place]
    return {
        "name": subject.by_group.index[place],
        "nodes": sizes["nodes"],
        "test_nodes": sizes["test_nodes"],
        "rows": rows,
    }


def _worst(individuals: Individuals, groups: list[str], classes: list[str]) -> list[dict[str, Any]]:
    def described(node: int) -> dict[str, Any]:
        chances, group = individuals.probabilities(node), int(individuals.group[node])
        score = f"{chances[1]:.2f}" if len(classes) == 2 else f"{classes[int(chances.argmax())]} {chances.max():.2f}"
        return {"name": individuals.name(node), "group": groups[group] if group >= 0 else "unknown", "score": score}

    return [
        described(node)
        | {
            "unfairness": f"{unfairness:.3g}",
            "neighbours": [described(j) | {"similarity": f"{s:.2f}"} for j, s in others],
        }
        for node, unfairness, others in individuals.worst()
    ]
