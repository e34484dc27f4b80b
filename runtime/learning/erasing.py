"""Erasing a class's pictures for good: from a model, its earlier versions and its journals."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ...toolkit.common.errors import FewsightError
from ...toolkit.model.history import erase_earlier_versions
from ...toolkit.model.manifest import Manifest
from ...toolkit.model.storage import StoredModel, has_sound_manifest
from ...toolkit.model.versions import read_versions
from ..adaptation import editing
from ..adaptation.reading import checked_name
from ..journal.entries import Filter
from ..journal.locations import default_journals
from ..journal.store import Journal


def erase_class(folder: Path, name: str, journals: Sequence[Path] = ()) -> int:
    """Returns how many pictures went from `journals` and from the model's default journals.

    The history goes last, so that an interrupted call can be repeated.
    """
    name = checked_name(name)
    kept = [m for v in read_versions(folder) if isinstance(m := v.manifest, Manifest)]
    is_in_use = has_sound_manifest(folder) or not kept
    current = StoredModel.open(folder).manifest if is_in_use else None
    ids = {entry.id for manifest in kept for entry in manifest.classes if entry.name == name}
    if not ids:
        raise FewsightError(f"No kept version of the model has a class {name!r}.")
    for place in journals:  # A wrong folder must show before anything is gone.
        with closing(Journal(place)) as journal:
            journal.page(Filter(), 1)
    if current and name in current.labels:
        editing.remove_class(folder, name, erase=True)
    elif current:
        _require_no_trace(current, name, ids, kept)
    others = set(current.labels if current else ()) - {name}
    names = {entry.name for m in kept for entry in m.classes if entry.id in ids} - others
    erased = 0
    for place in [*journals, *default_journals(folder)]:
        with closing(Journal(place)) as journal:
            erased += sum(map(journal.erase_pictures, names))
    erase_earlier_versions(folder)
    return erased


def _require_no_trace(current: Manifest, name: str, ids: set[int], kept: list[Manifest]) -> None:
    """For a class that the model no longer has under that name."""
    if renamed := [entry.name for entry in current.classes if entry.id in ids]:
        raise FewsightError(f"The class {name!r} is now called {renamed[0]!r}. Erase that.")
    if any(name in m.labels and m.files["probes"] == current.files["probes"] for m in kept):
        raise FewsightError(
            f"{name!r} was removed earlier, but the model's probe pictures may still show it. "
            "Make new ones with `fewsight adapt MODEL`, and erase again."
        )
