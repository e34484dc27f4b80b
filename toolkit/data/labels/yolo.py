"""YOLO's text files, beside the pictures or in a folder that mirrors theirs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ...common.errors import FewsightError
from ...common.progress import log
from .boxes import BoxedPicture, Shape
from .data_yaml import DataYaml
from .files import naming_faults, read_bytes, read_lines
from .pairing import entries_above, folded, place_of
from .yolo_rows import Row, RowLayout

_NAME_LISTS = ("classes.txt", "labels.txt")
_NAME_SUFFIXES = (".names", ".labels")
_LEVELS_ABOVE = 3  # how far above the given folder the names are looked for


@dataclass(frozen=True)
class _Names:
    file: Path
    by_number: dict[int, str]
    is_pose: bool = False


def is_name_list(file: Path) -> bool:
    return file.name.lower() in _NAME_LISTS or file.suffix.lower() in _NAME_SUFFIXES


def pair_texts(pictures: Sequence[Path], texts: Sequence[Path]) -> dict[Path, list[Path]]:
    """Return the text files that have a picture's stem and place, for each picture with any."""
    by_key = defaultdict(list)
    for text in texts:
        by_key[place_of(text.parent), folded(text.stem)].append(text)
    found = {p: by_key.get((place_of(p.parent), folded(p.stem)), []) for p in pictures}
    return {
        picture: [text for text in own if text.stem == picture.stem] or own
        for picture, own in found.items()
        if own
    }


def read_yolo(
    pairs: dict[Path, list[Path]], root: Path, given: DataYaml | None
) -> list[tuple[Path, BoxedPicture]]:
    """Return each picture of `pair_texts` after its file of labels."""
    for picture, (file, *others) in pairs.items():
        if rival := next((o for o in others if read_bytes(o) != read_bytes(file)), None):
            raise FewsightError(f"{file} and {rival} both label {picture.name}.", "Remove one.")
    files = {picture: own[0] for picture, own in pairs.items()}
    rows = {file: _rows_of(file) for file in files.values()}
    # Folders that were labelled apart may each number their classes in their own way.
    samples = {file.parent: picture for picture, file in files.items()}
    settings = _SettingsFinder(root, given)
    names = {folder: settings.names_for(folder, picture) for folder, picture in samples.items()}
    with naming_faults(next(iter(samples))):
        numbers = [row[1:] for own in rows.values() for row in own.values()]
        layout = RowLayout.of(numbers, any(entry.is_pose for entry in names.values()))
    pictures = []
    for picture, file in files.items():
        shapes: list[Shape] = []
        for line, row in rows[file].items():
            with naming_faults(f"line {line} of {file}"):
                shapes.append((_name_of(row[0], names[file.parent]), layout.box_of(row[1:])))
        with naming_faults(file):
            pictures.append((file, BoxedPicture.of(picture, shapes)))
    return pictures


def _rows_of(file: Path) -> dict[int, Row]:
    """Return the numbers of each line that is not blank, by its line number."""
    rows = {}
    for number, line in enumerate(read_lines(file), 1):
        with naming_faults(f"line {number} of {file}"):
            rows[number] = list(map(float, line.split()))
    return {number: row for number, row in rows.items() if row}


def _name_of(number: float, names: _Names) -> str:
    if not number.is_integer() or int(number) not in names.by_number:
        raise ValueError(f"{names.file} has no class {number:g}")
    return names.by_number[int(number)]


class _SettingsFinder:
    """Finds the names of a folder's classes, and reads each file of them once."""

    def __init__(self, root: Path, given: DataYaml | None) -> None:
        self._root = root
        self._given = given
        self._yamls_in = cache(DataYaml.all_in)
        self._overruled: set[Path] = set()

    def names_for(self, labels: Path, picture: Path) -> _Names:
        """A `data.yaml` comes before a list of names, unless it is about other pictures."""
        below = [p for p in (labels, *labels.parents) if p.is_relative_to(self._root)] or [labels]
        folders = [*below, *below[-1].parents[:_LEVELS_ABOVE]]
        own = [self._given] if self._given else []
        foreign = []
        for folder in folders:
            if not own:
                found = self._yamls_in(folder)
                listing = [entry for entry in found if picture in entry.splits]
                own = listing or [entry for entry in found if folder in below or not entry.entries]
                foreign += found
        lists = (_name_lists_in(folder) for folder in folders)
        listed = next(filter(None, lists), [])
        chosen = [
            _Names(e.file, e.names, e.is_pose) for e in own or ([] if listed else foreign[:1])
        ]
        if not (chosen := chosen or list(map(_read_name_list, listed))):
            raise FewsightError(
                f"The YOLO labels in {labels} need a data.yaml or classes.txt with names."
            )
        first, *rivals = chosen
        for rival in rivals:
            if rival.by_number != first.by_number:
                raise FewsightError(
                    f"{first.file} and {rival.file} name the classes differently.", "Remove one."
                )
        if own:
            self._warn_of_stale(listed, first)
        return first

    def _warn_of_stale(self, lists: list[Path], names: _Names) -> None:
        for file in set(lists) - self._overruled:
            self._overruled.add(file)
            text = read_bytes(file).decode("utf-8-sig", "replace")
            if text.split() != " ".join(names.by_number.values()).split():
                log.warning("%s has other names than %s, and is not used.", file, names.file)


def _name_lists_in(folder: Path) -> list[Path]:
    files = [entry for entry in entries_above(folder) if is_name_list(entry) and entry.is_file()]
    # `labels.txt` is also a usual name for other things.
    return [file for file in files if file.name.lower() != "labels.txt"] or files


def _read_name_list(file: Path) -> _Names:
    return _Names(file, dict(enumerate(filter(None, read_lines(file)))))
