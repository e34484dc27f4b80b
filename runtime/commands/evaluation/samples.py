"""Test pictures and their labels: from class folders, parts, boxes or a journal's corrections."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ....toolkit.common.errors import FewsightError
from ....toolkit.common.progress import log
from ....toolkit.data.boxed_folders import BoxedPicture, find_boxed
from ....toolkit.data.folders import class_name, find_classes, find_files, visible_entries
from ...adaptation.names import folded
from ...journal.database import FILE
from ...journal.entries import Filter
from ...journal.store import Journal
from ...learning.embeddings import best_picture
from .names import ClassNames

GOOD = re.compile(r"good|ok", re.IGNORECASE)
_MASK_FOLDERS = ("ground_truth", "masks")


@dataclass(frozen=True)
class Sample:
    name: str  # its path within the test folder, or its event's id
    picture: Path | bytes
    truth: str = ""  # its class, by the model's present name
    group: str = ""  # its class or, for a part, its folder
    part: Literal["good", "defective"] | None = None  # if the folders say so beside its class
    mask: Path | None = None  # of its defects
    boxed: BoxedPicture | None = None  # Then each of its things has a class.

    @property
    def source(self) -> str:
        return str(self.picture) if isinstance(self.picture, Path) else f"event {self.name}"


def find_samples(folder: Path, names: ClassNames) -> list[Sample]:
    """List the test pictures of any folder that `evaluate` takes."""
    if (folder / FILE).is_file():
        samples = _corrected_events(folder, names)
    elif boxed := find_boxed(folder):
        samples = [Sample(picture.path.name, picture.path, boxed=picture) for picture in boxed]
    elif parts := _parts_folder(folder):
        samples = list(_one_product(parts, names))
    else:
        samples = list(_classes_and_products(folder, names))
    things = (name for sample in samples if sample.boxed for name, _ in sample.boxed.things)
    labels = {*(sample.truth for sample in samples), *map(names.resolve, things)}
    _warn_of_near_misses(labels - names.taught, names.taught)
    return samples


def _corrected_events(folder: Path, names: ClassNames) -> list[Sample]:
    """Return the events whose correction holds. One that waits for review is in doubt."""
    samples = []
    with closing(Journal(folder)) as journal:
        for entry in journal.entries(Filter()):
            said = entry.correction
            if said and not said.held and (jpeg := best_picture(journal, entry.event_id)):
                truth = names.resolve(said.label) if said.label else f"({said.status})"
                samples.append(Sample(entry.event_id, jpeg, truth, truth))
    if not samples:
        raise FewsightError(
            f"The journal {folder} has no corrected event with a picture.",
            "`fewsight correct` says what events really were.",
        )
    return sorted(samples, key=lambda sample: sample.truth)


def _classes_and_products(root: Path, names: ClassNames) -> Iterator[Sample]:
    classes = find_classes(root)
    folders = {class_name(entry.name): entry for entry in visible_entries(root) if entry.is_dir()}
    for name, paths in classes.items():
        truth = names.resolve(name)
        if parts := _parts_folder(folders[name]):
            for sample in _parts(parts, root):
                yield replace(sample, truth=truth, group=f"{truth}/{sample.group}")
        else:
            yield from (Sample(_name(path, root), path, truth, truth) for path in paths)


def _one_product(folder: Path, names: ClassNames) -> Iterator[Sample]:
    """Read the parts of one product, whose class is named like a folder or is the only one."""
    samples = list(_parts(folder, folder))
    product = names.resolve(class_name(_product_folder(folder).name))
    if product not in names.taught and len(names.taught) == 1:
        (product,) = names.taught
    are_classes = any(names.resolve(sample.group) in names.taught for sample in samples)
    for sample in samples:
        if are_classes or product not in names.taught:
            truth = names.resolve(sample.group)
            yield replace(sample, truth=truth, group=truth, part=None)
        else:
            yield replace(sample, truth=product)


def _parts_folder(product: Path) -> Path | None:
    """Return the folder that holds `good/` beside a folder for each kind of defect, if any."""
    for folder in filter(Path.is_dir, (product / "test", product)):
        if any(GOOD.fullmatch(entry.name) and entry.is_dir() for entry in visible_entries(folder)):
            return folder
    return None


def _product_folder(parts: Path) -> Path:
    parts = parts.absolute()
    return parts.parent if parts.name == "test" else parts


def _parts(folder: Path, root: Path) -> Iterator[Sample]:
    masks = _masks(_product_folder(folder)) | _masks(folder)
    for kind, paths in find_classes(folder).items():
        if kind in _MASK_FOLDERS:
            continue
        for path in paths:
            sample = Sample(_name(path, root), path, group=kind, part="good")
            if not GOOD.fullmatch(kind):
                mask = masks.get((kind, path.stem)) or masks.get(("", path.stem))
                sample = replace(sample, part="defective", mask=mask)
            yield sample


def _masks(home: Path) -> dict[tuple[str, str], Path]:
    """Return each mask by its kind of defect, which may be empty, and its picture's stem."""
    masks = {}
    for folder in filter(Path.is_dir, (home / name for name in _MASK_FOLDERS)):
        for path in find_files(folder):
            kind = "" if path.parent == folder else class_name(path.parent.name)
            masks[kind, path.stem.removesuffix("_mask")] = path
    return masks


def _name(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix()


def _warn_of_near_misses(others: set[str], taught: set[str]) -> None:
    by_spelling = {folded(name): name for name in taught}
    for name in sorted(others):
        if twin := by_spelling.get(folded(name)):
            log.warning("%r counts as unknown; the model's class is %r.", name, twin)
