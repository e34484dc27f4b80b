"""Recognising the form in which a data set is kept."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from ..choices import SplitName
from ..common.errors import FewsightError
from ..common.files import read_text
from . import benchmarks
from .folders import class_name, find_classes, find_files, visible_entries
from .splits import Split

_SPELLINGS: dict[SplitName, tuple[str, ...]] = {
    "train": ("train", "base"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "novel"),
}


@dataclass(frozen=True)
class Dataset:
    """Splits are read when asked for. A plain folder of classes is a train split alone."""

    root: Path
    readers: Mapping[SplitName, Callable[[], Split]]
    is_divided: bool = True

    def split(self, name: SplitName) -> Split:
        if name not in self.readers:
            raise FewsightError(f"{self.root} has no {name} split, only {', '.join(self.readers)}.")
        return self.readers[name]()

    def split_or_all(self, name: SplitName) -> Split:
        return self.split(name if self.is_divided else "train")


def open_dataset(data: str | os.PathLike[str]) -> Dataset:
    root = Path(data)
    if not root.is_dir():
        raise FewsightError(f"{root} is not a folder.", "Give class folders, or a benchmark.")
    entries = visible_entries(root)
    files = [entry for entry in entries if entry.is_file()]
    nested = [e for e in entries if e.is_dir() and any(map(Path.is_dir, visible_entries(e)))]
    forms: list[tuple[list[Path], str, Callable[[Path], Split]]] = [
        (files, "_images.npz", benchmarks.read_tiered),
        (files, ".pickle", benchmarks.read_pickled),
        (files, ".csv", benchmarks.read_csv),
        (files, ".json", benchmarks.read_json),
        (files, ".txt", _read_class_list),
        (nested, "", _read_folder),
    ]
    for candidates, ending, read in forms:
        found = {name: _find_split(candidates, name, ending) for name in _SPELLINGS}
        if readers := {name: cache(partial(read, path)) for name, path in found.items() if path}:
            return Dataset(root, readers)
    return Dataset(root, {"train": cache(partial(_read_folder, root))}, is_divided=False)


def require_apart(root: Path, train: Split, other: Split, name: str) -> None:
    if shared := sorted(set(train.names) & set(other.names)):
        raise FewsightError(
            f"In {root}, the train and {name} splits share {len(shared)} class(es), such as "
            f"{shared[0]!r}. Few-shot splits hold different classes.",
            "List those of each in train.txt, val.txt and test.txt.",
        )


def _find_split(candidates: list[Path], split: SplitName, ending: str) -> Path | None:
    """Find a split's file, such as `test.txt` or `miniImageNet_category_split_test.pickle`."""
    endings = [spelling + ending for spelling in _SPELLINGS[split]]
    prefixed = tuple(mark + end for mark in "-_" for end in endings if ending)
    for path in candidates:
        name = path.name.lower()
        # miniImageNet's `train_phase_val` and `train_phase_test` are more pictures of base classes.
        is_extra = "train_phase" in name and split != "train"
        if (name in endings or name.endswith(prefixed)) and not is_extra:
            return path
    return None


def _read_folder(folder: Path) -> Split:
    return Split.of_files(find_classes(folder))


def _read_class_list(path: Path) -> Split:
    """Read each listed class from all folders of its name, beside the list or a level down."""
    names = {class_name(line.strip()) for line in read_text(path).splitlines()} - {""}
    classes: dict[str, list[Path]] = {name: [] for name in names}
    for folder in filter(Path.is_dir, visible_entries(path.parent)):
        inner = [entry for entry in visible_entries(folder) if entry.is_dir()]
        matches = [entry for entry in inner if class_name(entry.name) in names]
        for member in matches or [folder] * (class_name(folder.name) in names):
            classes[class_name(member.name)] += find_files(member)
    if missing := sorted(name for name, pictures in classes.items() if not pictures):
        raise FewsightError(f"{path} lists {missing[0]!r}, but no such folder has pictures.")
    if not classes:
        raise FewsightError(f"{path} is empty.", "List one class a line, or remove it.")
    return Split.of_files(classes)
