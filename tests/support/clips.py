"""Drawn clips: squares on a grey table."""

from contextlib import closing

import av
import numpy as np

from fewsight.runtime.sources.video import VideoWriter
from support.drawing import swatch

RATE = 10


def save_clip(path, frames, rate=RATE):
    with closing(VideoWriter(path)) as writer:
        for index, pixels in enumerate(frames):
            writer.add(pixels, index / rate)
    return path


def encode(target, frames, kind=None, codec="h264", start=0, **options):
    """Write RGB or prepared frames with any of the encoder's options."""
    frames = [
        av.VideoFrame.from_ndarray(f, format="rgb24") if isinstance(f, np.ndarray) else f
        for f in frames
    ]
    with av.open(target, "w", kind) as container:
        stream = container.add_stream(codec, RATE, options=options)
        stream.width, stream.height = frames[0].width, frames[0].height
        if frames[0].format.name != "rgb24":
            stream.pix_fmt = frames[0].format.name
        for index, frame in enumerate(frames, start):
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return target


def table(*things, light=1.0):
    """Each thing is a colour and the x and y of a square of 24 pixels."""
    canvas = np.full((200, 260, 3), 120, np.uint8)
    for colour, x, y in things:
        canvas[y + 40 : y + 64, x + 40 : x + 64] = swatch(colour, 0, (24, 24))
    return (light * canvas[40:160, 40:200]).astype(np.uint8)
