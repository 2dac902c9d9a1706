from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastfair.metrics.estimates import Estimate
from fastfair.metrics.sample import Sample

#: The figures of a report, and the columns of its table by group, in the order in which they are shown.
METRICS: dict[str, Metric] = {}
GROUP_METRICS: dict[str, Metric] = {}


@dataclass(frozen=True)
class Metric:
    """One figure of an audit. Once it is registered, the table, the JSON, the page and the docs all show it.

    Args:
        name: Its key in `report.metrics`, and in requirements.
        label: What tables call it.
        formula: Its definition.
        meaning: One plain sentence.
        better: "higher", "lower", or "" if neither is.
        needs: The fields of `Sample` that must not be None.
        compute: From a `Sample`, a number or an `Estimate`.
        by_group: Whether it gives one for each group, and so is a column of `report.by_group`.

    Example:
        >>> spread = ff.Metric("spread", "Spread", "std(z)", "How far scores differ.", "", ("ranking",),
        ...                    lambda sample: float(sample.ranking.std()))
        >>> _ = spread.register()
        >>> ff.audit([0.0, 2.0, 4.0], group=[0, 1, 1]).metrics["spread"]
        2.0
        >>> del ff.metrics.METRICS["spread"]
    """

    name: str
    label: str
    formula: str
    meaning: str
    better: str
    needs: tuple[str, ...]
    compute: Callable[[Any], Any]
    by_group: bool = False

    def register(self) -> Metric:
        """Adds it to every later audit, and returns it."""
        (GROUP_METRICS if self.by_group else METRICS)[self.name] = self
        return self


def measure(metrics: dict[str, Metric], sample: Sample) -> dict[str, Estimate]:
    """Those of the metrics whose needs the sample meets."""
    found = {
        name: metric.compute(sample)
        for name, metric in metrics.items()
        if all(getattr(sample, need) is not None for need in metric.needs)
    }
    return {
        name: result if isinstance(result, Estimate) else Estimate(_plain(result)) for name, result in found.items()
    }


def formatted(value: float, like: float | None = None) -> str:
    """With as many decimals as suit it, or the figure that it is `like`."""
    if math.isnan(value):
        return "undefined"
    size = abs(like or value)
    return f"{value:,.1f}" if size >= 100 else f"{value:.4f}" if size >= 1e-3 or value == 0 else f"{value:.2g}"


def _plain(value: Any) -> Any:
    """A user's metric may well return a tensor."""
    return value.detach().cpu().numpy()[()].astype(float) if hasattr(value, "detach") else value
