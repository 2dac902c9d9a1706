"""Settings for the named data sets. presets.toml holds them, each with its source."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from fastfair._runtime import checks

_TITLES = {
    "guide+no-attention": "GUIDE without attention",
    "whole": "Whole graph",
    "random": "Random subset",
    "adversarial": "GCARe",
    "parity": "parity",
}


def title_of(method: str) -> str:
    """How a method is written in a table.

    Args:
        method: A classifier's or a condenser's name, with any regulariser after a plus sign.

    Example:
        >>> ff.experiments.title_of("gcond+adversarial")
        'GCond + GCARe'
    """
    from fastfair.condensation import CONDENSERS
    from fastfair.methods import METHODS

    titles = {name: kind.__name__ for name, kind in (*METHODS.items(), *CONDENSERS.items())} | _TITLES
    return titles.get(method) or " + ".join(titles[part] for part in method.split("+") if part in titles) or method


def classifier(method: str, dataset: str | None = None, settings: dict[str, Any] | None = None) -> Any:
    """A classifier by name, with its preset under the settings that are given.

    Args:
        method: Its name, or "guide+no-attention".
        dataset: The named data set whose preset applies, if any.
        settings: Those that are not None take the place of the preset's.

    Example:
        >>> ff.experiments.classifier("inform", "credit", {"epochs": 50}).alpha
        5e-06
    """
    from fastfair.methods import METHODS

    ablation: dict[str, Any] = {"attention": False} if method == "guide+no-attention" else {}
    kind = METHODS["guide" if ablation else checks.one_of("method", method, METHODS)]
    given = {name: value for name, value in (settings or {}).items() if value is not None}
    for name in given.keys() - kind().get_params().keys():
        raise ValueError(f"{method} has no setting {name}")
    return kind(**preset(method, dataset) | ablation | given)


@cache
def packaged(name: str) -> dict[str, Any]:
    return tomllib.loads(files("fastfair.experiments").joinpath(name).read_text(encoding="utf-8"))


def preset(method: str, dataset: str | None) -> dict[str, Any]:
    """Every setting of a paper's protocol, as keyword arguments. They are empty where no paper gives any.

    Args:
        method: A classifier's or a condenser's name, or "evaluate".
        dataset: A named data set.

    Example:
        >>> ff.experiments.preset("guide", "credit")["alpha"]
        5e-06
    """
    names = {method, method.partition("+")[0]}
    entries = (entry for entry in packaged("presets.toml")["preset"] if dataset in entry["datasets"])
    return {
        key: None if value == "none" else value
        for entry in entries
        if names & set(entry["methods"])
        for key, value in entry["settings"].items()
    }


def similarity_preset(method: str, dataset: str | None) -> dict[str, Any]:
    """The arguments of `Similarity.from_graph` for the S that a method trains on.

    Args:
        method: A classifier's name.
        dataset: A named data set.

    Example:
        >>> ff.experiments.similarity_preset("guide", "ogbn-arxiv")
        {'top_k': 100}
    """
    return preset(f"{method.partition('+')[0]}-similarity", dataset)


def usual_budget(dataset: str | None, data: Any) -> int:
    """The paper's number of nodes, or else 1% of them within 20 to 100, and two for each class if there is room.

    Args:
        dataset: A named data set, or None.
        data: Its graph.

    Example:
        >>> ff.experiments.usual_budget(None, ff.datasets.synthetic(3000))
        30
    """
    classes = len(data.y[data.train_mask].unique())
    derived = min(max(min(len(data.y) // 100, 100), 20, 2 * classes), len(data.y))
    return preset("budget", dataset).get("num_nodes", derived)
