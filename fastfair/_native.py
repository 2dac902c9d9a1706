"""The bridge to the native module: passing tensors to it, and registering its kernels with torch."""

import ctypes
import os
from collections.abc import Callable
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

device_types = {"cpu"}


def has_shortcuts(device: torch.device) -> bool:
    """Whether the kernels that pay only on a CPU can be used."""
    return device.type == "cpu" and "cpu" in device_types


def launch(kernel: str, *arguments: Any) -> None:
    """Runs a kernel. Its arguments are tensors, tuples of tensors, and plain values."""
    getattr(module, kernel)(0, *map(_export, arguments))


def _export(argument: Any) -> Any:
    if isinstance(argument, Tensor):
        return to_dlpack(argument.contiguous())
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
