"""Columns to features, by an encoding that JSON can hold and that a saved model applies to new data."""

from collections.abc import Collection
from typing import Any

import numpy as np

from fastfair.datasets.tables.cells import Numbers, categories, loose_key, text_key
from fastfair.datasets.tables.table import Table
from fastfair.nn.scaling import only_rounding

#: A text column gets a feature for each of its most common values, up to this many.
MOST_CATEGORIES = 50
MAX_FEATURE_CELLS = 4 * 10**9

Column = dict[str, Any]


def learn(table: Table, numbers: Numbers, places: list[int], text: Collection[int], notes: list[str]) -> list[Column]:
    columns: list[Column] = []
    for place in places:
        name = table.columns[place]
        if not name:
            notes.append(f"Column {place + 1} has no name, so it is not a feature.")
        elif place not in text and numbers.is_numeric(place):
            values = _numbers(numbers, place)
            if np.isnan(values).all():
                notes.append(f"Column {name!r} is empty, so it is not a feature.")
            else:
                columns.append({"name": name, "mean": float(np.nanmean(values)), "scale": _scale(values)})
        else:
            codes, names = categories(table, place, text_key)
            if len(names) > max(MOST_CATEGORIES, len(codes) // 2):
                notes.append(f"Column {name!r} is text that differs in most rows, so it is not a feature.")
                continue
            if len(names) > MOST_CATEGORIES:
                notes.append(
                    f"Column {name!r} has {len(names):,} values. Its {MOST_CATEGORIES} commonest are features."
                )
            common = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:MOST_CATEGORIES]
            columns.append({"name": name, "categories": [names[code] for code in sorted(common)]})
    return columns


def feature_names(columns: list[Column]) -> list[str]:
    return [
        name
        for column in columns
        for name in (
            [f"{column['name']} = {value}" for value in column["categories"]]
            if "categories" in column
            else [column["name"]]
        )
    ]


def encode(table: Table, numbers: Numbers, columns: list[Column], notes: list[str], new: bool) -> np.ndarray:
    shape = len(table), len(feature_names(columns))
    if shape[0] * shape[1] > MAX_FEATURE_CELLS:
        table.fail(f"it gives {shape[0]:,} × {shape[1]:,} features, but the limit is {MAX_FEATURE_CELLS:,} in all")
    x, at = np.zeros(shape, np.float32), 0
    for column in columns:
        name, place = column["name"], table.place_of(column["name"])
        if "categories" in column:
            codes, names = categories(table, place, text_key)
            known, alike = (
                {key(value): at + offset for offset, value in enumerate(column["categories"])}
                for key in (text_key, loose_key)
            )
            # pandas writes 1 as 1.0 in a batch that has an empty cell.
            found = [known.get(text_key(value), alike.get(loose_key(value), -1) if new else -1) for value in names]
            feature = np.array([*found, -1])[codes]
            x[feature >= 0, feature[feature >= 0]] = 1
            if new and (unseen := int(((feature < 0) & (codes >= 0)).sum())):
                notes.append(f"Column {name!r} has values that the model does not know in {unseen:,} rows.")
            at += len(column["categories"])
        else:
            values = (_numbers(numbers, place) - column["mean"]) / (column["scale"] or np.inf)
            if missing := int(np.isnan(values).sum()):
                notes.append(f"Column {name!r} has no value in {missing:,} rows, which get its mean.")
            x[:, at] = np.nan_to_num(values)
            at += 1
    return x


def _numbers(numbers: Numbers, place: int) -> np.ndarray:
    return numbers.read(place, ". For a column that is not numbers, pass --text or --ignore")


def _scale(values: np.ndarray) -> float:
    """The deviation, or 0 for a column that varies only by rounding. Nothing can be learned of such a column."""
    low, high = np.nanmin(values), np.nanmax(values)
    # A few fractions that agree in float32 have been through it. Many, or whole numbers, are data such as times.
    narrow = only_rounding(low, high, float(np.finfo(np.float32).eps))
    through_float32 = narrow and high % 1 and len(np.unique(values)) <= 4
    return 0.0 if through_float32 or only_rounding(low, high, float(np.finfo(float).eps)) else float(np.nanstd(values))
