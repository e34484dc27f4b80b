"""Files that appear whole or not at all, and the cache folder."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from .errors import FewsightError

PARTIAL = ".partial"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, which may be too large to hold twice."""
    state = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` durably. The caller holds a lock, so one scratch name serves every try."""
    scratch = path.with_name(path.name + PARTIAL)
    try:
        with scratch.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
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
    """Where this device keeps what it can derive again."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("FEWSIGHT_CACHE") or user_cache_path("fewsight"))


def cache_path(kind: str, key: object, suffix: str) -> Path:
    """The place of the entry that depends on exactly what is in `key`."""
    return cache_folder() / kind / (digest(json.dumps(key, sort_keys=True).encode())[:32] + suffix)


def cached(path: Path, build: Callable[[], bytes]) -> Path:
    """Make sure that the cache entry `path` exists; of several processes, one builds it."""
    if not path.exists():
        from filelock import FileLock

        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(path.name + ".lock")):
            if not path.exists():
                write_atomically(path, build())
    return path


def write_output(path: Path, data: bytes) -> None:
    """A file of the user's. Its lock is in the cache, so that nothing is left beside it."""
    _write_locked(path, data, cache_path("locks", os.fspath(path.resolve()), ".lock"))


def require_file_target(path: Path) -> None:
    if (path.exists() and not path.is_file()) or not path.parent.is_dir():
        raise FewsightError(f"Cannot write {path}: give a file's name in a folder that exists.")


def replace_cached(path: Path, data: bytes) -> None:
    """For the few entries that change; of several processes, the last one wins."""
    _write_locked(path, data, path.with_name(path.name + ".lock"))


def _write_locked(path: Path, data: bytes, lock: Path) -> None:
    from filelock import FileLock

    lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        write_atomically(path, data)
