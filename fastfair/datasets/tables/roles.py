"""The columns that are not features: the label, the group and the split."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from fastfair.datasets.splits import MASKS
from fastfair.datasets.tables.cells import MISSING, Categories, Numbers, categories, category_key, loose_key, value_of
from fastfair.datasets.tables.table import Table

MAX_CLASSES, MAX_GROUPS = 1000, 100
FAVOURABLE = (
    "1",
    "true",
    "yes",
    "y",
    "good",
    "positive",
    "approved",
    "accepted",
    "granted",
    "hired",
    "pass",
    "approve",
    "accept",
)
# "none" is a usual class, as in none, mild and severe. "NA" can be a group, as North America is.
_NO_LABEL = set(MISSING) - {"none", "-"}
_NO_GROUP = _NO_LABEL - {"na"}
_SPLITS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2, "testing": 2}


def _values(table: Table, place: int) -> Categories:
    """Of a label or a group, where two spellings of one value would part those who share it."""
    found = categories(table, place)
    numbers = [name for name in found.names if category_key(name) not in MISSING]
    if numbers and max(map(value_of, numbers)) < np.inf:
        found = found.without(MISSING)
    keys = {category_key(name): name for name in found.names}
    for key, name in keys.items():
        if key.endswith(".") and key[:-1] in keys:
            table.fail(f"column {table.columns[place]!r} holds both {keys[key[:-1]]!r} and {name!r}. Spell them alike.")
    return found


def _without(found: Categories, keys: Collection[str], what: str, notes: list[str]) -> Categories:
    for code, name in enumerate(found.names):
        if category_key(name) in keys:
            notes.append(f"{name!r} is taken to mean {what} in {int((found.codes == code).sum()):,} rows.")
    return found.without(keys)


def known_labels(table: Table, name: str, unlabelled: list[str] | None, notes: list[str]) -> Categories:
    found = _values(table, table.place_of(name))
    if unlabelled is not None:
        return found.without(set(map(category_key, unlabelled)))
    found = _without(found, _NO_LABEL, "no label", notes)
    values = sorted(map(value_of, found.names))
    if len(values) > 2 and values[0] < 0 <= values[1]:
        table.fail(
            f"the label column {name!r} holds {values[0]:g} beside {values[1]:g} and {values[2]:g}, which may be a "
            f"class or may mean no label. Pass --unlabelled={values[0]:g}, or --unlabelled='' if it is a class."
        )
    return found


def as_model_classes(table: Table, name: str, found: Categories, classes: list[str]) -> Categories:
    """A batch need not hold every class."""
    number, alike = {category_key(known): code for code, known in enumerate(classes)}, set(map(loose_key, classes))
    against_the_rest = classes == [f"not {classes[-1]}", classes[-1]]
    for value in found.names:
        if category_key(value) not in number and (loose_key(value) in alike or not against_the_rest):
            known = ", ".join(map(repr, classes[:12]))
            table.fail(f"the label column {name!r} holds {value!r}, but the model's classes are spelled {known}")
    return Categories(
        np.array([*(number.get(category_key(value), 0) for value in found.names), -1])[found.codes], classes
    )


def classes(table: Table, name: str, found: Categories, positive: str | None) -> Categories:
    """With two classes, or with `positive`, class 1 is the positive one."""
    codes, names = found
    if len(names) < 2:
        table.fail(f"the label column {name!r} has a single class or none ({', '.join(names)}), but two are needed")
    keys = list(map(category_key, names))
    if positive is None and len(names) > 2:
        if len(names) > min(MAX_CLASSES, max(2, len(codes) // 2)):
            table.fail(f"the label column {name!r} has {len(names):,} different values, too many to be classes")
        return Categories(codes, names)
    key = next((word for word in FAVOURABLE if word in keys), keys[-1]) if positive is None else category_key(positive)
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


def column_groups(table: Table, numbers: Numbers, name: str, cuts: list[float], notes: list[str]) -> Categories:
    place = table.place_of(name)
    name = table.columns[place]
    if not cuts:
        found = _values(table, place)
        negative = [category_key(value) for value in found.names if value_of(value) < 0]
        unknown = negative if len(negative) == 1 and len(found.names) > 2 else []
        found = _without(found, {*_NO_GROUP, *unknown}, f"an unknown {name}", notes)
        if "na" in map(category_key, found.names):
            notes.append(f"'NA' is taken to be a group of {name}. If it means unknown, leave those cells empty.")
        if len(found.names) > MAX_GROUPS:
            table.fail(
                f"the group column {name!r} has {len(found.names):,} values, but the limit is {MAX_GROUPS}. "
                f"To cut numbers into ranges, pass --group {name}:CUT,CUT"
            )
        return Categories(
            found.codes, [f"{name} = {value}" if value.lstrip("-")[:1].isdigit() else value for value in found.names]
        )
    values = numbers.read(place)
    between = [f"{low:g} ≤ {name} < {high:g}" for low, high in pairwise(cuts)]
    codes = np.where(np.isnan(values), -1, np.digitize(values, cuts))
    return Categories(codes, [f"{name} < {cuts[0]:g}", *between, f"{name} ≥ {cuts[-1]:g}"])


def intersect(table: Table, parts: list[Categories], spec: str, least: int) -> Categories:
    """A group for each combination that occurs. A node that is unknown in any part is unknown."""
    shape, known = [len(part.names) for part in parts], np.all([part.codes >= 0 for part in parts], 0)
    codes, names = np.full(len(known), -1), []
    if known.any():
        cells, codes[known] = np.unique(
            np.ravel_multi_index([part.codes[known] for part in parts], shape), return_inverse=True
        )
        for combination in zip(*np.unravel_index(cells, shape), strict=True):
            names.append(" & ".join(part.names[code] for part, code in zip(parts, combination, strict=True)))
    if len(names) < least:
        table.fail(
            f"--group {spec} gives a single group or none ({', '.join(names)}), but fairness compares two or more"
        )
    if len(names) > MAX_GROUPS:
        table.fail(f"--group {spec} gives {len(names):,} groups, but the limit is {MAX_GROUPS}")
    return Categories(codes, names)


def split_masks(table: Table, name: str) -> dict[str, Tensor]:
    place = table.place_of(name)
    codes, names = categories(table, place, loose_key).without(_NO_LABEL)
    for code, value in enumerate(names):
        if loose_key(value) not in _SPLITS:
            table.fail_at(int((codes == code).argmax()), "is not train, val or test", place)
    split = torch.tensor([*(_SPLITS[loose_key(value)] for value in names), -1])[torch.from_numpy(codes)]
    return {mask: split == number for number, mask in enumerate(MASKS)}
