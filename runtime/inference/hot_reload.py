"""Picking up a changed model while a stream runs."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...toolkit.choices import EngineName, Precision
from ...toolkit.common.errors import FewsightError, user_message
from ...toolkit.common.progress import log
from ...toolkit.model.storage import StoredModel
from .loaded_model import LoadedModel

POLL_SECONDS = 1.0
# The wait before a model that failed is tried again doubles from the first to the second.
RETRY_SECONDS = 2.0
LONGEST_RETRY_SECONDS = 300.0


@contextmanager
def polling(refresh: Callable[[], None], seconds: float | None = None) -> Iterator[None]:
    """Call `refresh` on a thread of its own, since a new engine may take minutes to build.

    It is first called after `POLL_SECONDS`, and then every `seconds`, which is by default the same.
    """
    done = threading.Event()

    def poll() -> None:
        last_fault = None
        pause = POLL_SECONDS
        while not done.wait(pause):
            pause = seconds or POLL_SECONDS
            try:
                refresh()
                last_fault = None
            except Exception as error:
                with suppress(Exception):  # Standard error may be what is broken.
                    if (fault := str(as_fault(error))) != last_fault:
                        log.warning("Looking for a changed model failed. %s", fault)
                    last_fault = fault

    (thread := threading.Thread(target=poll, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join(timeout=10)


class ModelFolder:
    """`current` is always a whole, verified model: the newest one that loaded."""

    def __init__(
        self, folder: Path, engine: EngineName, precision: Precision, is_always_busy: bool = False
    ) -> None:
        self._choice = engine, precision, is_always_busy
        self.current = LoadedModel.of(StoredModel.open(folder), *self._choice)
        self._folder = folder.absolute()
        self.arguments = self._folder, engine, precision
        self._lock = threading.Lock()
        self._last_tried: object = None
        self._retry_at = self._retry_seconds = 0.0
        # Of what the folder holds, if that is not `current`.
        self.load_error: FewsightError | None = None

    def refresh(self) -> None:
        """Load the folder's model if it has changed, or if it failed and a retry is due."""
        with self._lock:
            is_changed = (state := self._state()) != self._last_tried
            if not is_changed and (self.load_error is None or time.monotonic() < self._retry_at):
                return
            before = self.current
            last_error = self.load_error
            try:
                stored = StoredModel.open(self._folder)
                if stored.manifest.id != before.id:
                    loaded = LoadedModel.of(stored, *self._choice)
                    if before.detector.is_open and loaded.detector.exists:
                        loaded.detector.open()
                    self.current = loaded
                self.load_error = None
            except Exception as error:  # Any fault may be a passing one, such as a full disk.
                self.load_error = as_fault(error)
                longer = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)
                self._retry_seconds = RETRY_SECONDS if is_changed else longer
                self._retry_at = time.monotonic() + self._retry_seconds
            self._last_tried = state
            if self.current is not before:
                log.info("Now using the model %s (%s).", self.current.id, self.current.engine)
            elif self.load_error and (is_changed or str(self.load_error) != str(last_error)):
                log.warning("Keeping the model %s. %s", before.id, self.load_error)

    def _state(self) -> object:
        try:
            statuses = [(path, path.stat()) for path in sorted(self._folder.rglob("*"))]
        except OSError as error:
            return str(error)
        return [(path, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in statuses]


def as_fault(error: Exception) -> FewsightError:
    """Turn any error into one that can be shown, and that holds on to no traceback."""
    if isinstance(error, FewsightError):
        return FewsightError(error.cause, error.remedy, option=error.option)
    return FewsightError(user_message(error) or f"{type(error).__name__}: {error}")
