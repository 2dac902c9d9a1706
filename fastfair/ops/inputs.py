"""What the ops do to their inputs: check them, choose kernel or reference, and pad."""

import warnings
from typing import Any

import torch
from torch import Tensor

from fastfair._runtime import checks, native
from fastfair.reference.precision import widened
from fastfair.similarity import Similarity

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
_warned: set[str] = set()


def check_similarity(sim: Any, num_nodes: int | None = None) -> None:
    if not isinstance(sim, Similarity):
        raise TypeError(f"sim must be a fastfair.Similarity, but is {type(sim).__name__}. See Similarity.from_graph.")
    if num_nodes is not None and sim.num_nodes != num_nodes:
        raise ValueError(f"sim has {sim.num_nodes} nodes, but data has {num_nodes}")


def check_floats(name: str, tensor: Any) -> None:
    if not isinstance(tensor, Tensor) or tensor.dtype not in FLOATS or tensor.layout != torch.strided:
        found = f"has dtype {tensor.dtype} and {tensor.layout}" if isinstance(tensor, Tensor) else f"is {type(tensor)}"
        raise TypeError(f"{name} must be a dense floating-point tensor, but {found}")


def check_device(name: str, tensor: Tensor, sim: Similarity) -> None:
    if tensor.device != sim.device:
        raise ValueError(f"{name} is on device {tensor.device}, but sim is on {sim.device}. Move one with .to().")


def check_embeddings(z: Tensor, sim: Similarity) -> None:
    check_similarity(sim)
    check_floats("z", z)
    checks.shaped("z", z, (sim.num_nodes,), (sim.num_nodes, "d"))
    check_device("z", z, sim)


def has_kernels(device: torch.device) -> bool:
    """Whether to use them. Otherwise the reference runs."""
    built = device.type in native.device_types
    if native.is_transformed():
        return False
    if torch.compiler.is_compiling() or (built and not native.fault(device)):
        return built
    if device.type not in _warned:
        _warned.add(device.type)
        cause = f" that can run here ({native.fault(device)})" if built else ""
        remedy = "Move the tensors to the CPU"
        if device.type == "cuda":
            remedy = "Reinstall fastfair with FASTFAIR_CUDA=1 and an nvcc that suits the driver and the card"
        warnings.warn(
            f"fastfair has no kernels for {device.type} tensors{cause}, so it is running its slower reference, which "
            f"holds a row for each entry of S. {remedy} to get the kernels.",
            stacklevel=3,
        )
    return False


def padded(x: Tensor) -> Tensor:
    """x in float32 or float64, with zero columns up to a width that the kernels load in whole vectors."""
    width = x.shape[-1]
    wanted = 1 if width <= 1 else 4 if width <= 4 else (width + 7) // 8 * 8
    x = widened(x)
    if wanted == width or (width == 2 and native.has_shortcuts(x.device)):
        return x.contiguous()
    return torch.nn.functional.pad(x, (0, wanted - width))


def padded_embeddings(z: Tensor) -> Tensor:
    return padded(z if z.dim() == 2 else z[:, None])
