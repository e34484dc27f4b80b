"""The one type that every detector gives and the tracker takes, and the geometry of boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..results import Box


@dataclass(frozen=True)
class Detection:
    """A place that holds a thing, in the pixels of the picture that the detector was given."""

    box: Box
    area: int  # of the thing itself, within the box
    is_ghost: bool = False  # It has no outline: something has left, or the light has changed.
    colour: tuple[float, ...] = ()  # the mean RGB of the middle of the box; `Scene` measures it


def union(boxes: Sequence[Box]) -> Box:
    """The smallest box around all of them."""
    left, top = min(box[0] for box in boxes), min(box[1] for box in boxes)
    right, bottom = max(box[0] + box[2] for box in boxes), max(box[1] + box[3] for box in boxes)
    return left, top, right - left, bottom - top


def centre(box: Box) -> np.ndarray:
    return np.array([box[0] + box[2] / 2, box[1] + box[3] / 2])


def covered_share(box: Box, other: Box) -> float:
    """The share of `box` that lies in `other`."""
    across, down = (
        max(0, min(box[n] + box[n + 2], other[n] + other[n + 2]) - max(box[n], other[n]))
        for n in (0, 1)
    )
    return across * down / (box[2] * box[3])
