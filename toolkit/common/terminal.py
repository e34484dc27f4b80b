"""A command's standard streams, which may be closed, full or unable to encode a name."""

from __future__ import annotations

import io
import logging
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any

from .errors import user_message
from .progress import log
from .text import printable

_WRITE_TIMEOUT_SECONDS = 2.0


class Notices(logging.Handler):
    """Looks up standard error at each message, since a progress bar may have taken it over."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        lines = map(printable, record.getMessage().split("\n"))
        with suppress(OSError, ValueError):
            sys.stderr.write(prefix + "\n".join(lines) + "\n")


class _LossyFile(io.RawIOBase):
    """Never raises, and waits only briefly: while one write is stuck, later ones are dropped."""

    def __init__(self, descriptor: int) -> None:
        self.name = descriptor  # as in Python's own files
        self._stuck: threading.Thread | None = None

    def fileno(self) -> int:
        return self.name

    def isatty(self) -> bool:
        return os.isatty(self.name)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if not (self._stuck and self._stuck.is_alive()):
            thread = threading.Thread(target=self._write_all, args=[bytes(data)], daemon=True)
            with suppress(RuntimeError):  # The system has no thread to spare.
                thread.start()
                thread.join(_WRITE_TIMEOUT_SECONDS)
                self._stuck = thread
        return len(data)

    def _write_all(self, data: bytes) -> None:
        with suppress(OSError):
            while data:
                data = data[os.write(self.name, data) :]


@contextmanager
def guarded() -> Iterator[None]:
    """Keep a closed or full standard error from blocking, and exit if any thread crashes."""
    # A closed stream's number would go to the next file opened, and libraries would print into it.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    with ExitStack() as stack:
        if sys.stdout is None:
            stack.enter_context(redirect_stdout(io.TextIOWrapper(_LossyFile(1))))
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        file = _LossyFile(sys.stderr.fileno() if sys.stderr else 2)
        encoding = sys.stderr.encoding if sys.stderr else None
        stderr = io.TextIOWrapper(file, encoding, "backslashreplace", write_through=True)
        stack.enter_context(redirect_stderr(stderr))
        stack.callback(setattr, threading, "excepthook", threading.excepthook)
        threading.excepthook = _end_process
        yield


def _end_process(death: threading.ExceptHookArgs) -> None:
    """Exit at once, since others may wait for the dead thread. Models and journals survive."""
    if isinstance(error := death.exc_value, SystemExit):
        return
    try:
        cause = user_message(error) if isinstance(error, Exception) else None
        details = cause or "\n" + "".join(traceback.format_exception(error)).rstrip()
        log.error("A background thread failed, so fewsight stops: %s", details)
    finally:
        os._exit(1)
