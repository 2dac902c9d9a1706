"""The time and the memory that a call takes."""

import gc
import time
from statistics import median

import torch

from fastfair._runtime import memory, native


def seconds(calls, budget):
    """The median time of each call. They take turns in bursts, as each pays for the memory that the last one freed."""
    times, start = [[] for _ in calls], time.perf_counter()
    while time.perf_counter() < start + budget or len(times[0]) < 3:
        for call, own in zip(calls, times, strict=True):
            burst = time.perf_counter()
            while (began := time.perf_counter()) < burst + budget / 10:
                call()
                own.append(time.perf_counter() - began)
    return list(map(median, times))


def seconds_after_rest(calls, rest):
    """The median of three times for each call, when the memory that the last one freed has been given back."""

    def once(call):
        time.sleep(rest)
        began = time.perf_counter()
        call()
        return time.perf_counter() - began

    return list(map(median, zip(*([once(call) for call in calls] for _ in range(3)), strict=True)))


def peak_memory(run, on_gpu):
    """The most that one call adds, in bytes."""
    vars(native._kept).clear()
    gc.collect()
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        run()
        return torch.cuda.max_memory_allocated() - before
    return memory.peak_during(run)
