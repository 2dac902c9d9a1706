"""What an audit comes to, in plain sentences."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastfair._runtime import checks
from fastfair.metrics import METRICS
from fastfair.metrics.estimates import Estimate
from fastfair.metrics.group_fairness import COMPARED
from fastfair.metrics.individual_fairness import unfairness_ratios
from fastfair.metrics.metric import formatted
from fastfair.metrics.sample import LEAST_NODES, Sample

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
#: What each gap is in, and whether a rate of 0 rather than of 1 is the usual best.
_RATES = {
    "delta_fpr": ("The false positive rate", True),
    "delta_eo": ("The true positive rate", False),
    "delta_sp": ("The share decided positive", True),
    "delta_ppv": ("Precision", False),
    "delta_acc": ("Accuracy", False),
    "delta_mean": ("The mean prediction", True),
    "delta_mae": ("The mean absolute error", True),
}
_MOST_FINDINGS, _LEAST_IN_A_RATE, _NOTABLE_RATIO = 4, 10, 1.1


class Requirement(NamedTuple):
    text: str
    metric: str
    comparison: str
    bound: float

    @staticmethod
    def parse(text: str) -> Requirement:
        if not (match := re.fullmatch(r"\s*(\w+)\s*([<>]=?)\s*([+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)\s*", str(text))):
            raise ValueError(f"a requirement must be a metric, one of >= <= > <, and a number, but is {text!r}")
        return Requirement(text, checks.one_of("a requirement's metric", match[1], METRICS), match[2], float(match[3]))

    def check(self, sample: Sample, figures: dict[str, Estimate]) -> tuple[bool, str]:
        value, low, high = figures.get(self.metric, Estimate(math.nan))
        needs = METRICS[self.metric].needs
        if math.isnan(value) or ("groups" in needs and "sim" not in needs and sample.judged.sum() < 2):
            lacking = " and ".join(need for need in needs if getattr(sample, need) is None).replace("sim", "a graph")
            cause = (
                f"it needs {lacking}"
                if lacking
                else "it is undefined"
                if math.isnan(value)
                else "the groups are too small"
            )
            return False, f"The requirement {self.text} fails, since it cannot be computed: {cause}."
        # A ratio of counts that is exactly the bound must not fail by rounding.
        holds = _OPERATORS[self.comparison](round(value, 12), self.bound)
        interval = "" if math.isnan(low) else f" (95% interval {formatted(low)} to {formatted(high)})"
        return (
            holds,
            f"The requirement {self.text} {'holds' if holds else 'fails'}: it is {formatted(value)}{interval}.",
        )


class Verdict(list[str]):
    """An audit's sentences: its findings, worst first, and then whether each requirement holds.

    A gap is a finding only if chance cannot explain it, allowing for every pair of groups and every metric.

    Args:
        findings: The gaps that were found.
        remarks: What is said beside them, such as that there are none.
        checks: For each requirement, whether it holds and the sentence that says so.

    Example:
        >>> hired, group = [1] * 60 + [0] * 40, [0] * 50 + [1] * 50
        >>> verdict = ff.audit(hired, kind="decision", group=group, require="delta_sp<0.1").verdict
        >>> len(verdict.findings), verdict.requirements, verdict.passed
        (1, {'delta_sp<0.1': False}, False)
    """

    def __init__(
        self, findings: Sequence[str] = (), remarks: Sequence[str] = (), checks: dict[str, Any] | None = None
    ) -> None:
        super().__init__([*findings, *remarks, *(sentence for _, sentence in (checks or {}).values())])
        self.findings, self.requirements = list(findings), {text: holds for text, (holds, _) in (checks or {}).items()}

    @property
    def passed(self) -> bool:
        """Whether every requirement holds."""
        return all(self.requirements.values())

    def __str__(self) -> str:
        return "\n".join(self)


def judge(
    sample: Sample, figures: dict[str, Estimate], classes: list[str], requirements: Sequence[Requirement]
) -> Verdict:
    gaps, found = [name for name in _RATES if name in figures], []
    # Each metric is one more chance of a false alarm.
    strict = sample.alpha / (len(gaps) + 1)
    if sample.judged.sum() > 1:
        found = [_gap_finding(sample, name, strict, classes, figures) for name in gaps]
    if "gdif" in figures:
        found.append(_unfairness_finding(sample, strict))
    findings = [sentence for _, sentence in sorted(filter(None, found), reverse=True)[:_MOST_FINDINGS]]
    remarks = []
    if sample.groups is not None and gaps and sample.judged.sum() < 2:
        remarks.append(f"Fewer than two groups have {LEAST_NODES} test nodes, so the gaps cannot be judged.")
    elif not findings and (known := [name for name in gaps if not math.isnan(figures[name].value)]):
        name = max(known, key=lambda name: figures[name].value)
        value, _, high = map(formatted, figures[name])
        remarks.append(
            f"No gap between groups is larger than chance could give. The widest is {METRICS[name].label}, at {value}, "
            f"which could be up to {high}."
        )
    if not math.isnan(ranks := figures.get("geary_c_ranks", Estimate(math.nan)).value):
        remarks.append(f"Similar nodes differ in rank by {ranks:.0%} of what strangers do, by Geary's C.")
    return Verdict(findings, remarks, {each.text: each.check(sample, figures) for each in requirements})


def _surest(sample: Any, strict: Estimate, allowed: Any) -> tuple[int, int, int] | None:
    """The pair of groups and the class whose gap is surely the widest. One is the reference group, if there is one."""
    low = np.where(allowed, np.nan_to_num(strict.low, nan=-1), -1)
    if sample.reference is not None:
        place = np.arange(len(low)) == sample.reference
        against = np.where((place[:, None] | place)[..., None], low, -1)
        low = against if against.max() > 0 else low
    p, q, c = map(int, np.unravel_index(low.argmax(), low.shape))
    return (p, q, c) if low.max() > 0 else None


def _named(sample: Any, place: int) -> str:
    name = sample.groups.names[place]
    return name if isinstance(name, str) else f"group {name}"


def _gap_finding(
    sample: Sample, name: str, alpha: float, classes: list[str], figures: dict[str, Estimate]
) -> tuple[float, str] | None:
    means, (what, low_is_best) = COMPARED[name](sample), _RATES[name]
    enough, strict = means.size >= _LEAST_IN_A_RATE, means.differences(alpha, sample.judged)
    if not (place := _surest(sample, strict, enough[:, None] & enough)):
        return None
    (p, q, c), (gap, low, high) = place, (x[place] for x in means.differences(sample.alpha, sample.judged))
    first, second = means.value[p, c], means.value[q, c]
    if means.error is not None:
        sizes = [formatted(x) for x in (first, second, gap, low, high)]
        severity = low / (abs(second) + means.error[q, c] * means.size[q, c] ** 0.5)
    else:
        sizes = [f"{first:.1%}", f"{second:.1%}", f"{100 * gap:.1f} points", f"{100 * low:.1f}", f"{100 * high:.1f}"]
        # A gap is worse where it multiplies the rate of harm more.
        severity = low / (0.1 + (second if low_is_best else 1 - first))
    what += f" for class {classes[c]}" if means.value.shape[1] > 1 else ""
    sentence = f"{what} is {sizes[0]} for {_named(sample, p)} and {sizes[1]} for {_named(sample, q)}"
    sentence += f": a gap of {sizes[2]} (95% interval {sizes[3]} to {sizes[4]})."
    if name == "delta_sp" and figures.get("impact_ratio", Estimate(1)).value < 0.8:
        sentence += f" Over all groups, the impact ratio is {figures['impact_ratio'].value:.2f}, under four fifths."
    return severity, sentence


def _unfairness_finding(sample: Sample, alpha: float) -> tuple[float, str] | None:
    strict, large = unfairness_ratios(sample, alpha), sample.group_unfairness.size >= LEAST_NODES
    if not (place := _surest(sample, strict, (large[:, None] & large) & (strict.low > math.log(_NOTABLE_RATIO)))):
        return None
    ratio, low, high = (math.exp(x[place]) for x in unfairness_ratios(sample, sample.alpha))
    return 0.1 * math.log(low), (
        f"Scores differ from those of similar nodes {ratio:.2f} times as much for {_named(sample, place[0])} as for "
        f"{_named(sample, place[1])} (95% interval {low:.2f} to {high:.2f})."
    )
