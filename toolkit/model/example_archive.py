"""A model's examples at encoder size, kept so that it can be taught again."""

from __future__ import annotations

import io
import json
import zipfile

from PIL import Image

from ..arrays import Pixels


def pack_examples(pixels: Pixels, sources: list[str]) -> bytes:
    """A zip of `<row>.jpg` and `sources.json`, the same bytes for the same pictures."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(zipfile.ZipInfo("sources.json"), json.dumps(sources))
        for row, picture in enumerate(pixels):
            with archive.open(zipfile.ZipInfo(f"{row}.jpg"), "w") as entry:
                Image.fromarray(picture).save(entry, "JPEG", quality=95, subsampling=0)
    return packed.getvalue()
