"""Finding how a knock has shifted and turned a fixed camera's picture."""

from __future__ import annotations

from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from ...toolkit.common.arrays import Pixels

Image: TypeAlias = NDArray[Any]
Motion: TypeAlias = NDArray[Any]  # 2 x 3, from a place in the old picture to that in the new one

_MIN_SHIFT = 0.7  # pixels of a thumbnail
_MISMATCH = 10  # grey levels
_EXPLAINED_RATIO = 4
_SPREAD = 0.5  # of the picture's width or height
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3)


def camera_motion(background: Pixels, small: Pixels) -> Motion | None:
    """Return the motion that turns one thumbnail into the other, if it is clearly the camera's."""
    if min(small.shape[:2]) < 16:
        return None
    old, new = (cv2.cvtColor(p, cv2.COLOR_RGB2GRAY).astype(np.float32) for p in (background, small))
    if not is_widespread(np.abs(old - new) > _MISMATCH):
        return None
    window = cv2.createHanningWindow(old.shape[::-1], cv2.CV_32F)
    # Without its mean, a plain picture does not correlate best with no shift at all.
    (x, y), _ = cv2.phaseCorrelate(old - old.mean(), new - new.mean(), window)
    # Phase correlation finds a long shift, but is misled by a turn or a picture of mere lines.
    starts = [(0.0, 0.0), (x, y)] if max(abs(x), abs(y)) > 2 else [(0.0, 0.0)]
    found = [motion for start in starts if (motion := _refined(old, new, start)) is not None]
    scored = [(_evidence(old, new, motion), motion) for motion in found]
    evidence, best = max(scored, key=lambda pair: pair[0], default=(0, None))
    return best if evidence else None


def warped(picture: Image, motion: Motion, filling: Image) -> Image:
    """Return the picture after the motion, with `filling` in what has come into view."""
    size = picture.shape[1], picture.shape[0]
    moved = cv2.warpAffine(picture, motion, size, borderMode=cv2.BORDER_REPLICATE)
    is_new = cv2.warpAffine(np.full(picture.shape[:2], 255, np.uint8), motion, size) < 192
    moved[is_new] = filling[is_new]
    return moved


def is_widespread(mask: Image) -> bool:
    """Tell whether the mask's places reach over much of the picture, as one thing's do not."""
    return bool(mask.any()) and any(
        np.ptp(np.quantile(places, [0.05, 0.95])) > _SPREAD * side
        for places, side in zip(np.nonzero(mask), mask.shape, strict=True)
    )


def _refined(old: Image, new: Image, shift: tuple[float, float]) -> Motion | None:
    motion: Motion = np.array([[1, 0, shift[0]], [0, 1, shift[1]]], np.float32)
    used: Image = np.full(old.shape, 255, np.uint8)
    try:
        for blur in (7, 3):
            _, motion = cv2.findTransformECC(
                old, new, motion, cv2.MOTION_EUCLIDEAN, _ECC_CRITERIA, used, blur
            )
            # Things pull the estimate towards them, so the second round leaves them out.
            differs = (np.abs(warped(old, motion, new) - new) > 2 * _MISMATCH).astype(np.uint8)
            things = cv2.morphologyEx(differs, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
            used = 1 - cv2.dilate(things, np.ones((7, 7), np.uint8))
    except cv2.error:  # It did not converge.
        return None
    return motion


def _evidence(old: Image, new: Image, motion: Motion) -> int:
    """Count the pixels that the motion explains, or give 0 if a moving thing would do as well."""
    rows, columns = old.shape
    corners = np.array([[0, 0, 1], [columns, 0, 1], [0, rows, 1], [columns, rows, 1]])
    if np.abs(corners @ motion.T - corners[:, :2]).max() < _MIN_SHIFT:
        return 0
    # What has come into view is no evidence either way.
    before, after = np.abs(old - new), np.abs(warped(old, motion, old) - new)
    explained = (before > _MISMATCH) & (after < before / 2)
    contradicted = (after > _MISMATCH) & (before < after / 2)
    is_clear = explained.sum() > _EXPLAINED_RATIO * contradicted.sum() + max(rows, columns) / 2
    if not (is_clear and is_widespread(explained)) or _is_one_lane(explained, motion):
        return 0
    return int(explained.sum() - contradicted.sum())


def _is_one_lane(mask: Image, motion: Motion) -> bool:
    """Tell whether the mask's places move one behind the other, as things on a belt do."""
    places = np.argwhere(mask)[:, ::-1]
    shifts = places @ motion[:, :2].T + motion[:, 2] - places
    across = np.linalg.eigh(np.cov(places.T))[1][:, 0]
    width = np.ptp(np.quantile(places @ across, [0.05, 0.95]))
    return bool(width < _SPREAD * min(mask.shape) and np.abs(shifts @ across).mean() < _MIN_SHIFT)
