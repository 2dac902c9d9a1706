"""A grid's results over seeds, beside the published figures."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean, stdev
from typing import Any, NamedTuple

from fastfair.experiments.cells import Cell
from fastfair.experiments.comparison import paired_difference
from fastfair.experiments.grids import Grid
from fastfair.experiments.presets import packaged, title_of
from fastfair.experiments.runner import Outcome
from fastfair.metrics import METRICS

_PERCENT = "{}, %", 100, 1
#: A metric's heading, and its factor and decimals in the papers' units.
UNITS = {
    "auc": ("{}", 1, 3),
    "log_loss": ("{}", 1, 3),
    "individual_unfairness": ("{}, thousands", 1e-3, 2),
    "geary_c": ("{}", 1, 4),
    "geary_c_ranks": ("{}", 1, 4),
    "gdif": ("{}", 1, 3),
}


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return f"### {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


@dataclass
class Entry:
    """A method's figures over seeds. All are in fastfair's units, the published ones too."""

    dataset: str
    model: str
    method: str
    runs: dict[int, dict[str, float]] = field(default_factory=dict)
    published: dict[str, float] = field(default_factory=dict)

    def mean(self, key: str) -> float:
        return fmean(run.get(key, math.nan) for run in self.runs.values())

    def std(self, key: str) -> float:
        return _deviation([run[key] for run in self.runs.values()])


@dataclass
class Difference:
    """A method minus another, seed by seed: each metric's mean, and the half-width of its 95% t-interval."""

    dataset: str
    model: str
    method: str
    minus: str
    metrics: dict[str, tuple[float, float]]


class Summary:
    def __init__(self, grid: Grid, cells: Sequence[Cell], outcomes: Sequence[Outcome]) -> None:
        self.grid = grid
        self.entries: dict[tuple[str, str, str], Entry] = {}
        failures: dict[tuple[str, str], dict[str, None]] = {}
        for cell, outcome in zip(cells, outcomes, strict=True):
            if isinstance(outcome, str):
                failures.setdefault((cell.dataset, outcome), {})[cell.method] = None
                continue
            key = cell.dataset, cell.model, cell.method
            entry = self.entries.setdefault(key, Entry(*key, published=_published(grid, *key)))
            entry.runs[cell.seed] = outcome
        self.datasets = list(dict.fromkeys(entry.dataset for entry in self.entries.values()))
        self.not_run = [
            {"dataset": dataset, "methods": list(methods), "reason": why}
            for (dataset, why), methods in failures.items()
        ]

    def differences(self) -> Iterator[Difference]:
        for (dataset, model, method), entry in self.entries.items():
            for minus in (second for first, second in self.grid.pairs if first == method):
                other = self.entries.get((dataset, model, minus))
                if other is None or len(seeds := entry.runs.keys() & other.runs.keys()) < 2:
                    continue
                pairs = {
                    key: [[each.runs[seed][key] for seed in seeds] for each in (entry, other)]
                    for key in self.grid.metrics(dataset)
                }
                metrics = {key: paired_difference(*both)[:2] for key, both in pairs.items()}
                yield Difference(dataset, model, method, minus, metrics)

    def tables(self) -> Iterator[TextTable]:
        differences = list(self.differences())
        for dataset in self.datasets:
            keys = self.grid.metrics(dataset)
            header = ["Model", "Method", *map(heading, keys)]
            rows = [
                [entry.model.upper(), title_of(entry.method), *(_figure(entry, key) for key in keys), _seconds(entry)]
                for entry in self.entries.values()
                if entry.dataset == dataset
            ]
            yield TextTable(f"{dataset}: mean ± deviation [published]", [*header, "Seconds"], rows)
            rows = [
                [
                    change.model.upper(),
                    f"{title_of(change.method)} − {title_of(change.minus)}",
                    *(_interval(key, *change.metrics[key]) for key in keys),
                ]
                for change in differences
                if change.dataset == dataset
            ]
            if rows:
                yield TextTable(f"{dataset}: paired differences ± 95% interval, * if it excludes 0", header, rows)

    def notes(self) -> list[str]:
        source = packaged("published.toml")[self.grid.published]["source"]
        lines = [f"Not run: {', '.join(c['methods'])} on {c['dataset']}. {c['reason']}" for c in self.not_run]
        return [f"Published figures: {source}.", *lines]

    def to_dict(self) -> dict[str, Any]:
        entries = [
            asdict(entry)
            | {"metrics": {key: entry.mean(key) for key in keys}, "std": {key: entry.std(key) for key in keys}}
            for entry in self.entries.values()
            for keys in [next(iter(entry.runs.values()))]
        ]
        differences = [asdict(change) for change in self.differences()]
        return {"title": self.grid.title, "entries": entries, "differences": differences, "not_run": self.not_run}


def heading(key: str) -> str:
    return UNITS.get(key, _PERCENT)[0].format(METRICS[key].label)


def in_units(key: str, value: float) -> float:
    return value * UNITS.get(key, _PERCENT)[1]


def _deviation(values: list[float]) -> float:
    return math.nan if any(map(math.isnan, values)) else stdev(values) if len(values) > 1 else 0.0


def _published(grid: Grid, dataset: str, model: str, method: str) -> dict[str, float]:
    section = packaged("published.toml")[grid.published].get(dataset, {})
    figures = zip(section.get("metrics", ()), section.get(model, {}).get(method, ()), strict=False)
    return {key: round(value / in_units(key, 1), 10) for key, value in figures}


def _number(key: str, value: float, sign: str = "") -> str:
    return "undefined" if math.isnan(value) else f"{in_units(key, value):{sign},.{UNITS.get(key, _PERCENT)[2]}f}"


def _figure(entry: Entry, key: str) -> str:
    spread = f" ± {_number(key, entry.std(key))}" if entry.std(key) > 0 else ""
    published = f" [{in_units(key, entry.published[key]):,.2f}]" if key in entry.published else ""
    return _number(key, entry.mean(key)) + spread + published


def _seconds(entry: Entry) -> str:
    return "" if math.isnan(seconds := entry.mean("seconds")) else f"{seconds:,.1f}"


def _interval(key: str, mean: float, reach: float) -> str:
    return f"{_number(key, mean, '+')} ± {_number(key, reach)}{' *' if abs(mean) > reach else ''}"
