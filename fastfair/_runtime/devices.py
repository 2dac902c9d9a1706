"""Where the methods run, and how they draw random numbers."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import torch

from fastfair._runtime import native

Device = torch.device | str | None


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=4)


def resolve(device: Device) -> torch.device:
    """The device asked for, or else the GPU if there is one that the kernels run on."""
    if device is None or device == "auto":
        if cause := native.unused_gpu():
            _warn_once(f"The GPU is not used: {cause}.")
        device = "cuda" if native.cuda_available() else "cpu"
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device {str(device)!r} cannot be used: {str(error).splitlines()[0]}") from error


def generators(device: torch.device) -> list[torch.Generator]:
    return [torch.default_generator, *([torch.cuda.default_generators[device.index]] if device.type == "cuda" else [])]


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Shuts out the caller's autocast, since the differences that fairness rests on vanish in half precision."""
    with ExitStack() as stack:
        for kind in filter(torch.amp.is_autocast_available, {"cpu", device.type}):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        yield


@contextmanager
def memory_advice(job: str) -> Iterator[None]:
    """Says what to do when a GPU runs out of memory."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        sizes = ". ".join(str(error).split(". ")[1:3])
        raise MemoryError(
            f"{job} ran out of GPU memory. {sizes}. Use device='cpu' or --device cpu, make S smaller with top_k or "
            "--top-k, or share GUIDE among GPUs with torchrun."
        ) from error


# Users' layers draw from torch's global generators, so threads take turns with those.
_turn = threading.Lock()
_local = threading.local()


def _swap(states: dict[torch.Generator, torch.Tensor]) -> None:
    for generator, state in states.items():
        states[generator] = generator.get_state()
        generator.set_state(state)


@contextmanager
def outside_seed() -> Iterator[None]:
    """Within `seeded`, gives the random state back to the caller and to other threads for a while."""
    if (states := getattr(_local, "states", None)) is None:
        yield
        return
    _swap(states)
    _local.states = None
    _turn.release()
    try:
        yield
    finally:
        _turn.acquire()
        _local.states = states
        _swap(states)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """A random stream of its own, with gradients on and autocast off. The caller's stream is left as it was."""
    with outside_seed(), _turn, torch.inference_mode(False), torch.enable_grad(), full_precision(device):
        _local.states = {generator: generator.get_state() for generator in generators(device)}
        try:
            for generator in _local.states:
                generator.manual_seed(seed)
            yield
        finally:
            _swap(_local.states)
            _local.states = None
