"""The groups' rates, and the gaps between them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastfair.metrics.estimates import Estimate, Means, widest
from fastfair.metrics.metric import Metric

_DECIDED, _LABELLED = ("groups", "decisions"), ("groups", "decisions", "labels")
#: The means by group that each gap is between.
COMPARED: dict[str, Callable[[Any], Means]] = {
    "delta_fpr": lambda sample: sample.rate("false_positive_rate"),
    "delta_eo": lambda sample: sample.rate("true_positive_rate"),
    "delta_sp": lambda sample: sample.rate("positive_rate"),
    "delta_ppv": lambda sample: sample.rate("precision"),
    "delta_acc": lambda sample: sample.rate("accuracy"),
    "delta_mean": lambda sample: sample.mean(sample.values),
    "delta_mae": lambda sample: sample.mean((sample.values - sample.targets).abs()),
}


def _gap(name: str, sample: Any, tests: int = 1) -> Estimate:
    return widest(COMPARED[name](sample).differences(sample.alpha / tests, sample.compared))


def _equalized_odds(sample: Any) -> Estimate:
    return Estimate(*map(float, np.fmax(_gap("delta_eo", sample, 2), _gap("delta_fpr", sample, 2))))


def _favoured(sample: Any) -> Means:
    given = sample.rate("positive_rate")
    return given if sample.favourable else Means(1 - given.value, given.size)


def _impact_ratio(sample: Any) -> Estimate:
    value, low, high = widest(_favoured(sample).differences(sample.alpha, sample.compared, log=True))
    return Estimate(math.exp(-value), math.exp(-high), math.exp(-low))


def _impact_by_group(sample: Any) -> Estimate:
    favoured, reference = _favoured(sample), sample.reference
    if reference is None:
        reference = np.where(sample.compared, favoured.value[:, 0], -1).argmax()
    # Each interval stands alone, so the correction for many pairs is undone.
    groups = int((sample.sizes > 0).sum())
    ratios = favoured.differences(sample.alpha * max(groups * (groups - 1) // 2, 1), sample.sizes > 0, log=True)
    value, low, high = (np.exp(x[:, reference, 0]) for x in ratios)
    value[reference] = 1
    return Estimate(value, low, high)


def _sigma_acc(sample: Any) -> Estimate:
    """Its interval follows from that of the range, which bounds the deviation on both sides."""
    accuracies, (gap, low, high) = sample.rate("accuracy").value[sample.compared], _gap("delta_acc", sample)
    return (
        Estimate(gap)
        if math.isnan(gap)
        else Estimate(float(accuracies.std()), low / math.sqrt(2 * len(accuracies)), high / 2)
    )


def _register_gap(name: str, label: str, of: str, meaning: str, needs: tuple[str, ...]) -> None:
    Metric(name, label, f"max − min over groups of {of}", meaning, "lower", needs, partial(_gap, name)).register()


def _register_rate(name: str, label: str, formula: str, meaning: str, better: str, needs: tuple[str, ...]) -> None:
    Metric(
        name, label, formula, meaning, better, (*needs, "binary"), lambda s: s.rate(name).estimate(s.alpha), True
    ).register()


_register_gap(
    "delta_sp", "Δ_SP", "P(ŷ = 1)", "The largest gap between groups in how often they are given an outcome.", _DECIDED
)
Metric(
    "impact_ratio",
    "Impact ratio",
    "min / max over groups of P(ŷ is favourable)",
    "How often the least favoured group gets the favourable outcome, as a share of the most favoured; under 0.8 fails "
    "the four-fifths rule.",
    "higher",
    (*_DECIDED, "binary"),
    _impact_ratio,
).register()
_register_gap(
    "delta_eo", "Δ_EO", "P(ŷ = 1 given y = 1)", "The largest gap between groups in the true positive rate.", _LABELLED
)
_register_gap(
    "delta_fpr",
    "Δ_FPR",
    "P(ŷ = 1 given y = 0)",
    "The largest gap between groups in the false positive rate.",
    _LABELLED,
)
Metric(
    "equalized_odds",
    "Equalised odds",
    "max(Δ_EO, Δ_FPR)",
    "The larger of those two gaps.",
    "lower",
    _LABELLED,
    _equalized_odds,
).register()
_register_gap("delta_ppv", "Δ_PPV", "P(y = 1 given ŷ = 1)", "The largest gap between groups in precision.", _LABELLED)
_register_gap(
    "delta_acc", "Δ_acc", "P(ŷ = y)", "The gap in accuracy between the best and the worst served group.", _LABELLED
)
Metric(
    "sigma_acc",
    "σ_acc",
    "std over groups of P(ŷ = y)",
    "The standard deviation of the groups' accuracies.",
    "lower",
    _LABELLED,
    _sigma_acc,
).register()
_register_gap(
    "delta_mean", "Δ_mean", "E ŷ", "The largest gap between groups in the mean prediction.", ("groups", "values")
)
_register_gap(
    "delta_mae",
    "Δ_MAE",
    "E abs(ŷ − y)",
    "The largest gap between groups in the mean absolute error.",
    ("groups", "values", "targets"),
)

_register_rate(
    "positive_rate", "Positive rate", "P(ŷ = 1)", "The share of the group that is decided positive.", "", _DECIDED
)
Metric(
    "impact_ratio",
    "Impact ratio",
    "P(ŷ is favourable), over the reference group's",
    "How often it gets the favourable outcome, as a share of the reference group, or else of the most favoured.",
    "higher",
    (*_DECIDED, "binary"),
    _impact_by_group,
    True,
).register()
_register_rate(
    "true_positive_rate",
    "True positive rate",
    "P(ŷ = 1 given y = 1)",
    "The share of its true positives that are decided so.",
    "higher",
    _LABELLED,
)
_register_rate(
    "false_positive_rate",
    "False positive rate",
    "P(ŷ = 1 given y = 0)",
    "The share of its true negatives that are decided positive.",
    "lower",
    _LABELLED,
)
_register_rate(
    "precision",
    "Precision",
    "P(y = 1 given ŷ = 1)",
    "The share of its positive decisions that are right.",
    "higher",
    _LABELLED,
)
Metric(
    "mean_value",
    "Mean prediction",
    "E ŷ",
    "The mean of its predicted values.",
    "",
    ("groups", "values"),
    lambda sample: sample.mean(sample.values).estimate(sample.alpha),
    True,
).register()
