"""`fewsight run`: watch the sources, feed the outputs, and close them cleanly however it ends."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import cv2

from ...toolkit.progress import log, track
from ..following import ModelFolder
from ..results import Result, SourceChange
from .options import RunOptions
from .outputs.fan_out import Outputs
from .sources import as_live, require_reachable_order
from .steps import Step
from .watching import watch


@contextmanager
def until_signalled() -> Iterator[threading.Event]:
    """The first SIGINT or SIGTERM asks for a clean end; a second one has its usual effect."""
    stop = threading.Event()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def ask_to_stop(*_: object) -> None:
        stop.set()
        restore()

    for number in usual:
        signal.signal(number, ask_to_stop)
    try:
        yield stop
    finally:
        restore()


def run(model: Path, sources: Sequence[str], options: RunOptions) -> bool:
    """Returns whether every input was read and every output written."""
    require_reachable_order(sources)
    cv2.setNumThreads(1)  # Its pictures are small, and the engine has better use for the cores.
    folder = ModelFolder(model, options.engine, options.precision)
    log.info("Engine: %s.", folder.current.engine)
    tally = Tally()
    with until_signalled() as stop, ExitStack() as stack:
        outputs = Outputs(options, folder.current.manifest.labels, sources, stack, stop)
        steps = stack.enter_context(closing(watch(folder, sources, options.watching(), stop)))
        # On a terminal the rows themselves show progress.
        is_quiet = sys.stdout.isatty() or as_live(sources[-1])
        for step in steps if is_quiet else track(steps, "Recognising"):
            tally.add(step)
            outputs.add(step, tally.is_live)
            if outputs.lines.fault:
                break
    if isinstance(outputs.lines.fault, BrokenPipeError):
        return not tally.statuses["error"]  # The reader, such as `head`, has seen enough.
    log.info("%s", tally.summary(outputs.dropped()))
    outputs.raise_fault()
    is_unsent = outputs.mqtt is not None and outputs.mqtt.dropped > 0 and not tally.is_live
    return not (tally.statuses["error"] or is_unsent)


class Tally:
    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self.is_live = False
        self._frames = self._stale = self._losses = 0
        self._start = time.monotonic()

    def add(self, step: Step) -> None:
        if step.frame:
            self._frames, self._stale = self._frames + 1, self._stale + step.frame.dropped
            self.is_live = step.frame.captured_at is not None
        self.statuses.update(r.status for r in step.reports if isinstance(r, Result))
        self._losses += sum(isinstance(r, SourceChange) and r.state == "lost" for r in step.reports)

    def summary(self, dropped: dict[str, int]) -> str:
        counts = self.statuses
        parts = [f"{counts['known']} known", f"{counts['unknown']} unknown"]
        others = {"empty": counts["empty"], "unreadable": counts["error"]}
        parts += [f"{n} {name}" for name, n in others.items() if n]
        seconds = time.monotonic() - self._start
        text = f"{', '.join(parts)}, from {self._frames} frame(s) in {seconds:.1f} s."
        if self._losses:
            text += f" The source was lost {self._losses} time(s)."
        lost = [f"{n} {name}" for name, n in ({"stale frames": self._stale} | dropped).items() if n]
        return f"{text} Dropped: {', '.join(lost)}." if lost else text
