"""Lets an interrupted run go on to the very result that it would have reached."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fastfair import __version__
from fastfair._runtime import archive, devices, distributed
from fastfair._runtime.files import PathLike, check_writable

SECONDS_BETWEEN_SAVES = 5.0
_used: set[Path] = set()


@contextmanager
def removed_on_success(folder: Path) -> Iterator[Path]:
    """Removes the checkpoints that the block used, but none that another, unfinished run left in the folder."""
    _used.clear()
    yield folder
    while _used:
        _used.pop().unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def run_prefix(folder: PathLike | None, settings: Any, inputs: Iterable[Tensor]) -> str | None:
    """Names a run's files after all that decides its result, so that no other run can resume from them."""
    if folder is None:
        return None
    check_writable(Path(folder))
    return str(Path(folder, archive.digest([__version__, settings], inputs)[:24]))


class Checkpoint:
    """Keeps `state`, tensors that the run changes in place, and the random state. With no prefix it does nothing.

    If the run is `shared` by all ranks, the first keeps the file and hands it to the others.
    """

    def __init__(self, prefix: str | None, stage: str, state: Sequence[Tensor], shared: bool = False) -> None:
        self._shared, keeps = shared, prefix is not None and not (shared and distributed.rank() > 0)
        self._path = Path(f"{prefix}-{stage}.safetensors") if keeps else None
        _used.update([self._path] if self._path else [])
        self._state, self._saved_at = state, time.monotonic()
        self._generators = devices.generators(state[0].device)

    @torch.no_grad()
    def restore(self) -> int:
        """Returns how many epochs are already done."""
        saved = archive.read(self._path) if self._path and self._path.exists() else None
        if (saved := distributed.gathered(saved)[0] if self._shared else saved) is None:
            return 0
        description, tensors = saved
        for place, tensor in enumerate(self._state):
            tensor.copy_(tensors[f"state.{place}"])
        for place, generator in enumerate(self._generators):
            generator.set_state(tensors[f"random.{place}"])
        return description["done"]

    def reached(self, done: int, epochs: int) -> None:
        if self._path is None or (done < epochs and time.monotonic() - self._saved_at < SECONDS_BETWEEN_SAVES):
            return
        tensors = {f"state.{place}": tensor for place, tensor in enumerate(self._state)}
        tensors |= {f"random.{place}": generator.get_state() for place, generator in enumerate(self._generators)}
        archive.write(self._path, {"kind": "checkpoint", "done": done}, tensors)
        self._saved_at = time.monotonic()
