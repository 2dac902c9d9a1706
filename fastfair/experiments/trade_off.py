import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fastfair._runtime import checks, devices
from fastfair._runtime.files import PathLike
from fastfair.experiments.presets import classifier, title_of
from fastfair.report import audit
from fastfair.similarity import Similarity
from fastfair.training.loop import Progress

_SHOWN = ("auc", "balanced_accuracy", "log_loss", "geary_c", "geary_c_ranks", "gdif", "delta_sp", "delta_eo")
# The tightest ceiling, as a share of the plain model's C.
_TIGHTEST = 1 / 32


def trade_off(
    data: Any,
    sim: Similarity | None = None,
    points: int = 6,
    *,
    max_gdif: float | None = 1.01,
    baselines: bool = True,
    scores: Any = None,
    dataset: str | None = None,
    backbone: Any = None,
    epochs: int | None = None,
    seed: int = 0,
    device: devices.Device = None,
    progress: Callable[[str], Progress] | None = None,
    checkpoint: PathLike | None = None,
) -> pd.DataFrame:
    """What each kind of fairness costs. Set a report's `trade_off` to the result, and it is drawn.

    The first row is the plain model. Then `FairClassifier`, which decides the same share positive, has a row for each
    ceiling on Geary's C, down to 1/32 of the plain model's, and for half as many ceilings on Δ_SP, down to 0.01.

    Args:
        data: As in `fit`.
        sim: S, by default the cosine of the graph.
        points: How many ceilings on C.
        max_gdif: As in `FairClassifier`.
        baselines: Whether InFoRM and GUIDE get rows too.
        scores: Your own model's logits, as the plain model.
        dataset: The named data set whose presets those two take.
        backbone: For every model.
        epochs: For every model.
        seed: For every model.
        device: Where to train.
        progress: From a model's label, makes its progress callback.
        checkpoint: A folder, from which an interrupted call goes on.

    Example:
        >>> ff.trade_off(ff.datasets.synthetic(300), points=2, baselines=False)["method"].tolist()
        ['Plain model', 'FairClassifier', 'FairClassifier', 'FairClassifier']
    """
    points, shared = (
        checks.whole_number("points", points, 2),
        {"backbone": backbone, "epochs": epochs, "seed": seed, "device": device},
    )

    def fitted(method: str, label: str, own: dict[str, Any], **given: Any) -> Any:
        model = classifier(method, dataset, shared).set_params(**own)
        with warnings.catch_warnings():
            # The row says so instead.
            warnings.filterwarnings("ignore", "FairClassifier did not meet")
            return model.fit(data, sim, progress(label) if progress else None, checkpoint, **given)

    def row(name: str, logits: Any, traces: str | None = None, met: bool = True, **ceilings: float) -> dict[str, Any]:
        metrics = audit(logits, data, sim).metrics
        asked = {"method": name, "traces": traces, "max_geary_c": math.nan, "max_delta_sp": math.nan, "met": met}
        return asked | ceilings | {key: metrics[key] for key in _SHOWN}

    free = {"max_gdif": None, "max_geary_c": 1, "max_delta_sp": 1, "max_delta_eo": 1}
    rows = [row("Plain model", fitted("fair", "Plain model", free, scores=scores).predict_plain(data, sim, scores))]
    if not rows[0]["geary_c"] > 0:
        raise ValueError("the plain model's scores have no Geary's C above 0, so there is no trade-off to trace")
    for method in ("inform", "guide") if baselines else ():
        try:
            rows.append(row(title_of(method), fitted(method, title_of(method), {}).predict(data, sim)))
        except MemoryError as error:
            warnings.warn(f"{title_of(method)} is left out. {error}", stacklevel=2)
    on_c = [
        ("geary_c_ranks", "max_geary_c", x) for x in min(rows[0]["geary_c"], 0.99) * np.geomspace(1, _TIGHTEST, points)
    ]
    on_gap = [
        ("delta_sp", "max_delta_sp", x)
        for x in np.linspace(0.01, max(0.02, min(rows[0]["delta_sp"], 0.99)), points // 2)[::-1]
    ]
    for traces, name, ceiling in [*on_c, *on_gap]:
        others = {"max_gdif": max_gdif} if name == "max_geary_c" else free
        model = fitted("fair", f"FairClassifier, {name}={ceiling:.3g}", others | {name: float(ceiling)}, scores=scores)
        rows.append(
            row("FairClassifier", model.predict(data, sim, scores), traces, not model.unmet, **{name: float(ceiling)})
        )
    return pd.DataFrame(rows)
