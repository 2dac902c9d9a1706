"""Methods' figures over seeds, as tables."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fastfair._runtime.files import PathLike, replacing
from fastfair.metrics import METRICS
from fastfair.metrics.metric import formatted
from fastfair.report.page import render

_SHOWN = (
    "auc",
    "balanced_accuracy",
    "r2",
    "geary_c",
    "geary_c_ranks",
    "unfairness_ratio",
    "delta_sp",
    "delta_eo",
    "delta_mean",
    "seconds",
)
_LATEX = {
    "Δ_SP": r"$\Delta_{SP}$",
    "Δ_EO": r"$\Delta_{EO}$",
    "Δ_": r"$\Delta$ ",
    "σ_": r"$\sigma$ ",
    "±": r"$\pm$",
    "²": "$^2$",
}


def paired_difference(first: Sequence[float], second: Sequence[float]) -> tuple[float, float, float]:
    """The mean difference, the half-width of its 95% interval, and its p-value, by the paired t-test."""
    from scipy.stats import ttest_rel

    with warnings.catch_warnings(action="ignore"):
        result = ttest_rel(first, second)
        low, high = result.confidence_interval()
    return float(np.mean(first) - np.mean(second)), float(high - low) / 2, float(result.pvalue)


@dataclass(eq=False, repr=False)
class Comparison:
    """The result of `compare`. With several data sets, each table's index is (data set, method).

    Args:
        runs: A row for each data set, method and seed, with every metric, `seconds` and `megabytes`.
        baseline: The method that `differences` are taken from.
        failures: For each method that failed, why.
        chosen: For each method that had a grid, the settings that the validation nodes chose.

    Example:
        >>> result = ff.compare({"plain": ff.Vanilla(epochs=20)}, ff.datasets.synthetic(200), seeds=2)
        >>> result.table.index.tolist(), len(result.runs)
        (['plain'], 2)
    """

    runs: pd.DataFrame
    baseline: str
    failures: dict[Any, str] = field(default_factory=dict)
    chosen: dict[Any, dict[str, Any]] = field(default_factory=dict)

    @property
    def table(self) -> pd.DataFrame:
        """The means over seeds."""
        return self._by_method().mean()

    @property
    def std(self) -> pd.DataFrame:
        """Their sample deviations."""
        return self._by_method().std()

    @property
    def differences(self) -> pd.DataFrame:
        """Each method less the baseline, seed by seed: the `mean`, the half-width of its 95% `interval`, and `p`."""
        rows = []
        for dataset, runs in self.runs.groupby("dataset", sort=False):
            by_seed = {method: own.set_index("seed").iloc[:, 2:] for method, own in runs.groupby("method", sort=False)}
            base = by_seed.pop(self.baseline, None)
            for method, own in by_seed.items() if base is not None else ():
                first, second = own.align(base, "inner")
                rows += [
                    (dataset, method, key, *paired_difference(first[key], second[key]))
                    for key in first
                    if len(first) > 1
                ]
        return pd.DataFrame(rows, columns=["dataset", "method", "metric", "mean", "interval", "p"])

    def text(self, metrics: Sequence[str] | None = None) -> pd.DataFrame:
        """Mean ± deviation, with a star where the difference from the baseline has p < 0.05.

        Args:
            metrics: The columns. By default they are the main ones.
        """
        means, spreads, changes = self.table, self.std, self.differences
        starred = set(changes[changes["p"] < 0.05][["dataset", "method", "metric"]].itertuples(index=False, name=None))
        keys = [key for key in _SHOWN if key in means] if metrics is None else list(metrics)

        def cell(row: Any, key: str) -> str:
            mean, spread = means.loc[row, key], spreads.loc[row, key]
            if key not in METRICS or math.isnan(mean):
                return "" if math.isnan(mean) else f"{mean:,.1f}"
            place = (*(row if isinstance(row, tuple) else (self.runs["dataset"].iloc[0], row)), key)
            return formatted(mean) + (f" ± {formatted(spread, mean)}" if spread > 0 else "") + " *" * (place in starred)

        labels = [METRICS[key].label if key in METRICS else key.capitalize() for key in keys]
        return pd.DataFrame([[cell(row, key) for key in keys] for row in means.index], means.index, labels)

    def to_csv(self, path: PathLike | None = None) -> str:
        """Every run.

        Args:
            path: Where to write it.
        """
        return _written(path, self.runs.to_csv(index=False))

    def to_latex(self, path: PathLike | None = None, metrics: Sequence[str] | None = None) -> str:
        """`text` as a tabular, for the booktabs package.

        Args:
            path: Where to write it.
            metrics: As in `text`.
        """
        table = self.text(metrics).reset_index().rename(columns={"dataset": "Data set", "method": "Method"})
        latex = table.style.hide().format(escape="latex").format_index(escape="latex", axis=1).to_latex(hrules=True)
        for old, new in _LATEX.items():
            latex = latex.replace(old.replace("_", r"\_"), new)
        return _written(path, latex)

    def to_html(self, path: PathLike | None = None, title: str = "Comparison") -> str:
        """One self-contained page, with the table and the trade-offs drawn.

        Args:
            path: Where to write it.
            title: The page's title.
        """
        from fastfair.report import plots

        means = self.runs.drop(columns="seed").groupby(["dataset", "method"], sort=False).mean().reset_index()
        charts = {
            name: plots.trade_off(own.dropna(axis=1, how="all")) for name, own in means.groupby("dataset", sort=False)
        }
        table = self.text([*(key for key in _SHOWN if key in means), *(["megabytes"] if "megabytes" in means else [])])
        return _written(
            path, render("comparison.html", {"title": title, "result": self, "table": table, "charts": charts})
        )

    def _by_method(self) -> Any:
        keys = ["dataset", "method"] if self.runs["dataset"].nunique() > 1 else ["method"]
        return self.runs.drop(columns=list({"dataset", "seed"} - set(keys))).groupby(keys, sort=False)

    def __repr__(self) -> str:
        return "\n".join([self.text().to_string(), *(f"{name} failed. {why}" for name, why in self.failures.items())])


def _written(path: PathLike | None, text: str) -> str:
    if path is not None:
        with replacing(path) as staged:
            staged.write_text(text, encoding="utf-8")
    return text
