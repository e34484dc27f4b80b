"""The one loop behind `run` and `serve`: from the sources to every output, until it is stopped."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import cv2

from ...toolkit.common.errors import FewsightError
from ...toolkit.common.progress import log, track
from ..events.steps import Step
from ..inference.hot_reload import ModelFolder
from ..outputs.interface import Output
from ..results import Result, SourceChange
from ..sources.resolving import as_live, require_reachable_order
from .options import RunOptions
from .watching import watch
from .wiring import open_outputs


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
    """Do `fewsight run`, and return whether every input was read and every output written."""
    require_reachable_order(sources)
    folder = ModelFolder(model, options.engine, options.precision)
    log.info("Engine: %s.", folder.current.engine)
    with until_signalled() as stop:
        steps = watch(folder, sources, options.watching(), stop)
        outputs = open_outputs(options, folder.current.manifest.labels, sources, stop)
        # On a terminal the rows themselves show progress.
        return run_loop(steps, outputs, not (sys.stdout.isatty() or as_live(sources[-1])))


def run_loop(
    steps: Generator[Step, None, None], outputs: Iterable[Output], shows_progress: bool = False
) -> bool:
    """Send each step to each output, until the steps end or every output has failed.

    Returns whether every input was read and no result of a file was lost.
    """
    cv2.setNumThreads(1)  # Its pictures are small, and the engine has better use for the cores.
    summary = RunSummary()
    with ExitStack() as stack:
        opened = [stack.enter_context(closing(output)) for output in outputs]
        working = list(opened)
        stack.enter_context(closing(steps))
        for step in track(steps, "Recognising") if shows_progress else steps:
            summary.add(step)
            for output in list(working):
                output.send(step, summary.is_live)
                if output.fault:
                    working.remove(output)
                    if working:
                        log.warning("Going on without writing %s: %s", output.name, output.fault)
            if not working:
                break
    # A reader such as `head` closes its pipe when it has seen enough, which is no failure.
    failed = [o for o in opened if o.fault and not isinstance(o.fault, BrokenPipeError)]
    if failed or not all(output.fault for output in opened):
        log.info("%s", summary.text({output.name: output.dropped for output in opened}))
    if failed:
        raise FewsightError(f"Writing {failed[0].name} failed: {failed[0].fault}") from failed[
            0
        ].fault
    is_unsent = not summary.is_live and any(
        o.is_lossless and o.dropped and not o.fault for o in opened
    )
    return not (summary.statuses["error"] or is_unsent)


class RunSummary:
    """The counts that are printed at the end."""

    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self.is_live = False
        self._frames = self._stale = self._losses = 0
        self._start = time.monotonic()

    def add(self, step: Step) -> None:
        if step.frame:
            self._frames, self._stale = self._frames + 1, self._stale + step.frame.dropped
            self.is_live = step.frame.captured_at is not None
        self.statuses.update(r.status for r in step.messages if isinstance(r, Result))
        self._losses += sum(
            isinstance(r, SourceChange) and r.state == "lost" for r in step.messages
        )

    def text(self, dropped: dict[str, int]) -> str:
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
