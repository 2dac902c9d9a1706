"""Settings for the named data sets. presets.toml holds them, each with its source."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

#: How each method is written in a table.
NAMES = {
    "vanilla": "Vanilla",
    "fairgnn": "FairGNN",
    "nifty": "NIFTY",
    "pfr": "PFR",
    "inform": "InFoRM",
    "guide": "GUIDE",
    "guide+no-attention": "GUIDE without attention",
    "fair": "FairClassifier",
    "whole": "Whole graph",
    "random": "Random subset",
    "gcond": "GCond",
    "gcond+parity": "GCond + parity",
    "gcond+adversarial": "GCond + GCARe",
    "doscond": "DosCond",
    "doscond+parity": "DosCond + parity",
    "doscond+adversarial": "DosCond + GCARe",
    "direct": "Direct",
}


@cache
def packaged(name: str) -> dict[str, Any]:
    return tomllib.loads(files("fastfair.experiments").joinpath(name).read_text(encoding="utf-8"))


def preset(method: str, dataset: str | None) -> dict[str, Any]:
    """The method's keyword arguments for a named data set. They are empty where its defaults apply."""
    names = {method, method.partition("+")[0]}
    entries = (entry for entry in packaged("presets.toml")["preset"] if dataset in entry["datasets"])
    return {
        key: value for entry in entries if names & set(entry["methods"]) for key, value in entry["settings"].items()
    }


def similarity_preset(method: str, dataset: str | None) -> dict[str, Any]:
    """The arguments of the S that the method trains on."""
    return preset(f"{method.partition('+')[0]}-similarity", dataset)


def usual_budget(dataset: str | None, data: Any) -> int:
    """The paper's number of nodes, or else 1% of them within 20 to 100, and two for each class if there is room."""
    classes = len(data.y[data.train_mask].unique())
    derived = min(max(min(data.num_nodes // 100, 100), 20, 2 * classes), data.num_nodes)
    return preset("budget", dataset).get("num_nodes", derived)
