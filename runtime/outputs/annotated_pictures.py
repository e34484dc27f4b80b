"""`--save` with a picture's name or a folder: each still picture with its answers drawn on."""

from __future__ import annotations

import io
import threading
from collections.abc import Collection
from itertools import count
from pathlib import Path

from PIL import Image

from ...toolkit.common.files import require_file_target, write_output
from ...toolkit.data.pictures import read_picture
from ..events.steps import Step
from .defect_picture import good_part, side_by_side
from .interface import QueuedOutput
from .video import annotate, most_defective

SUFFIXES = (".jpg", ".jpeg", ".png")
_MAX_QUEUED = 16
_MIN_GOOD_SIDE = 160


def is_for_pictures(path: Path) -> bool:
    return path.suffix.lower() in ("", *SUFFIXES) or path.is_dir()


class AnnotatedPicturesOutput(QueuedOutput[Step]):
    """Writes each picture under its own name, with a number if this run has used that name."""

    def __init__(
        self, path: Path, sources: Collection[Path], stop: threading.Event, camera: str | None
    ) -> None:
        self._path, self._camera = path, camera
        self._is_folder = path.is_dir() or not path.suffix
        if self._is_folder:
            path.mkdir(parents=True, exist_ok=True)
        else:
            require_file_target(path)
        self._taken = {source.resolve() for source in sources}
        super().__init__(f"pictures of {camera}" if camera else "pictures", _MAX_QUEUED, stop)

    def items_of(self, step: Step) -> list[Step]:
        return [step] if step.frame and step.camera == self._camera else []

    def write(self, item: Step) -> None:
        assert item.frame is not None
        source = Path(item.frame.source or "picture")
        name = source.name if source.suffix.lower() in SUFFIXES else f"{source.stem}.jpg"
        first = self._path / name if self._is_folder else self._path
        names = (first.with_stem(f"{first.stem}-{n}") if n > 1 else first for n in count(1))
        path = next(path for path in names if path.resolve() not in self._taken)
        self._taken.add(path.resolve())
        drawn = annotate(read_picture(item.frame.picture), item.overlays)
        if (worst := most_defective(item.overlays)) and worst.heat_map:
            side = max(_MIN_GOOD_SIDE, *worst.heat_map.area[2:])
            drawn = side_by_side(drawn, good_part(worst.heat_map, side))
        kind = "PNG" if path.suffix.lower() == ".png" else "JPEG"
        Image.fromarray(drawn).save(data := io.BytesIO(), kind, quality=92)
        write_output(path, data.getvalue())
