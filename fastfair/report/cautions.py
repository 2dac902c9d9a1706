"""Signs that a report's figures may not mean what they seem to."""

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from fastfair.metrics.scores import auc

#: Below this many test nodes, a rate's 95% interval can be wider than ±18 points.
LEAST_TEST_NODES = 30
_LEAK, _SAMPLE = 0.98, 5000


def about_decisions(counts: np.ndarray, by_group: pd.DataFrame) -> list[str]:
    notes = []
    if np.count_nonzero(counts.sum((0, 1))) == 1:
        notes.append("The model predicts a single class, so its small gaps mean nothing.")
    for name, size in by_group["test_nodes"].items():
        if size < LEAST_TEST_NODES:
            left_out = "" if size else ", and the gaps leave it out"
            notes.append(f"Group {name} is too small to judge: it has {size} test nodes{left_out}.")
    return notes


def about_leaks(data: Data) -> list[str]:
    """Features that alone rank two classes with an AUC over 0.98, or whose variance the class explains as fully."""
    nodes = (data.y >= 0).nonzero()[:, 0]
    nodes = nodes[:: 1 + len(nodes) // _SAMPLE]
    if data.x is None or len(nodes) < LEAST_TEST_NODES:
        return []
    x, (_, y, sizes) = data.x[nodes].double(), data.y[nodes].unique(return_inverse=True, return_counts=True)
    x = x - x.mean(0)
    between = (x.new_zeros(len(sizes), x.shape[1]).index_add(0, y, x).square() / sizes[:, None]).sum(0)
    leaking = (between > _LEAK * x.square().sum(0)) & (x != x[0]).any(0)
    if len(sizes) == 2:
        leaking |= torch.tensor([abs(auc(column, y) - 0.5) > _LEAK - 0.5 for column in x.T], dtype=torch.bool)
    names = getattr(data, "feature_names", range(x.shape[1]))
    return [
        f"Feature {names[place]!r} all but equals the label. If it is not known before the decision, leave it out."
        for place in leaking.nonzero()[:5, 0].tolist()
    ]
