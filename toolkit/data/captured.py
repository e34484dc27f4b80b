"""A captured example is a PNG of the crop. A private chunk in it holds its frame and boxes.

So the two cannot be parted when people sort, rename, delete or upload their examples.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from PIL import Image, PngImagePlugin

from ..common.arrays import Pixels
from ..model.boxed_frames import BoxedFrame
from .pictures import read_picture

_CHUNK = (
    b"fsFR"  # The case of its letters says: optional, private, and not to be copied by editors.
)


def save_example(path: Path, crop: Pixels, frame: BoxedFrame | None) -> None:
    chunks = PngImagePlugin.PngInfo()
    if frame:
        chunks.add(_CHUNK, frame.to_bytes())
    Image.fromarray(crop).save(path, compress_level=3, pnginfo=chunks)


def frame_in(path: str | None) -> BoxedFrame | None:
    """That of a readable picture file, if it holds a sound one."""
    if path is None or not path.lower().endswith(".png"):
        return None
    with Image.open(path) as image, suppress(Exception):
        for name, data, *_ in getattr(image, "private_chunks", ()):
            if name == _CHUNK:
                read_picture((frame := BoxedFrame.from_bytes(data)).picture)
                return frame
    return None
