"""One seed of one entry in a table: what decides it, and how it is run."""

import copy
import inspect
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from fastfair import __version__, saving
from fastfair._runtime import archive, devices, memory
from fastfair.condensation import CONDENSERS, condense, evaluate
from fastfair.datasets import standard
from fastfair.methods import Classifier
from fastfair.report import audit
from fastfair.similarity import Recipe, Similarity
from fastfair.training.checkpoint import removed_on_success
from fastfair.training.loop import Progress


@dataclass
class Workspace:
    """What the cells of one data set share."""

    source: Any
    folder: Path | None
    device: devices.Device

    @cached_property
    def data(self) -> Any:
        """With the split that every method is to use."""
        return standard.with_labels(self.source, regression=None).to_data()

    @cached_property
    def validating(self) -> Any:
        """The validation nodes take the place of the test nodes, whose labels are hidden."""
        data = copy.copy(self.data)
        hidden = data.test_mask & ~data.val_mask & ~data.train_mask
        data.y, data.test_mask = (
            data.y.masked_fill(hidden, torch.nan if data.y.is_floating_point() else -1),
            data.val_mask,
        )
        return data

    @cached_property
    def fingerprint(self) -> str:
        data = standard.unwrapped(self.data)
        return archive.digest(None, [*standard.training_inputs(data), data.y, data.test_mask])

    @cached_property
    def sim(self) -> Similarity:
        return Recipe().build(self.data)

    def key(self, description: Any) -> str:
        return archive.digest([__version__, self.fingerprint, description], [])[:24]

    def checkpoints(self, key: str) -> AbstractContextManager[Path | None]:
        return nullcontext() if self.folder is None else removed_on_success(self.folder / "checkpoints" / key)


@dataclass(frozen=True, eq=False)
class Cell:
    dataset: str
    #: The backbone, or the model that a condensed graph is evaluated with.
    model: str
    method: str
    seed: int
    #: Whether the validation nodes take the place of the test nodes.
    on_validation: bool = field(default=False, kw_only=True)

    def shared(self) -> Any:
        """Cells that agree in this share work, so they are run together."""
        return self

    def description(self, space: Workspace) -> dict[str, Any]:
        """All that decides the result, with the defaults written out."""
        raise NotImplementedError

    def run(self, space: Workspace, progress: Progress | None) -> dict[str, float]:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class FittedCell(Cell):
    #: From the seed, anything with fit(data, sim) and predict(data, sim).
    make: Callable[[int], Any]
    #: The arguments of the S to train on, if that is not the whole.
    similarity: dict[str, Any] = field(default_factory=dict)

    def description(self, space: Workspace) -> dict[str, Any]:
        with devices.seeded(self.seed, torch.device("cpu")):
            model = described(self.make(self.seed))
        return {
            "method": self.method,
            "model": model,
            "seed": self.seed,
            "similarity": self.similarity,
            "on_validation": self.on_validation,
        }

    def run(self, space: Workspace, progress: Progress | None) -> dict[str, float]:
        data = space.validating if self.on_validation else space.data
        found: dict[str, Any] = {}
        sim = Recipe(**self.similarity).build(data) if self.similarity else space.sim

        def fit() -> None:
            # A copy, so that no method can change what the next one gets.
            model, own, start = self.make(self.seed), data.clone(), time.perf_counter()
            if isinstance(model, Classifier) and type(model).fit.__module__.startswith("fastfair"):
                with space.checkpoints(space.key(self.description(space)) if space.folder else "") as checkpoint:
                    model.set_params(device=model.device or space.device).fit(own, sim, progress, checkpoint)
            else:
                model.fit(own, sim)
            found.update(seconds=time.perf_counter() - start, scores=model.predict(own, sim))

        with devices.seeded(self.seed, devices.resolve(space.device)):
            megabytes = memory.peak_during(fit) / 1e6
        report = audit(found["scores"], data, space.sim, "value" if data.y.is_floating_point() else "logit")
        return report.metrics | {"seconds": found["seconds"], "megabytes": megabytes}


@dataclass(frozen=True, eq=False)
class CondensedCell(Cell):
    #: Those of `condense`, from the data; or None for the whole graph.
    arguments: Callable[[Any], dict[str, Any]] | None
    evaluation: dict[str, Any]

    def shared(self) -> Any:
        return self.dataset, self.method, self.seed, self.on_validation and self

    def description(self, space: Workspace) -> dict[str, Any]:
        evaluation = described(_defaults(evaluate) | self._evaluation())
        return {"graph": self._graph_description(space), "evaluation": evaluation, "on_validation": self.on_validation}

    def run(self, space: Workspace, progress: Progress | None) -> dict[str, float]:
        small = None if self.arguments is None else self._graph(space, progress, self.arguments(space.data))
        data = space.validating if self.on_validation else space.data
        metrics = evaluate(small, data, device=space.device, progress=progress, **self._evaluation()).metrics
        return metrics if small is None else metrics | {"seconds": small.seconds, "megabytes": small.megabytes}

    def _evaluation(self) -> dict[str, Any]:
        return {"model": self.model} | self.evaluation | {"seeds": [self.seed]}

    def _graph_description(self, space: Workspace) -> Any:
        if self.arguments is None:
            return None
        arguments = self.arguments(space.data) | {"seed": self.seed}
        usual = vars(CONDENSERS[arguments["method"]]()) if isinstance(arguments["method"], str) else {}
        return described(usual | arguments)

    def _graph(self, space: Workspace, progress: Progress | None, arguments: dict[str, Any]) -> Any:
        key, made = space.key(self._graph_description(space)), []
        if (path := space.folder and space.folder / "graphs" / f"{key}.safetensors") and path.exists():
            with suppress(ValueError):
                return saving.load(path)
        with space.checkpoints(key) as checkpoint:
            start = time.perf_counter()
            how: dict[str, Any] = {"device": space.device, "progress": progress, "checkpoint": checkpoint}
            peak = memory.peak_during(
                lambda: made.append(condense(space.data.clone(), seed=self.seed, **arguments, **how))
            )
            made[0].seconds, made[0].megabytes = time.perf_counter() - start, peak / 1e6
            if path:
                saving.save(made[0], path)
        return made[0]


def described(value: Any, depth: int = 4) -> Any:
    """As JSON can hold it. A user's own object goes by its code and its attributes, so that a change runs it again."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, torch.Tensor):
        return None if torch.nn.parameter.is_lazy(value) else archive.digest(None, [value])
    if hasattr(value, "tolist"):
        return described(value.tolist(), depth)
    if depth and isinstance(value, dict):
        return {str(name): described(item, depth - 1) for name, item in value.items()}
    if depth and isinstance(value, list | tuple):
        return [described(item, depth - 1) for item in value]
    kind = value if inspect.isroutine(value) or inspect.isclass(value) else type(value)
    result = {"class": kind.__qualname__}
    if not (kind.__module__ or "").startswith(("fastfair", "torch")):
        result["code"] = archive.digest(_code_of(kind), [])
    if isinstance(value, torch.nn.Module):
        return result | {"layers": repr(value)}
    closure = [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
    state = {} if kind is value else {name: x for name, x in getattr(value, "__dict__", {}).items() if name != "device"}
    return result | (described(state | ({"closure": closure} if closure else {}), depth - 1) if depth else {})


def _code_of(kind: Any) -> str:
    """The source, or in a notebook, where classes have none, the compiled code."""
    try:
        return inspect.getsource(kind)
    except (OSError, TypeError):
        codes = [getattr(part, "__code__", None) for part in (kind, *vars(kind).values())]
        return repr([(c.co_code, c.co_names, [k for k in c.co_consts if not inspect.iscode(k)]) for c in codes if c])


def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.items()
    return {name: parameter.default for name, parameter in parameters if parameter.default is not parameter.empty}
