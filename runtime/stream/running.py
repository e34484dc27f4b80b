"""`fewsight run`: watch the sources, feed the outputs, and close them cleanly however it ends."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import cv2

from ...toolkit.errors import FewsightError, UsageError
from ...toolkit.progress import log, track
from ..following import ModelFolder
from ..results import Result, SourceChange
from .options import RunOptions
from .outputs.outlet import Outlet
from .outputs.rows import Rows
from .outputs.unknowns import UnknownFolder
from .sources import Clip, as_live, parts_of, require_reachable_order
from .steps import Step
from .watching import watch

_LINES, _FRAMES, _CROPS = 10_000, 16, 32  # how many may wait for each output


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
    tally = _Tally()
    with until_signalled() as stop, ExitStack() as stack:
        outputs = _Outputs(
            options, [entry.name for entry in folder.current.manifest.classes], sources, stack, stop
        )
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


class _Outputs:
    def __init__(
        self,
        options: RunOptions,
        labels: list[str],
        sources: Sequence[str],
        stack: ExitStack,
        stop: threading.Event,
    ) -> None:
        self._stack, self._outlets = stack, list[Outlet[Any]]()
        self._video = self._crops = self._unknowns = self.mqtt = None
        if options.save:
            from .outputs.recording import Recording

            recording = stack.enter_context(
                closing(Recording(_video_path(Path(options.save), sources)))
            )
            self._video = self._open(Outlet("video frames", recording.add, _FRAMES, stop))
        if options.save_unknown:
            self._unknowns = UnknownFolder(Path(options.save_unknown), options.unknown_limit)
            self._crops = self._open(Outlet("unknown pictures", self._unknowns.add, _CROPS, stop))
        if options.mqtt:
            from .outputs.mqtt import MqttOutput

            mqtt = MqttOutput(options.mqtt, options.device_id, options.mqtt_ca)
            self.mqtt = stack.enter_context(closing(mqtt))
        self.lines = self._open(Outlet("lines", _print, _LINES, stop))
        self._rows = rows = None if options.json else Rows(labels)
        if rows:
            self.lines.put(rows.header(), is_live=False)
            stack.callback(self._end_table, rows)
        self._warned: set[str] = set()

    def add(self, step: Step, is_live: bool) -> None:
        for report in step.reports:
            for line in self._rows.add(report) if self._rows else [json.dumps(report.to_dict())]:
                self.lines.put(line, is_live)
            if self.mqtt:
                self.mqtt.put(report, is_live)
            if self._crops and isinstance(report, Result) and report.status == "unknown":
                self._crops.put((str(report.event_id), step.crops[str(report.event_id)]), is_live)
        if self._video and step.frame:
            self._video.put(step, is_live)
        for outlet in self._outlets:
            if outlet.fault and outlet is not self.lines and outlet.name not in self._warned:
                self._warned.add(outlet.name)
                log.warning("Going on without writing %s: %s", outlet.name, outlet.fault)

    def dropped(self) -> dict[str, int]:
        counts = {outlet.name: outlet.dropped for outlet in self._outlets}
        if self._crops and self._unknowns:
            counts[self._crops.name] += self._unknowns.refused
        return counts | ({self.mqtt.name: self.mqtt.dropped} if self.mqtt else {})

    def raise_fault(self) -> None:
        for outlet in self._outlets:
            if outlet.fault:
                raise FewsightError(
                    f"Writing {outlet.name} failed: {outlet.fault}"
                ) from outlet.fault

    def _end_table(self, rows: Rows) -> None:
        for row in rows.finish():
            self.lines.put(row, is_live=False)

    def _open(self, outlet: Outlet[Any]) -> Outlet[Any]:
        self._outlets.append(outlet)
        return self._stack.enter_context(closing(outlet))


class _Tally:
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


def _print(line: str) -> None:
    """Past Python's buffer, whose lock a blocked write would hold against the exit."""
    data = (line + "\n").encode(sys.stdout.encoding, "backslashreplace")
    while data:
        data = data[os.write(sys.stdout.fileno(), data) :]


def _video_path(video: Path, sources: Sequence[str]) -> Path:
    if video.is_file() and as_live(sources[-1]):
        # What a camera showed cannot be made again, and a service may just have restarted.
        names = (video.with_stem(f"{video.stem}-{number}") for number in count(2))
        log.info(
            "%s exists; recording to %s.", video, video := next(n for n in names if not n.exists())
        )
    if video.exists() and any(
        isinstance(part, Clip) and part.path.samefile(video) for part in parts_of(sources)
    ):
        raise UsageError(f"--save would overwrite the source {video}. Choose another name.")
    return video
