"""Cameras and recordings behind an RTSP or HTTP address."""

from __future__ import annotations

import math
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import av
from av.container import InputContainer

from ...toolkit.common.errors import UnreadableError
from .addresses import escaped
from .cameras import Capture, decode, naming_faults, open_camera

Timed = Iterator[tuple[float, Capture]]

SNAPSHOT_SECONDS = 0.1  # between one snapshot and the request for the next
SEGMENT_SECONDS = 30.0  # the longest wait for a segment of HLS
_LONGEST_GAP = 3.0  # seconds; a longer one between two frames is a jump of the stream's clock
_SNAPSHOT_PICTURES = 3  # A JPEG file may hold previews of itself.


def read_address(address: str) -> Generator[Capture, None, None]:
    """Yield frames until the connection ends. Raises `UnreadableError` when it fails."""
    url = escaped(address)
    with naming_faults():
        if url.startswith("http"):
            while (yield from _read_http(url)):
                time.sleep(SNAPSHOT_SECONDS)
            return
        # UDP loses packets under load, which smears the picture, so it is the second choice.
        with open_camera(url, None, {"rtsp_flags": "prefer_tcp"}) as container:
            yield from _live(decode(container, container.demux()))


def _read_http(url: str) -> Generator[Capture, None, bool]:
    """Yield the frames of one answer, and return whether that was a snapshot."""
    try:
        opened = open_camera(url, None, {})
    except av.InvalidDataError:
        # FFmpeg refuses MJPEG that lacks its first boundary. This reader only looks for JPEGs.
        opened = open_camera(url, "mjpeg", {})
    with opened as container:
        kind, has_length = container.format.name, (container.size or 0) > 0
        if kind in ("image2", "mjpeg") or kind.endswith("_pipe"):
            return (yield from _pictures(container, has_length))
        if kind != "hls" or container.duration:
            # Some MJPEG cameras claim a length that they never reach.
            has_end = kind != "mpjpeg" and (has_length or container.duration)
            frames = decode(container, container.demux(), math.inf if has_end else None)
            yield from _recorded(frames) if has_end else _live(frames)
            return False
    # Live HLS is silent between segments, and a container's patience is set when it is opened.
    with open_camera(url, "hls", {"live_start_index": "-2"}, SEGMENT_SECONDS) as container:
        yield from _paced(decode(container, container.demux(), SEGMENT_SECONDS))
    return False


def _pictures(container: InputContainer, has_length: bool) -> Generator[Capture, None, bool]:
    """Bare pictures are a snapshot, a stream, or, if they are many and have an end, a recording."""
    frames = decode(container, container.demux(), math.inf if has_length else None)
    first = list(islice(frames, _SNAPSHOT_PICTURES + 1 if has_length else 1))
    if not first:
        raise UnreadableError("it sends no usable picture")
    if len(first) > _SNAPSHOT_PICTURES:
        yield from _recorded(chain(first, frames))
        return False
    with suppress(av.error.OSError):  # So FFmpeg ends an answer that states no length.
        yield from _live(chain(first[:1], frames))
    return True


def _live(frames: Timed) -> Iterator[Capture]:
    return (capture for _, capture in frames)


def _recorded(frames: Timed) -> Iterator[Capture]:
    return (replace(capture, recorded_time=seconds) for seconds, capture in frames)


def _paced(frames: Timed) -> Iterator[Capture]:
    """Spread out frames that arrive a segment at a time; all but the last would be dropped."""
    start = -math.inf
    for seconds, capture in frames:
        if abs(start + seconds - time.monotonic()) > _LONGEST_GAP:
            start = time.monotonic() - seconds
        time.sleep(max(0, start + seconds - time.monotonic()))
        yield capture
