"""Drawing results onto frames."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...toolkit.arrays import Pixels
from ...toolkit.text import percent
from ..results import Result

_KNOWN, _UNKNOWN = "#1b7f3b", "#b45309"


def annotate(pixels: Pixels, result: Result, caption: str) -> Pixels:
    """The frame with its answer at the top and a caption at the foot."""
    picture = Image.fromarray(pixels)
    pen, unit = ImageDraw.Draw(picture), max(picture.height // 30, 6)
    answer = f"{result.label}  {percent(result.confidence)}" if result.label else "unknown"
    font = ImageFont.load_default(2 * unit)
    right = pen.textlength(answer, font) + 2 * unit
    pen.rectangle((0, 0, right, 3.4 * unit), fill=_KNOWN if result.label else _UNKNOWN)
    pen.text((unit, 1.7 * unit), answer, "white", font, anchor="lm")
    foot = (unit, picture.height - unit)
    pen.text(foot, caption, "white", ImageFont.load_default(1.2 * unit), anchor="ls")
    return np.asarray(picture)
