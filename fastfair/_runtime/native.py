"""The bridge to the native module: passing tensors to it, and registering its kernels with torch."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

_library = torch.library.Library("fastfair", "DEF")


def attach(native: Any) -> Any:
    """Hands torch's thread pool to a native module."""
    symbols = ctypes.CDLL(torch._C.__file__)
    if not hasattr(symbols, "torch_parallel_for"):
        raise ImportError(
            f"fastfair needs torch 2.10 or later, but this torch {torch.__version__} has no torch_parallel_for"
        )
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
    return torch.cuda.is_available() and not unused_gpu()


def unused_gpu() -> str:
    """Why this machine's GPU cannot be used, and the cure. It is empty if all is well, or if there is no GPU."""
    rebuild = "reinstall fastfair with FASTFAIR_CUDA=1 and pip's --no-cache-dir"
    if not torch.cuda.is_available():
        if not (torch.version.cuda and torch.cuda.device_count()):
            return ""
        return f"torch cannot start CUDA {torch.version.cuda}. Update the driver, or install a torch for an older CUDA"
    if "cuda" not in device_types:
        cause = getattr(module, "no_cuda_because", "nvcc was not used")
        return f"fastfair was built without CUDA, because {cause}. With nvcc on PATH, {rebuild}"
    # Asking opens a context, so each rank asks only about its own GPU.
    cause = fault(torch.device("cuda", torch.cuda.current_device()))
    cure = "Update the driver, or" if "driver" in cause else "With TORCH_CUDA_ARCH_LIST unset,"
    return cause and f"fastfair's kernels cannot run on it: {cause}. {cure} {rebuild} on this machine"


def has_shortcuts(device: torch.device) -> bool:
    """Whether the kernels that pay only on a CPU can be used."""
    return device.type == "cpu" and "cpu" in device_types


def launch(kernel: str, *arguments: Any) -> None:
    """Runs a kernel on torch's current stream. Its arguments are tensors, tuples of tensors, and plain values."""
    lead = arguments[0][0] if isinstance(arguments[0], tuple) else arguments[0]
    stream = torch.cuda.current_stream(lead.device).cuda_stream if lead.is_cuda else 0
    getattr(module, kernel)(stream, *_exported(arguments))


_kept = threading.local()
_MOST_KEPT_BYTES = 2**25


def scratch_like(tensor: Tensor) -> Tensor:
    """Memory for the length of one kernel. Freeing it each time makes glibc unmap it, and faulting it back is slow."""
    if not tensor.is_cpu or tensor.nbytes > _MOST_KEPT_BYTES:
        return torch.empty_like(tensor)
    last = getattr(_kept, "scratch", None)
    if last is None or last.shape != tensor.shape or last.dtype != tensor.dtype:
        last = _kept.scratch = torch.empty_like(tensor)
    return last


def new_empty(like: Tensor, *shape: int) -> Tensor:
    """For torch to fill. A large one gets huge pages, as a kernel's output does."""
    empty = like.new_empty(shape)
    if is_eager(empty) and empty.is_cpu:
        launch("prefer_huge_pages", empty)
    return empty


class Ready(tuple[Tensor, ...]):
    """Tensors that are known to be contiguous and aligned."""


def _exported(arguments: tuple[Any, ...]) -> list[Any]:
    exported = list(arguments)
    for place, argument in enumerate(arguments):
        if isinstance(argument, Tensor):
            tensor = argument.contiguous()
            # A GPU loads 16 bytes at a time. Only inputs can be misaligned, as outputs are freshly allocated.
            exported[place] = to_dlpack(tensor.clone() if tensor.data_ptr() % 16 else tensor)
        elif isinstance(argument, tuple):
            exported[place] = [*map(to_dlpack, argument)] if type(argument) is Ready else _exported(argument)
    return exported


class Op:
    """A kernel that is registered with torch. Plain eager calls skip the dispatcher, which costs more than most do."""

    def __init__(self, schema: str, allocate: Callable[..., Any], fill: Callable[..., None]) -> None:
        name, self._allocate, self._fill = schema.partition("(")[0], allocate, fill
        _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
        _library.impl(name, self._run, "CompositeExplicitAutograd")
        torch.library.register_fake(f"fastfair::{name}", allocate, lib=_library)
        self.registered = getattr(torch.ops.fastfair, name).default
        self._recorded: Callable[..., Any] = self.registered

    def __call__(self, *inputs: Any) -> Any:
        if not is_eager(inputs[0]):
            return self.registered(*inputs)
        return self._recorded(*inputs) if torch.is_grad_enabled() else self._run(*inputs)

    def differentiate(self, gradient: Callable[..., Any], save: Callable[..., None], leading: int) -> None:
        """As `torch.library.register_autograd`. Inputs after the `leading` ones are constants."""
        torch.library.register_autograd(self.registered, gradient, setup_context=save, lib=_library)

        # Autograd spends time on each tensor that it is shown, so the constants pass as one tuple.
        def forward(ctx: Any, *packed: Any) -> Any:
            inputs = packed[:-1] + packed[-1]
            save(ctx, inputs, outputs := self._run(*inputs))
            return outputs

        methods = {"forward": staticmethod(forward), "backward": staticmethod(gradient)}
        apply = type(self.registered._opname, (torch.autograd.Function,), methods).apply  # type: ignore[attr-defined]
        self._recorded = lambda *inputs: apply(*inputs[:leading], inputs[leading:])

    def _run(self, *inputs: Any) -> Any:
        outputs = self._allocate(*inputs)
        self._fill(outputs, *inputs)
        return outputs


def define(schema: str, allocate: Callable[..., Any]) -> Callable[[Callable[..., None]], Op]:
    """Registers an op. `allocate(*inputs)` makes its outputs; the decorated `fill(outputs, *inputs)` writes them."""
    return lambda fill: Op(schema, allocate, fill)


def is_eager(sample: Any) -> bool:
    """Whether a tensor holds values that a kernel can read, and nothing is tracing or transforming the call."""
    return (
        not torch.compiler.is_compiling()
        and type(sample) in (Tensor, torch.nn.Parameter)
        and not torch._C._len_torch_dispatch_stack()
        and not is_transformed()
        and not torch._C._get_tracing_state()
        and not sample.is_meta
    )


def is_transformed() -> bool:
    """Whether torch.func or forward-mode differentiation is at work. Neither can see into a kernel."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


@contextmanager
def untransformed() -> Iterator[None]:
    """For constants that are kept. What is made under a transform, or in inference mode, cannot be used after it."""
    if torch.compiler.is_compiling():
        yield
        return
    with temporarily_clear_interpreter_stack(), torch.inference_mode(False), torch.no_grad():
        yield
