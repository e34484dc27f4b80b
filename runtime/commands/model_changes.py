"""`fewsight classes`, `calibrate` and `rollback`, as functions for programs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from ...toolkit.common.validation import StrPath
from ...toolkit.data.pictures import Picture, are_several
from ...toolkit.model import history
from ..adaptation import editing
from ..adaptation.report import AdaptReport
from ..learning import names


def add_examples(model: StrPath, name: str, pictures: Picture | Sequence[Picture]) -> AdaptReport:
    """Add a class, or more examples of one. This needs no Torch.

    Args:
        model: A model folder.
        name: The class.
        pictures: One or several, as for `Recognizer.predict`. A path may also be a folder of
            pictures, or a boxed folder, of which the boxes with this name are taken.

    Example:
        add_examples("shop", "pear", ["pear1.jpg", "pear2.jpg"])
    """
    given = pictures if are_several(pictures) else [pictures]
    return editing.add_examples(Path(model), name, cast(Sequence[Picture], given))


def remove_class(model: StrPath, name: str) -> AdaptReport:
    """Remove a class. Its id is never used again."""
    return editing.remove_class(Path(model), name)


def merge_classes(model: StrPath, source: str, into: str) -> AdaptReport:
    """Give the examples of the class `source` to `into`, which keeps its id and its fields."""
    return editing.merge_classes(Path(model), source, into)


def rename_class(model: StrPath, old: str, new: str) -> None:
    """Rename a class. It keeps its id."""
    editing.rename_class(Path(model), old, new)


def set_fields(model: StrPath, name: str, fields: Mapping[str, str]) -> dict[str, str]:
    """Set some of a class's own fields, and return all. An empty value removes its field.

    Example:
        set_fields("shop", "pear", {"plu": "4414"})
    """
    return names.set_fields(Path(model), name, {key: str(value) for key, value in fields.items()})


def calibrate(
    model: StrPath,
    *,
    keep: float | str | None = None,
    reject: float | str | None = None,
    unknown: StrPath | None = None,
) -> AdaptReport:
    """Move the threshold. With no argument, it goes back to the balance.

    Args:
        model: A model folder.
        keep: The share of known things to keep, such as 0.95 or "95%".
        reject: Or else the share of unknown things to reject.
        unknown: A folder with pictures of other things, in place of any before.

    Example:
        print(calibrate("shop", keep=0.95).unknown_rejected)
    """
    target = editing.target_of(*(None if share is None else str(share) for share in (keep, reject)))
    return editing.calibrate(Path(model), target, None if unknown is None else Path(unknown))


def rollback(model: StrPath, to: int | None = None) -> None:
    """Undo the last change, or go back to the version `to` of `fewsight history`."""
    history.rollback(Path(model), to)
