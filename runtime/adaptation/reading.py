"""The user's examples, read at encoder size."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import FewsightError, UnreadableError
from ...toolkit.common.parallel import ordered_map, usable_cores
from ...toolkit.common.progress import log, track
from ...toolkit.common.validation import StrPath
from ...toolkit.data.folders import class_name, find_classes, find_files
from ...toolkit.data.pictures import Picture, path_of, read_picture
from ...toolkit.model.examples import EMPTY, UNKNOWN, Examples, compressed
from ...toolkit.model.preprocessing import Preprocessing

ExampleSource: TypeAlias = StrPath | Mapping[str, Sequence[Picture]]
LabelledPictures: TypeAlias = list[tuple[int, Picture]]

MAX_CLASSES = 5_000
MAX_EXAMPLES = 50_000


def list_examples(
    source: ExampleSource, unknown: StrPath | None, empty: StrPath | None
) -> tuple[list[str], LabelledPictures]:
    """Return the class names, and every picture with its label, still unread."""
    classes = (
        _named(source) if isinstance(source, Mapping) else _found(Path(source), unknown, empty)
    )
    pictures = [(label, p) for label, members in enumerate(classes.values()) for p in members]
    for label, flag, folder in ((UNKNOWN, "--unknown", unknown), (EMPTY, "--empty", empty)):
        pictures += [] if folder is None else [(label, p) for p in pictures_in(Path(folder), flag)]
    require_within_limits(len(classes), len(pictures))
    return list(classes), pictures


def pictures_in(folder: Path, flag: str) -> list[Path]:
    if not (pictures := list(find_files(folder)) if folder.is_dir() else []):
        raise FewsightError(f"{flag} needs a folder with pictures, and {folder} is none.")
    return pictures


def require_within_limits(classes: int, pictures: int) -> None:
    if classes > MAX_CLASSES or pictures > MAX_EXAMPLES:
        raise FewsightError(
            f"{classes:,} classes with {pictures:,} pictures are past the limit of "
            f"{MAX_CLASSES:,} classes and {MAX_EXAMPLES:,} pictures. Ten a class are plenty."
        )


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not name.strip():
        raise FewsightError(f"A class name must be text that is not blank, not {name!r}.")
    return class_name(name)


def read_examples(
    names: list[str], entries: LabelledPictures, preprocessing: Preprocessing
) -> tuple[Examples, Pixels, list[str]]:
    """Return the examples, not yet embedded, with their pixels and the files that were unreadable.

    Copies are dropped, since they would pass for held-out pictures.
    """

    def read(entry: tuple[int, Picture]) -> tuple[Pixels, bytes] | UnreadableError:
        try:
            resized = preprocessing.resize(read_picture(entry[1]))
            return resized, compressed(resized)
        except UnreadableError as error:
            return error

    outcomes = track(ordered_map(read, entries, usable_cores()), "Reading examples", len(entries))
    pixels = np.empty((len(entries), preprocessing.size, preprocessing.size, 3), np.uint8)
    labels: list[int] = []
    sources, unreadable = [], []
    seen: dict[bytes, tuple[int, str]] = {}
    for number, ((label, picture), outcome) in enumerate(zip(entries, outcomes, strict=True), 1):
        owner = f" (of {names[label]!r})" if label >= 0 else ""
        place = path_of(picture) or f"picture {number}{owner}"
        if isinstance(outcome, UnreadableError):
            log.warning("%s is left out: %s.", place, outcome)
            unreadable.append(place)
            continue
        resized, stored = outcome
        if stored in seen:
            first_label, first_place = seen[stored]
            if first_label != label:
                raise FewsightError(
                    f"{first_place} and {place} are the same picture under two names. Remove one."
                )
            log.info("%s is a copy of %s and counts once.", place, first_place)
            continue
        seen[stored] = label, place
        pixels[len(labels)] = resized
        labels.append(label)
        sources.append(Path(path_of(picture) or "").name)
    if lacking := set(range(len(names))) - set(labels):
        name = names[min(lacking)]
        raise FewsightError(f"The class {name!r} has no readable picture. Add one, or remove it.")
    pixels, unembedded = pixels[: len(labels)], np.empty((len(labels), 0), np.float32)
    examples = Examples.unscored(np.array(labels), unembedded, list(seen), sources)
    return examples, pixels, unreadable


def _found(root: Path, *aside: StrPath | None) -> Mapping[str, Sequence[Picture]]:
    """People keep the folders of --unknown and --empty among the classes, too."""
    others = [Path(folder).resolve() for folder in aside if folder is not None]
    classes = {n: p for n, p in find_classes(root).items() if (root / n).resolve() not in others}
    if not classes:
        raise FewsightError(f"{root} has no class folders beside those of --unknown and --empty.")
    return classes


def _named(source: Mapping[str, Sequence[Picture]]) -> Mapping[str, Sequence[Picture]]:
    if not source:
        raise FewsightError("There are no examples. Give a list of pictures for each class name.")
    classes: dict[str, list[Picture]] = {}
    for name, members in source.items():
        if isinstance(members, str | os.PathLike) or not hasattr(members, "__len__"):
            raise FewsightError(f"The class {name!r} needs a list of pictures, not a single one.")
        classes.setdefault(checked_name(name), []).extend(members)
    return dict(sorted(classes.items()))
