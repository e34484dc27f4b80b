"""Changes to test pictures that were not used to choose the altered views or any setting."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np

from fewsight.toolkit.common.arrays import Pixels


def slanted(picture: Pixels, random: np.random.Generator) -> Pixels:
    """As from a camera that looks down at a steep angle."""
    size = np.array(picture.shape[1::-1], np.float32)
    corners = size * np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    moved = size * np.array([[0.22, 0.15], [0.78, 0.15], [1, 0.9], [0, 0.9]], np.float32)
    matrix = cv2.getPerspectiveTransform(corners, moved)
    found = cv2.warpPerspective(picture, matrix, picture.shape[1::-1], None, 1, cv2.BORDER_REFLECT)
    return np.asarray(found, np.uint8)


def shadowed(picture: Pixels, random: np.random.Generator) -> Pixels:
    """A hard stripe of shadow across the middle."""
    height, width = picture.shape[:2]
    rows, columns = np.mgrid[:height, :width]
    across = columns / width - 0.5 + random.uniform(-1, 1) * (rows / height - 0.5)
    return np.asarray(picture * np.where(abs(across) < 0.18, 0.4, 1)[..., None], np.uint8)


def moving(picture: Pixels, random: np.random.Generator) -> Pixels:
    """Smeared over 6% of its width."""
    return np.asarray(cv2.blur(picture, (max(2, round(0.06 * picture.shape[1])), 1)), np.uint8)


def bagged(picture: Pixels, random: np.random.Generator) -> Pixels:
    """Under uneven milky haze, as in a thin plastic bag."""
    haze = cv2.resize(random.uniform(0.1, 0.55, (5, 12)), picture.shape[1::-1])[..., None]
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), 1) * (1 - haze) + 235 * haze, np.uint8)


CHANGES: dict[str, Callable[[Pixels, np.random.Generator], Pixels]] = {
    "none": lambda picture, _: picture,
    "slant": slanted,
    "shadow": shadowed,
    "motion": moving,
    "bag": bagged,
}
