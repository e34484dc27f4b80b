"""Reading and writing video files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Protocol, cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from ...toolkit.arrays import Pixels
from ...toolkit.errors import UnreadableError


def read_video(path: Path) -> Iterator[tuple[float, Pixels]]:
    """Every frame, upright, with its seconds into the clip; damage raises after the good frames."""
    count = 0
    try:
        # An absolute path cannot be taken for one of FFmpeg's protocols.
        with av.open(str(path.absolute()), metadata_errors="ignore") as container:
            if not container.streams.video:
                raise UnreadableError("it holds no video")
            stream = container.streams.video[0]
            stream.codec_context.thread_count = 1  # The engine has better use for the cores.
            converter, start, packets = VideoReformatter(), None, 0
            for packet in container.demux(stream):
                packets += packet.size > 0
                for frame in stream.decode(packet):
                    time = count / (stream.guessed_rate or 25) if frame.pts is None else frame.time
                    start = time if start is None else start
                    pixels = converter.reformat(frame, format="rgb24").to_ndarray()
                    yield float(time - start), cast(Pixels, np.rot90(pixels, _turns(frame)))
                    count += 1
            # Only in these containers is the count one of stored frames; AVI counts skipped ones.
            if "mp4" in container.format.name and packets < stream.frames:
                raise UnreadableError(
                    f"the clip is cut short after {count} of {stream.frames} frames"
                )
    except av.FFmpegError as error:
        cause = (
            f"damaged after frame {count}" if count else "not a picture or clip, or a damaged one"
        )
        raise UnreadableError(error.strerror if isinstance(error, OSError) else cause) from error
    if not count:
        raise UnreadableError("the clip has no frames")


def _turns(frame: av.VideoFrame) -> int:
    return round(frame.rotation / 90) % 4


class AddFrame(Protocol):
    def __call__(self, pixels: Pixels) -> None: ...


@contextmanager
def video_writer(path: Path, width: int, height: int, rate: int) -> Iterator[AddFrame]:
    """Write H.264, which every player takes; `width` and `height` must be even."""
    with av.open(str(path.absolute()), "w") as container:
        stream = container.add_stream("h264", rate=Fraction(rate))
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"

        def add(pixels: Pixels) -> None:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))

        try:
            yield add
        finally:
            container.mux(stream.encode())
