"""From what a user names to the pictures and frames in it."""

from __future__ import annotations

import glob
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from ...toolkit.data.folders import find_files
from ...toolkit.data.pictures import PICTURE_SUFFIXES, Picture, path_of
from ...toolkit.errors import UnreadableError

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".h264", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
    | {".mts", ".ogv", ".ts", ".webm", ".wmv"}
)
_MEDIA_SUFFIXES = PICTURE_SUFFIXES | VIDEO_SUFFIXES


@dataclass(frozen=True)
class Frame:
    """A picture to recognise. A picture file is still unread, so that a worker decodes it."""

    source: str | None
    picture: Picture
    index: int | None = None
    time: float | None = None


@dataclass(frozen=True)
class Failure:
    source: str
    error: str


def frames_of(sources: Iterable[Picture]) -> Iterator[Frame | Failure]:
    """In order; a source that fails is reported in its place, and the others go on."""
    for source in sources:
        if (name := path_of(source)) is None:
            yield Frame(None, source)
            continue
        try:
            for path in _files(name):
                yield from _file_frames(path)
        except UnreadableError as error:
            yield Failure(name, str(error))
        except OSError as error:
            yield Failure(name, error.strerror or str(error))


def _files(name: str) -> list[Path]:
    path = Path(name)
    if name and path.is_dir():
        if files := list(find_files(path, _MEDIA_SUFFIXES)):
            return files
        raise UnreadableError("the folder holds no pictures or clips")
    if name and path.exists():
        return [path]
    # Path.glob takes no absolute pattern.
    matches = sorted(map(Path, glob.glob(name, recursive=True)))  # noqa: PTH207
    found = (find_files(match, _MEDIA_SUFFIXES) if match.is_dir() else [match] for match in matches)
    files = [file for group in found for file in group if file.suffix.lower() in _MEDIA_SUFFIXES]
    if files:
        return list(dict.fromkeys(files))
    is_pattern = any(character in name for character in "*?[")
    raise UnreadableError("no picture or clip matches" if is_pattern else "no such file or folder")


def _file_frames(path: Path) -> Iterator[Frame | Failure]:
    if _is_still(path):
        yield Frame(str(path), path)
        return
    from .video import read_video

    try:
        for index, (time, pixels) in enumerate(read_video(path)):
            yield Frame(str(path), pixels, index, round(time, 6))
    except UnreadableError as error:
        yield Failure(str(path), str(error))


def _is_still(path: Path) -> bool:
    """Pictures go to the picture reader whatever their name; an animated GIF is a clip."""
    suffix = path.suffix.lower()
    if suffix in _MEDIA_SUFFIXES and suffix != ".gif":
        return suffix in PICTURE_SUFFIXES
    try:
        with Image.open(path) as image:
            return not (image.format == "GIF" and getattr(image, "is_animated", False))
    except (OSError, ValueError, Image.DecompressionBombError):
        return suffix == ".gif"
