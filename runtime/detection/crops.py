"""Crops of a thing, and how good they are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from ...toolkit.common.arrays import Pixels
from ...toolkit.model.preprocessing import shrink
from ..results import Box
from ..sources.frames import Frame

MARGIN = 1.25
_LARGEST_CROP = 640
_JUDGED_SIDE = 192


@dataclass(frozen=True)
class Crop:
    pixels: Pixels
    box: Box  # in the whole frame
    frame: Frame  # without its picture, which would be large to keep
    is_whole: bool  # not cut by the edge of the picture
    quality: float


def square_crop(pixels: Pixels, box: Box) -> Pixels:
    """Centred on the box, so that a thing keeps its proportions; past the edge, pixels repeat."""
    x, y, width, height = box
    side = round(MARGIN * max(width, height))
    left, top = x + (width - side) // 2, y + (height - side) // 2
    inside = pixels[max(0, top) : top + side, max(0, left) : left + side]
    above, before = max(0, -top), max(0, -left)
    below, after = side - above - inside.shape[0], side - before - inside.shape[1]
    crop = cast(
        Pixels,
        cv2.copyMakeBorder(
            np.ascontiguousarray(inside), above, below, before, after, cv2.BORDER_REPLICATE
        ),
    )
    return crop if side <= _LARGEST_CROP else shrink(crop, _LARGEST_CROP, _LARGEST_CROP)


def sharpness(pixels: Pixels) -> float:
    """Comparable between views of one thing."""
    side = min(_JUDGED_SIDE, *pixels.shape[:2])
    grey = cv2.cvtColor(shrink(pixels, side, side), cv2.COLOR_RGB2GRAY)
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1][0, 0])
