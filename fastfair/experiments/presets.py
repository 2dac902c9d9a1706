"""Settings for the named data sets, each with its source."""

from typing import Any

_PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    # Song et al., KDD 2022, who leave Pokec-n's features unscaled.
    "guide": {
        "credit": {"alpha": 5e-6, "beta": 1.0},
        "income": {"alpha": 1e-7, "beta": 0.25},
        "pokec-n": {"alpha": 2.5e-7, "beta": 0.05, "scale_features": False},
    },
    "vanilla": {"pokec-n": {"scale_features": False}},
}


def preset(method: str, dataset: str | None) -> dict[str, Any]:
    """The method's keyword arguments for a named data set. They are empty where its defaults apply."""
    return dict(_PRESETS.get(method, {}).get(dataset or "", {}))
