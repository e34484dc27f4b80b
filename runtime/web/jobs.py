"""Work that needs Torch, in a process of its own: it can be killed, and its memory comes back."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection

from ...toolkit.common.errors import cause_of, user_message
from ...toolkit.common.progress import listener, log
from .schemas import JobKind, JobState

_KILLED = -9  # Windows has no signal.SIGKILL.


class Job:
    def __init__(
        self, kind: JobKind, work: Callable[[], object], on_end: Callable[[], bool]
    ) -> None:
        """Start `work`, which is pickled. However it ends, `on_end` runs before the job is over.

        `on_end` returns whether the work has taken effect, as it may have just before a kill.
        """
        self.state = JobState(kind, "running", "Starting")
        self._is_cancelled = False
        context = multiprocessing.get_context("spawn")
        pipe, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_run_in_child, args=(work, sender), daemon=True)
        self._process.start()
        sender.close()
        self._thread = threading.Thread(target=self._supervise, args=(pipe, on_end), daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self.state.state == "running"

    def wait(self) -> JobState:
        self._thread.join()
        return self.state

    def cancel(self) -> JobState:
        """Kill the job. A model is replaced atomically, so that leaves a whole one."""
        self._is_cancelled = True
        self._process.kill()
        return self.wait()

    def _supervise(self, pipe: Connection, on_end: Callable[[], bool]) -> None:
        kind = self.state.kind
        try:
            self._read_progress(pipe)
            self.state = JobState(kind, "done") if on_end() else self._outcome()
        except Exception as error:  # A job that stayed "running" would block every change.
            self.state = JobState(kind, "failed", error=cause_of(error))
        if self.state.error:
            log.warning("The background job (%s) failed. %s", kind, self.state.error)

    def _read_progress(self, pipe: Connection) -> None:
        try:
            with pipe, suppress(EOFError, OSError):  # A kill may cut a message short.
                while True:
                    self.state = replace(self.state, **pipe.recv())
        except Exception:
            self._process.kill()
            raise
        finally:
            self._process.join()

    def _outcome(self) -> JobState:
        kind = self.state.kind
        error = self.state.error
        code = self._process.exitcode
        if code == 0 and error is None:
            return JobState(kind, "done")
        if self._is_cancelled:
            return JobState(kind, "cancelled")
        cause = "perhaps memory ran out" if code == _KILLED else "the device's log says why"
        error = error or f"It ended early, with status {code}; {cause}."
        return JobState(kind, "failed", error=error)


def _run_in_child(work: Callable[[], object], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which ends this.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # The stream needs the cores too.
    threading.Thread(target=_end_with_server, daemon=True).start()
    listener.set(lambda step, done, total: pipe.send({"step": step, "done": done, "total": total}))
    try:
        work()
    except Exception as error:
        if user_message(error) is None:
            raise
        pipe.send({"error": cause_of(error)})


def _end_with_server() -> None:
    if server := multiprocessing.parent_process():
        try:
            server.join()
        finally:
            os._exit(1)
