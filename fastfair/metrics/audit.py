import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from fastfair import _checks, ops
from fastfair.datasets.standard import labelled_nodes, with_labels
from fastfair.metrics import rates
from fastfair.metrics.report import METRICS, Report
from fastfair.metrics.scores import as_logits, auc, balanced_log_loss, geary_c, ranks
from fastfair.ops.group_totals import group_totals
from fastfair.ops.group_unfairness import count_groups, pairs_by_group
from fastfair.ops.inputs import check_similarity
from fastfair.similarity import Recipe, Similarity


def audit(
    scores: Any,
    data: Any,
    sim: Similarity | None = None,
    kind: str = "logit",
    threshold: float | None = None,
    mask: Any = None,
) -> Report:
    """Measures any model's scores, [N] for two classes or [N, C], which are "logit" or "probability" in `kind`.

    Accuracy, AUC, log loss and the gaps are measured on the test nodes, or on `mask`. IF, U and Geary's C are
    measured on all nodes' logits, with the cosine similarity of the graph unless `sim` is given. A node is
    predicted positive when its score is above `threshold`, which is in the scores' units and defaults to even odds.
    """
    data = with_labels(data)
    logits = as_logits(scores, data.num_nodes, _checks.one_of("kind", kind, ("logit", "probability")))
    sim = Recipe().build(data) if sim is None else sim
    check_similarity(sim, data.num_nodes)
    nodes, num_groups = _measured_nodes(data, mask), count_groups(data.group)
    classes, y = 2 if logits.dim() == 1 else logits.shape[1], data.y[nodes]
    if y.max() >= classes:
        raise ValueError(
            f"scores has shape {list(logits.shape)}, for {classes} classes, but data.y holds {int(y.max())}"
        )

    predicted = _decide(logits[nodes], kind, threshold)
    counts = rates.confusion(y.numpy(), predicted.numpy(), data.group[nodes].numpy(), num_groups, classes)
    group = data.group.to(sim.device)
    sums = group_totals(logits.to(sim.device), sim, group, num_groups)
    unfairness = (sums[1:] / pairs_by_group(sim, group, num_groups)).cpu()
    known = unfairness[~unfairness.isnan()]
    measured = {key: float(value) for key, value in rates.overall_rates(counts).items()} | {
        "auc": auc(logits[nodes], y),
        "log_loss": balanced_log_loss(logits[nodes], y),
        "individual_unfairness": float(sums.sum()) / 2,
        "geary_c": geary_c(logits, sim),
        "geary_c_ranks": geary_c(ranks(logits), sim),
        "gdif": float(ops.gdif(known)) if len(known) > 1 else math.nan,
    }
    by_group = pd.DataFrame(
        {
            "nodes": torch.bincount(data.group + 1, minlength=1 + num_groups)[1:].numpy(),
            "test_nodes": counts[1:].sum((1, 2)),
            **rates.group_rates(counts),
            "unfairness": unfairness.numpy(),
        },
        index=pd.Index(data.group_names[:num_groups] if "group_names" in data else range(num_groups), name="group"),
    )
    metrics = {key: measured[key] for key in METRICS}
    return Report(metrics, dict.fromkeys(metrics, 0.0), by_group, _notes(logits, kind, counts, by_group, metrics))


def _measured_nodes(data: Data, mask: Any) -> Tensor:
    if mask is None:
        return labelled_nodes(data, "test_mask")
    nodes = _checks.node_numbers("mask", mask, data.num_nodes).cpu()
    nodes = nodes[data.y[nodes] >= 0]
    if not len(nodes):
        raise ValueError("mask selects no labelled node")
    return nodes


def _decide(logits: Tensor, kind: str, threshold: float | None) -> Tensor:
    if threshold is None:
        return logits.argmax(1) if logits.dim() == 2 else (logits > 0).long()
    if logits.dim() == 2:
        raise ValueError(f"threshold applies to two classes, but scores has {logits.shape[1]}")
    if not (0 <= threshold <= 1 if kind == "probability" else math.isfinite(threshold)):
        raise ValueError(f"threshold must be a {kind}, as the scores are, but is {threshold}")
    return (logits > as_logits(np.array([threshold]), 1, kind)).long()


def _notes(logits: Tensor, kind: str, counts: np.ndarray, by_group: pd.DataFrame, metrics: dict) -> list[str]:
    notes = []
    if (logits == logits[:1]).all():
        notes.append("The scores are constant, so they have no Geary's C.")
    elif math.isnan(metrics["geary_c"]):
        notes.append("No node is similar to another, so there is no Geary's C.")
    elif kind == "logit" and logits.dim() == 1 and logits.min() >= 0 and logits.max() <= 1:
        notes.append('Every score is between 0 and 1. If they are probabilities, pass kind="probability".')
    if np.count_nonzero(counts.sum((0, 1))) == 1:
        notes.append("The model predicts a single class, so its small gaps mean nothing.")
    for name in by_group.index[by_group["unfairness"].isna()]:
        notes.append(f"Group {name} has no pairs in S, so GDIF leaves it out.")
    for name in by_group.index[by_group["test_nodes"] == 0]:
        notes.append(f"Group {name} has no test nodes, so the gaps leave it out.")
    return notes
