"""Figures with their confidence intervals."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """A number, or an array with one for each group. NaN stands for undefined."""

    value: Any
    low: Any = math.nan
    high: Any = math.nan


def share(part: Any, whole: Any) -> np.ndarray:
    """NaN where there is nothing to take a share of."""
    return np.where(whole > 0, part / np.where(whole > 0, whole, 1), np.nan)


def critical(alpha: float, comparisons: int = 1) -> float:
    """The z of two-sided intervals that all hold but for a chance of `alpha`, by Bonferroni's bound."""
    return NormalDist().inv_cdf(1 - alpha / 2 / max(comparisons, 1))


@dataclass(frozen=True)
class Means:
    """A mean for each group and class, [G, K], over this effective number of nodes. With no `error`, it is a rate."""

    value: np.ndarray
    size: np.ndarray
    error: np.ndarray | None = None

    def bounds(self, z: float) -> tuple[np.ndarray, np.ndarray]:
        """Wilson's for a rate, and otherwise Student's, by its expansion in z."""
        size = np.maximum(self.size, 1e-9)
        if self.error is not None:
            reach = self.error * z * (1 + (z**2 + 1) / (4 * np.maximum(size - 1, 1)))
            return self.value - reach, self.value + reach
        value = self.value.clip(0, 1)
        centre, reach = value + z**2 / (2 * size), z * np.sqrt(value * (1 - value) / size + (z / (2 * size)) ** 2)
        low, high = ((centre + sign * reach) / (1 + z**2 / size) for sign in (-1, 1))
        return np.minimum(low.clip(0), value), np.maximum(high.clip(max=1), value)

    def estimate(self, alpha: float) -> Estimate:
        """Of the first class."""
        return Estimate(*(x[:, 0] for x in (self.value, *self.bounds(critical(alpha)))))

    def differences(self, alpha: float, among: np.ndarray, log: bool = False) -> Estimate:
        """Group p's mean less group q's, [G, G, K], with Newcombe's intervals, which hold for all pairs at once.

        Only the groups `among` are compared. With `log`, they are the logarithms of the ratios.
        """
        known = among[:, None] & ~np.isnan(self.value)
        counts = known.sum(0)
        low, high = self.bounds(critical(alpha, int((counts * (counts - 1) // 2).sum())))
        value = np.where(known, self.value, np.nan)
        centre = value
        with np.errstate(divide="ignore", invalid="ignore"):
            if log:
                centre = np.where(value == 0, high / 8, value)
                value, centre, low, high = (np.log(x.clip(0)) for x in (value, centre, low, high))
            below, above, middle = centre - low, high - centre, centre[:, None] - centre
            gap = value[:, None] - value
            ends = (
                np.fmin(gap, middle - np.hypot(below[:, None], above)),
                np.fmax(gap, middle + np.hypot(above[:, None], below)),
            )
        pairs = ~np.eye(len(value), dtype=bool)[..., None]
        return Estimate(*(np.where(pairs, x, np.nan) for x in (gap, *ends)))


def widest(differences: Estimate) -> Estimate:
    """The largest of some differences, which cannot be below 0."""
    value, low, high = (float(np.fmax.reduce(np.ravel(x), initial=np.nan)) for x in differences)
    return Estimate(value) if math.isnan(value) else Estimate(value, max(low, 0.0), high)
