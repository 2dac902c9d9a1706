"""A score for each node name, as a table."""

import re
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from fastfair._runtime import checks
from fastfair.metrics.scores import as_logits, decide


def predictions(model: Any, logits: Tensor, data: Any) -> pd.DataFrame:
    """With two classes, `probability` and `logit` are those of the positive one. With more, each class has both."""
    logits, class_names = logits.cpu(), model.class_names
    if model.predicts_values:
        return pd.DataFrame({"node": getattr(data, "node_names", range(len(logits))), "prediction": logits.numpy()})
    chances = model.probabilities(logits).numpy()
    classes = class_names or [str(label) for label in range(chances.shape[1])]
    nodes = getattr(data, "node_names", range(len(logits)))
    columns = {"node": nodes, "prediction": np.array(classes, dtype=object)[decide(logits).numpy()]}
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


def given_logits(data: Any) -> dict[str, Tensor]:
    """The scores that were read with the data, if any, as the argument that `FairClassifier` takes."""
    if "scores" not in data:
        return {}
    kind = checks.one_of("--kind", data.score_kind, ("logit", "probability"))
    # Otherwise the logit of a certain row would depend on the other rows.
    scores = data.scores.clamp(1e-6, 1 - 1e-6) if kind == "probability" else data.scores
    return {"scores": as_logits(scores, kind)}
