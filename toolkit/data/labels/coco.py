"""COCO's JSON, as CVAT, Label Studio, Roboflow and FiftyOne write it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ...common.progress import log
from ...model.boxed_frames import Corners
from ..pictures import size_before_exif_turn
from .boxes import BoxedPicture, Size, around_points, around_rotated, from_top_left, size_of
from .files import read_bytes
from .pairing import PictureIndex

Entry = dict[str, Any]


def read_coco(file: Path, index: PictureIndex) -> list[BoxedPicture]:
    content = json.loads(read_bytes(file))
    categories = _by_id(content["categories"], "classes")
    images = _by_id(content["images"], "pictures")
    marks: dict[object, list[Entry]] = {key: [] for key in images}
    for mark in content["annotations"]:
        marks[_id(mark["image_id"])].append(mark)
    paths = {key: index.named(file, image["file_name"]) for key, image in images.items()}
    sizes = {k: size_of(paths[k], i.get("width"), i.get("height")) for k, i in images.items()}

    is_label_studio = "Label Studio" in str(content.get("info"))
    boxes = {key: list(map(_box_of, own)) for key, own in marks.items()}
    misstated = _with_size_before_exif(paths, sizes, boxes, is_label_studio)
    # CVAT calls every mask a crowd. COCO's own crowds are a few among the marks.
    are_all_crowds = all(map(_says_crowd, content["annotations"]))

    def is_crowd(mark: Entry) -> bool:
        is_mask = bool(mark.get("segmentation")) and (are_all_crowds or "attributes" in mark)
        return _says_crowd(mark) and not is_mask

    pictures = []
    for key, own in marks.items():
        if any(map(is_crowd, own)):
            log.warning("%s is left out: a crowd has no box for each thing.", paths[key])
            continue
        size = sizes[key][::-1] if key in misstated else sizes[key]
        if key in misstated and is_label_studio:
            boxes[key] = [_upright_box(mark, size) for mark in own]
        names = [categories[_id(mark["category_id"])]["name"] for mark in own]
        shapes = list(zip(names, boxes[key], strict=True))
        pictures.append(BoxedPicture.of(paths[key], shapes, size))
    return pictures


def _id(value: object) -> object:
    """Return an id as a number, since converters write both 7 and "7"."""
    return int(value) if isinstance(value, str) and value.strip().isdecimal() else value


def _by_id(entries: list[Entry], kind: str) -> dict[object, Entry]:
    by_id: dict[object, Entry] = {}
    for entry in entries:
        if by_id.setdefault(_id(entry["id"]), entry) != entry:
            raise ValueError(f"two {kind} have the id {entry['id']}")
    return by_id


def _says_crowd(mark: Entry) -> bool:
    return bool(_id(mark.get("iscrowd")))


def _box_of(mark: Entry) -> Corners | None:
    outlines = mark.get("segmentation")
    if not mark.get("bbox"):
        if not outlines or not isinstance(outlines, list):
            return None
        numbers = [number for outline in outlines for number in outline]
        return around_points(zip(numbers[::2], numbers[1::2], strict=True))
    attributes = mark["attributes"] if isinstance(mark.get("attributes"), dict) else mark
    # The box of an outline or a mask is that of its pixels, and so is turned already.
    degrees = 0 if outlines else float(attributes.get("rotation") or 0)
    return around_rotated(from_top_left(mark["bbox"]), degrees)


def _upright_box(mark: Entry, size: Size) -> Corners | None:
    """Label Studio scales a turned photo's rectangles by its upright size, but not its outlines."""
    box = _box_of(mark)
    if box is None or not mark.get("segmentation"):
        return box
    ratio = size[0] / size[1]
    return box[0] * ratio, box[1] / ratio, box[2] * ratio, box[3] / ratio


def _with_size_before_exif(
    paths: dict[object, Path],
    sizes: dict[object, Size],
    boxes: dict[object, list[Corners | None]],
    is_label_studio: bool,
) -> set[object]:
    """Return the photos whose size is stated before EXIF turns them, and their boxes after.

    Label Studio writes them so. In a file that does not name it, such boxes pass the stated edge.
    """

    def overshoot(key: object, size: Size) -> int:
        return sum(int(max(b[2] - size[0], b[3] - size[1], 0)) for b in boxes[key] if b)

    # Opening every picture takes long, so look for a sign first.
    if not is_label_studio and not any(overshoot(key, size) for key, size in sizes.items()):
        return set()
    turned = {key for key, path in paths.items() if size_before_exif_turn(path) == sizes[key]}
    gain = sum(overshoot(key, sizes[key]) - overshoot(key, sizes[key][::-1]) for key in turned)
    return turned if is_label_studio or gain > 0 else set()
