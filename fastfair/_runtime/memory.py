"""How much memory this process may use, and how much it does."""

import ctypes
import math
import os
import resource
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def limit() -> int:
    """In bytes: the least of the machine's memory, any cgroup's limit, and what `ulimit` leaves."""
    return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_cgroup_limits(), *_ulimits(), 2**63)


def _cgroup_limits() -> Iterator[int]:
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, own = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            name, group = "memory.limit_in_bytes" if controllers else "memory.max", Path(own.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):
                    yield int((CGROUPS / controllers / folder / name).read_text())


def _ulimits() -> Iterator[int]:
    # These count address space, much of which torch has already mapped.
    for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        if (most := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            with suppress(OSError):
                most -= int(Path("/proc/self/statm").read_text().split()[field]) * os.sysconf("SC_PAGE_SIZE")
            yield most


def _resident(field: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024


def peak_during(run: Callable[[], object]) -> float:
    """The most that a call adds to this process's memory, in bytes. NaN where the system does not say."""
    try:
        # Freed memory that is still held would hide what the call needs.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = _resident("VmRSS")
    except (OSError, AttributeError):
        run()
        return math.nan
    run()
    return _resident("VmHWM") - before
