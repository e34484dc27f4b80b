"""Label Studio's own JSON and JSON-MIN. Their numbers are percent of the upright picture."""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from ...model.boxed_frames import Corners
from ..pictures import PICTURE_SUFFIXES
from .boxes import BoxedPicture, Shape, around_ellipse, around_points, around_rotated, from_top_left
from .files import read_bytes
from .pairing import PictureIndex

Entry = dict[str, Any]


def read_label_studio(file: Path, index: PictureIndex) -> list[BoxedPicture]:
    pictures = []
    for task in json.loads(read_bytes(file)):
        if (regions := _regions_of(task)) is not None:
            path = index.named(file, _address_in(task.get("data", task)))
            pictures.append(BoxedPicture.of(path, list(map(_shape_of, regions))))
    return pictures


def _address_in(data: Entry) -> str:
    """Return the address of a task's picture, whose key each project chooses."""
    texts = [value for value in data.values() if isinstance(value, str)]
    addresses = [t for t in texts if any(suffix in t.lower() for suffix in PICTURE_SUFFIXES)]
    if len(addresses) != 1 and "image" not in data:
        raise ValueError(f"a task names {len(addresses)} pictures, and not one")
    return str(data.get("image") or addresses[0])


def _regions_of(task: Entry) -> list[Entry] | None:
    """Return the regions of the task's last annotation, or None if nobody has labelled it."""
    if "annotations" not in task:  # JSON-MIN
        listed = [entry for value in task.values() if isinstance(value, list) for entry in value]
        return [e for e in listed if isinstance(e, dict) and "original_width" in e] or None
    if not (done := [entry for entry in task["annotations"] if not entry.get("was_cancelled")]):
        return None
    # A region's shape and its label may be two results with one id.
    regions: dict[object, Entry] = defaultdict(dict)
    for number, result in enumerate(done[-1]["result"]):
        if "value" in result and result.get("type") != "choices":
            regions[result.get("id", number)] |= result | result["value"]
    return list(regions.values())


def _shape_of(region: Entry) -> Shape:
    names = [name for key, value in region.items() if key.endswith("labels") for name in value]
    if (box := _box_of(region)) and len(names) > 1:
        raise ValueError(f"one box has the classes {' and '.join(names)}")
    return next(iter(names), None), box


def _box_of(region: Entry) -> Corners | None:
    """Return the region's box in shares of the picture."""
    if "points" in region:
        return around_points((x / 100, y / 100) for x, y in region["points"])
    if "height" not in region and "radiusX" not in region:
        return None
    width, height = region.get("original_width", 100), region.get("original_height", 100)
    x, y = region["x"] * width / 100, region["y"] * height / 100
    degrees = region.get("rotation") or 0
    if "radiusX" in region:
        radii = region["radiusX"] * width / 100, region["radiusY"] * height / 100
        box = around_ellipse(x, y, radii, degrees)
    else:
        sides = region["width"] * width / 100, region["height"] * height / 100
        box = around_rotated(from_top_left([x, y, *sides]), degrees, pivot=(x, y))
    return box[0] / width, box[1] / height, box[2] / width, box[3] / height
