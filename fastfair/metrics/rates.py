"""Rates of decisions, from a confusion array: counts of [..., 1 + group, true class, predicted class].

Its first group holds the nodes whose group is unknown. Leading axes are kept, as for bootstrap samples.
"""

import numpy as np


def confusion(y: np.ndarray, predicted: np.ndarray, group: np.ndarray, groups: int, classes: int) -> np.ndarray:
    cells = ((group + 1) * classes + y) * classes + predicted
    return np.bincount(cells, minlength=(1 + groups) * classes**2).reshape(1 + groups, classes, classes)


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to take a share of."""
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)


def mean_of_known(values: np.ndarray) -> np.ndarray:
    return share(np.nansum(values, -1), (~np.isnan(values)).sum(-1))


def accuracy(counts: np.ndarray) -> np.ndarray:
    return share(counts.trace(axis1=-2, axis2=-1), counts.sum((-2, -1)))


def recalls(counts: np.ndarray) -> np.ndarray:
    return share(counts.diagonal(axis1=-2, axis2=-1), counts.sum(-1))


def selection_rates(counts: np.ndarray) -> np.ndarray:
    return share(counts.sum(-2), counts.sum((-2, -1))[..., None])


def group_rates(counts: np.ndarray) -> dict[str, np.ndarray]:
    counts = counts[..., 1:, :, :]
    rates = {"accuracy": accuracy(counts), "balanced_accuracy": mean_of_known(recalls(counts))}
    if counts.shape[-1] == 2:
        rates |= {"positive_rate": selection_rates(counts)[..., 1], "true_positive_rate": recalls(counts)[..., 1]}
    return rates


def overall_rates(counts: np.ndarray) -> dict[str, np.ndarray]:
    total, groups = counts.sum(-3), counts[..., 1:, :, :]
    # With two classes only the positive one counts. With more, the worst does.
    classes = slice(1, 2) if counts.shape[-1] == 2 else slice(None)
    by_group = accuracy(groups)
    return {
        "accuracy": accuracy(total),
        "balanced_accuracy": mean_of_known(recalls(total)),
        "delta_sp": _worst_gap(selection_rates(groups)[..., classes]),
        "delta_eo": _worst_gap(recalls(groups)[..., classes]),
        "delta_acc": _worst_gap(by_group[..., None]),
        "sigma_acc": np.sqrt(mean_of_known((by_group - mean_of_known(by_group)[..., None]) ** 2)),
    }


def _worst_gap(rates: np.ndarray) -> np.ndarray:
    """The largest gap between groups in [..., group, class]. It is NaN if no class has two groups to compare."""
    gaps = np.fmax.reduce(rates, -2) - np.fmin.reduce(rates, -2)
    return np.fmax.reduce(np.where((~np.isnan(rates)).sum(-2) > 1, gaps, np.nan), -1)
