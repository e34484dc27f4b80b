"""What the scene looks like with nothing in it, and where a frame differs from that.

OpenCV's subtractors absorb a thing that stays put, and take a camera's own change of exposure for
motion. This model learns only where no thing is, and follows the exposure.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import cv2
import numpy as np

from ...toolkit.common.arrays import Mask, Pixels
from ...toolkit.model.preprocessing import fitted
from ..results import Box
from .alignment import Image, Motion, camera_motion, is_widespread, warped
from .boxes import Detection, blobs_of, grown, slices
from .settings import DEFAULTS, DetectionSettings
from .uncovering import edges, moved_things

LONGEST_SIDE = 160
LEAST_AREA = DEFAULTS.min_area
_EDGE_CONTRAST = 22  # grey levels
_SHADOW_RATIO = 0.55  # the darkest that a shadow is, as a share of the background
_SHADOW_TINT = 0.12  # the most by which a shadow's three channels are dimmed differently
_MEMORY_SECONDS = 0.5
_MIN_FREE = 0.2  # of the picture, to tell the exposure from
_BLACK = 12
_LOST_EDGE_SHARE = 0.7  # of the background's edges
_WHOLE_LENGTH = 0.9  # of the picture's longer side
_MIN_BAND, _MAX_BAND = 0.03, 0.25  # changes of a row's light
_GHOST_RATIO = 1.6
_MIN_OUTLINE = 4  # grey levels
_STRIP_SECONDS = 2.0  # before a strip at the border is learnt; it may be a slow thing coming in
_MAX_SHAKE = 5  # pixels of a thumbnail
_INNER = np.s_[_MAX_SHAKE + 1 : -_MAX_SHAKE - 1, _MAX_SHAKE + 1 : -_MAX_SHAKE - 1]
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


def thumbnail(pixels: Pixels) -> Pixels:
    return fitted(pixels, LONGEST_SIDE)


def changed_share(first: Pixels, second: Pixels, contrast: int = DEFAULTS.min_contrast) -> float:
    """Return the share of two thumbnails that differs by more than noise and compression do."""
    if first.shape != second.shape:
        return 1.0
    return cv2.countNonZero(_over(cv2.absdiff(first, second), contrast // 2)) / (first.size // 3)


class Background:
    def __init__(
        self, thumbnails: Sequence[Pixels], settings: DetectionSettings = DEFAULTS
    ) -> None:
        """Start from the median, which a thing that moves through leaves alone."""
        self._settings = settings
        self._mean: Image = np.median(thumbnails, axis=0).astype(np.float32)
        self._exposed: Image = self._mean.copy()
        self._free: Image = np.full(self._mean.shape[:2], 255, np.uint8)  # where no thing is
        self._is_crossed = False  # by a difference from end to end, in the last frame examined
        self.is_shaken = False  # Edges were out of their place in that frame.
        self._strips: Mask = np.zeros(self._free.shape, bool)  # where they were
        self._shaken_seconds = 0.0

    @property
    def shape(self) -> tuple[int, ...]:
        return self._mean.shape

    def find(self, small: Pixels) -> list[Detection]:
        expected = self._follow_exposure(small)
        self._is_crossed = self.is_shaken = False
        mask = _differing(small, expected, self._settings.min_contrast, shake=1)
        min_area = max(4, self._settings.min_area * mask.size)
        if cv2.countNonZero(mask) < min_area:
            return []
        _clear_shadows(mask, small, expected)
        self._strips = strips = _shaken_edges(mask, small, expected, self._settings.min_contrast)
        self.is_shaken = strips.sum() >= min_area
        mask[strips] = 0
        mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _DISC)
        mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, _NEIGHBOURS)
        blobs = blobs_of(mask, small, min_area)
        self._is_crossed = any(max(b.box[2:]) >= _WHOLE_LENGTH * max(mask.shape) for b in blobs)
        return [replace(blob, is_ghost=_is_ghost(blob, small, expected)) for blob in blobs]

    def learn(self, small: Pixels, occupied: Sequence[Box], seconds: float) -> None:
        """Learn from the frame that `find` saw last, outside the occupied boxes."""
        self._free[:] = 255
        for box in occupied:
            self._free[_around(box)] = 0
        self._shaken_seconds = (self._shaken_seconds + seconds) * self.is_shaken
        if self.is_shaken and self._shaken_seconds < _STRIP_SECONDS:
            self._strips[_INNER] = False
            self._free[self._strips] = 0
        learnt = self._exposed
        cv2.accumulateWeighted(small, learnt, min(0.25, seconds / _MEMORY_SECONDS), self._free)
        if occupied:
            # Under a thing nothing corrects an estimated gain, so its errors would add up for
            # hours. What the free part has really done cancels out instead.
            old, new = (np.array(cv2.mean(image, self._free)[:3]) for image in (self._mean, learnt))
            is_enough = cv2.countNonZero(self._free) > _MIN_FREE * self._free.size
            change = (new + 1e-3) / (old + 1e-3) if is_enough else 1
            for place in map(_around, occupied):
                learnt[place] = self._mean[place] * change
        self._mean = learnt

    def absorb(self, small: Pixels, box: Box) -> None:
        self._mean[_around(box)] = self._exposed[_around(box)] = small[_around(box)]

    def without_moved_things(self, small: Pixels, blobs: Sequence[Detection]) -> Background | None:
        """Return the background without the things in it that have begun to move, if any have."""
        expected = self._expected()
        cleared = None
        for blob in blobs:
            if moved := moved_things(expected, small, blob, self._settings.min_contrast):
                cleared = self._exposed.copy() if cleared is None else cleared
                cleared[moved[0]] = moved[1]
        return None if cleared is None else Background([cleared], self._settings)

    def without_bands(self, small: Pixels) -> Pixels:
        """Even out the bands that flickering lamps leave on the rows of a rolling shutter."""
        step = max(1, small.shape[1] // 32)
        now, usual = (
            cv2.cvtColor(np.ascontiguousarray(picture[:, ::step], np.float32), cv2.COLOR_RGB2GRAY)
            for picture in (small, self._mean)
        )
        ratios = (now + 2) / (usual + 2)
        free = self._free[:, ::step] > 0
        rows, counts = np.arange(len(ratios)), free.sum(axis=1)
        gains = np.sort(np.where(free, ratios, np.inf), axis=1)[rows, counts // 2]
        # A band reaches the picture's edge, which a wide thing need not.
        at_edge = np.abs(ratios[:, [0, -1]] / gains[:, None] - 1).min(axis=1) < 2 * _MIN_BAND
        is_known = at_edge & (counts > _MIN_FREE * free.shape[1])
        if not is_known.any():
            return small
        gains /= np.quantile(gains[is_known], [0.1, 0.9]).mean()  # The exposure is followed later.
        is_known &= np.abs(gains - 1) < _MAX_BAND
        if not is_known.any() or np.abs(gains[is_known] - 1).max() < _MIN_BAND:
            return small
        # The little that is left lets the background learn a change that stays.
        gains = np.interp(rows, rows[is_known], gains[is_known]) ** 0.95
        return cast(Pixels, cv2.convertScaleAbs(small / gains.astype(np.float32)[:, None, None]))

    def after_camera_motion(self, small: Pixels) -> tuple[Background, Motion] | None:
        """Return the background as it lies now, and the motion, if the camera has moved."""
        motion = camera_motion(self._expected(), small)
        if motion is None:
            return None
        return Background([warped(self._exposed, motion, small)], self._settings), motion

    def is_unlike(self, small: Pixels) -> bool:
        """Tell whether the frame differs from end to end, or has lost most of its edges.

        A belt's edge that a knock has displaced would join every thing that passes into one.
        """
        if self._is_crossed:
            return True
        before = edges(self._expected())
        had = before > _EDGE_CONTRAST
        gone = had & (edges(small) < before // 2)
        is_most = gone.sum() > max(_LOST_EDGE_SHARE * had.sum(), max(had.shape))
        return bool(is_most) and is_widespread(gone)

    def is_blacked_out(self, small: Pixels) -> bool:
        return sum(cv2.mean(small)) < min(3 * _BLACK, sum(cv2.mean(self._mean)) / 3)

    def _follow_exposure(self, small: Pixels) -> Pixels:
        """Return the background, scaled by what has happened to the light on its free part."""
        free = self._free[::5, ::5] > 0
        scale = [1.0] * 3
        if free.mean() > _MIN_FREE:
            ratios = (small[::5, ::5][free] + np.float32(2)) / (self._mean[::5, ::5][free] + 2)
            low, gain, high = np.sort(ratios, axis=0)[[len(ratios) * n // 10 for n in (3, 5, 7)]]
            # Light changes all places alike; a large thing does not.
            if (high - low < 0.25 * gain).all() and gain.max() < 1.25 * gain.min():
                scale = gain.tolist()
        self._exposed = cv2.multiply(self._mean, (*scale, 0))
        return self._expected()

    def _expected(self) -> Pixels:
        """Return the background at the last frame's exposure, in bytes."""
        return cast(Pixels, cv2.convertScaleAbs(self._exposed))


def _over(differences: Image, contrast: int) -> Image:
    """Return 255 where any channel differs by more."""
    return cv2.bitwise_not(cv2.inRange(differences, (0, 0, 0), (contrast,) * 3))


def _differing(small: Pixels, expected: Pixels, contrast: int, shake: int) -> Image:
    """Return 255 where a frame is darker or brighter than the background within `shake`."""
    reach = np.ones((2 * shake + 1,) * 2, np.uint8)
    darker = cv2.subtract(cv2.erode(expected, reach), small)
    brighter = cv2.subtract(small, cv2.dilate(expected, reach))
    return _over(cv2.max(darker, brighter), contrast)


def _shaken_edges(mask: Image, small: Pixels, expected: Pixels, contrast: int) -> Mask:
    """Return the thin strips that a trembling camera leaves along edges, and the picture's own."""
    square = np.ones((_MAX_SHAKE + 2,) * 2, np.uint8)
    thin: Image = cv2.morphologyEx(mask, cv2.MORPH_TOPHAT, square, borderValue=(0,))
    thin[_INNER] &= ~_differing(small, expected, contrast, _MAX_SHAKE)[_INNER]
    _, labels, stats, _ = cv2.connectedComponentsWithStats(thin)
    sides = np.sort(stats[:, 2:4], axis=1)
    is_strip = sides[:, 1] >= np.maximum(4 * sides[:, 0], 2 * _MAX_SHAKE)
    # A short strip that touches something else is more likely a part of that thing.
    attached: Image = np.unique(
        labels[cv2.dilate(cv2.subtract(mask, thin), _DISC, iterations=3) > 0]
    )
    is_strip[attached] &= sides[attached, 1] > max(mask.shape) / 3
    return np.asarray(is_strip[labels.astype(int)] & (thin > 0))


def _around(box: Box) -> tuple[slice, slice]:
    return slices(grown(box, 3))


def _clear_shadows(mask: Image, small: Pixels, expected: Pixels) -> None:
    """Clear what is dimmed softly and in all channels alike. A grey thing has an edge."""
    places = mask > 0
    ratios = np.sort((small[places] + np.float32(2)) / (expected[places] + np.float32(2)), axis=1)
    darkest, lightest = ratios[:, 0], ratios[:, 2]
    is_dimmed = (darkest > _SHADOW_RATIO) & (lightest < 1) & (lightest - darkest < _SHADOW_TINT)
    is_sharp = edges(small)[places] > edges(expected)[places] + np.float32(_EDGE_CONTRAST)
    if is_sharp[is_dimmed].sum() ** 2 < 4 * is_dimmed.sum():
        mask[places] = np.where(is_dimmed, 0, 255)


def _is_ghost(blob: Detection, small: Pixels, expected: Pixels) -> bool:
    inside = np.zeros(small.shape[:2], np.uint8)
    inside[slices(blob.box)] = blob.mask
    outline = cv2.subtract(cv2.dilate(inside, _DISC), cv2.erode(inside, _NEIGHBOURS))
    before, now = edges(expected), edges(small)
    new = cv2.subtract(now, cv2.dilate(before, _NEIGHBOURS))
    had, has, gained = (cv2.mean(steps, outline)[0] for steps in (before, now, new))
    return bool(had > _GHOST_RATIO * has + 2 or gained < _MIN_OUTLINE)
