import copy
import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.model_selection import ParameterGrid, ParameterSampler

from fastfair._runtime import checks, devices, distributed
from fastfair._runtime.files import PathLike
from fastfair.condensation import CONDENSERS
from fastfair.datasets.catalog import canonical_name
from fastfair.experiments.cells import Cell, CondensedCell, FittedCell
from fastfair.experiments.comparison import Comparison
from fastfair.experiments.presets import classifier
from fastfair.experiments.runner import Runner
from fastfair.methods import METHODS
from fastfair.metrics import METRICS
from fastfair.training.loop import Progress

# The table uses the first seeds, and should not inherit the search's luck.
_SEARCH_SEED = 100


def compare(
    methods: Mapping[str, Any] | Sequence[str],
    data: Any,
    seeds: int | Iterable[int] = 5,
    *,
    baseline: str | None = None,
    grid: Mapping[str, Mapping[str, Sequence[Any]]] | None = None,
    budget: int | None = None,
    select: str | Callable[[dict[str, float]], float] | None = None,
    num_nodes: int | float | None = None,
    evaluation: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    root: PathLike | None = None,
    device: devices.Device = None,
    progress: Callable[[str], Progress] | None = None,
) -> Comparison:
    """Runs methods side by side over seeds. One that fails is reported, and the others go on.

    Under torchrun the ranks share the runs, and each gets the whole result.

    Args:
        methods: For each name, a function from the seed to anything with `fit(data, sim)` and `predict(data, sim)`,
            which gives logits; or such an object; or a built-in method's name. A list of names will do.
        data: A `Data` or a named data set; or a list or a dict of those.
        seeds: How many, or which.
        baseline: The method that differences are taken from. By default it is the first.
        grid: For some methods, values of settings to try on the validation nodes. They go to the function if it takes
            them, and are otherwise set on the model.
        budget: How many combinations each of those methods may try. By default it is the smallest grid's size.
        select: The metric that the search goes by, or a function of all of them that it maximises. By default it is
            AUC, R² for values, and balanced accuracy for condensers.
        num_nodes: With this, the methods are condensers: each a `method` of `condense`, a dict of its arguments, or
            "whole".
        evaluation: Arguments of `evaluate`, for condensers.
        out: A folder that keeps each finished run, so that the same call resumes.
        root: Where named data sets are kept.
        device: Where fastfair's own methods run.
        progress: From a run's label, makes its progress callback.

    Example:
        >>> methods = {"plain": lambda seed: ff.Vanilla(epochs=50, seed=seed), "smooth": ff.Smoothing(epochs=50)}
        >>> table = ff.compare(methods, ff.datasets.synthetic(300), seeds=2).table
        >>> bool(table.loc["smooth", "geary_c"] < table.loc["plain", "geary_c"])
        True
    """
    named = dict(methods) if isinstance(methods, Mapping) else {name: name for name in methods}
    seeds = list(seeds) if isinstance(seeds, Iterable) else list(range(checks.whole_number("seeds", seeds, 1)))
    if not named or not seeds:
        raise ValueError("there must be at least one method and one seed")
    for name in (baseline or next(iter(named)), *(grid or ())):
        checks.one_of("a method's name", name, named)
    for method in (method for method in named.values() if isinstance(method, str)):
        checks.one_of(
            "method", method, [*METHODS, "guide+no-attention"] if num_nodes is None else [*CONDENSERS, "whole"]
        )
    if isinstance(select, str):
        checks.one_of("select", select, METRICS)
    graphs = _graphs(data)

    def cell(dataset: str, name: str, seed: int, settings: dict[str, Any], on_validation: bool = False) -> Cell:
        method = named[name]
        if num_nodes is None:
            return FittedCell(dataset, "", name, seed, partial(_made, method, settings), on_validation=on_validation)
        arguments = (
            {"num_nodes": num_nodes} | (dict(method) if isinstance(method, Mapping) else {"method": method}) | settings
        )
        given = None if method == "whole" else lambda _: {"method": "gcond"} | arguments
        return CondensedCell(dataset, "gcn", name, seed, given, dict(evaluation or {}), on_validation=on_validation)

    def announce(cell: Cell, place: int, total: int) -> Progress | None:
        return progress(f"{place + 1}/{total} {cell.dataset}, {cell.method}, seed {cell.seed}") if progress else None

    own = {name: graph for name, graph in graphs.items() if graph is not None}
    with distributed.joined(device) if distributed.ranks() == 1 else nullcontext():
        runner = Runner(None if out is None else Path(out), None if root is None else Path(root), device, announce, own)
        trials = [(dataset, name, settings) for dataset in graphs for name, settings in _trials(grid or {}, budget)]
        chosen: dict[tuple[str, str], tuple[float, dict[str, Any]]] = {}
        for (*key, settings), outcome in zip(
            trials, runner.run([cell(*trial[:2], _SEARCH_SEED, trial[2], True) for trial in trials]), strict=True
        ):
            score = -float("inf") if isinstance(outcome, str) else _score(outcome, select, num_nodes is not None)
            if (place := (key[0], key[1])) not in chosen or score > chosen[place][0]:
                chosen[place] = score, settings
        cells = [
            cell(d, name, seed, chosen.get((d, name), (0, {}))[1]) for d, name, seed in product(graphs, named, seeds)
        ]
        outcomes = runner.run(cells)

    def shown(dataset: str, name: str) -> Any:
        return (dataset, name) if len(graphs) > 1 else name

    pairs = list(zip(cells, outcomes, strict=True))
    failures = {shown(c.dataset, c.method): why for c, why in pairs if isinstance(why, str)}
    rows = [
        {"dataset": c.dataset, "method": c.method, "seed": c.seed} | run for c, run in pairs if isinstance(run, dict)
    ]
    summary = " ".join(f"{name} failed. {why}" for name, why in failures.items())
    if not rows:
        raise ValueError(f"every run failed. {summary}")
    if failures:
        warnings.warn(summary, stacklevel=2)
    return Comparison(
        pd.DataFrame(rows),
        baseline or next(iter(named)),
        failures,
        {shown(*key): best for key, (_, best) in chosen.items()},
    )


def _graphs(data: Any) -> dict[str, Any]:
    """By name. A named data set is None, and is loaded in its turn."""
    from fastfair.datasets import load

    if isinstance(data, Mapping):
        return {str(name): load(graph) if isinstance(graph, str) else graph for name, graph in data.items()}
    listed = data if isinstance(data, list | tuple) else [data]
    return dict(
        (canonical_name(each), None) if isinstance(each, str) else (f"graph {place + 1}", each)
        for place, each in enumerate(listed)
    )


def _trials(grid: Mapping[str, Mapping[str, Sequence[Any]]], budget: int | None) -> list[tuple[str, dict[str, Any]]]:
    sizes = {name: len(ParameterGrid(dict(values))) for name, values in grid.items()}
    budget = min(sizes.values(), default=1) if budget is None else checks.whole_number("budget", budget, 1)
    return [
        (name, each)
        for name in grid
        for each in ParameterSampler(dict(grid[name]), min(budget, sizes[name]), random_state=0)
    ]


def _score(metrics: dict[str, float], select: Any, condensing: bool) -> float:
    if callable(select):
        score = select(metrics)
    else:
        name = select or ("balanced_accuracy" if condensing else "auc" if "auc" in metrics else "r2")
        score = -metrics[name] if METRICS[name].better == "lower" else metrics[name]
    return score if score == score else -float("inf")


def _made(method: Any, settings: dict[str, Any], seed: int) -> Any:
    if isinstance(method, str):
        return classifier(method, None, settings | {"seed": seed})
    if hasattr(method, "fit") and not inspect.isclass(method):
        model, rest = copy.deepcopy(method), settings | ({"seed": seed} if hasattr(method, "seed") else {})
    else:
        parameters = inspect.signature(method).parameters
        takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
        taken = {name: value for name, value in settings.items() if takes_any or name in parameters}
        model = method(seed=seed, **taken) if "seed" in parameters else method(seed, **taken)
        rest = {name: value for name, value in settings.items() if name not in taken}
    for name, value in rest.items():
        if not hasattr(model, name):
            raise ValueError(f"{type(model).__name__} has no setting {name}")
        setattr(model, name, value)
    return model
