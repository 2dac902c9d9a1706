from collections.abc import Mapping
from itertools import product
from typing import Any

import pandas as pd

from fastfair._runtime import devices
from fastfair.condensation.evaluate import evaluate

#: Twenty settings of `evaluate`.
USUAL_MODELS = {
    f"{model}, width {width}, decay {decay:g}": {"model": model, "hidden_channels": width, "weight_decay": decay}
    for model, width, decay in product(("gcn", "sage", "mlp", "appnp", "cheby"), (8, 64), (5e-4, 2e-2))
}


def rank_agreement(
    small: Any,
    data: Any,
    models: Mapping[str, Mapping[str, Any]] = USUAL_MODELS,
    whole: pd.Series | None = None,
    *,
    seeds: int = 2,
    steps: int = 200,
    metric: str = "balanced_accuracy",
    device: devices.Device = None,
) -> tuple[float, pd.DataFrame]:
    """How well a small graph chooses among models: Spearman's ρ between its ranking of them and the whole graph's.

    Args:
        small: A condensed graph.
        data: The real graph.
        models: For each name, arguments of `evaluate`. By default there are twenty.
        whole: The "whole" column of an earlier result, which spares training on the whole graph again.
        seeds: How many times each is trained.
        steps: Of each training.
        metric: What they are ranked by, on the test nodes.
        device: Where to run.

    Returns:
        ρ, and each model's figure when it is trained on the "small" and on the "whole" graph.

    Example:
        >>> data, models = ff.datasets.synthetic(300), {name: {"model": name} for name in ("gcn", "sgc", "mlp")}
        >>> ff.rank_agreement(ff.condense(data, 40, "random"), data, models, steps=10)[1].shape
        (3, 2)
    """

    def figures(graph: Any) -> pd.Series:
        shared: dict[str, Any] = {"seeds": seeds, "steps": steps, "device": device}
        return pd.Series(
            {name: evaluate(graph, data, **shared | dict(own)).metrics[metric] for name, own in models.items()}
        )

    table = pd.DataFrame({"small": figures(small), "whole": figures(None) if whole is None else whole})
    return float(table.corr("spearman").iloc[0, 1]), table
