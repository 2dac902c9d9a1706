"""The columns that are not features: the label, the group and the split."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from fastfair.datasets.splits import MASKS
from fastfair.datasets.tables.cells import Categories, Numbers, categories, category_key
from fastfair.datasets.tables.table import Table

MAX_CLASSES, MAX_GROUPS = 1000, 100
_FAVOURABLE = ("1", "true", "yes", "y", "good", "positive", "approved", "accepted", "granted", "hired", "pass")
_SPLITS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2, "testing": 2}


def labels(table: Table, name: str, positive: str | None) -> Categories:
    """With two classes, or with `positive`, class 1 is the favourable one."""
    codes, names = categories(table, table.place_of(name))
    if len(names) < 2:
        table.fail(f"the label column {name!r} has a single class or none ({', '.join(names)}), but two are needed")
    keys = list(map(category_key, names))
    if positive is None and len(names) > 2:
        if len(names) > min(MAX_CLASSES, max(2, len(codes) // 2)):
            table.fail(f"the label column {name!r} has {len(names):,} different values, too many to be classes")
        return Categories(codes, names)
    key = next((word for word in _FAVOURABLE if word in keys), keys[-1]) if positive is None else category_key(positive)
    if key not in keys:
        table.fail(
            f"--positive is {positive!r}, but the label column {name!r} holds {', '.join(map(repr, names[:12]))}"
        )
    chosen = keys.index(key)
    other = names[1 - chosen] if len(names) == 2 else f"not {names[chosen]}"
    return Categories(np.where(codes < 0, -1, codes == chosen), [other, names[chosen]])


def group_parts(table: Table, specs: list[str]) -> list[tuple[str, list[float]]]:
    """Each column that `--group` names, with its cut points. A column's own name wins over the syntax."""
    parts: list[tuple[str, list[float]]] = []
    for spec in specs:
        name, colon, cuts = spec.rpartition(":")
        if table.has(spec) or not (colon or "," in spec):
            parts.append((spec, []))
        elif not colon:
            parts += [(name.strip(), []) for name in spec.split(",")]
        else:
            try:
                parts.append((name, sorted({float(cut) for cut in cuts.split(",")})))
            except ValueError:
                raise ValueError(f"--group {spec} must be a column and cut points, as in age:25,40") from None
    return parts


def column_groups(table: Table, numbers: Numbers, name: str, cuts: list[float]) -> Categories:
    place = table.place_of(name)
    name = table.columns[place]
    if not cuts:
        found = categories(table, place)
        if len(found.names) > MAX_GROUPS:
            table.fail(
                f"the group column {name!r} has {len(found.names):,} values, but the limit is {MAX_GROUPS}. "
                f"To cut numbers into ranges, pass --group {name}:CUT,CUT"
            )
        return Categories(found.codes, [f"{name} = {value}" if value[0].isdigit() else value for value in found.names])
    values = numbers.read(place)
    between = [f"{low:g} ≤ {name} < {high:g}" for low, high in pairwise(cuts)]
    codes = np.where(np.isnan(values), -1, np.digitize(values, cuts))
    return Categories(codes, [f"{name} < {cuts[0]:g}", *between, f"{name} ≥ {cuts[-1]:g}"])


def intersect(table: Table, parts: list[Categories], spec: str) -> Categories:
    """A group for each combination that occurs. A node that is unknown in any part is unknown."""
    shape, known = [len(part.names) for part in parts], np.all([part.codes >= 0 for part in parts], 0)
    codes, names = np.full(len(known), -1), []
    if known.any():
        cells, codes[known] = np.unique(
            np.ravel_multi_index([part.codes[known] for part in parts], shape), return_inverse=True
        )
        for combination in zip(*np.unravel_index(cells, shape), strict=True):
            names.append(" & ".join(part.names[code] for part, code in zip(parts, combination, strict=True)))
    if len(names) < 2:
        table.fail(
            f"--group {spec} gives a single group or none ({', '.join(names)}), but fairness compares two or more"
        )
    if len(names) > MAX_GROUPS:
        table.fail(f"--group {spec} gives {len(names):,} groups, but the limit is {MAX_GROUPS}")
    return Categories(codes, names)


def split_masks(table: Table, name: str) -> dict[str, Tensor]:
    place = table.place_of(name)
    codes, names = categories(table, place)
    for code, value in enumerate(names):
        if category_key(value) not in _SPLITS:
            table.fail_at(int((codes == code).argmax()), "is not train, val or test", place)
    split = torch.tensor([*(_SPLITS[category_key(value)] for value in names), -1])[torch.from_numpy(codes)]
    return {mask: split == number for number, mask in enumerate(MASKS)}
