"""Erasing a class's pictures for good: from a model, its earlier versions and its journals."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ...toolkit.common.errors import FewsightError
from ...toolkit.model.changes import Change
from ...toolkit.model.classes import ClassEntry
from ...toolkit.model.history import erase_earlier_versions
from ...toolkit.model.manifest import Manifest
from ...toolkit.model.storage import MANIFEST, StoredModel
from ...toolkit.model.versions import has_no_classes, read_versions
from ..adaptation.reading import checked_name
from ..adaptation.transaction import row_of, transaction
from ..journal.entries import Filter
from ..journal.locations import default_journals
from ..journal.store import Journal


def erase_class(folder: Path, name_or_id: str | int, journals: Sequence[Path] = ()) -> int:
    """Erase a class, and return how many pictures went from `journals` and the default journals.

    The history goes last, so that an interrupted call can be repeated.
    """
    kept = [m for v in read_versions(folder) if isinstance(m := v.manifest, Manifest)]
    # An earlier release removed a last class with no record of it.
    has_none = not (folder / MANIFEST).exists() and kept and len(kept[-1].classes) == 1
    current = None if has_none or has_no_classes(folder) else StoredModel.open(folder).manifest
    if isinstance(name_or_id, int):
        held = current.classes if current else ()
        name = held[row_of(held, name_or_id)].name
    else:
        name = checked_name(name_or_id)
    named = [entry for manifest in kept for entry in manifest.classes if entry.name == name]
    if not named:
        raise FewsightError(f"No kept version of the model has a class {name!r}.")
    for place in journals:  # A wrong folder must show before anything is gone.
        with closing(Journal(place)) as journal:
            journal.page(Filter(), 1)
    change = Change(action="erase", summary="Erased a class, and all earlier versions.")
    if current and name in current.labels:
        with transaction(folder, change) as edit:
            edit.remove_class(edit.row_of(name), erase=True)
    elif current:
        _require_no_trace(current, named[-1], kept)
    ids = {entry.id for entry in named}
    same = [entry for manifest in kept for entry in manifest.classes if entry.id in ids]
    names = {each for entry in same for each in (entry.name, *entry.former_names)}
    names -= set(current.labels if current else ()) - {name}
    erased = 0
    for place in [*journals, *default_journals(folder)]:
        with closing(Journal(place)) as journal:
            erased += sum(map(journal.erase_pictures, names))
    erase_earlier_versions(folder, change)
    return erased


def _require_no_trace(current: Manifest, gone: ClassEntry, kept: list[Manifest]) -> None:
    """Refuse if a class that the model no longer has under that name may still be in it."""
    name = gone.name
    if heirs := [c.name for c in current.classes if c.id == gone.id or gone.uid in c.uids]:
        raise FewsightError(f"The class {name!r} is now called {heirs[0]!r}. Erase that.")
    if any(name in m.labels and m.files["probes"] == current.files["probes"] for m in kept):
        raise FewsightError(
            f"{name!r} was removed earlier, but the model's probe pictures may still show it.",
            "Make new ones with `fewsight adapt MODEL`, and erase again.",
        )
