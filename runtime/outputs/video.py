"""`--save`: the frames with their answers drawn on, as a video."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import UsageError
from ...toolkit.common.files import require_file_target
from ...toolkit.common.text import percent, printable
from ...toolkit.data.pictures import read_picture
from ..detection.boxes import centre
from ..events.steps import Overlay, Step
from ..results import Result, answer_of, placed
from ..sources.video import VideoWriter
from .defect_picture import draw_defects, good_part
from .fonts import drawable
from .interface import QueuedOutput

SUFFIXES = (".mp4", ".mkv", ".mov")
_MAX_QUEUED = 16
_STILL_SECONDS = 1.0
_BETWEEN_SOURCES = 0.04
_COLOURS = {"known": "#1b7f3b", "unknown": "#b45309"}
_VERDICTS = {True: "#1b7f3b", False: "#b91c1c"}
_NEUTRAL = "#6b7280"


class VideoOutput(QueuedOutput[Step]):
    """Writes the sources one after another, at the size of the first and at their own pace."""

    def __init__(
        self, path: Path, stop: threading.Event, caption: str = "", camera: str | None = None
    ) -> None:
        if path.suffix.lower() not in SUFFIXES:
            raise UsageError(f"--save writes {', '.join(SUFFIXES)}, not {path.name}.")
        require_file_target(path)
        self._writer = VideoWriter(path)
        self._caption = caption
        self._camera = camera
        self._start = self._next = 0.0
        name = f"video frames of {camera}" if camera else "video frames"
        super().__init__(name, _MAX_QUEUED, stop)

    def items_of(self, step: Step) -> list[Step]:
        return [step] if step.frame and step.camera == self._camera else []

    def write(self, item: Step) -> None:
        frame = item.frame
        assert frame is not None
        if not frame.index:
            self._start = self._next
        seconds = self._start + (frame.time or 0)
        self._next = seconds + (_STILL_SECONDS if frame.time is None else _BETWEEN_SOURCES)
        drawn = annotate(read_picture(frame.picture), item.overlays, self._caption)
        worst = most_defective(item.overlays)
        self._writer.add(_with_good_part(drawn, worst) if worst else drawn, seconds)

    def close(self) -> None:
        super().close()
        self._writer.close()


def annotate(pixels: Pixels, overlays: Sequence[Overlay], caption: str = "") -> Pixels:
    picture = Image.fromarray(draw_defects(pixels, _inspected(overlays)))
    pen = ImageDraw.Draw(picture)
    size = max(picture.height // 22, 11)
    if len(overlays) > 2:  # Labels of that size would hide the neighbours.
        sides = [max(overlay.box[2:]) if overlay.box else picture.height for overlay in overlays]
        size = min(size, max(int(np.median(sides)) // 7, 11))
    for overlay in overlays:
        result = overlay.result
        colour = _COLOURS.get(result.status, _NEUTRAL) if result else _NEUTRAL
        passed = False if result and result.defects else overlay.passed
        colour = colour if passed is None else _VERDICTS[passed]
        x, y, width, height = overlay.box or (0, 0, 0, 0)
        if overlay.box:
            pen.rectangle(
                (x, y, x + width - 1, y + height - 1), outline=colour, width=size // 8 + 1
            )
        if words := ": ".join(
            filter(None, [overlay.region, answer_of(result) if result else None])
        ):
            name, font = drawable(printable(words), size)
            text = f"{name}{_remark(result)}" if result and result.label else name
            length, tall = pen.textlength(text, font) + size, 1.5 * size
            left, top = max(0, min(x, picture.width - length)), max(0, y - tall)
            pen.rectangle((left, top, left + length, top + tall), fill=colour)
            pen.text((left + size / 2, top + tall / 2), text, "white", font, anchor="lm")
    caption, font = drawable(caption, size)
    pen.text((size / 2, picture.height - size / 2), caption, "white", font, anchor="ls")
    return np.asarray(picture)


def most_defective(overlays: Sequence[Overlay]) -> Result | None:
    """Return the thing that has the worst defect, if any has one."""
    defective = (result for result in _inspected(overlays) if result.defects)
    return max(defective, key=lambda result: result.defect_score or 0, default=None)


def _remark(named: Result) -> str:
    return (
        f": defect {named.defect_score:+.2f}" if named.defects else f" {percent(named.confidence)}"
    )


def _inspected(overlays: Sequence[Overlay]) -> Iterator[Result]:
    """Yield each result that has a heat map, moved as far as its thing has since it was judged."""
    for overlay in overlays:
        if (result := overlay.result) and result.heat_map:
            x, y, width, height = result.heat_map.area
            if overlay.box and result.box:
                across, down = (centre(overlay.box) - centre(result.box)).astype(int).tolist()
                result = placed(result, (x + across, y + down, width, height))
            yield result


def _with_good_part(frame: Pixels, defective: Result) -> Pixels:
    """Put the nearest good part in the corner opposite the defect, since a video cannot widen."""
    assert defective.heat_map is not None
    picture = Image.fromarray(frame)
    good = Image.fromarray(good_part(defective.heat_map, min(picture.size) // 3))
    x, y = centre(defective.defects[0].box)
    left = 0 if 2 * x > picture.width else picture.width - good.width
    top = 0 if 2 * y > picture.height else picture.height - good.height
    picture.paste(good, (left, top))
    return np.asarray(picture)
