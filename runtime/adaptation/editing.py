"""Changing a stored model in seconds: no Torch, no export, and no new engine."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.common.progress import log
from ...toolkit.common.validation import parse_share
from ...toolkit.data.pictures import Picture
from ...toolkit.model.examples import EMPTY, UNKNOWN, picture_key
from ...toolkit.model.history import rollback as rollback
from ...toolkit.model.manifest import ClassEntry, Manifest, Target
from ...toolkit.model.storage import StoredModel, writing
from .detector.learning import LearntDetector, renewed_probes
from .draft import ModelDraft
from .embedding import Embedder
from .fitting import kernel_fitting, prototype_changes
from .probes import make_probes
from .reading import (
    Example,
    LabelledPictures,
    checked_name,
    examples_of,
    pictures_in,
    read_examples,
    require_within_limits,
)
from .report import AdaptReport

Change = Callable[[StoredModel, ModelDraft, Embedder], ModelDraft]


def add_examples(folder: Path, name: str, pictures: Sequence[Picture]) -> AdaptReport:
    """To a new class or to one that the model has. A path may be a folder, plain or boxed."""
    name = checked_name(name)
    return revise(
        folder, {name: [found for given in pictures for found in examples_of(name, given)]}
    )


def revise(
    folder: Path,
    add: Mapping[str, Sequence[Example]],
    unknown: Sequence[Picture] = (),
    empty: Sequence[Picture] = (),
    remove: Collection[str] = (),
) -> AdaptReport:
    """Add pictures of classes, of other things and of the empty scene, all as one change.

    The pictures whose keys are in `remove` go. A class must keep or gain at least one.
    """
    added, unreadable = list(map(checked_name, add)), list[str]()

    def change(model: StoredModel, draft: ModelDraft, embed: Embedder) -> ModelDraft:
        keys = np.array(list(map(picture_key, draft.examples.pictures)))
        if not set(remove) <= set(keys):
            raise FewsightError("The model has no such example.")
        draft = replace(draft, examples=draft.examples.keeping(~np.isin(keys, list(remove))))
        listed = [(label, p) for label, pictures in enumerate(add.values()) for p in pictures]
        listed += [(UNKNOWN, p) for p in unknown] + [(EMPTY, p) for p in empty]
        if listed or added:
            draft = _with_pictures(model, draft, added, listed, embed, unreadable)
        if bare := set(range(len(draft.names))) - set(draft.examples.labels.tolist()):
            name = draft.names[min(bare)]
            raise FewsightError(f"That is the only example of {name!r}. Remove the class instead.")
        return draft

    return _edit(folder, change, unreadable)


def merge_classes(folder: Path, source: str, into: str) -> AdaptReport:
    """Give the examples of the class `source` to `into`, which keeps its id and its fields."""

    def change(_: StoredModel, draft: ModelDraft, __: Embedder) -> ModelDraft:
        old, new = (draft.names.index(_existing(draft.names, name)) for name in (source, into))
        if old == new:
            raise FewsightError(f"{draft.names[old]!r} cannot be merged into itself.")
        labels = np.where(draft.examples.labels == old, new, draft.examples.labels)
        merged = replace(draft, examples=replace(draft.examples, labels=labels))
        return merged.keeping(labels != old)

    return _edit(folder, change, [])


def remove_class(folder: Path, name: str, erase: bool = False) -> AdaptReport:
    """With `erase`, the probes and the frames that show it go too, and nothing of it is left."""

    def change(_: StoredModel, draft: ModelDraft, __: Embedder) -> ModelDraft:
        found = _existing(draft.names, name)
        if len(draft.names) == 1:
            raise FewsightError(f"{found!r} is the model's only class. Add another one first.")
        examples, is_other = draft.examples, draft.examples.labels != draft.names.index(found)
        if erase:
            showing = set(examples.keeping(~is_other).frames)
            frames = [None if frame in showing else frame for frame in examples.frames]
            draft = replace(draft, examples=replace(examples, frames=frames))
        return draft.keeping(is_other)

    return _edit(folder, change, [], renews_probes=erase)


def remove_example(folder: Path, key: str) -> AdaptReport:
    return revise(folder, {}, remove=[key])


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

    def change(model: StoredModel, draft: ModelDraft, embed: Embedder) -> ModelDraft:
        if unknown is None:
            return replace(draft, target=target)
        listed: LabelledPictures = [(UNKNOWN, p) for p in pictures_in(unknown, "--unknown")]
        draft = draft.keeping(draft.examples.labels != UNKNOWN)
        draft = _with_pictures(model, draft, [], listed, embed, unreadable)
        # New unknown pictures alone leave the aim as it was.
        return replace(draft, target=target or draft.target)

    return _edit(folder, change, unreadable, must_aim=target is not None)


def _edit(
    folder: Path,
    change: Change,
    unreadable: list[str],
    renews_probes: bool = False,
    must_aim: bool = False,
) -> AdaptReport:
    StoredModel.open(folder)  # Taking the lock would make a folder that is not there.
    with writing(folder, Manifest) as writer:
        model = StoredModel.open(folder)
        fields, embed = dict(model.manifest), Embedder(lambda: model.path("graph"))
        draft = change(model, before := ModelDraft.read(model), embed)
        if draft.examples is not before.examples:
            draft = _refitted(model, before, draft, embed)
        # A lone example's probes set a prototype head's threshold, so they must show that thing.
        if renews_probes or (len(draft.taught().labels) == 1 and not draft.kernel):
            pixels = make_probes(draft.taught().pixels(), model.manifest.adaptation.seed)
            draft = replace(draft, probe_embeddings=embed(pixels, len(pixels), "Embedding probes"))
            probes = writer.add_arrays({"pixels": pixels, "embeddings": draft.probe_embeddings})
            fields["files"] = fields["files"] | {"probes": probes}
        if renews_probes and (detector := LearntDetector.read(model)):
            probes = writer.add_arrays(renewed_probes(detector, draft.examples))
            fields["files"] = fields["files"] | {"detector_probes": probes}
        if must_aim and draft.target and draft.calibrated()[1].rule != (aim := draft.target.aim):
            lacking = "two or more examples of a class" if aim == "keep" else "--unknown"
            raise FewsightError(f"Nothing shows what --{aim} would do. It needs {lacking}.")
        draft.commit(writer, **fields)
        return AdaptReport.of(StoredModel.open(folder), draft, None, unreadable)


def _refitted(
    model: StoredModel, before: ModelDraft, after: ModelDraft, embed: Embedder
) -> ModelDraft:
    adaptation, centre = model.manifest.adaptation, model.manifest.encoder.centre
    if after.kernel:
        return kernel_fitting.refitted(after, centre, adaptation.seed, embed)
    if adaptation.mode == "instant":
        return prototype_changes.refitted(after, model.starting_point(), centre)
    return prototype_changes.carried_over(before, after, model.starting_point())


def _existing(names: list[str], name: str) -> str:
    if (name := checked_name(name)) not in names:
        raise FewsightError(f"The model has no class {name!r}. `fewsight info` lists them.")
    return name


def _with_pictures(
    model: StoredModel,
    draft: ModelDraft,
    names: list[str],
    listed: LabelledPictures,
    embed: Embedder,
    unreadable: list[str],
) -> ModelDraft:
    """Add those of the pictures that the model lacks. Their labels count among `names`."""
    all_names = list(dict.fromkeys([*draft.names, *names]))
    require_within_limits(len(all_names), len(draft.examples.labels) + len(listed))
    read, pixels, failed = read_examples(names, listed, model.manifest.preprocessing)
    unreadable += failed
    labels = np.array([all_names.index(names[n]) if n >= 0 else n for n in read.labels])
    held = dict(zip(draft.examples.pictures, draft.examples.labels.tolist(), strict=True))
    for row, (picture, source) in enumerate(zip(read.pictures, read.sources, strict=True)):
        if (label := held.get(picture)) == labels[row]:
            log.info("%s is an example already.", source or f"Picture {row + 1}")
        elif label is not None:
            kind = repr(draft.names[label]) if label >= 0 else "unknown things, or of empty"
            raise FewsightError(
                f"{source or f'Picture {row + 1}'} is already an example of {kind}."
            )
    if not (is_new := np.array([picture not in held for picture in read.pictures], bool)).any():
        raise FewsightError("None of the pictures is new and readable, so nothing was changed.")
    embeddings = embed(pixels[is_new], int(is_new.sum()), "Embedding examples")
    new = replace(read.keeping(is_new), labels=labels[is_new], embeddings=embeddings)
    return replace(draft, names=all_names, examples=draft.examples.plus(new))
