"""Saving what was set on the page in the site file, whose comments and order stay."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit
from filelock import FileLock
from tomlkit.exceptions import TOMLKitError

from ...toolkit.common.errors import FewsightError
from ...toolkit.common.files import write_atomically
from .options import RunOptions
from .site_file import parse_site, site_from
from .site_keys import site_table

KeyChanges = Mapping[tuple[str, ...], Any]  # values by their paths below a camera; None removes one

_TRIES = 3
# The comments and blank lines above a table's header, or at the end of the file.
_ABOVE_HEADER = re.compile(r"(?m)^((?:[ \t]*(?:#.*)?\n)*)([ \t]*\[.*\n|\Z)")
_ADJOINING_COMMENTS = re.compile(r"(?m)^(?:[ \t]*#.*\n)*\Z")


class WouldNotStartError(FewsightError):
    """With the changes, the site file would have a fault that it does not have now."""


class _EditedError(FewsightError):
    """Someone saved the file in an editor, which takes no lock, since it was read."""


def save_camera_keys(file: Path, camera: str, *changes: KeyChanges) -> None:
    """Apply each set of changes in turn to a camera's keys. All else stays."""
    file = file.resolve()
    with FileLock(file.with_name(f".{file.name}.lock")):
        for _ in range(_TRIES - 1):
            with suppress(_EditedError):
                return _save(file, camera, changes)
        return _save(file, camera, changes)


def _save(file: Path, camera: str, changes: tuple[KeyChanges, ...]) -> None:
    before = file.read_bytes()
    document = parse_site(file)
    if camera not in document.get("cameras", {}):
        raise FewsightError(f"{file.name} no longer has the camera {camera}")
    text = tomlkit.dumps(document).removesuffix("\n") + "\n"
    old_faults = _faults_at_start(text, file)
    for keys in changes:
        for path, value in keys.items():
            bare = _ABOVE_HEADER.sub(r"\2", text)
            changed = _changed(bare, Path(file.name), camera, path, value)
            text = _with_comments_of(text, changed, is_removal=value is None)
    if new_faults := _faults_at_start(text, file) - old_faults:
        raise WouldNotStartError(f"The site file would not start: {min(new_faults)}")

    def approve(scratch: Path) -> None:
        scratch.chmod(file.stat().st_mode)
        if file.read_bytes() != before:
            raise _EditedError("it is being edited")

    text = text.replace("\n", "\r\n") if b"\r\n" in before else text
    write_atomically(file, text.encode("utf-8-sig" if before[:1] == b"\xef" else "utf-8"), approve)


def _faults_at_start(text: str, file: Path) -> set[str]:
    try:
        site_from(tomlkit.parse(text).unwrap(), file, RunOptions(site=file))
    except FewsightError as error:
        return {line.removeprefix(f"{file}: ") for line in error.cause.splitlines()}
    return set()


def _with_comments_of(old: str, bare: str, is_removal: bool) -> str:
    """Put back what stood above each header, which TOML counts as the end of the table before.

    Only the comment that adjoins a removed table goes with it.
    """
    headers = {header for _, header in _ABOVE_HEADER.findall(bare)}
    above: dict[str, str] = {}
    carried = ""
    for lines, header in _ABOVE_HEADER.findall(old):
        if header in headers:
            above.setdefault(header, carried + lines)
            carried = ""
        elif (kept := _ADJOINING_COMMENTS.sub("", lines) if is_removal else lines).strip():
            carried += kept
    return _ABOVE_HEADER.sub(lambda found: above.pop(found[2], found[1]) + found[2], bare)


def _changed(text: str, file: Path, camera: str, path: tuple[str, ...], value: Any) -> str:
    """Return the text with one key changed, and with its cameras and regions in the same order.

    A PLC knows those by their places, and TOML puts a new inline table before all other tables.
    """
    content = tomlkit.parse(text).unwrap()
    site_table(content, file)
    has_regions = "regions" in content["cameras"][camera]
    _set_at(content["cameras"][camera], path, value, _assign)
    wanted = repr(site_table(content, file))  # Unlike equality, it tells the order too.

    def edited(is_inline: bool) -> str:
        document: Any = tomlkit.parse(text)
        _set_at(document["cameras"][camera], path, value, partial(_set, is_inline=is_inline))
        return tomlkit.dumps(document)

    def rewritten() -> str:
        """Gather regions that are scattered over the file, if that loses no comment."""
        document: Any = tomlkit.parse(text)
        document["cameras"][camera].pop(path[0], None)
        document = tomlkit.parse(tomlkit.dumps(document))
        _set(document["cameras"][camera], path[0], content["cameras"][camera].get(path[0]))
        return new if (new := tomlkit.dumps(document)).count("#") >= text.count("#") else text

    for attempt in (partial(edited, has_regions), partial(edited, False), rewritten):
        with suppress(FewsightError, TOMLKitError, ValueError):
            changed = attempt()
            if repr(site_table(tomlkit.parse(changed).unwrap(), file)) == wanted:
                return changed
    raise FewsightError(f"its regions must be together, below [cameras.{camera}.regions]")


def _set_at(
    camera: Any, path: tuple[str, ...], value: Any, set_key: Callable[[Any, str, Any], None]
) -> None:
    *outer, key = path
    if not outer:
        set_key(camera, key, value)
    elif outer[0] in camera:
        set_key(camera[outer[0]], key, value)
    elif value:
        set_key(camera, outer[0], {key: value})


def _assign(table: dict[str, Any], key: str, value: Any) -> None:
    table[key] = value
    if value is None:
        del table[key]


def _set(table: Any, key: str, value: Any, is_inline: bool = False) -> None:
    """Set only what differs, since a comment goes with the item that it follows."""
    if value is None:
        table.pop(key, None)
    elif not isinstance(value, dict):
        if table.get(key) != value:
            table[key] = value
    elif isinstance(table.get(key), dict):
        for name in {*table[key]} - {*value}:
            del table[key][name]
        for name, inner in value.items():
            _set(table[key], name, inner, is_inline=True)
    else:
        is_inline = is_inline or isinstance(table, tomlkit.items.InlineTable)
        new = tomlkit.inline_table() if is_inline else tomlkit.table()
        for name, inner in value.items():
            _set(new, name, inner, is_inline=True)
        table[key] = new
