import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from fastfair import ops
from fastfair._runtime import checks
from fastfair.datasets.standard import labelled_nodes, with_labels
from fastfair.metrics import rates
from fastfair.metrics.scores import as_logits, auc, balanced_log_loss, geary_c, ranks
from fastfair.ops.group_totals import group_totals
from fastfair.ops.group_unfairness import count_groups, pairs_by_group
from fastfair.ops.inputs import check_similarity
from fastfair.report import cautions
from fastfair.report.evidence import Individuals
from fastfair.report.report import Report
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
    logits = as_logits(scores, data.num_nodes, checks.one_of("kind", kind, ("logit", "probability")))
    sim = Recipe().build(data) if sim is None else sim
    check_similarity(sim, data.num_nodes)
    nodes = _measured_nodes(data, mask)
    report = audit_decisions(logits[nodes], data, nodes, _decide(logits[nodes], kind, threshold))
    _add_individual_fairness(report, logits.to(sim.device), sim, data.group.to(sim.device))
    report.individuals = Individuals(
        logits.to(sim.device), sim, data.group.to(sim.device), getattr(data, "node_names", None)
    )
    report.notes += cautions.about_leaks(data)
    if kind == "logit" and logits.dim() == 1 and 0 <= logits.min() < logits.max() <= 1:
        report.notes.append('Every score is between 0 and 1. If they are probabilities, pass kind="probability".')
    return report


def audit_decisions(logits: Tensor, data: Data, nodes: Tensor, predicted: Tensor | None = None) -> Report:
    """The metrics that need no S, from the logits of these nodes."""
    classes, y, num_groups = 2 if logits.dim() == 1 else logits.shape[1], data.y[nodes], count_groups(data.group)
    if y.max() >= classes:
        raise ValueError(f"the scores are for {classes} classes, but data.y holds the label {int(y.max())}")
    predicted = _decide(logits, "logit", None) if predicted is None else predicted
    counts = rates.confusion(y.numpy(), predicted.numpy(), data.group[nodes].numpy(), num_groups, classes)
    metrics = {key: float(value) for key, value in rates.overall_rates(counts).items()}
    metrics |= {"auc": auc(logits, y), "log_loss": balanced_log_loss(logits, y)}
    by_group = pd.DataFrame(
        {
            "nodes": torch.bincount(data.group + 1, minlength=1 + num_groups)[1:].numpy(),
            "test_nodes": counts[1:].sum((1, 2)),
            **rates.group_rates(counts),
        },
        index=pd.Index(data.group_names[:num_groups] if "group_names" in data else range(num_groups), name="group"),
    )
    names = getattr(data, "class_names", [str(label) for label in range(classes)])[:classes]
    notes = [*cautions.about_decisions(counts, by_group), *getattr(data, "notes", [])]
    return Report(metrics, dict.fromkeys(metrics, 0.0), by_group, counts, names, notes)


def _add_individual_fairness(report: Report, logits: Tensor, sim: Similarity, group: Tensor) -> None:
    num_groups = len(report.by_group)
    sums = group_totals(logits, sim, group, num_groups)
    unfairness = (sums[1:] / pairs_by_group(sim, group, num_groups)).cpu()
    known = unfairness[~unfairness.isnan()]
    report.by_group["unfairness"] = unfairness.numpy()
    report.metrics |= {
        "individual_unfairness": float(sums.sum()) / 2,
        "geary_c": geary_c(logits, sim),
        "geary_c_ranks": geary_c(ranks(logits), sim),
        "gdif": float(ops.gdif(known)) if len(known) > 1 else math.nan,
    }
    report.std = dict.fromkeys(report.metrics, 0.0)
    if math.isnan(report.metrics["geary_c"]):
        cause = "The scores are constant" if (logits == logits[:1]).all() else "No node is similar to another"
        report.notes.append(f"{cause}, so there is no Geary's C.")
    for name in report.by_group.index[unfairness.isnan().numpy()]:
        report.notes.append(f"Group {name} has no pairs in S, so GDIF leaves it out.")


def _measured_nodes(data: Data, mask: Any) -> Tensor:
    if mask is None:
        return labelled_nodes(data, "test_mask")
    nodes = checks.node_numbers("mask", mask, data.num_nodes).cpu()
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
