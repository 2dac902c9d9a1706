"""How right the scores are, overall and in each group."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from fastfair.metrics.estimates import Estimate, critical, share
from fastfair.metrics.metric import Metric
from fastfair.metrics.scores import auc, class_weights, log_probabilities

_DECIDED, _CHANCES, _VALUES = ("labels", "decisions"), ("labels", "logits"), ("targets", "values")


def _balanced_accuracy(sample: Any, overall: bool) -> Estimate:
    recall = sample.rate("recall", overall)
    classes = (~np.isnan(recall.value)).sum(1)
    value = share(np.nansum(recall.value, 1), classes)
    below, above = (
        share(np.sqrt(np.nansum((end - recall.value) ** 2, 1)), classes)
        for end in recall.bounds(critical(sample.alpha))
    )
    return Estimate(value, value - below, value + above)


def _auc(sample: Any) -> Estimate:
    """With Hanley and McNeil's interval, for two classes."""
    value, sizes = auc(sample.ranking, sample.labels, sample.weight), sample.labels.bincount(minlength=2)
    if not sample.binary or math.isnan(value):
        return Estimate(value)
    negative, positive = sizes.tolist()
    shared = (positive - 1) * (value / (2 - value) - value**2) + (negative - 1) * (
        2 * value**2 / (1 + value) - value**2
    )
    reach = critical(sample.alpha) * math.sqrt(max(value * (1 - value) + shared, 0) / (positive * negative))
    return Estimate(value, max(value - reach, 0), min(value + reach, 1))


def _losses(sample: Any) -> torch.Tensor:
    return -log_probabilities(sample.logits).gather(1, sample.labels[:, None])[:, 0]


def _calibration_error(sample: Any, overall: bool) -> Estimate:
    """Its interval is that of a sum of the bins' signed errors, widened downward by what noise alone adds."""
    said, true, weights = sample.calibration(overall)
    weights, noise = share(weights, weights.sum(1, keepdims=True)), share(said.value * (1 - said.value), true.size)
    value = np.where(np.isnan(weights[:, 0]), np.nan, np.nansum(weights * abs(said.value - true.value), 1))
    reach = critical(sample.alpha) * np.sqrt(np.nansum(weights**2 * noise, 1))
    return Estimate(value, (value - reach - 0.8 * np.nansum(weights * np.sqrt(noise), 1)).clip(0), value + reach)


def _rmse(sample: Any) -> Estimate:
    squares = sample.mean((sample.values - sample.targets).square(), overall=True).estimate(sample.alpha)
    return Estimate(*(math.sqrt(max(x[0], 0)) for x in squares))


def _r2(sample: Any) -> float:
    deviations = sample.targets - sample.weight @ sample.targets / sample.weight.sum()
    return float(1 - sample.weight @ (sample.values - sample.targets).square() / (sample.weight @ deviations.square()))


def _overall(compute: Callable[[Any, bool], Estimate], sample: Any) -> Estimate:
    return Estimate(*(float(x[0]) for x in compute(sample, True)))


def _overall_and_by_group(
    name: str,
    label: str,
    formula: str,
    meaning: str,
    better: str,
    needs: tuple[str, ...],
    compute: Callable[..., Estimate],
) -> None:
    Metric(name, label, formula, meaning, better, needs, partial(_overall, compute)).register()
    Metric(name, label, formula, meaning, better, (*needs, "groups"), partial(compute, overall=False), True).register()


_overall_and_by_group(
    "accuracy",
    "Accuracy",
    "P(ŷ = y)",
    "The share of test nodes classified correctly.",
    "higher",
    _DECIDED,
    lambda sample, overall: sample.rate("accuracy", overall).estimate(sample.alpha),
)
_overall_and_by_group(
    "balanced_accuracy",
    "Balanced accuracy",
    "mean_c P(ŷ = c given y = c)",
    "Accuracy if every class were equally common.",
    "higher",
    _DECIDED,
    _balanced_accuracy,
)
Metric(
    "auc",
    "AUC",
    "P(z_i > z_j) for i of a class and j not, averaged over classes",
    "How often a member of a class is ranked above a non-member; 0.5 is chance.",
    "higher",
    ("labels", "ranking"),
    _auc,
).register()
Metric(
    "log_loss",
    "Class-balanced log loss",
    "−mean_c E[log p_c given y = c]",
    "How far the probabilities are from the truth, with classes weighed equally.",
    "lower",
    _CHANCES,
    lambda sample: float(class_weights(sample.labels, None, sample.weight) @ _losses(sample)),
).register()
Metric(
    "plain_log_loss",
    "Plain log loss",
    "−E[log p_y]",
    "The same, with every node weighed equally.",
    "lower",
    _CHANCES,
    partial(_overall, lambda sample, overall: sample.mean(_losses(sample), overall=overall).estimate(sample.alpha)),
).register()
_overall_and_by_group(
    "calibration_error",
    "Calibration error",
    "E abs(mean p − share true), over ten equal bins of p",
    "How far probabilities are, on average, from how often they come true.",
    "lower",
    _CHANCES,
    _calibration_error,
)
_overall_and_by_group(
    "mae",
    "Mean absolute error",
    "E abs(ŷ − y)",
    "How far predicted values are from the true ones.",
    "lower",
    _VALUES,
    lambda sample, overall: sample.mean((sample.values - sample.targets).abs(), overall=overall).estimate(sample.alpha),
)
Metric("rmse", "RMSE", "√E(ŷ − y)²", "The same, with large errors counting more.", "lower", _VALUES, _rmse).register()
Metric(
    "r2", "R²", "1 − E(ŷ − y)² / var(y)", "The share of the variance that is explained.", "higher", _VALUES, _r2
).register()
