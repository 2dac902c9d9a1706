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
from fastfair.metrics.metric import GROUP_METRICS, METRICS, formatted, measure
from fastfair.metrics.sample import Sample
from fastfair.report import cautions
from fastfair.report.page import page
from fastfair.report.verdict import Requirement, Verdict, judge

#: Of `to_dict`. It rises only when a key goes or changes its meaning.
SCHEMA_VERSION = 1


@dataclass(eq=False, repr=False)
class Report:
    """A model's accuracy and fairness, as `audit` and `evaluate` give them. Rates are fractions, and NaN is undefined.

    Args:
        metrics: Each metric by name.
        std: Their deviation over seeds, which is 0 for a single model.
        intervals: 95% intervals. That of a gap holds for all pairs of groups at once.
        by_group: A row for each group.
        group_intervals: For each of its columns, `[G, 2]`.
        verdict: The findings in plain sentences, and whether each requirement holds.
        class_names: What the classes are called.
        sample: What was measured. Over seeds, it and the verdict are the first's.
        notes: What a reader should know, gravest first.
        provenance: The version, settings, inputs and counts of rows.
        node_names: What the page calls the nodes.
        timing: From `evaluate`, in seconds: "training", "training_on_whole" and "saved".
        history: Training curves for the page to draw, such as a model's `history`.
        graph: From `evaluate`, the condensed graph.
        trade_off: A result of `trade_off`, for the page to draw.

    Example:
        >>> report = ff.audit([2.0, -1, 3, 1], y=[1, 0, 1, 0], group=[0, 0, 1, 1])
        >>> report.describe("accuracy"), report.by_group["accuracy"].tolist()
        ('0.7500', [1.0, 0.5])
    """

    metrics: dict[str, float]
    std: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    by_group: pd.DataFrame
    group_intervals: dict[str, np.ndarray]
    verdict: Verdict
    class_names: list[str]
    sample: Sample
    notes: list[str] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)
    node_names: list[str] | None = None
    timing: dict[str, float] = field(default_factory=dict)
    history: dict[str, Tensor] = field(default_factory=dict)
    graph: Any = None
    trade_off: pd.DataFrame | None = None

    @staticmethod
    def of(
        sample: Sample,
        classes: list[str] | None,
        node_names: list[str] | None = None,
        require: Sequence[Requirement] = (),
    ) -> Report:
        figures, columns, groups = measure(METRICS, sample), measure(GROUP_METRICS, sample), sample.groups
        classes = [*(classes or ()), *map(str, range(len(classes or ()), sample.num_classes))][: sample.num_classes]
        sizes = {
            "nodes": (groups.index + 1).bincount()[1:].numpy() if groups else sample.sizes,
            "test_nodes": sample.sizes,
        }
        by_group = pd.DataFrame(
            sizes | {name: column.value for name, column in columns.items()},
            pd.Index(groups.names if groups else [], name="group"),
        )
        return Report(
            {name: float(figure.value) for name, figure in figures.items()},
            dict.fromkeys(figures, 0.0),
            {name: (float(low), float(high)) for name, (_, low, high) in figures.items() if not math.isnan(low)},
            by_group,
            {name: np.stack(np.broadcast_arrays(*column)[1:], 1) for name, column in columns.items()},
            judge(sample, figures, classes, require),
            classes,
            sample,
            cautions.about_groups(sample, by_group),
            node_names=node_names,
        )

    @property
    def positive(self) -> str | None:
        """The label of class 1, if there are two classes."""
        return self.class_names[1] if len(self.class_names) == 2 else None

    @staticmethod
    def average(reports: Sequence[Report]) -> Report:
        """The mean of several seeds' reports, with their sample deviation."""
        metrics, first = pd.DataFrame([report.metrics for report in reports]), reports[0]
        by_group = sum((report.by_group for report in reports[1:]), first.by_group) / len(reports)
        intervals, group_intervals = (
            {
                name: np.mean([each[name] for each in parts], 0)
                for name in parts[0]
                if all(name in each for each in parts)
            }
            for parts in zip(*((report.intervals, report.group_intervals) for report in reports), strict=True)
        )
        return replace(
            first,
            metrics=metrics.mean(skipna=False).to_dict(),
            std=metrics.std(ddof=min(1, len(reports) - 1), skipna=False).to_dict(),
            intervals={name: tuple(ends.tolist()) for name, ends in intervals.items()},
            by_group=by_group.astype(first.by_group.dtypes),
            group_intervals=group_intervals,
            notes=list(dict.fromkeys(note for report in reports for note in report.notes)),
        )

    def describe(self, key: str) -> str:
        """A metric as text, with its deviation if it has one."""
        if key not in self.metrics:
            return ""
        spread = f" ± {formatted(self.std[key], self.metrics[key])}" if self.std[key] > 0 else ""
        return formatted(self.metrics[key]) + spread

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON can hold it, with None for NaN. docs/audit.md gives its shape."""
        rows = self.by_group.reset_index().to_dict("records")
        for place, row in enumerate(rows):
            row["too_small"] = not self.sample.judged[place]
            row["intervals"] = {name: ends[place].tolist() for name, ends in self.group_intervals.items()}
        verdict = self.verdict
        result = {
            "schema_version": SCHEMA_VERSION,
            "verdict": {
                "sentences": verdict,
                "findings": verdict.findings,
                "requirements": verdict.requirements,
                "passed": verdict.passed,
            },
            "metrics": self.metrics,
            "std": self.std,
            "intervals": self.intervals,
            "by_group": rows,
            "classes": self.class_names,
            "positive": self.positive,
            "notes": self.notes,
            "definitions": {name: f"{METRICS[name].label}. {METRICS[name].meaning}" for name in self.metrics},
            "provenance": self.provenance,
            **({} if (curve := self.calibration_curve()) is None else {"calibration": curve.to_dict("records")}),
            **({"timing": self.timing} if self.timing else {}),
            **({} if self.trade_off is None else {"trade_off": self.trade_off.to_dict("records")}),
        }
        return without_nan(result)

    def calibration_curve(self) -> pd.DataFrame | None:
        """Overall and by group, in ten bins: the mean `probability`, the share `observed`, and the `nodes`."""
        if "calibration_error" not in self.metrics:
            return None
        rows = []
        for names, overall in (([None], True), (list(self.by_group.index), False)):
            said, true, _ = self.sample.calibration(overall)
            rows += [
                (names[p], said.value[p, b], true.value[p, b], round(true.size[p, b]))
                for p, b in np.argwhere(true.size > 0)
            ]
        return pd.DataFrame(rows, columns=["group", "probability", "observed", "nodes"])

    def to_html(
        self,
        path: PathLike | None = None,
        before: Report | dict[str, Report] | None = None,
        name: str | None = None,
        title: str = "Fairness report",
        individuals: bool = True,
    ) -> str:
        """One self-contained page.

        Args:
            path: Where to write it.
            before: A report, or several by name, to stand beside this one.
            name: What this one is called.
            title: The page's title.
            individuals: Whether it names the worst treated nodes.
        """
        others = {"Before": before} if isinstance(before, Report) else before or {}
        text = page(others | {name or ("After" if others else "Value"): self}, title, individuals)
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
        lines = [f"{METRICS[key].label:<26}{self.describe(key)}" for key in self.metrics]
        return "\n".join([*self.verdict, "", *lines, *self.notes])


def without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
