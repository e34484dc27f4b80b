"""Converting a picture with an ICC profile to sRGB, the colours that encoders were trained on."""

from __future__ import annotations

import io
from functools import lru_cache

from PIL import Image, ImageCms

from ..common.progress import log

_MODES = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}  # by a profile's colour space


def in_srgb(image: Image.Image, profile: bytes | None, name: str) -> Image.Image:
    """Return an opaque `image` in the mode RGB."""
    try:
        if profile and (transform := _transform(profile)):
            mode = transform.input_mode
            # Editors leave profiles behind that no longer describe the pixels.
            if image.mode == mode or (image.mode, mode) == ("P", "RGB"):
                return transform.apply(image if image.mode == mode else image.convert(mode))
    except (ImageCms.PyCMSError, OSError, TypeError):
        log.warning("%s has a damaged colour profile, and is read as sRGB.", name)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=8)
def _transform(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    mode = _MODES.get(source.profile.xcolor_space.strip())
    if mode is None or (source.profile.profile_description or "").startswith("sRGB"):
        return None
    return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
