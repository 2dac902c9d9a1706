"""Signs that a report's figures may not mean what they seem to."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastfair._runtime import checks
from fastfair.datasets.fields import Fields
from fastfair.metrics.sample import LEAST_NODES, Sample

_UNDEFINED = {
    "true_positive_rate": "no true positives",
    "false_positive_rate": "no true negatives",
    "precision": "no positive decisions",
}


def listed(names: Sequence[Any], most: int = 6) -> str:
    shown = [str(name) for name in names[:most]] + ([f"{len(names) - most} more"] if len(names) > most else [])
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def about_scores(sample: Sample, metrics: dict[str, float], kind: str) -> list[str]:
    notes, scores = [], sample.scores
    assert scores is not None
    if metrics.get("auc", 1) < 0.5:
        notes.append(
            f"AUC is {metrics['auc']:.3f}, below chance. Higher scores must stand for the positive label, so check "
            "which that is, or negate them."
        )
    if kind == "logit" and scores.dim() == 1 and 0 <= scores.min() < scores.max() <= 1:
        notes.append('Every score is between 0 and 1. If they are probabilities, pass kind="probability".')
    if kind == "rank" and sample.decisions is None:
        notes.append("Ranks make no decisions without a threshold, so there are no rates. Pass one to get them.")
    if math.isnan(metrics.get("geary_c", 0)):
        cause = "The scores are constant" if (scores == scores[:1]).all() else "No node is similar to another"
        notes.append(f"{cause}, so there is no Geary's C.")
    return notes


def about_splits(data: Fields, nodes: Tensor, chosen: bool) -> list[str]:
    if data.y is None or "train_mask" not in data:
        return []
    trained = int(torch.isin(nodes, checks.node_numbers("data.train_mask", data.train_mask, data.num_nodes)).sum())
    which = "measured" if chosen else "test"
    return (
        [f"{trained:,} of the {len(nodes):,} {which} nodes were trained on, which flatters the model."]
        if trained
        else []
    )


def about_groups(sample: Sample, by_group: Any) -> list[str]:
    notes = []
    if sample.decisions is not None and len(sample.decisions.unique()) == 1:
        notes.append("The model predicts a single class, so its small gaps mean nothing.")
    if sample.groups is None:
        return [*notes, "The data has no groups, so there are no gaps."]
    names = np.array(sample.groups.names, object)
    if small := [f"{name} ({size})" for name, size in zip(names, sample.sizes, strict=True) if size < LEAST_NODES]:
        effect = "They set none of the gaps" if sample.judged.sum() > 1 else "The gaps are therefore no evidence"
        notes.append(
            f"Some groups are too small to judge, with under {LEAST_NODES} test nodes: {listed(small)}. {effect}."
        )
    for key, lack in _UNDEFINED.items():
        if key in by_group and len(some := names[by_group[key].isna().to_numpy() & (sample.sizes > 0)]):
            notes.append(
                f"The {key.replace('_', ' ')} is undefined for group {listed(some)}, "
                f"with {lack}. Its gap leaves that out."
            )
    if sample.num_classes > 2 and sample.labels is not None and sample.decisions is not None:
        recall = sample.rate("recall").value[sample.compared]
        if len(some := names[sample.compared][(np.isnan(recall) & ~np.isnan(recall).all(0)).any(1)]):
            notes.append(f"Group {listed(some)} lacks a class, so its true positive rate for that class is undefined.")
    if "unfairness" in by_group and len(some := names[by_group["unfairness"].isna().to_numpy()]):
        notes.append(f"Group {listed(some)} has no pairs in S, so GDIF leaves it out.")
    return notes


def merged_notes(reports: dict[str, Any]) -> list[str]:
    """Each note once, with the names of the reports that have it unless they all do."""
    owners: dict[str, list[str]] = {}
    for name, report in reversed(reports.items()):
        for note in report.notes:
            owners.setdefault(note, []).append(name)
    return [note if len(names) == len(reports) else f"{', '.join(names)}: {note}" for note, names in owners.items()]
