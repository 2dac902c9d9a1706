"""Chooses, on validation nodes, the settings that GCARe's paper does not give."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import Any

from fastfair.experiments.grids import GRIDS, MATCHERS, REGULARIZED, condensed_cell
from fastfair.experiments.presets import title_of
from fastfair.experiments.runner import Runner
from fastfair.experiments.summary import TextTable

RATES, WEIGHTS = (1e-2, 1e-3, 1e-4), (0.1, 0.3, 1.0)
#: These are tried one after another, each with the best of those before it and the first of those after it.
CHOICES: dict[str, tuple[Any, ...]] = {"metric": ("cosine", "squared"), "feature_rate": RATES, "adjacency_rate": RATES}
#: A weight may cost this much balanced accuracy, beside the plain method.
AFFORDABLE = 0.01
#: A choice must gain this much over the first, or noise would decide.
LEAST_GAIN = 0.005
# The tables use the first seeds, and should not inherit this choice's luck.
_FIRST_SEED = 100
_RATES_ARE_KNOWN = ("cora", "ogbn-arxiv")

GRID = replace(GRIDS["gcare"], title="Search on validation nodes", methods=MATCHERS, select="balanced_accuracy")
#: A data set and a method.
Subject = tuple[str, str]


@dataclass
class Trial:
    dataset: str
    method: str
    settings: dict[str, Any]
    balanced_accuracy: float
    #: The mean of the table's two gaps.
    gap: float


@dataclass
class Search:
    """Tries the distance and the rates, and then λ for each regulariser."""

    runner: Runner
    seeds: Sequence[int]
    epochs: int | None = None
    trials: list[Trial] = field(default_factory=list)
    chosen: dict[Subject, Trial] = field(default_factory=dict)
    not_run: list[str] = field(default_factory=list)

    def run(self, datasets: Sequence[str], methods: Sequence[str]) -> "Search":
        for name in CHOICES:
            candidates = {
                (dataset, method): self._variations(dataset, method, name) for dataset in datasets for method in methods
            }
            self._choose(candidates, partial(_cost_of_change, name))
        candidates = {
            (dataset, name): [plain.settings | {"fairness_weight": weight} for weight in WEIGHTS]
            for (dataset, method), plain in self.chosen.items()
            for name in REGULARIZED
            if name.startswith(method)
        }
        self._choose(candidates, self._fairest_affordable)
        return self

    def tables(self) -> Iterator[TextTable]:
        rows = [
            [
                trial.dataset,
                title_of(trial.method),
                ", ".join(f"{name} {value}" for name, value in trial.settings.items()),
                f"{100 * trial.balanced_accuracy:.1f}",
                f"{100 * trial.gap:.1f}",
                "yes" if trial in self.chosen.values() else "",
            ]
            for trial in sorted(self.trials, key=lambda trial: (trial.dataset, trial.method))
        ]
        yield TextTable("Trials", ["Data set", "Method", "Settings", "Balanced accuracy, %", "Gap, %", "Chosen"], rows)

    def notes(self) -> list[str]:
        return [f"Not run on {line}" for line in dict.fromkeys(self.not_run)]

    def to_dict(self) -> dict[str, Any]:
        trials = {"trials": self.trials, "chosen": self.chosen.values()}
        return {key: [asdict(trial) for trial in some] for key, some in trials.items()} | {"not_run": self.notes()}

    def _variations(self, dataset: str, method: str, name: str) -> list[dict[str, Any]]:
        if dataset in _RATES_ARE_KNOWN:
            return [{}]
        best = self.chosen.get((dataset, method))
        start = best.settings if best else {key: values[0] for key, values in CHOICES.items()}
        return [start | {name: value} for value in CHOICES[name]]

    def _fairest_affordable(self, trial: Trial) -> tuple[float, float]:
        plain = self.chosen[trial.dataset, trial.method.partition("+")[0]]
        return max(plain.balanced_accuracy - trial.balanced_accuracy, AFFORDABLE), trial.gap

    def _choose(self, candidates: dict[Subject, list[dict[str, Any]]], cost: Callable[[Trial], Any]) -> None:
        entries = [(*subject, settings) for subject, options in candidates.items() for settings in options]
        length = {} if self.epochs is None else {"epochs": self.epochs}
        cells = [
            condensed_cell(dataset, "gcn", method, _FIRST_SEED + seed, settings | length, {}, on_validation=True)
            for dataset, method, settings in entries
            for seed in self.seeds
        ]
        outcomes, finished = iter(self.runner.run(cells)), []
        for dataset, method, settings in entries:
            own = [next(outcomes) for _ in self.seeds]
            self.not_run += [f"{dataset}: {why}" for why in own if isinstance(why, str)]
            if len(runs := [run for run in own if not isinstance(run, str)]) == len(own):
                gap = fmean(run[key] for run in runs for key in GRID.metrics(dataset)[2:])
                finished.append(Trial(dataset, method, settings, fmean(run["balanced_accuracy"] for run in runs), gap))
        self.trials += [trial for trial in finished if trial not in self.trials]
        for subject in candidates:
            if trials := [trial for trial in finished if (trial.dataset, trial.method) == subject]:
                self.chosen[subject] = min(trials, key=cost)


def _cost_of_change(name: str, trial: Trial) -> float:
    return LEAST_GAIN * (trial.settings.get(name) != CHOICES[name][0]) - trial.balanced_accuracy
