"""Files that appear whole or not at all, and the cache folder."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from .cache_pruning import SCRATCH, prune
from .errors import FewsightError
from .progress import log

PARTIAL = ".partial"

_prune_once = cache(prune)
_scratch_lock = threading.RLock()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file, which may be too large to hold twice."""
    state = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FewsightError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None


def write_atomically(
    path: Path, data: bytes, approve: Callable[[Path], None] | None = None
) -> None:
    """Replace `path` durably. The caller holds a lock, so one scratch name serves every try.

    `approve` is given the written scratch file at the last moment, and may raise to keep `path`.
    """
    scratch = path.with_name(path.name + PARTIAL)
    try:
        with scratch.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if approve:
            approve(scratch)
        scratch.replace(path)
    except OSError as error:
        error.filename = os.fspath(path)  # A full disk would name no place.
        raise
    finally:
        scratch.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def cache_folder() -> Path:
    """Return the folder where this device keeps what it can derive again."""
    from platformdirs import user_cache_path

    try:
        return Path(os.environ.get("FEWSIGHT_CACHE") or user_cache_path("fewsight").expanduser())
    except RuntimeError as error:
        # An OSError, so that callers go on as they do when the folder cannot be written.
        raise OSError("There is no home folder for the cache; set FEWSIGHT_CACHE") from error


def cache_path(kind: str, key: object, suffix: str) -> Path:
    """Return the place of the cache entry that depends on exactly what is in `key`."""
    return cache_folder() / kind / (digest(json.dumps(key, sort_keys=True).encode())[:32] + suffix)


def cached(path: Path, build: Callable[[], bytes]) -> Path:
    """Make sure that the cache entry `path` is there and undamaged.

    Of several processes, one builds it.
    """
    with suppress(OSError):  # A cache that is read-only still serves.
        os.utime(path)  # Pruning goes by this time.
    if is_intact(path):
        _prune_once(cache_folder())
        return path
    from filelock import FileLock

    prune(cache_folder())
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(path.name + ".lock")):
        if not is_intact(path):
            if path.exists():
                log.warning("The cached file %s is damaged, and is made again.", path)
            data = build()
            write_atomically(_checksum_path(path), digest(data).encode())
            write_atomically(path, data)
    return path


def is_intact(path: Path) -> bool:
    """Tell whether a cache entry exists and has its checksum. Older releases wrote none."""
    try:
        found = file_digest(path).encode()
    except FileNotFoundError:
        return False
    return not (checksum := _checksum_path(path)).exists() or checksum.read_bytes() == found


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a temporary folder in the cache, where pruning finds it if this process is killed.

    Temporary files that libraries make meanwhile go beside it.
    """
    (parent := cache_folder().absolute() / SCRATCH).mkdir(parents=True, exist_ok=True)
    with _scratch_lock:
        before = tempfile.tempdir
        tempfile.tempdir = os.fspath(parent)
        try:
            with tempfile.TemporaryDirectory() as folder:
                yield Path(folder)
        finally:
            tempfile.tempdir = before


def write_output(path: Path, data: bytes) -> None:
    """Write a file of the user's. Its lock is in the cache, so that nothing is left beside it."""
    _write_locked(path, data, cache_path("locks", os.fspath(path.resolve()), ".lock"))


def require_file_target(path: Path) -> None:
    if (path.exists() and not path.is_file()) or not path.parent.is_dir():
        raise FewsightError(f"Cannot write {path}: give a file's name in a folder that exists.")


def replace_cached(path: Path, data: bytes) -> None:
    """Replace a cache entry that may change. Of several processes, the last one wins."""
    _write_locked(path, data, path.with_name(path.name + ".lock"))


def _checksum_path(path: Path) -> Path:
    return path.with_name(path.name + ".sha256")


def _write_locked(path: Path, data: bytes, lock: Path) -> None:
    from filelock import FileLock

    lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        write_atomically(path, data)
