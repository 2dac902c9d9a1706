"""The processes that `torchrun` starts. Without it there is one rank, and nothing here communicates."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import count
from typing import Any, TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")

# A rank may wait this long for another's cell. One that dies is noticed at once, as its sockets close.
_PATIENCE = timedelta(days=2)
_stores: list[Any] = []
_queues = count()


def rank() -> int:
    return dist.get_rank() if dist.is_available() and dist.is_initialized() else 0


def ranks() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


@contextmanager
def joined() -> Iterator[None]:
    """Joins the other ranks, each on its own GPU if there are GPUs."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    gpus = torch.cuda.is_available()
    if gpus:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    store, own, size = next(dist.rendezvous("env://", timeout=_PATIENCE))
    # torchrun keeps its store across restarts.
    _stores.append(dist.PrefixStore(f"fastfair-{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store))
    backend = "cpu:gloo,cuda:nccl" if gpus else "gloo"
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


def gathered(own: T) -> list[T]:
    """Every rank's object."""
    everyone = [own] * ranks()
    if len(everyone) > 1:
        dist.all_gather_object(everyone, own)
    return everyone
