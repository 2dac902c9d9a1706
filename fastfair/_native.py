"""The bridge to the native module: passing tensors to it, and registering its kernels with torch."""

import ctypes
import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

_library = torch.library.Library("fastfair", "DEF")


def attach(native: Any) -> Any:
    """Hands torch's thread pool to a native module."""
    symbols = ctypes.CDLL(torch._C.__file__)
    functions = symbols.torch_parallel_for, symbols.torch_get_num_threads
    native.borrow_threads(*(ctypes.cast(function, ctypes.c_void_p).value for function in functions))
    return native


module = attach(import_module("fastfair._C"))
if os.environ.get("FASTFAIR_ISA"):
    module.set_instruction_set(os.environ["FASTFAIR_ISA"])

#: The kinds of device that this build has kernels for.
device_types = {"cpu", "cuda"} if hasattr(module, "cuda_fault") else {"cpu"}


@cache
def fault(device: torch.device) -> str:
    """Why the kernels cannot run on a device of a kind that they were built for, such as an old driver."""
    return module.cuda_fault(device.index or 0) if device.type == "cuda" else ""


def cuda_available() -> bool:
    return "cuda" in device_types and torch.cuda.is_available() and not fault(torch.device("cuda"))


def has_shortcuts(device: torch.device) -> bool:
    """Whether the kernels that pay only on a CPU can be used."""
    return device.type == "cpu" and "cpu" in device_types


def launch(kernel: str, *arguments: Any) -> None:
    """Runs a kernel on torch's current stream. Its arguments are tensors, tuples of tensors, and plain values."""
    lead = arguments[0][0] if isinstance(arguments[0], tuple) else arguments[0]
    stream = torch.cuda.current_stream(lead.device).cuda_stream if lead.is_cuda else 0
    getattr(module, kernel)(stream, *map(_export, arguments))


def large_empty(size: int, dtype: torch.dtype) -> Tensor:
    """Faulting in a large array by 4 kB pages takes longer than computing it."""
    tensor = torch.empty(size, dtype=dtype)
    launch("prefer_huge_pages", tensor)
    return tensor


def _export(argument: Any) -> Any:
    if isinstance(argument, Tensor):
        tensor = argument.contiguous()
        # A GPU loads 16 bytes at a time. Only inputs can be misaligned, as outputs are freshly allocated.
        return to_dlpack(tensor.clone() if tensor.data_ptr() % 16 else tensor)
    return tuple(map(_export, argument)) if isinstance(argument, tuple) else argument


def define(schema: str, allocate: Callable[..., Any]) -> Callable[[Callable[..., None]], Any]:
    """Registers an op. `allocate(*inputs)` makes its outputs; the decorated `fill(outputs, *inputs)` writes them."""
    name = schema.partition("(")[0]

    def register(fill: Callable[..., None]) -> Any:
        def run(*inputs: Any) -> Any:
            outputs = allocate(*inputs)
            fill(outputs, *inputs)
            return outputs

        _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
        _library.impl(name, run, "CompositeExplicitAutograd")
        torch.library.register_fake(f"fastfair::{name}", allocate, lib=_library)
        return getattr(torch.ops.fastfair, name).default

    return register


def is_eager(sample: Tensor) -> bool:
    """Whether a tensor holds values that a kernel can read, and is not standing in for one while being traced."""
    return not torch.compiler.is_compiling() and type(sample) in (Tensor, torch.nn.Parameter)
