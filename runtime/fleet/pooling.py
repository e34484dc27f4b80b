"""Pooling: the first model learns the lessons of the others, and only those are embedded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...export.engines.selection import open_engine
from ...export.precision.reference_probes import ReferenceProbes
from ...toolkit.common.errors import UsageError
from ...toolkit.common.files import scratch_folder
from ...toolkit.common.progress import log
from ...toolkit.common.text import counted
from ...toolkit.model.changes import Change
from ...toolkit.model.classes import ClassEntry
from ...toolkit.model.history import OutdatedError
from ...toolkit.model.manifest import Manifest
from ...toolkit.model.storage import (
    MANIFEST,
    StoredModel,
    has_sound_manifest,
    require_model_target,
    writing,
)
from ..adaptation.options import AdaptOptions
from ..adaptation.pipeline import adapt_as
from ..adaptation.report import AdaptReport
from ..adaptation.transaction import Transaction, correction_budget, starting_from
from ..learning.likeness import ExampleSpace
from .lessons import Lessons
from .matching import describe_faults, match_lessons


def pool(sources: Sequence[Path], folder: Path, options: AdaptOptions) -> AdaptReport:
    """Store in `folder` the first of `sources`, a model, with the lessons of the others.

    It is adapted again only if `options` ask for something, or new boxed frames have come.
    """
    _require_poolable(sources)
    require_model_target(folder, Manifest)
    earlier = StoredModel.open(folder).manifest if has_sound_manifest(folder) else None
    first = StoredModel.open(sources[0])
    others = [_lessons_in(source) for source in sources[1:]]
    summary = f"Pooled {counted(len(others), 'device')} into the model {first.manifest.id}."
    change = Change(action="adapt", summary=summary)
    with scratch_folder() as scratch:
        with starting_from(first, scratch, change) as edit:
            _learn(edit, others, earlier.classes if earlier else ())
        if _needs_adapting(first.manifest, edit.model.manifest, options):
            report = adapt_as(change, scratch, None, options)
        else:
            report = replace(edit.report(), engine=str(open_engine(ReferenceProbes.of(edit.model))))
        pooled = StoredModel.open(scratch)
        with writing(folder, Manifest) as writer:
            if writer.current != earlier and any(map(folder.samefile, sources)):
                raise OutdatedError("The model was changed meanwhile, and stays so. Pool it again.")
            writer.add_files_of(pooled)
            if not writer.holds(pooled.manifest):
                writer.commit_again(pooled.manifest, change)
    return replace(report, path=folder)


def _require_poolable(sources: Sequence[Path]) -> None:
    if not sources or sources[0].is_file():
        raise UsageError("Give first the model that is to learn, and then lessons or models.")
    for source in sources:
        if not (source.is_file() or (source / MANIFEST).exists()):
            raise UsageError(
                f"Only models and lessons can be joined, and {source} is none.",
                "Adapt each folder of pictures first.",
            )


def _lessons_in(source: Path) -> Lessons:
    """Read a file of lessons, or a model. One that `update` installed gives only its own."""
    if source.is_file():
        return Lessons.read(source)
    model = StoredModel.open(source)
    return Lessons.of(model) if model.manifest.release else Lessons.of_whole(model)


def _needs_adapting(first: Manifest, pooled: Manifest, options: AdaptOptions) -> bool:
    plain = (AdaptOptions(device=options.device, mode=m) for m in (None, first.adaptation.mode))
    return options not in plain or pooled.files.get("frames") != first.files.get("frames")


def _learn(edit: Transaction, devices: Sequence[Lessons], id_sources: Sequence[ClassEntry]) -> None:
    """Add what contradicts neither the model nor an earlier device, and says something new."""
    own_count = len(edit.draft.examples.labels)
    for lessons in devices:
        for text in describe_faults(lessons, _learn_from_one(edit, lessons, id_sources)):
            log.warning("%s: left out %s", lessons.source, text)
        edit.corrections |= lessons.corrections
    offered = len(edit.draft.examples.labels) - own_count
    learnt = _thin_corrections(edit, own_count)
    log.info("Learnt %d of %s that agree with the model.", learnt, counted(offered, "new lesson"))


def _learn_from_one(
    edit: Transaction, lessons: Lessons, id_sources: Sequence[ClassEntry]
) -> list[str | None]:
    """Add a device's lessons, and return for each the reason to leave it out, or None.

    One that an earlier pooling decided is skipped, so that pooling again changes nothing.
    """
    matched = match_lessons(edit, lessons, id_sources)
    before = edit.provenance
    names = lessons.examples.identities()
    claims = lessons.claims()
    seen = {*before.pooled, *before.removed}
    declined = set(before.declined)
    is_undecided = matched.has_class & np.array([claim not in declined for claim in claims], bool)
    is_new = (
        is_undecided & (matched.places < 0) & np.array([name not in seen for name in names], bool)
    )
    faults = list(matched.faults)
    for row in np.flatnonzero(is_undecided & matched.is_disputed):
        rival = edit.name_of(edit.draft.examples.labels[matched.places[row]])
        faults[row] = f"The same picture is an example of {rival!r}."
    new = edit.embedded(matched.examples.keeping(is_new))
    rows = np.flatnonzero(is_new)
    if lessons.is_own[rows].any():
        space = ExampleSpace.of(edit.names, edit.draft.examples)
        for row, embedding, label in zip(rows, new.embeddings, new.labels, strict=True):
            faults[row] = space.contradiction(embedding, label) if lessons.is_own[row] else None
    edit.extend(new.keeping(np.array([faults[row] is None for row in rows], bool)))
    edit.provenance = edit.provenance.with_verdicts(
        pooled=[names[row] for row in rows if not faults[row]],
        declined=[claims[row] for row in np.flatnonzero(is_undecided) if faults[row]],
    )
    return faults


def _thin_corrections(edit: Transaction, own_count: int) -> int:
    """Keep the most representative new corrections, and return how many new examples are left."""
    examples = edit.draft.examples
    is_added = np.arange(len(examples.labels)) >= own_count
    is_dropped = is_added & [origin is not None for origin in examples.origins]
    labels = np.unique(examples.labels[is_dropped]).tolist()
    if edit.model.manifest.inspection:  # What a good part adds hardly shows in its embedding.
        is_dropped &= (examples.labels < 0) | [detail is None for detail in examples.details]
    space = ExampleSpace.of(edit.names, examples.keeping(~is_dropped))
    for label in labels:
        rows = np.flatnonzero(is_dropped & (examples.labels == label))
        offered = {str(row): examples.embeddings[row] for row in rows}
        chosen = space.worth_adding(offered, label, correction_budget(label))
        is_dropped[list(map(int, chosen))] = False
    edit.remove_examples(is_dropped)
    for label in labels:
        edit.keep_within_budget(label)
    return int(is_added.sum() - is_dropped.sum())
