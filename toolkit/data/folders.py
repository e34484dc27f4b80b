"""Finding pictures and classes in folders as people keep them."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from ..common.errors import FewsightError
from ..common.progress import log
from .pictures import PICTURE_SUFFIXES

SPLIT_NAMES = frozenset({"train", "val", "valid", "validation", "test", "examples"})
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN"})


def class_name(text: str) -> str:
    """One spelling of a name, whichever way the file system composes accents."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise FewsightError(f"The class name {text!a} is not UTF-8; rename it.") from None
    return unicodedata.normalize("NFC", text)


def find_files(folder: Path, suffixes: Collection[str] = PICTURE_SUFFIXES) -> Iterator[Path]:
    """The files below `folder` in order of name, following links but no circles."""
    yield from _walk(folder, suffixes, frozenset())


def find_classes(root: Path) -> dict[str, list[Path]]:
    """The pictures of each `root/<class>/`, by class name."""
    if not root.is_dir():
        raise FewsightError(f"{root} is not a folder. Give one laid out as <class>/<picture>.")
    entries = visible_entries(root)
    folders = [entry for entry in entries if entry.is_dir()]
    _refuse_split_level(root, folders)
    classes: dict[str, list[Path]] = {}
    for folder in folders:
        if pictures := list(find_files(folder)):
            classes.setdefault(class_name(folder.name), []).extend(pictures)
        else:
            log.warning("%s has no pictures and is left out.", folder)
    loose = sum(entry.suffix.lower() in PICTURE_SUFFIXES and entry.is_file() for entry in entries)
    if not classes:
        found = "has pictures but no class folders" if loose else "has no pictures"
        raise FewsightError(f"{root} {found}. Put each thing's pictures in {root / '<name>'}/.")
    if loose:
        log.warning(
            "%d picture(s) directly in %s belong to no class and are left out.", loose, root
        )
    return dict(sorted(classes.items()))


def visible_entries(folder: Path) -> list[Path]:
    """A folder's entries in order, less what operating systems leave behind."""
    return sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and entry.name not in _SYSTEM_FOLDERS
    )


def _walk(folder: Path, suffixes: Collection[str], above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        return
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from _walk(entry, suffixes, above | {real})
        elif entry.suffix.lower() in suffixes:
            yield entry


def _refuse_split_level(root: Path, folders: list[Path]) -> None:
    """`train` may be a class of toy, but not beside other splits only, or with class folders."""
    if not folders or any(folder.name.lower() not in SPLIT_NAMES for folder in folders):
        return
    names = ", ".join(folder.name for folder in folders)
    if nested := [folder for folder in folders if any(map(_is_labelling, visible_entries(folder)))]:
        raise FewsightError(
            f"{root} holds splits ({names}), not classes. Give one of them, such as {nested[0]}."
        )
    if len(folders) > 1:
        raise FewsightError(
            f"{root} holds splits ({names}) whose pictures are in no class folders. "
            f"Put each thing's pictures in {folders[0] / '<name>'}/, and give {folders[0]}."
        )


def _is_labelling(entry: Path) -> bool:
    """A class folder, or a file of boxes."""
    return entry.is_dir() or entry.suffix.lower() in (".json", ".txt", ".xml")
