"""`fewsight update`: verify a model that was adapted elsewhere, prepare its engine, and swap."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...toolkit.choices import EngineName, Precision
from ...toolkit.common.errors import FewsightError
from ...toolkit.common.progress import log
from ...toolkit.common.text import counted, listed
from ...toolkit.common.validation import StrPath
from ...toolkit.model.changes import Change
from ...toolkit.model.classes import ClassEntry, row_of_same
from ...toolkit.model.examples import Examples
from ...toolkit.model.manifest import Manifest, Release
from ...toolkit.model.provenance import SET_ASIDE
from ...toolkit.model.storage import (
    StoredModel,
    has_sound_manifest,
    require_model_target,
    warn_of_lost_inspection,
)
from ...toolkit.model.versions import read_versions
from ..adaptation.heads.threshold import aim_of
from ..adaptation.transaction import Transaction, starting_from
from ..inference.hot_reload import as_fault
from ..inference.loaded_model import LoadedModel
from ..learning.embeddings import encoder_key
from .channel import POINTER, Channel, is_url
from .download import downloaded
from .lessons import Lessons
from .matching import describe_faults, match_lessons
from .publishing import open_for_release, release_of

_SHOWN = 10  # names in a warning


@dataclass(frozen=True)
class Installation:
    id: str  # of the device's model, which is not the release's if it has lessons
    release: str
    engine: str


class _NotStored(Exception):  # noqa: N818
    """Leaves a transaction without storing it."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest  # to report in place of a stored one


def update(
    folder: Path,
    source: StrPath,
    engine: EngineName,
    precision: Precision,
    *,
    keep_lessons: bool = False,
    dry_run: bool = False,
) -> Installation:
    """Install a model folder or a channel's release, and warn first of what `folder` loses by it.

    After any fault, the model is as it was.
    """
    require_model_target(folder, Manifest)
    installer = _Installer(folder, engine, precision, keep_lessons, dry_run)
    if is_url(str(source)) or Path(source, POINTER).exists():
        with closing(Channel(str(source))) as channel:
            pointer = channel.pointer()
            with downloaded(channel, channel.index(pointer), folder) as new:
                done = installer.install(new, pointer.release)
            log.info("Fetched %.1f MB.", channel.fetched_bytes / 1e6)
            return done
    if channels := sorted(path.parent for path in Path(source).glob(f"*/{POINTER}")):
        raise FewsightError(f"{source} holds channels.", f"Give one, such as {channels[0]}.")
    new = open_for_release(source)
    for role in new.manifest.files:
        new.path(role)
    return installer.install(new, release_of(new.manifest))


@dataclass(frozen=True)
class _Installer:
    folder: Path
    engine: EngineName
    precision: Precision
    keep_lessons: bool
    dry_run: bool

    def install(self, new: StoredModel, release: Release) -> Installation:
        engine = self._prepared_engine(new)
        new = type(new)(new.folder, new.manifest.model_copy(update={"release": release}))
        change = Change(action="update", summary=f"Installed the model {release.model}.")
        try:
            with starting_from(new, self.folder, change) as edit:
                self._keep_lessons_and_warn(edit)
                if self.dry_run:
                    raise _NotStored(new.manifest)
            model = edit.model.manifest
        except _NotStored as unstored:
            model = unstored.manifest
        return Installation(model.id, release.model, engine)

    def _prepared_engine(self, new: StoredModel) -> str:
        """Make the engines before the swap, so that a running stream changes over at once."""
        try:
            loaded = LoadedModel.of(new, self.engine, self.precision)
            if loaded.detector.exists:
                loaded.detector.open()
        except FewsightError:
            raise
        except Exception as error:  # Each library has its own error for a file that is nonsense.
            raise FewsightError(f"The new model does not load. {as_fault(error)}") from error
        return str(loaded.engine)

    def _keep_lessons_and_warn(self, edit: Transaction) -> None:
        """Give `edit` the device's lessons if they are to be kept, and warn of what is lost."""
        edit.provenance = edit.provenance.model_copy(update={"own": ()})
        edit.set_file(SET_ASIDE, None, "zip")
        history = [version.manifest for version in read_versions(self.folder)]
        if not history or not isinstance(old := history[-1], Manifest):
            return
        is_same_release = old.release == edit.model.manifest.release
        if self.keep_lessons and is_same_release and has_sound_manifest(self.folder):
            raise _NotStored(old)
        device = StoredModel(self.folder, old)
        if self.keep_lessons:
            _keep_lessons(edit, device)
        lost_lessons = [] if self.keep_lessons else _lost_lessons(edit, device)
        verb = "would lose" if self.dry_run else "loses"
        for loss in (*_lost_settings(old, edit), *lost_lessons, *_lost_examples(edit, device)):
            log.warning("%s %s %s", self.folder, verb, loss)
        if self.dry_run:  # Otherwise the commit does.
            warn_of_lost_inspection(self.folder, old, edit.model.manifest, verb)
        _warn_of_reused_ids(history, edit.classes)


def _keep_lessons(edit: Transaction, device: StoredModel) -> None:
    """Add the device's lessons, which overrule the release's examples.

    Those of a removed class are set aside, since the release before may be published again.
    """
    in_use = Lessons.of(device)
    lessons = _with_set_aside(in_use, device)
    edit.corrections |= lessons.corrections
    if not len(lessons.examples.labels):
        return
    matched = match_lessons(edit, lessons, device.manifest.classes)
    held = edit.draft.examples
    rows = np.arange(len(held.labels))
    is_new = matched.has_class & ((matched.places < 0) | matched.is_disputed)
    has_same_encoder = encoder_key(device.manifest) == encoder_key(edit.model.manifest)
    known = in_use.examples if has_same_encoder else None
    new = edit.embedded(matched.examples.keeping(is_new), known)
    edit.remove_examples(np.isin(rows, matched.places[matched.is_disputed]))
    edit.extend(new)
    # A lesson that this release has pooled stays the device's own, since the one before lacks it.
    pooled = held.keeping(np.isin(rows, matched.places[~is_new]))
    edit.provenance = edit.provenance.with_own(pooled.plus(new))
    if not matched.has_class.all():
        edit.set_file(SET_ASIDE, lessons.keeping(~matched.has_class).to_bytes(), "zip")
    for text in describe_faults(in_use, matched.faults[: len(in_use.is_own)]):
        log.warning("%s sets aside %s", device.folder, text)


def _with_set_aside(in_use: Lessons, device: StoredModel) -> Lessons:
    has_some = SET_ASIDE in device.manifest.files
    return in_use.plus(Lessons.read(device.path(SET_ASIDE))) if has_some else in_use


def _lost_lessons(edit: Transaction, device: StoredModel) -> list[str]:
    try:
        lessons = _with_set_aside(Lessons.of(device), device)
    except FewsightError as error:  # An update is how a damaged model is mended.
        return [f"any lessons that it had. {error.cause}"]
    if not len((own := lessons.examples).labels):
        return []
    is_lost = ~np.isin(own.identities(), Examples.read(edit.model).identities())
    text = f"{counted(int(is_lost.sum()), 'lesson')} of its own. --keep-lessons keeps them."
    return [text] if is_lost.any() else []


def _lost_examples(edit: Transaction, device: StoredModel) -> list[str]:
    """Describe the examples that an older fewsight stored, which did not mark them as lessons."""
    if device.manifest.change:
        return []
    try:
        held = Examples.read(device)
    except FewsightError:  # `_lost_lessons` says so.
        return []
    kept = set(Examples.read(edit.model).pictures)
    pairs = zip(held.pictures, held.origins, strict=True)
    count = sum(picture not in kept and origin is None for picture, origin in pairs)
    text = f"{counted(count, 'example')}. To keep them, pool its model into the new one first."
    return [text] if count else []


def _lost_settings(old: Manifest, edit: Transaction) -> Iterator[str]:
    """Describe the classes, fields and threshold that `old` has and `edit` lacks."""
    gone = []
    fields: dict[str, list[str]] = {}  # by key, the classes that lose it
    for entry in old.classes:
        if (row := row_of_same(edit.classes, entry)) is None:
            gone.append(repr(entry.name))
            continue
        for key in sorted(entry.data.keys() - edit.classes[row].data.keys()):
            fields.setdefault(key, []).append(repr(entry.name))
    if gone:
        yield f"{counted(len(gone), 'class', 'classes')}: {listed(gone, _SHOWN)}."
    for key, names in fields.items():
        yield f"the field {key!r} of {listed(names, _SHOWN)}."
    if _is_calibrated(old) and not _is_calibrated(edit.model.manifest):
        yield "the threshold that `calibrate` set."


def _is_calibrated(manifest: Manifest) -> bool:
    aim = manifest.inspection.aim if manifest.inspection else aim_of(manifest.operating_point)
    return aim is not None


def _warn_of_reused_ids(kept: Sequence[object], classes: Sequence[ClassEntry]) -> None:
    before = {entry.id: entry for old in kept if isinstance(old, Manifest) for entry in old.classes}
    if changed := [e for e in classes if row_of_same([before.get(e.id, e)], e) is None]:
        first = changed[0]
        log.warning(
            "%d class id(s) now have another name: %d was %r, and is %r.",
            *(len(changed), first.id, before[first.id].name, first.name),
        )
