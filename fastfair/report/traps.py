"""Features that should not be there: one that gives the label away, one that gives the group away, or an id."""

import re

import torch
from torch import Tensor

from fastfair.datasets.fields import Fields
from fastfair.groups import Groups
from fastfair.report.cautions import listed

#: The balanced accuracy at which one column is taken to give away the label, or a group.
LEAK, PROXY = 0.95, 0.78
_BINS, _LEAST_MEMBERS, _MOST_CELLS = 64, 30, 2 * 10**6


def about_features(data: Fields, groups: Groups | None) -> list[str]:
    if data.x is None or not data.x.shape[1]:
        return []
    count = max(1000, min(5000, _MOST_CELLS // data.x.shape[1]))
    rows = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(0))
    notes = []
    if data.y is not None and not data.y.is_floating_point():
        notes += [
            f"Feature {name!r} all but equals the label: alone it gives away {share:.0%} of them. If it is not known "
            "before the decision, leave it out."
            for name, share in _telling(data, data.y, rows[data.y[rows] >= 0][:count], LEAK, each=False)[:3]
        ]
    if groups and (proxies := _telling(data, groups.index, rows[groups.index[rows] >= 0][:count], PROXY, each=True)):
        shares = listed([f"{name!r} ({share:.0%})" for name, share in proxies], 4)
        notes.append(
            f"A model can tell the group from a proxy. The balanced accuracy from one feature alone is: {shares}."
        )
    if ids := [
        repr(name) for place, name in enumerate(data.get("feature_names", ())) if _is_id(name, data.x[:, place])
    ]:
        notes.append(f"Feature {listed(ids)} looks like an id. Pass it as --id, or leave it out with --ignore.")
    return notes


def _is_id(name: str, column: Tensor) -> bool:
    """A number that differs in every row, and either counts the rows or is named as an id is."""
    steps = column[:2000].diff()
    counts = len(steps) >= _LEAST_MEMBERS and bool((steps > 0).all() or (steps < 0).all())
    named = re.search(r"(?i)(^|[\W_])(id|no|nr|key|index|number)$|(?-i:[a-z](Id|ID|No|Number))$", str(name))
    return counts or (bool(named) and len(column.unique()) > max(0.95 * len(column), _LEAST_MEMBERS))


def _binned(data: Fields, rows: Tensor) -> tuple[list[object], Tensor]:
    """The columns' names, and their bins: [columns, rows]. A category is one bin."""
    x = data.x[rows].T.contiguous()
    edges = x.sort().values[:, torch.linspace(0, len(rows) - 1, _BINS + 1)[1:-1].long()].contiguous()
    bins, plan = torch.searchsorted(edges, x), (data.get("encoding") or {}).get("columns")
    widths = [len(column.get("categories", [0])) for column in plan or ()]
    if not plan or sum(widths) != len(x):
        return list(data.get("feature_names", range(len(x)))), bins
    ordered = ["categories" not in column for column in plan]
    parts = zip(ordered, bins.split(widths), x.split(widths), strict=True)
    merged = [own[0] if number else hot.argmax(0).where(hot.any(0), _BINS - 1) for number, own, hot in parts]
    return [column["name"] for column in plan], torch.stack(merged)


def _telling(data: Fields, target: Tensor, rows: Tensor, least: float, each: bool) -> list[tuple[object, float]]:
    """The columns from which the target can be told, best first: on average over its values, or for any one of them.

    A rule is fitted on half of the rows and scored on the others, so that chance raises no alarm.
    """
    _, y, sizes = target[rows].unique(return_inverse=True, return_counts=True)
    if len(sizes) < 2 or not len(
        common := sizes.argsort(descending=True)[: min(int((sizes >= _LEAST_MEMBERS).sum()), 10)]
    ):
        return []
    (names, bins), halves = _binned(data, rows), torch.arange(len(rows)) % 2
    scores = []
    for value in common:
        cells = (bins * 2 + halves) * 2 + (y == value)
        counts = torch.zeros(len(bins), _BINS * 4).scatter_add_(1, cells, torch.ones(cells.shape)).view(-1, _BINS, 2, 2)
        lean = (counts / counts.sum(1, keepdim=True).clamp_min(1)).diff()[..., 0]
        score = 0.5 + (lean * lean.flip(2).sign()).sum(1).mean(1) / 4
        # One cut can do better than many bins, each of which sees few rows.
        below = lean.cumsum(1)
        cut = below.abs().argmax(1, keepdim=True).flip(2)
        by_cut = 0.5 + (below.gather(1, cut) * below.flip(2).gather(1, cut).sign()).mean((1, 2)) / 2
        noise = each * 0.5 / min(sizes[value], len(rows) - sizes[value]) ** 0.5
        scores.append(torch.stack([(best := score.maximum(by_cut)), best - noise]))
    share, sure = torch.stack(scores).amax(0) if each else torch.stack(scores).mean(0)
    return [
        (names[place], float(share[place])) for place in share.argsort(descending=True).tolist() if sure[place] >= least
    ]
