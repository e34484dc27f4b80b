"""USB and network cameras, through FFmpeg."""

from __future__ import annotations

import sys
import time
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import av

from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import UnreadableError, UsageError
from .video import Converter, read_video

OPEN_SECONDS, READ_SECONDS = 8.0, 3.0
FIRST_FRAME_SECONDS = 15.0  # Cameras may leave ten seconds between key frames.
# By default FFmpeg studies a stream for five seconds before it gives a frame.
_QUICK_START = {"analyzeduration": "200000", "fpsprobesize": "0"}


@dataclass(frozen=True)
class Capture:
    pixels: Pixels
    recorded_time: float | None = None  # if the address turns out to be a recording


def replay_clip(path: Path) -> Generator[Capture, None, None]:
    while True:
        start, frames = time.monotonic(), 0
        for seconds, pixels in read_video(path):
            time.sleep(max(0, start + seconds - time.monotonic()))
            frames += 1
            yield Capture(pixels)
        time.sleep(max(seconds / frames, 0.02))  # The last frame is shown as long as any other.


def read_camera(address: str) -> Generator[Capture, None, None]:
    """One connection's frames. Raises `UnreadableError` when it fails."""
    name, kind, options = _ffmpeg_input(address)
    try:
        with av.open(
            name, "r", kind, options, timeout=(OPEN_SECONDS, READ_SECONDS), metadata_errors="ignore"
        ) as container:
            if not container.streams.video:
                raise UnreadableError("it sends no video")
            stream, converter = container.streams.video[0], Converter()
            # Threads that work on several frames at once would each hold one back.
            stream.thread_type = "SLICE"
            has_end = (container.size or 0) > 0 or bool(container.duration)
            # Some MJPEG cameras claim a length that they never reach.
            is_recording = name.startswith("http") and has_end and container.format.name != "mpjpeg"
            # Sound or garbage can keep a connection alive that shows nothing.
            deadline = time.monotonic() + FIRST_FRAME_SECONDS
            for packet in container.demux():
                if not is_recording and time.monotonic() > deadline:
                    raise UnreadableError("it sends no usable picture")
                try:
                    frames = stream.decode(packet) if packet.stream is stream else []
                except av.InvalidDataError:
                    continue  # A packet was lost; the next key frame mends it.
                for frame in (frame for frame in frames if not frame.is_corrupt):
                    recorded = (frame.time or 0.0) if is_recording else None
                    yield Capture(converter.upright(frame), recorded)
                    deadline = time.monotonic() + READ_SECONDS
    except av.ExitError:
        raise UnreadableError("it stopped answering") from None
    except av.FFmpegError as error:
        # The error's own text holds the address, with its password.
        raise UnreadableError(error.strerror or "FFmpeg failed") from None


def _ffmpeg_input(address: str) -> tuple[str, str | None, dict[str, str]]:
    scheme, separator, rest = address.partition("://")
    if separator:
        # UDP loses packets under load, which smears the picture.
        transport = {"rtsp_transport": "tcp"} if scheme.lower().startswith("rtsp") else {}
        return scheme.lower() + separator + rest, None, _QUICK_START | transport
    if sys.platform == "darwin":
        return f"{address}:none", "avfoundation", {"framerate": "30"}
    if sys.platform != "linux":
        raise UsageError("Here a camera has no number. Give a GStreamer pipeline, or its URL.")
    return f"/dev/video{address}" if address.isdecimal() else address, "v4l2", _QUICK_START
