"""Every output that the options ask for, fed with the steps of a stream."""

from __future__ import annotations

import json
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import Any

from ....toolkit.errors import FewsightError, UsageError
from ....toolkit.progress import log
from ...results import Result
from ..options import RunOptions
from ..sources import Clip, as_live, parts_of
from ..steps import Step
from .outlet import Outlet
from .rows import Rows
from .unknowns import UnknownFolder

_LINES, _FRAMES, _CROPS = 10_000, 16, 32  # how many may wait for each output


class Outputs:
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
            from .recording import Recording

            recording = stack.enter_context(
                closing(Recording(_video_path(Path(options.save), sources)))
            )
            self._video = self._open(Outlet("video frames", recording.add, _FRAMES, stop))
        if options.save_unknown:
            self._unknowns = UnknownFolder(Path(options.save_unknown), options.unknown_limit)
            self._crops = self._open(Outlet("unknown pictures", self._unknowns.add, _CROPS, stop))
        if options.mqtt:
            from .mqtt import MqttOutput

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
                self._crops.put(
                    (str(report.event_id), step.crops[str(report.event_id)][0]), is_live
                )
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
