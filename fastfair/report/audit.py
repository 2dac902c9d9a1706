import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastfair import __version__
from fastfair._runtime import checks, devices
from fastfair.datasets import standard
from fastfair.datasets.fields import KINDS, Fields
from fastfair.datasets.splits import MASKS, random_split
from fastfair.groups import Groups
from fastfair.metrics.sample import Sample
from fastfair.metrics.scores import as_logits, centred
from fastfair.ops.inputs import check_similarity
from fastfair.report import cautions, traps
from fastfair.report.report import Report
from fastfair.report.verdict import Requirement
from fastfair.similarity import Recipe, Similarity


def audit(
    scores: Any,
    data: Any = None,
    sim: Similarity | None = None,
    kind: str = "logit",
    threshold: float | None = None,
    mask: Any = None,
    *,
    higher_is: str = "better",
    reference: Any = None,
    sample_weight: Any = None,
    require: str | Sequence[str] = (),
    y: Any = None,
    group: Any = None,
    x: Any = None,
    positive: Any = None,
) -> Report:
    """Measures how accurate and how fair any model's output is. It gives the metrics that its input allows.

    Args:
        scores: `[N]`, or `[N, C]` with one for each class. Higher scores stand for class 1.
        data: A PyG `Data`, with `group` or `sens`. Its labels, masks, features and edges may each be missing.
        sim: S. It defaults to the cosine of the graph, or for features with no edges, of their nearest neighbours.
        kind: "logit", "probability", "rank" (deciles or points), "decision", "value" (regression) or "embedding".
        threshold: A score above it is decided positive, and one equal to it is not. For logits and probabilities
            it defaults to even odds.
        mask: The nodes to measure, in place of the test nodes. Individual fairness is measured on all nodes.
        higher_is: "better", or "worse" for a risk score, where class 1 is the outcome that people do not want.
        reference: The group that the others are compared with, by code or by name.
        sample_weight: `[N]` weights, for all but individual fairness.
        require: Conditions such as "impact_ratio>=0.8", which `report.verdict` checks.
        y: The labels, in place of `data.y`.
        group: The groups, in place of `data.group`, in any form that `Groups.of` reads.
        x: The features, in place of `data.x`.
        positive: The label of class 1, where `y` or the decisions are text.

    Example:
        >>> report = ff.audit([1, 0, 1, 1], kind="decision", group=["F", "F", "M", "M"])
        >>> report.metrics["impact_ratio"]
        0.5
    """
    kind, worse = (
        checks.one_of("kind", kind, KINDS),
        checks.one_of("higher_is", higher_is, ("better", "worse")) == "worse",
    )
    requirements = [Requirement.parse(text) for text in ([require] if isinstance(require, str) else require)]
    given = (
        checks.as_tensor("scores", _as_classes("scores", scores, positive) if kind == "decision" else scores)
        .detach()
        .cpu()
    )
    data = _gathered(data, len(given), link_rows=sim is None, y=_as_classes("y", y, positive), group=group, x=x)
    if positive is not None and "class_names" not in data:
        data.class_names = [f"not {positive}", str(positive)]
    checks.shaped("scores", given, (data.num_nodes,), (data.num_nodes, "C"))
    checks.finite("scores", given)
    data.y = None if data.y is None or kind == "embedding" else standard.labels(data.y, data.num_nodes, kind == "value")
    groups = standard.required(standard.find_groups(data))
    if sim is not None:
        check_similarity(sim, data.num_nodes)
    with torch.no_grad(), devices.full_precision(sim.device if sim else torch.device("cpu")):
        nodes = _measured_nodes(data, mask)
        sample = sample_of(given.squeeze(1) if given.dim() == 2 else given, kind, threshold, data.y, groups, nodes)
        sample.sim = sim or (None if data.edge_index is None else Recipe().build(data))
        sample.favourable, sample.reference = int(not worse), _place_of(reference, groups)
        if sample_weight is not None:
            sample.weight = _weights(sample_weight, data.num_nodes)[nodes]
        report = Report.of(sample, data.get("class_names"), data.get("node_names"), requirements)
    report.notes = [
        *cautions.about_scores(sample, report.metrics, kind),
        *cautions.about_splits(data, nodes, chosen=mask is not None),
        *traps.about_features(data, groups),
        *report.notes,
        *data.get("notes", ()),
    ]
    if threshold is None and kind in KINDS[:2] and sample.binary:
        threshold = 0.5 if kind == "probability" else 0.0
    settings = {"kind": kind, "threshold": threshold, "higher_is": higher_is, "weighted": sample_weight is not None}
    settings["reference"] = None if sample.reference is None else groups.names[sample.reference]
    rows = {"all": data.num_nodes, "measured": len(nodes), "of unknown group": int((groups.index[nodes] < 0).sum())}
    report.provenance = {"version": __version__, "settings": settings, "rows": rows, "inputs": data.get("inputs", [])}
    return report


def sample_of(
    given: Tensor, kind: str, threshold: float | None, y: Tensor | None, groups: Groups | None, nodes: Tensor
) -> Sample:
    """From all nodes' scores, in the dtype that they came in."""
    scores, y = given.double(), None if y is None else y[nodes]
    sample = Sample(groups, nodes, torch.ones(len(nodes), dtype=torch.float64), scores=scores)
    if given.dim() == 2 and kind in ("rank", "decision", "value"):
        raise ValueError(f'kind="{kind}" takes one score for each node, but scores has shape {list(given.shape)}')
    if kind in ("logit", "probability"):
        sample.scores = logits = as_logits(scores, kind)
        sample.logits, sample.num_classes = logits[nodes], 2 if logits.dim() == 1 else logits.shape[1]
        if logits.dim() == 2:
            sample.ranking = scores[nodes] if kind == "probability" else sample.logits.log_softmax(1)
            sample.decisions = sample.logits.argmax(1)
        else:
            given = given if given.dim() == 1 else given[:, 1] if kind == "probability" else logits
            sample.ranking = sample.logits
            threshold = (0.5 if kind == "probability" else 0.0) if threshold is None else threshold
    elif kind == "decision":
        checks.require(
            "scores", scores, (scores % 1 == 0) & (scores >= 0) & (scores < 2**16), "a decision must be a class from 0"
        )
        sample.decisions, sample.num_classes = (
            scores.long()[nodes],
            max(2, int(scores.max()) + 1, 0 if y is None else int(y.max()) + 1),
        )
        sample.scores = scores if sample.binary else centred(torch.nn.functional.one_hot(scores.long()).double())
    elif kind == "rank":
        sample.ranking = scores[nodes]
    elif kind == "value":
        sample.values, sample.targets, y = scores[nodes], y, None
    if threshold is not None:
        if given.dim() == 2 or kind in ("decision", "embedding"):
            raise ValueError(
                f"threshold applies to one score for two classes, not to a {kind} of shape {list(given.shape)}"
            )
        if not (0 <= threshold <= 1 if kind == "probability" else math.isfinite(threshold)):
            raise ValueError(f"threshold must be a {kind}, as the scores are, but is {threshold}")
        sample.decisions = _above(given[nodes], threshold).long()
    if y is not None and y.max() >= sample.num_classes:
        raise ValueError(f"the scores are for {sample.num_classes} classes, but data.y holds the label {int(y.max())}")
    sample.labels = y
    return sample


def _above(scores: Tensor, threshold: float) -> Tensor:
    """A score that is the threshold once both are rounded is a tie, whichever dtype it has passed through."""
    if not scores.is_floating_point():
        return scores.double() > threshold
    fits_float32 = float(str(np.float32(min(abs(threshold), 1e38)))) == abs(threshold)
    dtype = torch.float32 if scores.dtype == torch.float64 and fits_float32 else scores.dtype
    tie = scores.to(dtype) == torch.tensor(threshold, dtype=torch.float64).to(dtype)
    return (scores.double() > threshold) & ~tie


def _as_classes(name: str, values: Any, positive: Any) -> Any:
    if values is None or (
        positive is None and (isinstance(values, Tensor) or np.asarray(values).dtype.kind not in "OU")
    ):
        return values
    import pandas as pd

    column = pd.Series(np.asarray(values).ravel()).infer_objects()
    if positive is not None and (column == positive).any():
        return (column == positive).astype(int).where(column.notna(), -1).to_numpy()
    if not pd.api.types.is_numeric_dtype(column):
        raise ValueError(f"{name} holds {column.dropna().unique()[:5].tolist()}, so name one of those as positive=")
    return column.to_numpy(float, na_value=np.nan)


def _gathered(data: Any, count: int, link_rows: bool, **arrays: Any) -> Fields:
    fields = Fields(num_nodes=count) if data is None else standard.unwrapped(data)
    if arrays["group"] is not None:
        fields.group_names = None
    if hasattr(arrays["x"], "columns"):
        fields.feature_names, arrays["x"] = list(arrays["x"].columns), arrays["x"].to_numpy(float)
    fields.update({name: value for name, value in arrays.items() if value is not None})
    if fields.x is None and fields.y is None:
        fields.setdefault("num_nodes", count)
    return standard.as_data(fields, link_rows)


def _measured_nodes(data: Fields, mask: Any) -> Tensor:
    labelled = torch.ones(data.num_nodes, dtype=torch.bool) if data.y is None else standard.is_labelled(data.y)
    name = "data.test_mask" if mask is None else "mask"
    if mask is None and any(split in data for split in MASKS):
        mask = data.get("test_mask", [])
    elif mask is None:
        # On a graph, a fit draws this same split.
        drawn = data.y is not None and data.edge_index is not None and not standard.is_table(data)
        mask = random_split(labelled, seed=0)["test_mask"] if drawn else labelled
    nodes = checks.node_numbers(name, mask, data.num_nodes).cpu()
    if not len(nodes := nodes[labelled[nodes]]):
        raise ValueError(f"{name} selects no labelled node")
    return nodes


def _weights(weight: Any, count: int) -> Tensor:
    weight = checks.as_tensor("sample_weight", weight).detach().cpu().double()
    checks.shaped("sample_weight", weight, (count,))
    checks.require("sample_weight", weight, weight.isfinite() & (weight >= 0), "it must be finite and not negative")
    if not weight.any():
        raise ValueError("sample_weight is 0 for every node")
    return weight / weight.max()


def _place_of(reference: Any, groups: Groups) -> int | None:
    if reference is None:
        return None
    wanted = str(reference).casefold()
    for known in (groups.names, [str(name).rpartition(" = ")[2] for name in groups.names], groups.codes):
        if wanted in (spelled := [str(name).casefold() for name in known]):
            return spelled.index(wanted)
    raise ValueError(f"reference is {reference!r}, but the groups are {', '.join(map(repr, groups.names))}")
