"""Checks on what users call things: class names that are probably slips, and classes' fields."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.model.storage import StoredModel
from ..adaptation import editing
from ..adaptation.reading import checked_name

MAX_FIELDS, MAX_KEY, MAX_VALUE = 32, 64, 500


class DoubtfulNameError(FewsightError):
    """The name would make a class that the user probably does not mean."""


def doubt_about(name: str, labels: Sequence[str]) -> str | None:
    """Why a new class should perhaps not be called `name`, beside the classes `labels`."""
    if name in labels:
        return None
    if rival := next((label for label in labels if _folded(label) == _folded(name)), None):
        return f"{name!r} differs from the class {rival!r} only by case or spacing."
    if _folded(name) in ("unknown", "empty"):
        return f"A class {name!r} would be mistaken for the answer {_folded(name)!r}."
    return None


def parse_fields(pairs: Sequence[str]) -> dict[str, str]:
    """From KEY=VALUE."""
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise UsageError(f"A field is KEY=VALUE, such as plu=4011, not {wrong[0]!r}.")
    return {key: value for key, _, value in (pair.partition("=") for pair in pairs)}


def set_fields(folder: Path, name: str, given: Mapping[str, str]) -> dict[str, str]:
    """Set some of a class's own fields, and return all. An empty value removes its field."""
    name, classes = checked_name(name), StoredModel.open(folder).manifest.classes
    fields = _checked_fields(given, next((c.data for c in classes if c.name == name), {}))
    classes = editing.set_class_data(folder, name, fields).manifest.classes
    return next(entry.data for entry in classes if entry.name == name)


def _checked_fields(given: Mapping[str, str], held: Mapping[str, str]) -> dict[str, str]:
    fields = {key.strip(): value.strip() for key, value in given.items()}
    for key, value in fields.items():
        if not (0 < len(key) <= MAX_KEY and key.isprintable() and "=" not in key):
            raise UsageError(f"A field's key needs 1 to {MAX_KEY} printable characters, and no =.")
        if len(value) > MAX_VALUE or any(unicodedata.category(c) in ("Cc", "Cs") for c in value):
            raise UsageError(f"{key!r} needs one line of text of at most {MAX_VALUE} characters.")
    if sum(map(bool, {**held, **fields}.values())) > MAX_FIELDS:
        raise UsageError(f"A class may have {MAX_FIELDS} fields at most.")
    return fields


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())
