"""Keeping the cache folder within its limits, while other processes use it."""

from __future__ import annotations

import re
import shutil
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

SCRATCH = "fewsight-scratch"
LIMITS = {  # bytes, for each kind of entry
    "encoders": 2 * 10**9,
    "graphs": 10**9,
    "plans": 2 * 10**9,
    "verdicts": 5 * 10**7,
    "pictures": 5 * 10**10,
    "episodes": 10**8,
    "locks": 10**6,
}
IN_USE_SECONDS = 3600  # What was touched since may be about to be read.
_BLOCK = 4096  # Even an empty file takes room.
# FEWSIGHT_CACHE may name a folder that holds other things too.
_OWN_FILE = re.compile(
    r"([0-9a-f]{32})\.(json|jsonl|lock|npy|onnx|plan|rgb|timings|txt|unpacked|zip)(\.[a-z0-9.]+)?"
)


def prune(cache: Path) -> None:
    """Remove what killed processes left, and the least recently used entries past the limits.

    A file that vanishes or cannot be removed is left for the next time.
    """
    stale = time.time() - IN_USE_SECONDS
    for leftover in (cache / SCRATCH).glob("*"):
        with suppress(OSError):
            if leftover.stat().st_mtime < stale:
                (shutil.rmtree if leftover.is_dir() else Path.unlink)(leftover)
    for kind, limit in LIMITS.items():
        with suppress(OSError):
            _prune_kind(cache / kind, limit, stale)


def _prune_kind(folder: Path, limit: int, stale: float) -> None:
    entries: dict[str, list[Path]] = defaultdict(list)  # An entry's files share their stem.
    for path in folder.iterdir():
        if match := _OWN_FILE.fullmatch(path.name):
            entries[match[1]].append(path)
    total = 0
    for files in sorted(entries.values(), key=_last_use, reverse=True):
        size = sum(max(path.stat().st_size, _BLOCK) for path in files)
        is_unfinished = any(path.suffix == ".partial" for path in files)
        if (is_unfinished or total + size > limit) and _last_use(files) < stale:
            _remove_unless_locked(files)
        else:
            total += size


def _last_use(files: list[Path]) -> float:
    return max(path.stat().st_mtime for path in files)


def _remove_unless_locked(files: list[Path]) -> None:
    from filelock import FileLock, Timeout

    locks = [path for path in files if path.suffix == ".lock"]
    with suppress(Timeout), ExitStack() as held:
        for lock in locks:
            held.enter_context(FileLock(lock, timeout=0))
        # In this order no entry outlasts its checksum.
        for path in sorted(files, key=lambda path: (path in locks, path.name)):
            path.unlink(missing_ok=True)
