from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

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


def format_metric(key: str, value: float, like: float | None = None) -> str:
    if math.isnan(value):
        return "undefined"
    return f"{value:,.1f}" if key == "individual_unfairness" and abs(like or value) >= 100 else f"{value:.4f}"


@dataclass
class Report:
    """How accurate and how fair a model is. Rates are fractions, and a metric that is undefined is NaN."""

    metrics: dict[str, float]
    #: The standard deviation of each metric over seeds, which is 0 for a single model.
    std: dict[str, float]
    #: A row for each group.
    by_group: pd.DataFrame
    #: What a reader should know, such as why a metric is undefined.
    notes: list[str] = field(default_factory=list)
    #: From `evaluate`, in seconds: "training", "training_on_whole" and "saved".
    timing: dict[str, float] = field(default_factory=dict)

    @staticmethod
    def average(reports: Sequence[Report]) -> Report:
        """The mean of several seeds' reports, with their sample deviation."""
        metrics = pd.DataFrame([report.metrics for report in reports])
        first = reports[0].by_group
        by_group = (sum(report.by_group for report in reports) / len(reports)).astype(first.dtypes)
        notes = list(dict.fromkeys(note for report in reports for note in report.notes))
        std = metrics.std(ddof=min(1, len(reports) - 1), skipna=False)
        return Report(metrics.mean(skipna=False).to_dict(), std.to_dict(), by_group, notes)

    def describe(self, key: str) -> str:
        """A metric as text, with its deviation if it has one."""
        if key not in self.metrics:
            return ""
        spread = f" ± {format_metric(key, self.std[key], self.metrics[key])}" if self.std[key] > 0 else ""
        return format_metric(key, self.metrics[key]) + spread

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON can hold it, with None for NaN."""
        groups = self.by_group.reset_index().to_dict("records")
        return {
            "metrics": _without_nan(self.metrics),
            "std": _without_nan(self.std),
            "by_group": [_without_nan(row) for row in groups],
            "notes": self.notes,
            **({"timing": self.timing} if self.timing else {}),
        }

    def __repr__(self) -> str:
        lines = [f"{METRICS[key][0]:<20}{self.describe(key)}" for key in METRICS if key in self.metrics]
        return "\n".join([*lines, *self.notes])


def _without_nan(values: dict[Any, Any]) -> dict[str, Any]:
    return {key: None if isinstance(value, float) and math.isnan(value) else value for key, value in values.items()}
