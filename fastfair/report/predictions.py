"""A score for each node name, as a table."""

import re
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from fastfair.metrics.scores import log_probabilities


def predictions(logits: Tensor, data: Any, class_names: list[str] | None) -> pd.DataFrame:
    """With two classes, `probability` and `logit` are those of the favourable one. With more, each class has both."""
    logits = logits.cpu()
    chances = log_probabilities(logits).exp().numpy()
    classes = class_names or [str(label) for label in range(chances.shape[1])]
    nodes = getattr(data, "node_names", range(len(logits)))
    columns = {"node": nodes, "prediction": np.array(classes, dtype=object)[chances.argmax(1)]}
    if logits.dim() == 1:
        return pd.DataFrame(columns | {"probability": chances[:, 1], "logit": logits.numpy()})
    for kind, values in (("probability", chances), ("logit", logits.numpy())):
        columns |= {f"{kind}:{name}": column for name, column in zip(classes, values.T, strict=True)}
    return pd.DataFrame(columns)


def as_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    return table.assign(**{name: table[name].map(_inert) for name in ("node", "prediction")}).to_csv(index=False)


def _inert(cell: object) -> object:
    runs = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and not re.fullmatch(r"[+-]?\d+(\.\d+)?", cell)
    return f"'{cell}" if runs else cell
