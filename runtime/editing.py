"""Changing a stored model in seconds: no Torch, no export, and no new engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ..toolkit.choices import parse_share
from ..toolkit.data.folders import find_files
from ..toolkit.data.pictures import Picture, path_of
from ..toolkit.errors import FewsightError, UsageError
from ..toolkit.model.examples import UNKNOWN, StoredExamples, compressed, picture_key
from ..toolkit.model.manifest import Manifest, Target
from ..toolkit.model.storage import StoredModel, writing
from ..toolkit.progress import log
from .adaptation import class_changes
from .adaptation.embedding import embed_exactly
from .adaptation.examples import (
    Listing,
    checked_name,
    pictures_in,
    read_examples,
    require_within_limits,
)
from .adaptation.knowledge import Knowledge
from .adaptation.probes import make_probes
from .adaptation.report import AdaptReport

Change = Callable[[StoredModel, Knowledge], Knowledge]


def add_examples(folder: Path, name: str, pictures: Sequence[Picture]) -> AdaptReport:
    """To a new class or to one that the model has. A path may be a folder of pictures."""
    name, unreadable = checked_name(name), list[str]()

    def change(model: StoredModel, knowledge: Knowledge) -> Knowledge:
        listed = [(0, picture) for given in pictures for picture in _expanded(given)]
        require_within_limits(
            len({*knowledge.names, name}), len(knowledge.examples.labels) + len(listed)
        )
        new = _embedded(model, knowledge, Listing([name], listed), unreadable)
        return class_changes.with_examples(knowledge, name, new, model.starting_point())

    return _edit(folder, change, unreadable, changes_classes=True)


def remove_class(folder: Path, name: str) -> AdaptReport:
    def change(_: StoredModel, knowledge: Knowledge) -> Knowledge:
        found = _existing(knowledge.names, name)
        if len(knowledge.names) == 1:
            raise FewsightError(f"{found!r} is the model's only class. Add another one first.")
        return class_changes.without_class(knowledge, found)

    return _edit(folder, change, [], changes_classes=True)


def remove_example(folder: Path, key: str) -> AdaptReport:
    def change(model: StoredModel, knowledge: Knowledge) -> Knowledge:
        examples = knowledge.examples
        keys = list(map(picture_key, examples.pictures))
        if key not in keys or (label := examples.labels[row := keys.index(key)]) < 0:
            raise FewsightError("The model has no such example.")
        if (examples.labels == label).sum() == 1:
            name = knowledge.names[label]
            raise FewsightError(f"That is the only example of {name!r}. Remove the class instead.")
        return class_changes.without_example(knowledge, row, model.starting_point())

    return _edit(folder, change, [], changes_classes=True)


def rename_class(folder: Path, old: str, new: str) -> StoredModel:
    new = checked_name(new)
    StoredModel.open(folder)
    with writing(folder, Manifest) as writer:
        manifest = StoredModel.open(folder).manifest
        old = _existing(names := manifest.labels, old)
        if new != old and new in names:
            raise FewsightError(f"The model already has a class {new!r}.")
        classes = (
            c.model_copy(update={"name": new}) if c.name == old else c for c in manifest.classes
        )
        writer.commit(manifest.model_copy(update={"classes": tuple(classes)}))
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

    def change(model: StoredModel, knowledge: Knowledge) -> Knowledge:
        if unknown is not None:
            kept = knowledge.examples.keeping(knowledge.examples.labels != UNKNOWN)
            listed = [(UNKNOWN, path) for path in pictures_in(unknown, "--unknown")]
            require_within_limits(len(knowledge.names), len(kept.labels) + len(listed))
            new = _embedded(
                model, replace(knowledge, examples=kept), Listing([], list(listed)), unreadable
            )
            knowledge = replace(knowledge, examples=kept.plus(new))
        # New unknown pictures alone leave the aim as it was.
        knowledge = knowledge if unknown and not target else replace(knowledge, target=target)
        if target and knowledge.calibrated()[1].rule != target.aim:
            lacking = "two or more examples of a class" if target.aim == "keep" else "--unknown"
            raise FewsightError(f"Nothing shows what --{target.aim} would do. It needs {lacking}.")
        return knowledge

    return _edit(folder, change, unreadable, changes_classes=False)


def rollback(folder: Path) -> StoredModel:
    """Twice is where it started."""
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
        knowledge = change(model, Knowledge.read(model))
        if changes_classes and model.manifest.adaptation.mode == "instant":
            centre = model.manifest.encoder.centre
            knowledge = class_changes.refitted(knowledge, model.starting_point(), centre)
        if len((taught := knowledge.taught()).labels) == 1:
            # Its altered views set the threshold, and the stored ones may show another thing.
            views = make_probes(taught.pixels(), model.manifest.adaptation.seed)
            embeddings = embed_exactly(model.path("graph"), views, "Embedding test pictures")
            knowledge = replace(knowledge, probe_embeddings=embeddings)
        knowledge.commit(writer, **dict(model.manifest))
        return AdaptReport.of(StoredModel.open(folder), knowledge, None, unreadable)


def _expanded(given: Picture) -> Sequence[Picture]:
    if (name := path_of(given)) is None or not (name and Path(name).is_dir()):
        return [given]
    return list(find_files(Path(name)))


def _existing(names: list[str], name: str) -> str:
    if (name := checked_name(name)) not in names:
        raise FewsightError(f"The model has no class {name!r}. `fewsight info` lists them.")
    return name


def _embedded(
    model: StoredModel, knowledge: Knowledge, listing: Listing, unreadable: list[str]
) -> StoredExamples:
    """The pictures of `listing` that the model does not hold yet."""
    read = read_examples(listing, model.manifest.preprocessing)
    unreadable += read.unreadable
    held = dict(zip(knowledge.examples.pictures, knowledge.examples.labels.tolist(), strict=True))
    pictures, rows = [compressed(picture) for picture in read.pixels], []
    for row, (picture, source) in enumerate(zip(pictures, read.sources, strict=True)):
        if (label := held.get(picture)) is None:
            rows.append(row)
        elif label >= 0 and [knowledge.names[label]] == listing.names:
            log.info("%s is an example already.", source or f"Picture {row + 1}")
        else:
            kind = repr(knowledge.names[label]) if label >= 0 else "unknown things, or of empty"
            raise FewsightError(
                f"{source or f'Picture {row + 1}'} is already an example of {kind}."
            )
    if not rows:
        raise FewsightError("None of the pictures is new and readable, so nothing was changed.")
    embeddings = embed_exactly(model.path("graph"), read.pixels[rows], "Embedding")
    return StoredExamples.unscored(
        read.labels[rows], embeddings, [pictures[r] for r in rows], [read.sources[r] for r in rows]
    )
