"""How many cores and how much memory there are to use, and ordered work on a few threads."""

from __future__ import annotations

import math
import os
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar
from weakref import WeakSet

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MEMBERSHIP = Path("/proc/self/cgroup")
_CONTROL_GROUPS = Path("/sys/fs/cgroup")

_thread_owners: WeakSet[object] = WeakSet()


def usable_cores() -> int:
    """Return how many threads may compute at once, by affinity, CPU quota and OMP_NUM_THREADS."""
    limits = [_allowed_cores(), *_cpu_quotas()]
    # It may list a number for each level of nesting. OpenMP itself ignores what is no number.
    if wanted := re.match(r"\s*([1-9]\d{0,5})\s*(,|$)", os.environ.get("OMP_NUM_THREADS", "")):
        limits.append(int(wanted[1]))
    return min(limits)


def _allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_memory() -> float:
    """Return the bytes that this process may use, by the device and by a container's limit."""
    if not hasattr(os, "sysconf"):  # Windows has none, and swaps instead.
        return math.inf
    limits = _group_limits("memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(n for (n,) in limits)])


def call_glibc(function: str, *arguments: int) -> None:
    """Call one of glibc's own functions. With any other C library, do nothing."""
    import ctypes

    with suppress(AttributeError, OSError, TypeError):
        getattr(ctypes.CDLL(None), function)(*arguments)


def release_free_memory() -> None:
    """Give the system the memory that has been freed, which glibc would keep for this process."""
    call_glibc("malloc_trim", 0)


def limit_memory_arenas() -> None:
    """Have threads share one of glibc's heaps for each core. Call it before they start.

    Each of a station's many threads would otherwise keep the most memory that it ever needed.
    """
    arena_max = -8  # from malloc.h
    call_glibc("mallopt", arena_max, usable_cores())


def _cpu_quotas() -> Iterator[int]:
    """Yield each CPU quota in cores. With more threads, a container pauses in every period."""
    limits = _group_limits("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return (math.ceil(quota / period) for quota, period in limits)


def _group_limits(controller: str, files_v2: list[str], files_v1: list[str]) -> Iterator[list[int]]:
    """Yield the numbers of a limit, for this process's control group and for each above it."""
    membership = _MEMBERSHIP.read_text(errors="replace") if _MEMBERSHIP.exists() else ""
    for line in membership.splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        root = _CONTROL_GROUPS / controller if controllers else _CONTROL_GROUPS
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # Without a limit, it is "max" or -1.
                files = (root / folder / name for name in (files_v1 if controllers else files_v2))
                numbers = [int(word) for file in files for word in file.read_text().split()]
                if numbers and numbers[0] > 0:
                    yield numbers


def let_idle_threads_sleep() -> None:
    """Keep Torch's and NumPy's threads within the CPU quota, and keep them from spinning.

    Call it before either is imported. Beside other work, a thread that spins takes the core from
    the one that it waits for.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # 2 ** 4 cycles, the least
    if (cores := usable_cores()) < _allowed_cores():  # Otherwise their own defaults are better.
        os.environ["OMP_NUM_THREADS"] = str(cores)


def keep_after_fork(owner: object) -> None:
    """Never free `owner` in a forked child. It would join native threads that are not there."""
    _thread_owners.add(owner)


def _leak_thread_owners() -> None:
    import ctypes

    for owner in _thread_owners:  # A list of them would still be freed when the child exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak_thread_owners)


def ordered_map(
    function: Callable[[Item], Outcome], items: Iterable[Item], workers: int
) -> Iterator[Outcome]:
    """Map on threads in order, reading only a little ahead, so that `items` may be a long clip."""
    pending: deque[Future[Outcome]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            try:
                future = pool.submit(function, item)
            except RuntimeError:  # No pool takes work once the main thread has ended.
                future = Future()
                future.set_result(function(item))
            pending.append(future)
            while pending and (len(pending) > 2 * workers or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Generator[Item, None, None], count: int) -> Generator[Item, None, None]:
    """Yield the items, making the next `count` on another thread. No item may be None."""
    with closing(items), ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(next, items, None) for _ in range(count))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item
