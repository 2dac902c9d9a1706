"""One seed of one entry in a table: what decides it, and how it is run."""

import inspect
import time
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from torch_geometric.data import Data

from fastfair import __version__, saving
from fastfair._runtime import archive, checks, devices
from fastfair.condensation import condense, evaluate
from fastfair.condensation.settings import DEFAULTS, Settings
from fastfair.datasets.standard import training_inputs
from fastfair.experiments.presets import preset, similarity_preset, usual_budget
from fastfair.methods import METHODS, Classifier
from fastfair.report import audit
from fastfair.similarity import Recipe, Similarity
from fastfair.training.checkpoint import removed_on_success
from fastfair.training.loop import Progress


def classifier(method: str, dataset: str | None, **settings: Any) -> Classifier:
    """A method by name, with its preset under the settings that are given."""
    ablation: dict[str, Any] = {"attention": False} if method == "guide+no-attention" else {}
    kind = METHODS["guide" if ablation else checks.one_of("method", method, METHODS)]
    for name in settings.keys() - {"backbone", "device", *kind.setting_names}:
        raise ValueError(f"{method} has no setting {name}")
    return kind(**preset(method, dataset) | ablation | settings)


@dataclass
class Workspace:
    """What the cells of one data set share."""

    name: str
    data: Data
    folder: Path
    device: devices.Device

    @cached_property
    def fingerprint(self) -> str:
        return archive.digest(None, [*training_inputs(self.data), self.data.y, self.data.test_mask])

    @cached_property
    def sim(self) -> Similarity:
        return Recipe().build(self.data)

    def key(self, description: Any) -> str:
        return archive.digest([__version__, self.fingerprint, description], [])[:24]


@dataclass(frozen=True)
class Cell:
    dataset: str
    #: The backbone, or the model that a condensed graph is evaluated with.
    model: str
    method: str
    seed: int
    #: Those that take the place of the preset's.
    settings: dict[str, Any] = field(default_factory=dict, hash=False)

    def shared(self) -> Any:
        """Cells that agree in this share work, so they are run together."""
        return self

    def description(self, space: Workspace) -> dict[str, Any]:
        """All that decides the result, with the defaults written out."""
        return {"method": self.method, **self._classifier("cpu").settings(), "similarity": self._similarity()}

    def run(self, space: Workspace, progress: Progress | None) -> dict[str, float]:
        start, model, data = time.perf_counter(), self._classifier(space.device), space.data
        sim = Recipe(**self._similarity()).build(data) if self._similarity() else space.sim
        with removed_on_success(space.folder / "checkpoints" / space.key(self.description(space))) as checkpoint:
            model.fit(data, sim, progress, checkpoint)
        seconds = {"seconds": time.perf_counter() - start}
        return audit(model.predict(data, sim), data, space.sim).metrics | seconds

    def _classifier(self, device: devices.Device) -> Classifier:
        return classifier(
            self.method, self.dataset, backbone=self.model, seed=self.seed, device=device, **self.settings
        )

    def _similarity(self) -> dict[str, Any]:
        return similarity_preset(self.method, self.dataset)


@dataclass(frozen=True)
class CondensedCell(Cell):
    """`method` is "whole", or one of `condense`'s with any regulariser after a plus sign."""

    evaluation: dict[str, Any] = field(default_factory=dict, hash=False)
    #: Whether the validation nodes take the place of the test nodes.
    on_validation: bool = False

    def shared(self) -> Any:
        return self.dataset, self.method, self.seed, tuple(self.settings.items())

    def description(self, space: Workspace) -> dict[str, Any]:
        evaluation = _defaults(evaluate) | self._evaluation() | {"on_validation": self.on_validation}
        return {"graph": self._graph_description(space), "evaluation": evaluation}

    def run(self, space: Workspace, progress: Progress | None) -> dict[str, float]:
        data, small, seconds = space.data, None, {}
        if self.method != "whole":
            small = self._graph(space, progress)
            seconds = {"seconds": small.seconds}
        if self.on_validation:
            data = Data(**data.to_dict() | {"test_mask": data.val_mask})
        return evaluate(small, data, device=space.device, progress=progress, **self._evaluation()).metrics | seconds

    def _evaluation(self) -> dict[str, Any]:
        return preset("evaluate", self.dataset) | self.evaluation | {"model": self.model, "seeds": [self.seed]}

    def _arguments(self, space: Workspace) -> dict[str, Any]:
        method, _, fairness = self.method.partition("+")
        budget = usual_budget(self.dataset, space.data)
        named = {"num_nodes": budget, "method": method, "seed": self.seed}
        named["fairness"] = fairness or (None if method in DEFAULTS else "auto")
        return preset(self.method, self.dataset) | named | self.settings

    def _graph_description(self, space: Workspace) -> dict[str, Any] | None:
        if self.method == "whole":
            return None
        arguments = self._arguments(space)
        usual = {setting.name: setting.default for setting in fields(Settings) if setting.default is not MISSING}
        return _defaults(condense) | usual | DEFAULTS.get(arguments["method"], {}) | arguments

    def _graph(self, space: Workspace, progress: Progress | None) -> Data:
        key = space.key(self._graph_description(space))
        path = space.folder / "graphs" / f"{key}.safetensors"
        if path.exists():
            return saving.load(path)
        with removed_on_success(space.folder / "checkpoints" / key) as checkpoint:
            start, arguments = time.perf_counter(), self._arguments(space)
            small = condense(space.data, device=space.device, progress=progress, checkpoint=checkpoint, **arguments)
            small.seconds = time.perf_counter() - start
            saving.save(small, path)
        return small


def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.items()
    return {name: parameter.default for name, parameter in parameters if parameter.default is not parameter.empty}
