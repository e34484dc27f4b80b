"""`--save`: the frames with their answers drawn on, as a video."""

from __future__ import annotations

from pathlib import Path

from ....toolkit.data.pictures import read_picture
from ....toolkit.errors import UsageError
from ....toolkit.files import require_file_target
from ..annotation import annotate
from ..steps import Step
from ..video import VideoWriter

SUFFIXES = (".mp4", ".mkv", ".mov")
_STILL_SECONDS = 1.0
_BETWEEN_SOURCES = 0.04


class Recording:
    """Sources follow each other at the size of the first; frames keep their own times."""

    def __init__(self, path: Path, caption: str = "") -> None:
        if path.suffix.lower() not in SUFFIXES:
            raise UsageError(f"--save writes {', '.join(SUFFIXES)}, not {path.name}.")
        require_file_target(path)
        self._writer, self._caption = VideoWriter(path), caption
        self._start = self._next = 0.0

    def add(self, step: Step) -> None:
        if (frame := step.frame) is None:
            return
        if not frame.index:
            self._start = self._next
        seconds = self._start + (frame.time or 0)
        self._next = seconds + (_STILL_SECONDS if frame.time is None else _BETWEEN_SOURCES)
        self._writer.add(annotate(read_picture(frame.picture), step.marks, self._caption), seconds)

    def close(self) -> None:
        self._writer.close()
