"""The one picture reader: whatever a user has becomes upright 8-bit RGB."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TypeAlias

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from ..common.arrays import Pixels
from ..common.errors import UnreadableError

Picture: TypeAlias = str | os.PathLike[str] | Image.Image | Pixels

MAX_PIXELS = 120_000_000
PICTURE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg", ".mpo"}
    | {".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"

register_heif_opener()


def read_picture(picture: Picture) -> Pixels:
    """Height x width x 3 bytes from a path, a Pillow image or an RGB array."""
    if isinstance(picture, np.ndarray):
        return _checked(picture)
    if isinstance(picture, Image.Image):
        with _naming_damage():
            return _upright_rgb(picture)
    return read_picture_file(os.fspath(picture))


def read_picture_file(file: str | IO[bytes]) -> Pixels:
    with _naming_damage(), Image.open(file) as image:
        return _upright_rgb(image)


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise UnreadableError("not a picture, or a damaged one") from error
    except Image.DecompressionBombError as error:
        raise UnreadableError(_TOO_LARGE) from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        # Pillow's decoders report damage with any of these.
        raise UnreadableError(getattr(error, "strerror", None) or str(error)) from error


def path_of(picture: Picture) -> str | None:
    """The picture's path, if it is a file."""
    return os.fspath(picture) if isinstance(picture, str | os.PathLike) else None


def _checked(array: Pixels) -> Pixels:
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3 or array.size == 0:
        raise UnreadableError(
            f"an array must be height x width x 3 RGB of uint8, not {array.shape} of {array.dtype}"
        )
    return array


def _upright_rgb(image: Image.Image) -> Pixels:
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableError(_TOO_LARGE)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey to white.
        grey = np.clip(np.asarray(image) / 257, 0, 255).round()
        image = Image.fromarray(grey.astype(np.uint8))
    elif image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return _checked(np.asarray(image if image.mode == "RGB" else image.convert("RGB")))
