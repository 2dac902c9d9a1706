import math
import warnings
from typing import Any

import numpy as np
import pandas as pd

from fastfair._runtime import checks
from fastfair._runtime.files import PathLike
from fastfair.experiments.cells import classifier
from fastfair.experiments.comparisons import Labelled
from fastfair.experiments.presets import NAMES
from fastfair.report import audit
from fastfair.similarity import Recipe, Similarity

_SHOWN = ("auc", "balanced_accuracy", "log_loss", "geary_c", "geary_c_ranks", "gdif")
# The tightest ceiling, as a share of the plain backbone's C.
_TIGHTEST = 1 / 128


def trade_off(
    data: Any,
    sim: Similarity | None = None,
    points: int = 6,
    *,
    max_gdif: float | None = 1.01,
    baselines: bool = True,
    dataset: str | None = None,
    progress: Labelled | None = None,
    checkpoint: PathLike | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """AUC against Geary's C: a row for `FairClassifier` under each ceiling, from the plain backbone's C to 1/128 of it.

    There is also a row for the plain backbone and, with `baselines`, for InFoRM and GUIDE, with the presets of
    `dataset`. `settings` go to every model. Set a report's `trade_off` to the result, and it is drawn.
    """
    shares = np.geomspace(1, _TIGHTEST, checks.whole_number("points", points, 2))
    sim = Recipe().build(data) if sim is None else sim

    def row(method: str, **wishes: Any) -> dict[str, Any]:
        model, ceiling = classifier(method, dataset, **settings | wishes), wishes.get("max_geary_c", math.nan)
        label = NAMES[method] + (f", C ≤ {ceiling:.3g}" if wishes else "")
        with warnings.catch_warnings():
            # The row says so instead.
            warnings.filterwarnings("ignore", "FairClassifier did not meet")
            model.fit(data, sim, progress(label) if progress else None, checkpoint)
        metrics = audit(model.predict(data, sim), data, sim).metrics
        asked = {"method": NAMES[method], "max_geary_c": ceiling, "met": not getattr(model, "unmet", ())}
        return asked | {key: metrics[key] for key in _SHOWN}

    rows = [row("vanilla")]
    if not rows[0]["geary_c"] > 0:
        raise ValueError("the plain backbone's scores have no Geary's C above 0, so there is no trade-off to trace")
    if baselines:
        rows.append(row("inform"))
        try:
            rows.append(row("guide"))
        except MemoryError as error:
            warnings.warn(f"GUIDE is left out. {error}", stacklevel=2)
    rows += [row("fair", max_gdif=max_gdif, max_geary_c=float(share * rows[0]["geary_c"])) for share in shares]
    return pd.DataFrame(rows)
