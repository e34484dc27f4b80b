"""Finding the picture that a label belongs to, among others of the same name."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from ..folders import LABEL_FOLDER, MASK_FOLDER, PICTURE_FOLDER, split_in, visible_entries

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts it before a file's name.
_MAX_MIRROR_DEPTH = 3  # how far below `images` or `labels` a given folder may lie


def folded(name: str) -> str:
    """Return one spelling of a file's name, whatever its case and its form of accents."""
    return unicodedata.normalize("NFC", name).casefold()


@lru_cache(maxsize=4096)
def place_of(folder: Path) -> tuple[str, ...]:
    """Return an absolute folder's names, less those that only say what kind of file it holds.

    So `labels/day1` and `JPEGImages/day1` are one place, and `JPEGImages/day2` is another.
    """
    names = map(folded, folder.parts)
    return tuple(n for n in names if not (PICTURE_FOLDER.fullmatch(n) or LABEL_FOLDER.fullmatch(n)))


def absolute(path: Path) -> Path:
    """Return the path without `..`. Links stay, since exports may link to their pictures."""
    return Path(os.path.normpath(path.absolute()))


def mirrors_of(folder: Path, kind: re.Pattern[str], other: re.Pattern[str]) -> Iterator[Path]:
    """Yield, for example, `labels/train` for `images/train`: `other` in the place of `kind`."""
    for home in (folder, *folder.parents[:_MAX_MIRROR_DEPTH]):
        if kind.fullmatch(home.name):
            for sibling in entries_above(home.parent):
                mirror = sibling / folder.relative_to(home)
                if other.fullmatch(sibling.name) and mirror.is_dir():
                    yield mirror
            return


def entries_above(folder: Path) -> list[Path]:
    """Return the entries of a folder that the user did not give, and perhaps may not list."""
    return visible_entries(folder) if os.access(folder, os.R_OK) else []


class PictureIndex:
    """The pictures of an export, by name. All paths are absolute."""

    def __init__(self, pictures: Iterable[Path]) -> None:
        self.pictures = list(dict.fromkeys(pictures))
        self._by_stem = defaultdict(list)
        for picture in self.pictures:
            self._by_stem[folded(picture.stem)].append(picture)
        places = {place_of(picture.parent) for picture in self.pictures}
        self._common = _shared_start(min(places, default=()), max(places, default=()))
        # The names of folders that tell some pictures from others, such as `train` or `video1`.
        self._distinguishing = {name for place in places for name in place[len(self._common) :]}
        self._splits = {name: split for name in self._distinguishing if (split := split_in(name))}

    def beside(self, labels: Path, written: str) -> Path:
        """Return the picture of a file that holds one picture's labels.

        The file's own name counts first, since the name inside is often from before a renaming.
        """
        rivals = self._by_stem.get(folded(labels.stem), [])
        mirrored = [p for p in rivals if place_of(p.parent) == place_of(labels.parent)]
        parts = _parts_of(written or labels.stem)
        # Elsewhere, the same stem with another suffix is more likely a mask than the photo.
        alike = [p for p in rivals if Path(parts[-1]).suffix in ("", folded(p.suffix))]
        if rivals := mirrored or self._plausible(alike, labels, parts):
            return _best(rivals, labels, parts)
        return self.named(labels, written or labels.stem)

    def named(self, labels: Path, written: str) -> Path:
        """Return the picture that a file of labels names, or a path that does not exist."""
        if not (parts := _parts_of(written)):
            raise ValueError("a picture has no name")
        # Label Studio writes addresses, as in `/data/local-files/?d=day%201/a.jpg`.
        decoded = _parts_of(unquote(written.rpartition("?d=")[2].partition("?")[0])) or parts
        uploaded = (*decoded[:-1], _UPLOAD_PREFIX.sub("", decoded[-1]))
        for spelling in (parts, decoded, uploaded):
            name = spelling[-1]
            rivals = [p for p in self._by_stem.get(Path(name).stem, []) if folded(p.name) == name]
            rivals = self._plausible(rivals or self._by_stem.get(name, []), labels, spelling)
            if rivals := self._of_own_subset(rivals, labels):
                return _best(rivals, labels, spelling)
        if (missing := labels.with_name(PureWindowsPath(written).name)).exists():
            raise ValueError(f"{written} is not there, and {missing} may be another picture")
        return missing

    def _plausible(self, rivals: list[Path], labels: Path, written: Sequence[str]) -> list[Path]:
        """Drop masks, and the pictures in another folder than the labels are of."""
        own = self._names_of(labels)
        wanted = self._distinguishing & own or self._distinguishing & set(written[-2:-1])

        def is_plausible(picture: Path) -> bool:
            names = self._names_of(picture)
            is_mask = any(map(MASK_FOLDER.fullmatch, names - own - set(written)))
            return wanted <= names and not is_mask and not _diverge(labels, picture)

        return list(filter(is_plausible, rivals))

    def _of_own_subset(self, rivals: list[Path], labels: Path) -> list[Path]:
        """Go by the file's name: `instances_day1.json` is of `day1`, and `val.json` of `valid`."""
        stem = folded(labels.stem)
        split = split_in(stem)
        if split not in self._splits.values():
            split = None

        def splits_of(picture: Path) -> set[str | None]:
            return {self._splits.get(name) for name in self._names_of(picture)} - {None}

        named = [p for p in rivals if any(f"_{stem}".endswith(f"_{n}") for n in self._names_of(p))]
        if named or split is None:
            return named or rivals
        same = [picture for picture in rivals if split in splits_of(picture)]
        return same or [picture for picture in rivals if not splits_of(picture)]

    def _names_of(self, file: Path) -> set[str]:
        """Return the names of a file's folders, below the folder that holds all the pictures."""
        place = place_of(file.parent)
        return set(place[len(_shared_start(place, self._common)) :])


def _shared_start(one: Iterable[str], other: Iterable[str]) -> list[str]:
    pairs = zip(one, other, strict=False)
    return [name for name, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


def _parts_of(written: str) -> tuple[str, ...]:
    return PureWindowsPath(folded(written.strip())).parts  # It splits at either kind of slash.


def _diverge(labels: Path, picture: Path) -> bool:
    """Whether they lie in unlike subfolders, as `Annotations/video1` and `JPEGImages/video2` do."""
    home = next((p for p in labels.parents if LABEL_FOLDER.fullmatch(p.name)), None)
    if home is None or picture.is_relative_to(home):
        return False
    depth = len(_shared_start(place_of(home), place_of(picture.parent)))
    own = set(place_of(labels.parent)[len(place_of(home)) :])
    other = set(place_of(picture.parent)[depth:])
    return bool(own and other) and own.isdisjoint(other)


def _best(rivals: list[Path], labels: Path, written: Sequence[str]) -> Path:
    """Tools write the paths of their own machine, so the longest ending that matches is taken."""

    def rank(picture: Path) -> tuple[int, ...]:
        return (
            len(_shared_start(map(folded, reversed(picture.parts)), reversed(written))),
            not LABEL_FOLDER.fullmatch(picture.parent.name),
            picture.parent == labels.parent,
            place_of(picture.parent) == place_of(labels.parent),
            picture.stem == labels.stem,
        )

    first, *others = sorted(rivals, key=rank, reverse=True)
    if others and rank(others[0]) == rank(first):
        raise ValueError(f"{written[-1]} may be {first} or {others[0]}")
    return first
