"""Altered views of an example: what the same thing looks like in another pose, light or camera.

Hue and handedness never change, since they tell things apart.
"""

from __future__ import annotations

from typing import cast

import cv2
import numpy as np

from ...toolkit.common.arrays import Floats, Pixels
from ...toolkit.model.preprocessing import shrink
from .settings import UPRIGHT_DEGREES

FIRST_HARSH = 10  # From this number on, a view has one strong change in place of several mild ones.
_GOLDEN_TURN = 137.5  # degrees; any number of such steps is spread evenly around the circle


def altered_view(picture: Pixels, seed: int, number: int, is_turned: bool) -> Pixels:
    """Return view `number` of a square picture. The same arguments give the same view."""
    random = np.random.default_rng([seed, number, is_turned])
    degrees = random.uniform(-UPRIGHT_DEGREES, UPRIGHT_DEGREES)
    if is_turned:
        degrees += seed % 360 + number * _GOLDEN_TURN
    view = _posed(picture, degrees, random).astype(np.float32)
    if number >= FIRST_HARSH:
        changes = (_slanted, _shadowed, _smeared, _bagged)
        return _as_bytes(changes[(number - FIRST_HARSH) % len(changes)](view, random))
    if random.random() < 0.7:
        view = _relit(view, random)
    if (flaw := random.random()) < 0.38:
        return _degraded(view, random)
    return _as_in_video(_as_bytes(view), random) if flaw < 0.53 else _as_bytes(view)


def _posed(picture: Pixels, degrees: float, random: np.random.Generator) -> Pixels:
    """Turn, scale, move and slant the picture."""
    side = len(picture)
    corners = side * np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    scale = np.exp(random.uniform(-0.35, 0.2))
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), degrees, scale)
    moved = corners @ turn[:, :2].T + turn[:, 2] + side * random.uniform(-0.08, 0.08, 2)
    moved += side * random.uniform(0, 0.12) * random.uniform(-1, 1, (4, 2))
    matrix = cv2.getPerspectiveTransform(corners, moved.astype(np.float32))
    # Two ways to fill the corners, so that neither becomes a part of the class.
    mode = cv2.BORDER_REPLICATE if random.random() < 0.5 else cv2.BORDER_CONSTANT
    border = np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
    colour = np.median(border, axis=0).tolist()
    return cast(
        Pixels,
        cv2.warpPerspective(picture, matrix, (side, side), borderMode=mode, borderValue=colour),
    )


def _relit(view: Floats, random: np.random.Generator) -> Floats:
    """Change the exposure and the lamp's warmth, and at times add a shadow or glare."""
    warmth = np.exp(random.uniform(-0.2, 0.2) * np.array([1, 0, -1], np.float32))
    view = cast(Floats, view * (np.exp(random.uniform(-0.65, 0.25)) * warmth))
    if random.random() < 0.3:
        angle, place, softness = random.uniform([0, -0.5, 0.05], [2 * np.pi, 0.5, 0.8])
        across = _ramp(len(view), angle) - place
        view = view * (0.8 + 0.25 * np.tanh(across / softness))[..., None]
    if random.random() < 0.25:
        view = view + random.uniform(0.05, 0.35) * (230 - view)
    return view


def _degraded(view: Floats, random: np.random.Generator) -> Pixels:
    """Blur by focus or motion, add grain, and compress."""
    radius = random.uniform(0.3, 1.6) * len(view) / 224
    if random.random() < 0.65:
        view = cast(Floats, cv2.GaussianBlur(view, (0, 0), radius))
    else:
        view = _streaked(view, int(4 * radius) + 1, random)
    grainy = _as_bytes(view + random.uniform(0, 13) * random.standard_normal(view.shape, "f4"))
    if random.random() < 0.3:
        return grainy
    scale = random.uniform(0.3, 0.6) if random.random() < 0.25 else 1
    return _recoded(grainy, scale, ".jpg", [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(15, 70))])


def _slanted(view: Floats, random: np.random.Generator) -> Floats:
    """Tilt the picture away from the camera by 30 to 55 degrees, about any axis."""
    side = len(view)
    tilt = np.radians(random.uniform(30, 55))
    heading = random.uniform(0, 2 * np.pi)
    away = np.array([np.cos(heading), np.sin(heading)])
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32)
    along = (corners @ away)[:, None]
    moved = (corners - (1 - np.cos(tilt)) * along * away) / (1 + along * np.sin(tilt) / 3)
    before, after = (((points + 1) * side / 2).astype(np.float32) for points in (corners, moved))
    matrix = cv2.getPerspectiveTransform(before, after)
    mode = cv2.BORDER_REPLICATE if random.random() < 0.5 else cv2.BORDER_REFLECT
    return cast(Floats, cv2.warpPerspective(view, matrix, (side, side), borderMode=mode))


def _shadowed(view: Floats, random: np.random.Generator) -> Floats:
    """Cast a band of shadow with hard edges. A wide band shows only one of them."""
    angle, start, width, depth = random.uniform([0, -0.6, 0.3, 0.45], [2 * np.pi, 0.1, 1.5, 0.7])
    inside = width / 2 - abs(_ramp(len(view), angle) - start - width / 2)
    shade = (0.5 + inside / random.uniform(0.01, 0.06)).clip(0, 1)
    return cast(Floats, view * (1 - depth * shade)[..., None])


def _smeared(view: Floats, random: np.random.Generator) -> Floats:
    """Smear the picture over 4 to 9% of its side."""
    return _streaked(view, max(1, round(random.uniform(0.02, 0.045) * len(view))), random)


def _bagged(view: Floats, random: np.random.Generator) -> Floats:
    """Cover the picture with a milky film that has bright creases."""
    side = len(view)
    thickness = random.uniform(0, random.uniform(0.35, 0.7), random.integers(3, 9, 2))
    film = cv2.resize(thickness, (side, side), interpolation=cv2.INTER_CUBIC)
    for start, end in random.integers(side, size=(random.integers(2, 12), 2, 2)).tolist():
        cv2.line(film, start, end, (random.uniform(0.3, 0.8),), max(1, side // 100))
    film = cv2.GaussianBlur(film, (0, 0), side / 150).clip(0, 1)[..., None]
    soft = cv2.GaussianBlur(view, (0, 0), random.uniform(0.3, 1.5) * side / 224)
    return cast(Floats, soft + film * (random.uniform(200, 250) - soft))


def _ramp(side: int, angle: float) -> Floats:
    """Return each pixel's distance from the middle in one direction, in half sides."""
    steps = np.linspace(-1, 1, side, dtype=np.float32)
    return cast(Floats, steps[:, None] * np.sin(angle) + steps * np.cos(angle))


def _streaked(view: Floats, reach: int, random: np.random.Generator) -> Floats:
    """Blur along a line in any direction, by `reach` pixels each way."""
    angle = random.uniform(0, np.pi)
    end = np.round(reach * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    cv2.line(kernel, (reach - end).tolist(), (reach + end).tolist(), (1.0,))
    return cast(Floats, cv2.filter2D(view, -1, kernel / kernel.sum()))


def _as_in_video(view: Pixels, random: np.random.Generator) -> Pixels:
    """Smooth texture away, as a video codec does that is short of bits. WebP is such a codec."""
    quality = [cv2.IMWRITE_WEBP_QUALITY, int(random.integers(1, 25))]
    return _recoded(view, random.uniform(0.25, 0.6), ".webp", quality)


def _recoded(view: Pixels, scale: float, suffix: str, quality: list[int]) -> Pixels:
    """Compress at `scale`, since a small thing in a frame spans few of the codec's blocks."""
    side = max(8, int(scale * len(view)))
    packed = cv2.imencode(suffix, shrink(view[..., ::-1], side, side), quality)[1]
    unpacked = cast(Pixels, cv2.imdecode(packed, cv2.IMREAD_COLOR))[..., ::-1].copy()
    return cast(Pixels, cv2.resize(unpacked, view.shape[:2], interpolation=cv2.INTER_CUBIC))


def _as_bytes(view: Floats) -> Pixels:
    return cast(Pixels, cv2.convertScaleAbs(np.maximum(view, 0)))
