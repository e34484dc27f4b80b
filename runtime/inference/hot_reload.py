"""Picking up a changed model while a stream runs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...toolkit.choices import EngineName, Precision
from ...toolkit.common.errors import FewsightError
from ...toolkit.common.progress import log
from ...toolkit.model.storage import StoredModel
from .loaded_model import LoadedModel

POLL_SECONDS = 1.0


@contextmanager
def polling(refresh: Callable[[], None]) -> Iterator[None]:
    """A new engine may take minutes to build, so that happens beside the stream."""
    done = threading.Event()

    def poll() -> None:
        while not done.wait(POLL_SECONDS):
            refresh()

    (thread := threading.Thread(target=poll, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join(timeout=10)


class ModelFolder:
    """`current` is always a whole, verified model: the newest one that loaded."""

    def __init__(self, folder: Path, engine: EngineName, precision: Precision) -> None:
        self.current = LoadedModel.of(StoredModel.open(folder), engine, precision)
        self._folder, self._engine, self._precision = folder.absolute(), engine, precision
        self._lock = threading.Lock()
        self._last_tried: object = None
        self.load_error: str | None = None  # to what the folder holds, if that is not `current`

    def refresh(self) -> None:
        with self._lock:
            # A bad model is tried again when any of its files changes, as a copy's do.
            if (state := self._state()) == self._last_tried:
                return
            try:
                stored = StoredModel.open(self._folder)
                if stored.manifest.id != self.current.id:
                    self.current = LoadedModel.of(stored, self._engine, self._precision)
                    log.info("Now using the model %s (%s).", self.current.id, self.current.engine)
                self.load_error = None
            except (FewsightError, OSError) as error:
                self.load_error = str(error)
                log.warning("Keeping the model %s. %s", self.current.id, error)
            self._last_tried = state

    def _state(self) -> object:
        try:
            statuses = [(path, path.stat()) for path in sorted(self._folder.rglob("*"))]
        except OSError as error:
            return str(error)
        return [(path, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in statuses]
