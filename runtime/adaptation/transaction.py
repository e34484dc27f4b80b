"""The one way to change a stored model: in memory, and then as one version or not at all.

What embeds and fits is imported when it is needed. Loading ONNX takes longer than all the rest of
a change to names or fields.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...toolkit.common.arrays import Integers, Mask
from ...toolkit.common.errors import FewsightError, user_message
from ...toolkit.common.progress import log
from ...toolkit.common.text import counted, listed
from ...toolkit.common.validation import StrPath
from ...toolkit.model.changes import Change
from ...toolkit.model.classes import ClassEntry, new_uid
from ...toolkit.model.examples import EMPTY, UNKNOWN, Examples, decoded, picture_key
from ...toolkit.model.manifest import Manifest, StoredFile, Target
from ...toolkit.model.provenance import PROVENANCE, Provenance
from ...toolkit.model.storage import ModelWriter, StoredModel, writing
from ...toolkit.model.versions import NoClasses
from .names import checked_fields
from .probes import make_probes
from .reading import Example, checked_name, read_examples, require_within_limits
from .settings import CORRECTION_BUDGETS
from .storing import is_provisional, next_manifest, with_draft, with_references

if TYPE_CHECKING:
    from .embedding import Embedder
    from .heads.draft import ModelDraft
    from .heads.threshold import Aim
    from .inspection.draft import InspectionDraft
    from .report import AdaptReport

_OTHERS = {UNKNOWN: "unknown things", EMPTY: "the empty scene"}


class NotInModelError(FewsightError):
    """The model never had that class or example, or someone has just removed it."""


def row_of(classes: Sequence[ClassEntry], name_or_id: str | int) -> int:
    for row, entry in enumerate(classes):
        if name_or_id in (entry.id, entry.name):
            return row
    if isinstance(name_or_id, int):
        raise NotInModelError("That class is no longer there.")
    raise NotInModelError(f"The model has no class {name_or_id!r}.", "`fewsight info` lists them.")


def correction_budget(label: int) -> int:
    return CORRECTION_BUDGETS[{UNKNOWN: "unknown", EMPTY: "empty"}.get(label, "known")]


class Transaction:
    """A change in the making. It begins from the newest version, and holds the model's lock.

    A class is given by its row in `classes`, which is also the label of its examples. Rows stay
    as they are until the commit, which drops the classes that have no example left.
    """

    def __init__(self, model: StoredModel, writer: ModelWriter[Manifest], change: Change) -> None:
        self.model = model
        self.change = change
        self.classes = list(model.manifest.classes)
        self.corrections = model.corrections()
        self.provenance = Provenance.read(model)
        self.unreadable: list[str] = []
        self._writer = writer
        self._draft: ModelDraft | None = None  # once the head or its threshold is changed
        self._files = dict(model.manifest.files)
        self._steps: list[str] = []
        self._renews_probes = False
        self._must_aim = False
        if change.action in ("teach", "calibrate") and is_provisional(model.manifest):
            self._draft = self.draft
            self.note("completed the last lesson")

    @cached_property
    def _embed(self) -> Embedder:
        from .embedding import Embedder

        return Embedder.of_model(self.model)

    @cached_property
    def _stored_draft(self) -> ModelDraft:
        from .heads.fitting import read_draft

        return read_draft(self.model)

    @cached_property
    def _inspection(self) -> InspectionDraft | None:
        from .inspection.draft import InspectionDraft

        return InspectionDraft.read(self.model)

    @property
    def draft(self) -> ModelDraft:
        """The examples as they now are. Its head is fitted to them only by the commit."""
        return self._draft or self._stored_draft

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.classes]

    @property
    def is_changed(self) -> bool:
        return bool(self._steps)

    def row_of(self, name_or_id: str | int) -> int:
        return row_of(self.classes, name_or_id)

    def row_to_teach(self, name: str) -> int:
        """Return the row of a class, which is made if it is new. Unless it is taught, it goes."""
        if (name := checked_name(name)) not in self.names:
            uid = new_uid(self.change, name)
            self.classes.append(ClassEntry(id=self.free_class_id(), uid=uid, name=name))
        return self.names.index(name)

    def free_class_id(self) -> int:
        given = self._writer.next_class_id, self.model.manifest.next_class_id
        return max(*given, *(entry.id + 1 for entry in self.classes))

    def name_of(self, label: int) -> str:
        return _OTHERS.get(label) or self.classes[label].name

    def note(self, step: str) -> None:
        """Add a phrase to the change's summary. A change with no step is not stored."""
        self._steps.append(step)

    def add(self, pictures: Mapping[int, Sequence[Example]]) -> None:
        """Add, by label, those of the pictures that the model lacks."""
        before = self.draft.examples
        require_within_limits(
            len(self.classes), len(before.labels) + sum(map(len, pictures.values()))
        )
        # The reader numbers only the classes that it is given, each of which needs a picture.
        rows = [label for label in pictures if label >= 0]
        entries = [
            (rows.index(label) if label >= 0 else label, picture)
            for label, own in pictures.items()
            for picture in own
        ]
        manifest = self.model.manifest
        names = list(map(self.name_of, rows))
        read, pixels, failed = read_examples(
            names, entries, manifest.preprocessing, manifest.detail
        )
        self.unreadable += failed
        read = replace(read, labels=np.array([rows[n] if n >= 0 else n for n in read.labels]))
        held = dict(zip(before.pictures, before.labels.tolist(), strict=True))
        for row, picture in enumerate(read.pictures):
            source = read.sources[row] or f"Picture {row + 1}"
            if (label := held.get(picture)) == read.labels[row]:
                log.info("%s is an example already.", source)
            elif label is not None:
                raise FewsightError(f"{source} is already an example of {self.name_of(label)!r}.")
        if not (is_new := np.array([picture not in held for picture in read.pictures], bool)).any():
            if read.pictures and self.change.action == "teach" and is_provisional(manifest):
                return  # The interrupted lesson is taught again.
            raise FewsightError("None of the pictures is new and readable, so nothing was changed.")
        embeddings = self._embed(pixels[is_new], int(is_new.sum()), "Embedding examples")
        self.extend(replace(read.keeping(is_new), embeddings=embeddings))

    def embedded(self, examples: Examples, known: Examples | None = None) -> Examples:
        """Embed examples of this model's size, except those that this encoder has made `known`."""
        found = dict(zip(known.pictures, known.embeddings, strict=True)) if known else {}
        if lacking := [picture for picture in examples.pictures if picture not in found]:
            rows = self._embed(map(decoded, lacking), len(lacking), "Embedding examples")
            found |= zip(lacking, rows, strict=True)
        embeddings = np.array([found[picture] for picture in examples.pictures], np.float32)
        dimension = self.model.manifest.encoder.dimension
        return replace(examples, embeddings=embeddings.reshape(-1, dimension))

    def extend(self, new: Examples) -> None:
        """Add embedded examples. What is taught or corrected counts as the model's own lesson."""
        if not len(new.labels):
            return
        before = self.draft.examples
        require_within_limits(len(self.classes), len(before.labels) + len(new.labels))
        self._draft = replace(self.draft, examples=before.plus(new))
        own = before.keeping(self.provenance.is_own(before))
        is_lesson = self.change.action in ("teach", "correct")
        self.provenance = self.provenance.with_own(own.plus(new) if is_lesson else own)
        is_to_old = new.labels < len(self.model.manifest.classes)
        if not is_to_old.all():
            self.note(f"added {self._listed(new.labels[~is_to_old])}")
        if is_to_old.any():
            count = counted(int(is_to_old.sum()), "example")
            self.note(f"added {count} to {self._listed(new.labels[is_to_old])}")

    def remove_examples(self, unwanted: Mask) -> None:
        before = self.draft.examples
        if unwanted.any():
            self._draft = replace(self.draft, examples=before.keeping(~unwanted))
        if self.change.action in ("edit", "import", "calibrate"):
            self.provenance = self.provenance.with_removed(before.keeping(unwanted))
        for label, count in zip(
            *np.unique(before.labels[unwanted], return_counts=True), strict=True
        ):
            is_all = label >= 0 and label not in self.draft.examples.labels
            part = "" if is_all else f"{counted(count, 'example')} of "
            self.note(f"removed {part}{self.name_of(label)}")

    def keep_within_budget(self, label: int) -> None:
        """Remove the oldest corrections of a label that has too many. What was taught stays."""
        examples = self.draft.examples
        is_meant = (examples.labels == label) & [origin is not None for origin in examples.origins]
        excess = is_meant.sum() - correction_budget(label)
        self.remove_examples(is_meant & (is_meant.cumsum() <= excess))

    def remove_example(self, row: int, key: str) -> None:
        examples = self.draft.examples
        is_meant = (examples.labels == row) & [picture_key(p) == key for p in examples.pictures]
        if not is_meant.any():
            raise NotInModelError("That example is no longer there.")
        if (examples.labels == row).sum() == 1:
            raise FewsightError(
                f"That is the only example of {self.name_of(row)!r}. Remove the class instead."
            )
        self.remove_examples(is_meant)

    def remove_class(self, row: int, erase: bool = False) -> None:
        """Remove a class. With `erase`, the probes and the frames that show it go too."""
        examples = self.draft.examples
        if erase:
            showing = set(examples.keeping(examples.labels == row).frames)
            frames = [None if frame in showing else frame for frame in examples.frames]
            self._draft = replace(self.draft, examples=replace(examples, frames=frames))
            self._renews_probes = True
        self.remove_examples(examples.labels == row)

    def merge(self, row: int, into: int) -> None:
        if row == into:
            raise FewsightError(f"{self.name_of(row)!r} cannot be merged into itself.")
        examples = self.draft.examples
        labels = np.where(examples.labels == row, into, examples.labels)
        self._draft = replace(self.draft, examples=replace(examples, labels=labels))
        self.classes[into] = self.classes[into].merged_with(self.classes[row])
        self.note(f"merged {self.name_of(row)} into {self.name_of(into)}")

    def rename(self, row: int, name: str) -> None:
        if (name := checked_name(name)) == self.name_of(row):
            return
        if name in self.names:
            raise FewsightError(f"The model already has a class {name!r}.")
        self.note(f"renamed {self.name_of(row)} to {name}")
        self.classes[row] = self.classes[row].renamed(name)

    def set_fields(self, row: int, fields: Mapping[str, str]) -> None:
        entry = self.classes[row]
        if (data := checked_fields(entry.data, fields)) != entry.data:
            self.classes[row] = entry.with_fields(data)
            self.note(f"set the fields of {entry.name}")

    def aim(self, target: Aim) -> None:
        """Move the threshold to a share, to a shift from the balance, or with None back to that."""
        if target != self.draft.target:
            self._note_aim(target)
        self._draft = replace(self.draft, target=target)
        self._must_aim = target is not None

    def judge_by(self, folder: Path) -> None:
        """Let the pictures of known things in `folder` take the place of the held-out examples."""
        from .known_pictures import read_known

        known, failed = read_known(folder, self.model.manifest, self.draft.examples, self._embed)
        self.unreadable += failed
        self._draft = replace(self.draft, known=known)
        self.note(f"calibrated on {counted(len(known.labels), 'known picture')}")

    def set_file(self, role: str, data: bytes | None, suffix: str) -> None:
        """Store a file that no answer depends on, or with None remove it."""
        self._files.pop(role, None)
        if data is not None:
            self._files[role] = self._writer.add(data, suffix)

    def calibrate_inspection(self, aim: Aim, good: Path | None, bad: Path | None) -> None:
        """Move the limits of a model that inspects. New parts alone leave the aim as it was."""
        from .inspection.measuring import Measuring

        assert self._inspection
        measuring = Measuring(self.model, self._inspection, self._embed)
        if good:
            self.note(f"calibrated on {counted(measuring.good(good), 'good part')}")
        if bad:
            self.note(f"calibrated on {counted(measuring.bad(bad), 'bad part')}")
        self.unreadable += measuring.unreadable
        self._inspection = measuring.inspection
        if aim != self._inspection.aim and (aim is not None or not (good or bad)):
            self._inspection = self._inspection.aimed_at(aim)
            self._note_aim(aim)
        self._draft = self.draft

    def report(self) -> AdaptReport:
        """Say what to expect of the model that was committed."""
        from .report import AdaptReport

        return AdaptReport.of(self.model, self.draft, None, self.unreadable)

    def _note_aim(self, target: Aim) -> None:
        if isinstance(target, Target):
            self.note(f"set the threshold to {target.aim} {target.share:.0%}")
        else:
            where = "back to the balance" if target is None else f"to {target:+g}"
            self.note(f"set the threshold {where}")

    def _listed(self, labels: Integers) -> str:
        return listed([self.name_of(label) for label in np.unique(labels).tolist()])

    def _commit(self, on_provisional: Callable[[], None] = lambda: None) -> None:
        text = "; ".join(self._steps)
        summary = self.change.summary or f"{text[0].upper()}{text[1:]}."
        change = self.change.model_copy(update={"summary": summary})
        if self._draft and not len(self._draft.taught().labels):
            self._writer.commit(NoClasses(next_class_id=self._writer.next_class_id, change=change))
            return
        if self.provenance != Provenance.read(self.model):
            self.set_file(PROVENANCE, self.provenance.model_dump_json().encode(), "json")
        if provisional := self._provisional_manifest(change):
            self._writer.commit_provisionally(provisional)
            on_provisional()
        try:
            manifest = self._final_manifest(change)
            if not (change.action == "update" and self._writer.holds(manifest)):
                self._writer.commit(manifest)
        except (FewsightError, OSError) as error:
            if provisional is None:
                raise
            # An error would say that nothing has changed, and a full disk may allow no way back.
            log.warning("The lesson is stored, but without its views. %s", user_message(error))
            manifest = provisional
            self._draft = None
            del self._stored_draft
        self.model = StoredModel(self.model.folder, manifest)

    def _provisional_manifest(self, change: Change) -> Manifest | None:
        """Return a version that knows a lesson before its views are embedded.

        A model that inspects gets none, since it would name a part that it cannot inspect yet.
        """
        if change.action != "teach" or self.model.manifest.inspection:
            return None
        if self._stored_draft.is_provisional:  # Its views may lack a whole class.
            return None
        rows = np.arange(len(self.draft.examples.labels))
        draft = replace(self.draft, names=self.names).keeping(np.ones(len(rows), bool))
        new = draft.examples.keeping(rows >= len(self._stored_draft.examples.labels))
        if (rough := draft.provisional(new, self.model)) is None:
            return None
        fields = with_draft(self._writer, self._fields(), rough)
        return next_manifest(self._writer, fields, self._taught_classes(), self.corrections, change)

    def _final_manifest(self, change: Change) -> Manifest:
        fields = self._fields()
        classes = self.classes[: len(self.model.manifest.classes)]
        if self._draft:
            classes = self._taught_classes()
            self._draft, probes = self._refitted(self._draft)
            fields["files"] = fields["files"] | probes
            self._draft, inspection = with_references(self._draft, self._inspection)
            fields = with_draft(self._writer, fields, self._draft, inspection)
        return next_manifest(self._writer, fields, classes, self.corrections, change)

    def _fields(self) -> dict[str, Any]:
        return dict(self.model.manifest) | {"files": self._files}

    def _taught_classes(self) -> list[ClassEntry]:
        rows, counts = np.unique(self.draft.taught().labels, return_counts=True)
        return [
            self.classes[row].model_copy(update={"examples": int(count)})
            for row, count in zip(rows, counts, strict=True)
        ]

    def _refitted(self, draft: ModelDraft) -> tuple[ModelDraft, dict[str, StoredFile]]:
        """Fit the head to the examples. Also returns the probes that had to be made again."""
        from .detector.learning import LearntDetector, renewed_probes

        before = replace(self._stored_draft, names=self.names[: len(self._stored_draft.names)])
        draft = replace(draft, names=self.names)
        if draft.examples is not before.examples or before.is_provisional:
            draft = draft.keeping(np.ones(len(draft.examples.labels), bool))
            draft = draft.refitted(before, self.model, self._embed)
        if (
            self._must_aim
            and isinstance(draft.target, Target)
            and draft.calibrated()[1].rule != (aim := draft.target.aim)
        ):
            lacking = (
                "two or more examples of a class" if aim == "keep" else "pictures of other things"
            )
            raise FewsightError(
                f"Nothing shows what that aim would do. It needs {lacking}.",
                "Give them with --unknown." * (aim == "reject"),
            )
        files = {}
        if self._renews_probes or draft.needs_new_probes:
            pixels = make_probes(draft.taught().pixels(), self.model.manifest.adaptation.seed)
            embeddings = self._embed.exactly(pixels, len(pixels), "Embedding probes")
            draft = replace(draft, probe_embeddings=embeddings)
            files["probes"] = self._writer.add_arrays({"pixels": pixels, "embeddings": embeddings})
        if self._renews_probes and (detector := LearntDetector.read(self.model)):
            files["detector_probes"] = self._writer.add_arrays(
                renewed_probes(detector, draft.examples)
            )
        return draft, files


@contextmanager
def transaction(
    model: StrPath, change: Change, on_provisional: Callable[[], None] = lambda: None
) -> Iterator[Transaction]:
    """Lock a model, and on a clean exit store what was done to it as one version.

    A lesson, which only adds examples, is first stored without their views. `on_provisional` is
    called as soon as that can be loaded. From then on the lesson stays, whatever fails.
    """
    folder = Path(model)
    StoredModel.open(folder)  # Taking the lock would make a folder that is not there.
    with writing(folder, Manifest) as writer:
        edit = Transaction(StoredModel.open(folder), writer, change)
        yield edit
        if edit.is_changed:
            edit._commit(on_provisional)


@contextmanager
def starting_from(base: StoredModel, folder: Path, change: Change) -> Iterator[Transaction]:
    """Lock `folder`, and on a clean exit store there `base` with what was done to it.

    `change` needs its summary.
    """
    with writing(folder, Manifest) as writer:
        writer.add_files_of(base)
        yield (edit := Transaction(StoredModel(folder, base.manifest), writer, change))
        edit._commit()
