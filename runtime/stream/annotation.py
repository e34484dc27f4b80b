"""Drawing results onto frames."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...toolkit.arrays import Pixels
from ...toolkit.text import percent, printable
from .steps import Mark

_COLOURS = {"known": "#1b7f3b", "unknown": "#b45309"}
_NEUTRAL = "#6b7280"


def annotate(pixels: Pixels, marks: Sequence[Mark], caption: str = "") -> Pixels:
    picture = Image.fromarray(pixels)
    pen, size = ImageDraw.Draw(picture), max(picture.height // 22, 11)
    font = _font(size)
    for mark in marks:
        result = mark.result
        colour = _COLOURS.get(result.status, _NEUTRAL) if result else _NEUTRAL
        x, y, width, height = mark.box or (0, 0, 0, 0)
        if mark.box:
            pen.rectangle(
                (x, y, x + width - 1, y + height - 1), outline=colour, width=size // 8 + 1
            )
        if result:
            text = (
                f"{printable(result.label)} {percent(result.confidence)}"
                if result.label
                else result.status
            )
            length, tall = pen.textlength(text, font) + size, 1.5 * size
            left, top = max(0, min(x, picture.width - length)), max(0, y - tall)
            pen.rectangle((left, top, left + length, top + tall), fill=colour)
            pen.text((left + size / 2, top + tall / 2), text, "white", font, anchor="lm")
    pen.text((size / 2, picture.height - size / 2), caption, "white", font, anchor="ls")
    return np.asarray(picture)


@lru_cache(maxsize=4)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
