"""Pictures with boxes, as labelling tools export them: COCO, YOLO and Pascal VOC."""

from __future__ import annotations

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from ..common.arrays import Pixels
from ..common.errors import FewsightError, UnreadableError
from ..common.progress import log
from ..model.boxed_frames import Corners
from .folders import SPLIT_NAMES, class_name, find_files, visible_entries
from .pictures import read_picture

_LABEL_FOLDERS = ("annotations", "labels", "obj_train_data")
_NAME_FILES = ("classes.txt", "obj.names", "_darknet.labels", "labels.txt")
_FAULTS = (ValueError, TypeError, IndexError, AttributeError, OverflowError, SyntaxError)
_LARGEST_FILE = 200 * 10**6  # bytes

Thing = tuple[str, Corners]  # its class


@dataclass(frozen=True, eq=False)
class BoxedPicture:
    """Without things, it shows only ground."""

    path: Path
    things: list[Thing]
    size: tuple[float, float] | None = None  # the width and height that the labels state

    def read(self) -> Pixels:
        pixels = read_picture(self.path)
        rows, columns = pixels.shape[:2]
        if rows != columns and self.size == (rows, columns):
            raise UnreadableError(
                "its boxes were drawn with the picture on its side; save it upright and box it anew"
            )
        return pixels


def find_boxed(given: Path) -> list[BoxedPicture] | None:
    """The pictures of a boxed folder or of a COCO file. None if it is neither."""
    if given.is_file():
        found = _coco(given, given.parent) if given.suffix.lower() == ".json" else None
    else:
        found = _coco_in(given) or _voc(given) or _yolo(given) if given.is_dir() else None
    if found is not None and not any(picture.things for picture in found):
        raise FewsightError(f"The labels of {given} have no box in any of its pictures.")
    return found


def _label_files(root: Path, suffix: str) -> list[Path]:
    """Not those in class folders, where they have always been ignored."""
    entries = visible_entries(root)
    folders = [
        entry for entry in entries if entry.name.lower() in _LABEL_FOLDERS and entry.is_dir()
    ]
    own = [entry for entry in entries if entry.suffix.lower() == suffix and entry.is_file()]
    return own + [file for folder in folders for file in find_files(folder, [suffix])]


def _coco_in(root: Path) -> list[BoxedPicture] | None:
    found = {
        file: pictures for file in _label_files(root, ".json") if (pictures := _coco(file, root))
    }
    if len(found) > 1:
        raise FewsightError(
            f"{root} has several COCO files. Give one, such as {next(iter(found))}."
        )
    return next(iter(found.values()), None)


def _coco(file: Path, root: Path) -> list[BoxedPicture] | None:
    data = _bytes_of(file)
    if not re.search(rb'"(annotations|file_name)"', data.replace(b"\0", b"")):
        return None
    with _naming(file):
        content = json.loads(data)
        if not isinstance(content, dict) or "images" not in content:
            return None
        names = {entry["id"]: entry["name"] for entry in content["categories"]}
        marks = defaultdict(list)
        for mark in content["annotations"]:
            marks[mark["image_id"]].append(mark)
        locate = _locator(root.parent if root.name.lower() == "annotations" else root)
        pictures = []
        for entry in content["images"]:
            if any(mark.get("iscrowd") for mark in marks[entry["id"]]):
                log.warning(
                    "%s is left out: a crowd has no box for each thing.", entry["file_name"]
                )
                continue
            path = locate(entry["file_name"])
            size, things = _size(path, entry.get("width"), entry.get("height")), []
            for mark in marks[entry["id"]]:
                x, y, width, height = map(float, mark["bbox"])
                things += _thing(
                    names[mark["category_id"]], (x, y, x + width, y + height), size, path
                )
            pictures.append(BoxedPicture(path, things, size))
    return pictures


def _voc(root: Path) -> list[BoxedPicture] | None:
    files = [file for file in _label_files(root, ".xml") if b"<annotation" in _bytes_of(file)]
    by_stem, pictures = {path.stem: path for path in find_files(root)} if files else {}, []
    for file in files:
        with _naming(file):
            tree = ElementTree.fromstring(_bytes_of(file))
            if tree.tag != "annotation":
                raise ValueError("it is not Pascal VOC; export as COCO, YOLO or Pascal VOC")
            # The name inside is often that from before the picture was renamed.
            path = by_stem.get(file.stem) or _locator(root)(tree.findtext("filename") or file.stem)
            size = _size(path, tree.findtext("size/width"), tree.findtext("size/height"))
            things = []
            for mark in tree.findall("object"):
                sides = ("xmin", "ymin", "xmax", "ymax")
                corners = [float(mark.findtext(f"bndbox/{side}", "")) for side in sides]
                things += _thing(mark.findtext("name"), corners, size, path)
        pictures.append(BoxedPicture(path, things, size))
    _warn_of_unlabelled(root, len(by_stem) - len(pictures))
    return pictures or None


def _yolo(root: Path) -> list[BoxedPicture] | None:
    homes = [
        e for e in visible_entries(root) if e.name in ("images", "obj_train_data") and e.is_dir()
    ]
    paths = [p for p in find_files(root) if p.parent == root or any(map(p.is_relative_to, homes))]
    if not (labelled := {path: file for path in paths if (file := _yolo_file(path))}):
        return None
    folders = sorted({path.parent for path in labelled})
    if len(folders) > 1 and all(folder.name.lower() in SPLIT_NAMES for folder in folders):
        raise FewsightError(f"{root} holds several splits. Give one of them, such as {folders[0]}.")
    names, pictures = _yolo_names(next(iter(labelled.values())).parent), []
    for path, file in labelled.items():
        things = []
        with _naming(file):
            for row in filter(
                None, map(str.split, _bytes_of(file).decode("utf-8-sig").splitlines())
            ):
                if (number := int(float(row[0]))) not in names:
                    raise ValueError(f"the list of names has no class {number}")
                things += _thing(names[number], _yolo_corners(row[1:]), (1, 1), path)
        pictures.append(BoxedPicture(path, things))
    _warn_of_unlabelled(root, len(paths) - len(pictures))
    return pictures


def _yolo_file(picture: Path) -> Path | None:
    """Beside the picture, or where `labels` stands for the last `images` in its path."""
    beside = picture.absolute().with_suffix(".txt")
    mirrored = (
        folder.with_name("labels") / beside.relative_to(folder)
        for folder in beside.parents
        if folder.name == "images"
    )
    return next((file for file in (beside, *mirrored) if file.is_file()), None)


def _yolo_corners(row: list[str]) -> Sequence[float]:
    """From a centre and a size, perhaps with a confidence, or from the points of an outline."""
    numbers = list(map(float, row))
    if max(numbers, default=0) > 1.5:
        raise ValueError("YOLO's numbers are shares of the picture, from 0 to 1, and not pixels")
    if len(numbers) > 5:
        return min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])
    x, y, width, height = numbers[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _yolo_names(labels: Path) -> dict[int, object]:
    for folder in (labels, *labels.parents[:2]):
        for file in (file for name in _NAME_FILES if (file := folder / name).is_file()):
            with _naming(file):
                return dict(enumerate(_bytes_of(file).decode("utf-8-sig").strip().splitlines()))
        for file in sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")]):
            import yaml

            with _naming(file, yaml.YAMLError):
                # As text, so that the classes "no" and "007" keep their names.
                content = yaml.load(_bytes_of(file), yaml.BaseLoader)
                if isinstance(content, dict) and (names := content.get("names")):
                    pairs = names.items() if isinstance(names, dict) else enumerate(names)
                    return {int(number): name for number, name in pairs}
    raise FewsightError(f"The YOLO labels in {labels} need a data.yaml or classes.txt with names.")


def _locator(root: Path) -> Callable[[str], Path]:
    """Tools write paths of their own machine, so the longest ending that matches is taken."""
    by_name = defaultdict(list)
    for path in find_files(root):
        by_name[class_name(path.name)].append(path)

    def locate(written: str) -> Path:
        parts = PureWindowsPath(class_name(written)).parts
        if not (rivals := by_name[parts[-1]]):
            return root / parts[-1]
        for count in range(len(parts), 0, -1):
            if len(matches := [p for p in rivals if p.parts[-count:-1] == parts[-count:-1]]) == 1:
                return Path(matches[0])
        if (beside := root / parts[-1]) in rivals:
            return beside
        raise ValueError(f"{written} may be {rivals[0]} or {rivals[1]}")

    return locate


def _size(path: Path, width: str | None, height: str | None) -> tuple[float, float]:
    if min(size := (float(width or 0), float(height or 0))) > 0:
        return size
    try:
        rows, columns = read_picture(path).shape[:2]
    except UnreadableError:
        return 1e9, 1e9  # It is reported when it is read as an example.
    return columns, rows


def _thing(
    name: object, corners: Sequence[float], size: tuple[float, float], path: Path
) -> list[Thing]:
    if name is None or not str(name).strip() or not all(map(math.isfinite, corners)):
        raise ValueError(f"a box in {path.name} lacks its class or its numbers")
    x1, y1, x2, y2 = (min(max(n / side, 0), 1) for n, side in zip(corners, size * 2, strict=True))
    if x1 == x2 or y1 == y2:
        log.warning("A box in %s is left out: it is empty, or outside the picture.", path)
        return []
    return [(class_name(str(name).strip()), (min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)))]


def _warn_of_unlabelled(root: Path, count: int) -> None:
    if count > 0:
        log.warning("%d picture(s) in %s have no file of labels and are left out.", count, root)


def _bytes_of(file: Path) -> bytes:
    if file.stat().st_size > _LARGEST_FILE:
        raise FewsightError(f"{file} is past the limit of {_LARGEST_FILE // 10**6} MB for labels.")
    return file.read_bytes()


@contextmanager
def _naming(file: Path, *more: type[Exception]) -> Iterator[None]:
    faults: tuple[type[Exception], ...] = (*_FAULTS, *more)
    try:
        yield
    except KeyError as error:
        raise FewsightError(f"The labels in {file} lack an entry for {error}.") from error
    except faults as error:
        raise FewsightError(f"The labels in {file} cannot be read: {error}.") from error
