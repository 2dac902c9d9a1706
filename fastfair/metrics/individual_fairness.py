"""How alike similar nodes are treated. These are measured on all nodes, and take no weights."""

import math
from typing import Any

import numpy as np

from fastfair.metrics.estimates import Estimate, Means, widest
from fastfair.metrics.metric import Metric
from fastfair.metrics.sample import LEAST_NODES
from fastfair.metrics.scores import geary_c, ranks
from fastfair.reference.gdif import EPSILON


def unfairness_ratios(sample: Any, alpha: float) -> Estimate:
    """log(U_p / U_q), among the groups that are large enough to judge if there are two."""
    u = sample.group_unfairness
    large = (u.size[:, 0] >= LEAST_NODES) & ~np.isnan(u.value[:, 0])
    logs = Means(np.log(u.value + EPSILON), u.size, u.error / (u.value + EPSILON))
    return logs.differences(alpha, large if large.sum() > 1 else u.size[:, 0] > 0)


def _gdif(sample: Any) -> Estimate:
    value, low, high = unfairness_ratios(sample, sample.alpha)
    pairs = np.triu(~np.isnan(value[..., 0]))
    ends = abs(value), np.fmax(np.fmax(low, -high), 0), np.fmax(high, -low)
    return Estimate(*(float(np.exp(x[pairs]).sum()) for x in ends)) if pairs.any() else Estimate(math.nan)


def _geary_c_ranks(sample: Any) -> float:
    return float(geary_c(ranks(sample.scores).to(sample.sim.device), sample.sim))


Metric(
    "individual_unfairness",
    "IF",
    "½ Σ_ij S_ij ‖z_i − z_j‖²",
    "The total difference between similar nodes' scores; lower is fairer.",
    "lower",
    ("sim",),
    lambda sample: float(sample.node_unfairness.sum()) / 2,
).register()
Metric(
    "geary_c",
    "Geary's C",
    "IF / (W · var z), where W is the sum of S off its diagonal",
    "0 if similar nodes get the same score, and 1 if they are no more alike than strangers.",
    "lower",
    ("sim",),
    lambda sample: float(geary_c(sample.scores, sample.sim, sample.node_unfairness.sum() / 2)),
).register()
Metric(
    "geary_c_ranks",
    "Geary's C of ranks",
    "Geary's C of rank(z)",
    "The same on the scores' ranks, which a few extreme scores cannot sway.",
    "lower",
    ("sim",),
    _geary_c_ranks,
).register()
Metric(
    "gdif",
    "GDIF",
    "Σ_{p<q} max(U_p / U_q, U_q / U_p)",
    "How unequally individual unfairness falls on groups. It is a sum over pairs, so its best is 1 for two groups, "
    "and 15 for six.",
    "lower",
    ("sim", "groups"),
    _gdif,
).register()
Metric(
    "unfairness_ratio",
    "Worst U ratio",
    "max_pq U_p / U_q",
    "The same for the worst pair of groups alone; 1 is equal.",
    "lower",
    ("sim", "groups"),
    lambda sample: Estimate(*map(math.exp, widest(unfairness_ratios(sample, sample.alpha)))),
).register()
Metric(
    "unfairness",
    "Unfairness U",
    "Σ_{i∈p} r_i / m_p",
    "The mean weighted squared difference between a member's score and a similar node's.",
    "lower",
    ("sim", "groups"),
    lambda sample: Estimate(*(x.clip(0) for x in sample.group_unfairness.estimate(sample.alpha))),
    True,
).register()
