"""Where the methods run, and how they draw random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fastfair._runtime import native

Device = torch.device | str | None


def resolve(device: Device) -> torch.device:
    """The device asked for, or else the GPU if there is one that the kernels run on."""
    if device is None or device == "auto":
        device = "cuda" if native.cuda_available() else "cpu"
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device {str(device)!r} cannot be used: {str(error).splitlines()[0]}") from error


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch and turns gradients on, leaving the caller's random state as it was."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
        yield
