"""Changing a stored model in seconds: no Torch, no export, and no new engine."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.common.progress import log
from ...toolkit.common.validation import parse_share
from ...toolkit.data.folders import find_files
from ...toolkit.data.pictures import Picture, path_of
from ...toolkit.model.examples import EMPTY, UNKNOWN, Examples, picture_key
from ...toolkit.model.manifest import ClassEntry, Manifest, Target
from ...toolkit.model.storage import StoredModel, writing
from .draft import ModelDraft
from .embedding import embed_exactly
from .fitting import class_changes
from .probes import make_probes
from .reading import (
    LabelledPictures,
    checked_name,
    pictures_in,
    read_examples,
    require_within_limits,
)
from .report import AdaptReport

Change = Callable[[StoredModel, ModelDraft], ModelDraft]


def add_examples(folder: Path, name: str, pictures: Sequence[Picture]) -> AdaptReport:
    """To a new class or to one that the model has. A path may be a folder of pictures."""
    name, unreadable = checked_name(name), list[str]()

    def change(model: StoredModel, draft: ModelDraft) -> ModelDraft:
        listed = [(0, picture) for given in pictures for picture in _expanded(given)]
        require_within_limits(len({*draft.names, name}), len(draft.examples.labels) + len(listed))
        new = _embedded(model, draft, [name], listed, unreadable)
        return class_changes.with_examples(draft, name, new, model.starting_point())

    return _edit(folder, change, unreadable, changes_classes=True)


def revise(
    folder: Path,
    add: Mapping[str, Sequence[Picture]],
    unknown: Sequence[Picture] = (),
    empty: Sequence[Picture] = (),
    remove: Collection[str] = (),
) -> AdaptReport:
    """Add pictures of classes, of other things and of the empty scene, all as one change.

    The pictures whose keys are in `remove` go. A class must keep or gain at least one.
    """

    def change(model: StoredModel, draft: ModelDraft) -> ModelDraft:
        start = model.starting_point()
        for name, pictures in add.items():
            new = _embedded(model, draft, [name], [(0, p) for p in pictures], [])
            draft = class_changes.with_examples(draft, checked_name(name), new, start)
        if listed := [(UNKNOWN, p) for p in unknown] + [(EMPTY, p) for p in empty]:
            new = _embedded(model, draft, [], listed, [])
            draft = replace(draft, examples=draft.examples.plus(new))
        for key in remove:
            rows = draft.examples
            row = list(map(picture_key, rows.pictures)).index(key)
            if rows.labels[row] >= 0:
                draft = class_changes.without_example(draft, row, start)
            else:
                draft = replace(draft, examples=rows.keeping(np.arange(len(rows.labels)) != row))
        return draft

    return _edit(folder, change, [], changes_classes=True)


def merge_classes(folder: Path, source: str, into: str) -> AdaptReport:
    """Give the examples of the class `source` to `into`, which keeps its id and its fields."""

    def change(model: StoredModel, draft: ModelDraft) -> ModelDraft:
        old, new = _existing(draft.names, source), _existing(draft.names, into)
        if old == new:
            raise FewsightError(f"{old!r} cannot be merged into itself.")
        moved = draft.examples.keeping(draft.examples.labels == draft.names.index(old))
        shrunk = class_changes.without_class(draft, old)
        return class_changes.with_examples(shrunk, new, moved, model.starting_point())

    return _edit(folder, change, [], changes_classes=True)


def remove_class(folder: Path, name: str) -> AdaptReport:
    def change(_: StoredModel, draft: ModelDraft) -> ModelDraft:
        found = _existing(draft.names, name)
        if len(draft.names) == 1:
            raise FewsightError(f"{found!r} is the model's only class. Add another one first.")
        return class_changes.without_class(draft, found)

    return _edit(folder, change, [], changes_classes=True)


def remove_example(folder: Path, key: str) -> AdaptReport:
    def change(model: StoredModel, draft: ModelDraft) -> ModelDraft:
        examples = draft.examples
        keys = list(map(picture_key, examples.pictures))
        if key not in keys or (label := examples.labels[row := keys.index(key)]) < 0:
            raise FewsightError("The model has no such example.")
        if (examples.labels == label).sum() == 1:
            name = draft.names[label]
            raise FewsightError(f"That is the only example of {name!r}. Remove the class instead.")
        return class_changes.without_example(draft, row, model.starting_point())

    return _edit(folder, change, [], changes_classes=True)


def rename_class(folder: Path, old: str, new: str) -> StoredModel:
    def change(entry: ClassEntry, names: list[str]) -> ClassEntry:
        if (name := checked_name(new)) != entry.name and name in names:
            raise FewsightError(f"The model already has a class {name!r}.")
        return entry.model_copy(update={"name": name})

    return _edit_entry(folder, old, change)


def set_class_data(folder: Path, name: str, fields: Mapping[str, str]) -> StoredModel:
    """Set the class's own fields, such as an article number. An empty value removes its field."""

    def change(entry: ClassEntry, _: list[str]) -> ClassEntry:
        data = {key: value for key, value in {**entry.data, **fields}.items() if value != ""}
        return ClassEntry.model_validate(dict(entry) | {"data": data})

    return _edit_entry(folder, name, change)


def _edit_entry(
    folder: Path, name: str, change: Callable[[ClassEntry, list[str]], ClassEntry]
) -> StoredModel:
    StoredModel.open(folder)
    with writing(folder, Manifest) as writer:
        manifest = StoredModel.open(folder).manifest
        name = _existing(names := manifest.labels, name)
        classes = tuple(change(c, names) if c.name == name else c for c in manifest.classes)
        writer.commit(manifest.model_copy(update={"classes": classes}))
        return StoredModel.open(folder)


def target_of(keep: str | None, reject: str | None) -> Target | None:
    if keep is not None and reject is not None:
        raise UsageError("Give --keep or --reject: with one threshold, each decides the other.")
    if keep is not None:
        return Target(aim="keep", share=parse_share("--keep", keep))
    return None if reject is None else Target(aim="reject", share=parse_share("--reject", reject))


def calibrate(folder: Path, target: Target | None, unknown: Path | None) -> AdaptReport:
    """The pictures in `unknown` replace those that the model had."""
    unreadable: list[str] = []

    def change(model: StoredModel, draft: ModelDraft) -> ModelDraft:
        if unknown is not None:
            kept = draft.examples.keeping(draft.examples.labels != UNKNOWN)
            listed = [(UNKNOWN, path) for path in pictures_in(unknown, "--unknown")]
            require_within_limits(len(draft.names), len(kept.labels) + len(listed))
            new = _embedded(model, replace(draft, examples=kept), [], list(listed), unreadable)
            draft = replace(draft, examples=kept.plus(new))
        # New unknown pictures alone leave the aim as it was.
        draft = draft if unknown and not target else replace(draft, target=target)
        if target and draft.calibrated()[1].rule != target.aim:
            lacking = "two or more examples of a class" if target.aim == "keep" else "--unknown"
            raise FewsightError(f"Nothing shows what --{target.aim} would do. It needs {lacking}.")
        return draft

    return _edit(folder, change, unreadable, changes_classes=False)


def rollback(folder: Path) -> StoredModel:
    """Restore the previous version. A second call restores the newer one."""
    StoredModel.open_previous(folder)
    with writing(folder, Manifest) as writer:
        previous = StoredModel.open_previous(folder)
        for role in previous.manifest.files:
            previous.path(role)
        next_id = max(m.next_class_id for m in (previous.manifest, writer.current) if m)
        writer.commit(previous.manifest.model_copy(update={"next_class_id": next_id}))
        return StoredModel.open(folder)


def _edit(
    folder: Path, change: Change, unreadable: list[str], changes_classes: bool
) -> AdaptReport:
    StoredModel.open(folder)  # Taking the lock would make a folder that is not there.
    with writing(folder, Manifest) as writer:
        model = StoredModel.open(folder)
        draft = change(model, ModelDraft.read(model))
        if changes_classes and model.manifest.adaptation.mode == "instant":
            centre = model.manifest.encoder.centre
            draft = class_changes.refitted(draft, model.starting_point(), centre)
        if len((taught := draft.taught()).labels) == 1:
            # Its altered views set the threshold, and the stored ones may show another thing.
            views = make_probes(taught.pixels(), model.manifest.adaptation.seed)
            embeddings = embed_exactly(model.path("graph"), views, "Embedding test pictures")
            draft = replace(draft, probe_embeddings=embeddings)
        draft.commit(writer, **dict(model.manifest))
        return AdaptReport.of(StoredModel.open(folder), draft, None, unreadable)


def _expanded(given: Picture) -> Sequence[Picture]:
    if (name := path_of(given)) is None or not (name and Path(name).is_dir()):
        return [given]
    return list(find_files(Path(name)))


def _existing(names: list[str], name: str) -> str:
    if (name := checked_name(name)) not in names:
        raise FewsightError(f"The model has no class {name!r}. `fewsight info` lists them.")
    return name


def _embedded(
    model: StoredModel,
    draft: ModelDraft,
    names: list[str],
    listed: LabelledPictures,
    unreadable: list[str],
) -> Examples:
    """Embed those of the pictures that the model does not hold yet."""
    read, pixels, failed = read_examples(names, listed, model.manifest.preprocessing)
    unreadable += failed
    held = dict(zip(draft.examples.pictures, draft.examples.labels.tolist(), strict=True))
    rows = []
    for row, (picture, source) in enumerate(zip(read.pictures, read.sources, strict=True)):
        if (label := held.get(picture)) is None:
            rows.append(row)
        elif label >= 0 and [draft.names[label]] == names:
            log.info("%s is an example already.", source or f"Picture {row + 1}")
        else:
            kind = repr(draft.names[label]) if label >= 0 else "unknown things, or of empty"
            raise FewsightError(
                f"{source or f'Picture {row + 1}'} is already an example of {kind}."
            )
    if not rows:
        raise FewsightError("None of the pictures is new and readable, so nothing was changed.")
    embeddings = embed_exactly(model.path("graph"), pixels[rows], "Embedding")
    return replace(read.keeping(np.isin(np.arange(len(pixels)), rows)), embeddings=embeddings)
