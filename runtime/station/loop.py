"""The one loop behind `run` and `serve`: from the sources to every output, until it is stopped."""

from __future__ import annotations

import queue
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import cv2

from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.common.progress import log, track
from ...toolkit.common.text import printable
from ..events.steps import Step
from ..inference.hot_reload import ModelFolder
from ..outputs.interface import Output
from ..results import Missed, SourceChange
from .camera import WatchedCamera
from .options import RunOptions
from .site import Options, Site, site_of_flags
from .watchdog import FEED_SECONDS, Watchdog
from .wiring import open_cameras, open_journal, open_outputs

_STEPS_AHEAD = 4  # of the outputs, for each camera
_CLOSING_SECONDS = 5.0


@contextmanager
def until_signalled() -> Iterator[threading.Event]:
    """Yield an event that the first SIGINT or SIGTERM sets. A second has its usual effect."""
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


def site_of(model: Path | None, sources: Sequence[str], options: Options) -> Site[Options]:
    """Return the site that the command line of `run` or `serve` describes."""
    if options.site is None:
        return site_of_flags(model, sources, options)
    if model or sources:
        raise UsageError("With --site, the file names the models and the sources. Give no others.")
    from .site_file import read_site

    return read_site(Path(options.site), options)


def run(model: Path | None, sources: Sequence[str], flags: RunOptions) -> bool:
    """Do `fewsight run`, and return whether every input was read and every output written."""
    site = site_of(model, sources, flags)
    options = site.options

    def open_model(folder: Path) -> ModelFolder:
        return ModelFolder(folder, options.engine, options.precision, site.keeps_engine_busy)

    with (
        open_cameras(site, open_model) as cameras,
        until_signalled() as stop,
        open_journal(site, stop) as journal,
    ):
        # On a terminal the rows themselves show progress.
        shows_progress = not (sys.stdout.isatty() or any(camera.is_live for camera in cameras))
        return run_loop(cameras, open_outputs(site, cameras, journal, stop), stop, shows_progress)


def steps_of(
    cameras: Sequence[WatchedCamera], stop: threading.Event
) -> Generator[Step, None, None]:
    """Yield the steps of all cameras as they come. Each has a thread, and waits for no other."""
    arrivals = queue.SimpleQueue[tuple[Step, threading.Semaphore | None] | BaseException | None]()
    is_abandoned = False

    def report(room: threading.Semaphore, step: Step) -> None:
        # Only frames are large, and come without end.
        if step.frame and not is_abandoned:
            room.acquire()
        arrivals.put((step, room if step.frame else None))

    def work(camera: WatchedCamera, room: threading.Semaphore) -> None:
        try:
            camera.run(partial(report, room), stop, restarts=len(cameras) > 1)
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    running = len(cameras)
    rooms = [threading.Semaphore(_STEPS_AHEAD) for _ in cameras]
    threads = [
        threading.Thread(target=work, args=pair, daemon=True)
        for pair in zip(cameras, rooms, strict=True)
    ]
    for thread in threads:
        thread.start()
    watchdog = Watchdog(cameras)
    try:
        while running:
            watchdog.feed()  # An output that hangs never asks for the next step.
            try:
                arrival = arrivals.get(timeout=FEED_SECONDS)
            except queue.Empty:
                continue
            if isinstance(arrival, BaseException):
                raise arrival
            if arrival is None:
                running -= 1
                continue
            step, room = arrival
            if room:
                room.release()
            yield step
    finally:
        if running:
            is_abandoned = True
            stop.set()
        for room, thread in zip(rooms, threads, strict=True):
            room.release()
            thread.join(_CLOSING_SECONDS)


def run_loop(
    cameras: Sequence[WatchedCamera],
    outputs: Iterable[Output],
    stop: threading.Event,
    shows_progress: bool = False,
) -> bool:
    """Send each camera's steps to each output, until they end or every output has failed.

    Returns whether every input was read and no result of a file was lost.
    """
    cv2.setNumThreads(1)  # Its pictures are small, and the engine has better use for the cores.
    summary = RunSummary(cameras)
    with ExitStack() as stack:
        opened = [stack.enter_context(closing(output)) for output in outputs]
        working = list(opened)
        steps = stack.enter_context(closing(steps_of(cameras, stop)))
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
        first = failed[0]
        raise FewsightError(f"Writing {first.name} failed: {first.fault}") from first.fault
    is_unsent = not summary.is_live and any(
        o.is_lossless and o.dropped and not o.fault for o in opened
    )
    return not (summary.statuses["error"] or is_unsent)


class RunSummary:
    """Collects the counts that are printed at the end."""

    def __init__(self, cameras: Sequence[WatchedCamera]) -> None:
        self.statuses: Counter[str] = Counter()
        # A file that waited for an output would hold up the live cameras beside it.
        self.is_live = self._stays_live = len(cameras) > 1 and any(c.is_live for c in cameras)
        self._cameras = cameras
        self._frames = self._stale = self._losses = self._defective = 0
        self._start = time.monotonic()

    def add(self, step: Step) -> None:
        if step.frame:
            self._frames += 1
            self._stale += step.frame.dropped
            self.is_live = self._stays_live or step.frame.captured_at is not None
        results = step.results()
        self.statuses.update(result.status for result in results)
        self._defective += sum(r.status == "known" and bool(r.defects) for r in results)
        self.statuses.update(m.type for m in step.messages if isinstance(m, Missed))
        self._losses += sum(
            isinstance(r, SourceChange) and r.state == "lost" for r in step.messages
        )

    def text(self, dropped: dict[str, int]) -> str:
        counts = self.statuses
        defective = f" ({self._defective} defective)" if self._defective else ""
        parts = [f"{counts['known']} known{defective}", f"{counts['unknown']} unknown"]
        others = {"empty": counts["empty"], "unreadable": counts["error"]}
        others |= {"seen but not judged": counts["missed"]}
        parts += [f"{n} {name}" for name, n in others.items() if n]
        seconds = time.monotonic() - self._start
        text = f"{', '.join(parts)}, from {self._frames} frame(s) in {seconds:.1f} s."
        if self._losses:
            text += f" The source was lost {self._losses} time(s)."
        lost = [f"{n} {name}" for name, n in ({"stale frames": self._stale} | dropped).items() if n]
        lines = [f"{text} Dropped: {', '.join(lost)}." if lost else text]
        for camera in (camera for camera in self._cameras if camera.name and camera.counts):
            counted = (f"{n} {printable(name)}" for name, n in camera.counts.most_common())
            lines.append(f"{camera.name}: {', '.join(counted)}.")
            if net := [f"{n:+} {printable(name)}" for name, n in camera.net_counts.items()]:
                lines[-1] += f" Net crossings: {', '.join(net)}."
        return "\n".join(lines)
