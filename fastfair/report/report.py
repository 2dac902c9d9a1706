from __future__ import annotations

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from fastfair._runtime.files import PathLike, replacing
from fastfair.report.evidence import Individuals

#: Each metric's label, and what it means.
METRICS = {
    "accuracy": ("Accuracy", "The share of test nodes classified correctly."),
    "balanced_accuracy": ("Balanced accuracy", "Accuracy if every class were equally common."),
    "auc": ("AUC", "How often a member of a class is ranked above a non-member; 0.5 is chance."),
    "log_loss": ("Log loss", "How far the probabilities are from the truth, with classes weighed equally."),
    "individual_unfairness": ("IF", "The total difference between similar nodes' scores; lower is fairer."),
    "geary_c": ("Geary's C", "0 if similar nodes get the same score, and 1 if they are no more alike than strangers."),
    "geary_c_ranks": ("Geary's C of ranks", "The same on the scores' ranks, which a few extreme scores cannot sway."),
    "gdif": ("GDIF", "How unequally individual unfairness falls on groups; at best, 1 for each pair of groups."),
    "delta_sp": ("Δ_SP", "The largest gap between groups in how often they are given an outcome."),
    "delta_eo": ("Δ_EO", "The largest gap between groups in how often those who merit an outcome are given it."),
    "delta_acc": ("Δ_acc", "The gap in accuracy between the best and the worst served group."),
    "sigma_acc": ("σ_acc", "The standard deviation of the groups' accuracies."),
}


GROUP_METRICS = {
    "accuracy": METRICS["accuracy"],
    "balanced_accuracy": METRICS["balanced_accuracy"],
    "positive_rate": ("Positive rate", "The share of the group that is given the favourable label."),
    "true_positive_rate": ("True positive rate", "The share that is given it, among those who merit it."),
    "unfairness": (
        "Unfairness U",
        "The mean weighted squared difference between a member's score and a similar node's.",
    ),
}


def format_metric(key: str, value: float, like: float | None = None) -> str:
    if math.isnan(value):
        return "undefined"
    if key in ("individual_unfairness", "unfairness"):
        return f"{value:,.1f}" if abs(like or value) >= 100 else f"{value:.4g}"
    return f"{value:.4f}"


@dataclass(eq=False)
class Report:
    """How accurate and how fair a model is. Rates are fractions, and a metric that is undefined is NaN."""

    metrics: dict[str, float]
    #: The standard deviation of each metric over seeds, which is 0 for a single model.
    std: dict[str, float]
    #: A row for each group.
    by_group: pd.DataFrame
    #: Test nodes by [1 + group, true class, predicted class]. The first group is the unknown one.
    confusion: np.ndarray
    class_names: list[str]
    #: What a reader should know, such as why a metric is undefined.
    notes: list[str] = field(default_factory=list)
    #: From `evaluate`, in seconds: "training", "training_on_whole" and "saved".
    timing: dict[str, float] = field(default_factory=dict)
    #: Training curves for `to_html` to draw, such as a model's `history`.
    history: dict[str, Tensor] = field(default_factory=dict)
    #: From `audit`, the scores of all nodes; and from `evaluate`, the condensed graph. Over seeds, the first's.
    individuals: Individuals | None = None
    graph: Any = None
    #: A result of `fastfair.trade_off`, for `to_html` to draw.
    trade_off: pd.DataFrame | None = None

    @property
    def positive(self) -> str | None:
        """The favourable label, if there are two classes."""
        return self.class_names[1] if len(self.class_names) == 2 else None

    @staticmethod
    def average(reports: Sequence[Report]) -> Report:
        """The mean of several seeds' reports, with their sample deviation."""
        metrics = pd.DataFrame([report.metrics for report in reports])
        first = reports[0].by_group
        by_group = (sum((report.by_group for report in reports[1:]), first) / len(reports)).astype(first.dtypes)
        notes = list(dict.fromkeys(note for report in reports for note in report.notes))
        std = metrics.std(ddof=min(1, len(reports) - 1), skipna=False)
        confusion = np.mean([report.confusion for report in reports], 0)
        means = metrics.mean(skipna=False).to_dict()
        return replace(
            reports[0], metrics=means, std=std.to_dict(), by_group=by_group, confusion=confusion, notes=notes
        )

    def describe(self, key: str) -> str:
        """A metric as text, with its deviation if it has one."""
        if key not in self.metrics:
            return ""
        spread = f" ± {format_metric(key, self.std[key], self.metrics[key])}" if self.std[key] > 0 else ""
        return format_metric(key, self.metrics[key]) + spread

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON can hold it, with None for NaN."""
        result = {
            "metrics": self.metrics,
            "std": self.std,
            "by_group": self.by_group.reset_index().to_dict("records"),
            "classes": self.class_names,
            "positive": self.positive,
            "notes": self.notes,
            **({"timing": self.timing} if self.timing else {}),
            **({} if self.trade_off is None else {"trade_off": self.trade_off.to_dict("records")}),
        }
        return without_nan(result)

    def to_html(
        self,
        path: PathLike | None = None,
        before: Report | dict[str, Report] | None = None,
        name: str | None = None,
        title: str = "Fairness report",
    ) -> str:
        """One self-contained page, written to `path` if that is given. `before` stands beside this report."""
        from fastfair.report.page import page

        others = {"Before": before} if isinstance(before, Report) else before or {}
        text = page(others | {name or ("After" if others else "Value"): self}, title)
        if path is not None:
            with replacing(path) as staged:
                staged.write_text(text, encoding="utf-8")
        return text

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles from reaching the notebook.
        return (
            f'<iframe sandbox srcdoc="{html.escape(self.to_html())}" style="width:100%;height:48rem;border:0"></iframe>'
        )

    def __repr__(self) -> str:
        lines = [f"{METRICS[key][0]:<20}{self.describe(key)}" for key in METRICS if key in self.metrics]
        return "\n".join([*lines, *self.notes])


def merged_notes(reports: dict[str, Report]) -> list[str]:
    """Each note once, with the names of the reports that have it unless they all do."""
    owners: dict[str, list[str]] = {}
    for name, report in reports.items():
        for note in report.notes:
            owners.setdefault(note, []).append(name)
    return [note if len(names) == len(reports) else f"{', '.join(names)}: {note}" for note, names in owners.items()]


def without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value
