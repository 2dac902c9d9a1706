"""Runs cells, sharing them among the ranks, and keeps each finished one in a file."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastfair import datasets
from fastfair._runtime import devices, distributed, files
from fastfair.datasets.download import DataError
from fastfair.experiments.cells import Cell, Workspace
from fastfair.training.loop import Progress

#: A cell's metrics, or why it was not run.
Outcome = dict[str, float] | str


@dataclass
class Runner:
    folder: Path | None
    root: Path | None = None
    device: devices.Device = None
    #: Is told of each cell that must be run, with its place and the number of cells, and may follow its progress.
    announce: Callable[[Cell, int, int], Progress | None] = lambda cell, place, total: None
    #: Graphs by name. Any other name is that of a named data set.
    graphs: dict[str, Any] = field(default_factory=dict)
    _spaces: dict[str, Workspace | str] = field(default_factory=dict)

    def run(self, cells: Sequence[Cell]) -> list[Outcome]:
        if self.folder:
            files.check_writable(self.folder)
        jobs: dict[Any, list[int]] = {}
        for place, cell in enumerate(cells):
            jobs.setdefault(cell.shared(), []).append(place)
        own = {
            place: self._outcome(cells[place], place, len(cells))
            for job in distributed.claimed(list(jobs.values()))
            for place in job
        }
        outcomes = {place: outcome for part in distributed.gathered(own) for place, outcome in part.items()}
        if distributed.ranks() > 1 and distributed.rank() == 0:
            # The other ranks may be on machines with folders of their own.
            for place in outcomes.keys() - own.keys():
                self._keep(cells[place], outcomes[place])
        return [outcomes[place] for place in range(len(cells))]

    def _outcome(self, cell: Cell, place: int, total: int) -> Outcome:
        space = self._space(cell.dataset)
        if isinstance(space, str):
            return space
        # Data that no method could use is the caller's error.
        assert space.data is not None
        try:
            # A cell whose file is missing or cut short is run again.
            with suppress(FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError):
                if self.folder:
                    return json.loads(self._path(cell, space).read_text(encoding="utf-8"))["metrics"]
            metrics = cell.run(space, self.announce(cell, place, total))
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        self._keep(cell, metrics)
        return metrics

    def _keep(self, cell: Cell, outcome: Outcome) -> None:
        space = self._space(cell.dataset)
        if self.folder and not isinstance(space, str) and not isinstance(outcome, str):
            record = {"dataset": cell.dataset, "settings": cell.description(space), "metrics": outcome}
            with files.replacing(self._path(cell, space)) as staged:
                staged.write_text(json.dumps(record, indent=2), encoding="utf-8")

    def _path(self, cell: Cell, space: Workspace) -> Path:
        assert self.folder is not None
        return self.folder / "cells" / f"{space.key(cell.description(space))}.json"

    def _space(self, name: str) -> Workspace | str:
        if name not in self._spaces:
            # One S at a time is enough to hold.
            self._spaces = {other: why for other, why in self._spaces.items() if isinstance(why, str)}
            try:
                self._spaces[name] = Workspace(
                    self.graphs[name] if name in self.graphs else datasets.load(name, self.root),
                    self.folder,
                    self.device,
                )
            except DataError as error:
                self._spaces[name] = str(error)
        return self._spaces[name]
