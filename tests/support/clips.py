"""Drawn clips: squares on a grey table."""

from contextlib import closing

import numpy as np

from fewsight.runtime.sources.video import VideoWriter
from support.drawing import swatch

RATE = 10


def save_clip(path, frames, rate=RATE):
    with closing(VideoWriter(path)) as writer:
        for index, pixels in enumerate(frames):
            writer.add(pixels, index / rate)
    return path


def table(*things, light=1.0):
    """Each thing is a colour and the x and y of a square of 24 pixels."""
    canvas = np.full((200, 260, 3), 120, np.uint8)
    for colour, x, y in things:
        canvas[y + 40 : y + 64, x + 40 : x + 64] = swatch(colour, 0, (24, 24))
    return (light * canvas[40:160, 40:200]).astype(np.uint8)
