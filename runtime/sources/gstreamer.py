"""Pipelines and CSI cameras, through `gst-launch-1.0`: pip's OpenCV has no GStreamer."""

from __future__ import annotations

import os
import re
import select
import shlex
import shutil
import subprocess
import threading
import weakref
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future
from concurrent.futures import TimeoutError as FutureTimeout
from contextlib import ExitStack
from typing import IO, cast
from urllib.parse import parse_qsl, urlsplit

import cv2
import numpy as np

from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import FewsightError, UnreadableError, UsageError
from .addresses import redacted
from .cameras import OPEN_SECONDS, READ_SECONDS, Capture

_CSI_DEFAULTS = {"width": "1280", "height": "720", "rate": "30", "flip": "0"}
_SINK_CAPS = re.compile(
    r"fewsight\.GstPad:sink: caps = .*?width=\(int\)(\d+).*?height=\(int\)(\d+)"
)
_RATE = re.compile(r"framerate=\(fraction\)([1-9]\d*)/([1-9]\d*)")


def csi_pipeline(address: str) -> str:
    """From `csi://0?width=1280&height=720&rate=30&flip=0`, for a Jetson."""
    parts = urlsplit(address)
    chosen = _CSI_DEFAULTS | dict(parse_qsl(parts.query, keep_blank_values=True))
    numbers = [parts.netloc, *chosen.values()]
    if (
        chosen.keys() != _CSI_DEFAULTS.keys()
        or not all(map(str.isdecimal, numbers))
        or int(chosen["flip"]) > 7
    ):
        raise UsageError(
            "A CSI camera is csi://0, or csi://0?width=1280&height=720&rate=30&flip=0 with whole "
            "numbers and a flip from 0 to 7."
        )
    return (
        "nvarguscamerasrc sensor-id={sensor} ! video/x-raw(memory:NVMM),width={width},"
        "height={height},framerate={rate}/1 ! nvvidconv flip-method={flip} ! "
        "video/x-raw,format=BGRx"
    ).format(sensor=parts.netloc, **chosen)


def read_pipeline(pipeline: str) -> Generator[Capture, None, None]:
    """One run's frames. Raises `UnreadableError` when it fails."""
    is_recording = bool(re.search(r"\bfilesrc\b|\bnum-buffers=", pipeline))
    with ExitStack() as stack:
        reading, writing = os.pipe()
        stack.callback(os.close, reading)
        try:
            process = stack.enter_context(_launch(pipeline, writing))
        finally:
            os.close(writing)
        messages = _Messages(cast(IO[str], process.stdout))
        stack.callback(messages.wait)
        # The thread that reads may still be waiting when the program ends.
        stack.callback(weakref.finalize(process, process.kill))
        try:
            shape = messages.shape.result(OPEN_SECONDS)
        except FutureTimeout:
            raise UnreadableError("it sends no video") from None
        count = 0
        while (
            shape
            and (pixels := _read_frame(reading, shape, READ_SECONDS if count else OPEN_SECONDS))
            is not None
        ):
            if messages.has_resized:
                raise UnreadableError("its size changed")
            yield Capture(pixels, count / messages.rate if is_recording else None)
            count += 1
        messages.wait()
        if cause := redacted(" ".join(messages.errors), pipeline):
            is_lasting = is_recording or "erroneous pipeline" in cause
            raise (FewsightError if is_lasting else UnreadableError)(cause)


def _launch(pipeline: str, descriptor: int) -> subprocess.Popen[str]:
    if os.name != "posix" or not shutil.which("gst-launch-1.0"):
        raise FewsightError("This source needs gst-launch-1.0. Install gstreamer1.0-tools.")
    try:
        # A pipeline written for OpenCV ends in an appsink.
        words = shlex.split(re.sub(r"!\s*(appsink\b[^!]*)?$", "", pipeline))
    except ValueError as error:
        raise UsageError(f"The pipeline cannot be read: {error}.") from None
    # With four bytes a pixel, no row is padded.
    words += ["!", "videoconvert", "!", "video/x-raw,format=RGBx", "!"]
    words += ["fdsink", "name=fewsight", f"fd={descriptor}", "sync=false"]
    return subprocess.Popen(
        ["gst-launch-1.0", "--verbose", "--", *words],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=[descriptor],
        env=os.environ | {"LC_ALL": "C.UTF-8", "LANGUAGE": ""},
        errors="replace",
        start_new_session=True,  # Ctrl-C is for us to handle, and no loss of the source.
    )


class _Messages:
    """What gst-launch prints: the size that it negotiated, and its errors."""

    def __init__(self, lines: IO[str]) -> None:
        self.shape: Future[tuple[int, int] | None] = Future()
        self.errors: deque[str] = deque(maxlen=2)
        self.rate, self.has_resized = 25.0, False
        self._thread = threading.Thread(target=self._listen, args=[lines], daemon=True)
        self._thread.start()

    def wait(self) -> None:
        self._thread.join(READ_SECONDS)

    def _listen(self, lines: IO[str]) -> None:
        for line in lines:
            if line.startswith("ERROR") or "erroneous pipeline" in line:
                self.errors.append(line.strip())
            elif (caps := _SINK_CAPS.search(line)) and self.shape.done():
                self.has_resized |= (int(caps[2]), int(caps[1])) != self.shape.result()
            elif caps:
                if rate := _RATE.search(line):
                    self.rate = int(rate[1]) / int(rate[2])
                self.shape.set_result((int(caps[2]), int(caps[1])))
        if not self.shape.done():
            self.shape.set_result(None)


def _read_frame(descriptor: int, shape: tuple[int, int], patience: float) -> Pixels | None:
    """None at the end, also within a frame."""
    frame = np.empty((*shape, 4), np.uint8)
    rest = frame.data.cast("B")
    while rest:
        if not select.select([descriptor], [], [], patience)[0]:
            raise UnreadableError("it stopped answering")
        if not (count := os.readv(descriptor, [rest])):
            return None
        rest = rest[count:]
    return cast(Pixels, cv2.cvtColor(frame, cv2.COLOR_RGBA2RGB))
