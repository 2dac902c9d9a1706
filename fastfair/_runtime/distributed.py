"""The processes that `torchrun` starts. Without it there is one rank, and nothing here communicates."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import count
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.function import once_differentiable

T = TypeVar("T")

# A rank may wait this long for another's cell. One that dies is noticed at once, as its sockets close.
_PATIENCE = timedelta(days=2)
_stores: list[Any] = []
_queues = count()


def rank() -> int:
    return dist.get_rank() if dist.is_available() and dist.is_initialized() else 0


def ranks() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def choose_gpu(device: Any) -> str:
    """Gives this rank its GPU before anything opens a context, and returns the back end that suits the ranks."""
    if str(device) == "cpu" or not torch.cuda.is_available():
        return "gloo"
    gpus = torch.cuda.device_count()
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % gpus)
    # NCCL refuses two ranks on one GPU, while gloo copies through the host.
    return "cpu:gloo,cuda:nccl" if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= gpus else "gloo"


@contextmanager
def joined(device: Any = None) -> Iterator[None]:
    """Joins the other ranks, each on its own GPU if there are GPUs."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    backend = choose_gpu(device)
    store, own, size = next(dist.rendezvous("env://", timeout=_PATIENCE))
    # torchrun keeps its store across restarts.
    _stores.append(dist.PrefixStore(f"fastfair-{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store))
    dist.init_process_group(backend, store=_stores[-1], rank=own, world_size=size, timeout=_PATIENCE)
    try:
        yield
    finally:
        dist.destroy_process_group()
        _stores.pop()


def claimed(jobs: Sequence[T]) -> Iterator[T]:
    """This rank's share of the jobs. Each takes the next one when it comes free."""
    if not _stores:
        yield from jobs
        return
    queue = f"queue-{next(_queues)}"
    while (place := _stores[-1].add(queue, 1) - 1) < len(jobs):
        yield jobs[place]


@contextmanager
def _contact() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        advice = "A command that was given --out resumes when it is run again"
        raise ConnectionError(f"rank {rank()} lost contact with another rank. {advice}. Cause: {error}") from error


def gathered(own: T) -> list[T]:
    """Every rank's object."""
    everyone = [own] * ranks()
    if len(everyone) > 1:
        with _contact():
            dist.all_gather_object(everyone, own)
    return everyone


def own_run(costs: Tensor) -> slice:
    """This rank's run of items, when they are cut into runs of about equal cost."""
    total = costs.cumsum(0)
    cuts = torch.searchsorted(total, costs.sum() * torch.arange(1, ranks()) // ranks(), right=True)
    return slice(*[0, *cuts.tolist(), len(costs)][rank() : rank() + 2])


def summed(parts: Sequence[Tensor]) -> list[Tensor]:
    """Each tensor's sum over the ranks, in one exchange and with no gradient."""
    flat = torch.cat([part.detach().flatten() for part in parts])
    if ranks() > 1:
        with _contact():
            dist.all_reduce(flat)
    pieces = flat.split([part.numel() for part in parts])
    return [piece.view(part.shape).to(part.dtype) for piece, part in zip(pieces, parts, strict=True)]


def sum_of_shares(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """The sum over the ranks of function(x), for an x and a later loss that are the same on all of them."""
    return _Sum.apply(function(_Spread.apply(x)))


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, share: Tensor) -> Tensor:
        return summed([share])[0].clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x.view_as(x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return summed([grad])[0]
