"""Learning from "that event was really X"."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args

import numpy as np
from filelock import FileLock

from ...export.precision.reference_probes import ReferenceProbes
from ...toolkit.common.arrays import Floats
from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.model.examples import EMPTY, UNKNOWN, Examples, picture_key
from ...toolkit.model.storage import StoredModel
from ..adaptation import editing
from ..adaptation.reading import checked_name
from ..inference.loaded_model import LoadedModel
from ..journal.entries import Correction, Entry, Truth
from ..journal.store import Journal
from .embeddings import best_picture, embed_events
from .likeness import ExampleSpace
from .names import DoubtfulNameError, doubt_about

# How many of the pictures of a class, of other things and of the empty scene may be corrections.
BUDGETS: dict[Truth, int] = {"known": 20, "unknown": 200, "empty": 10}
UNLEARNT = "The model could not be changed at the time."
_OTHER_LABELS = {"unknown": UNKNOWN, "empty": EMPTY}
_SOURCE = re.compile(r"event-\w+\.jpg")


@dataclass(frozen=True)
class CorrectionOutcome:
    """What became of the correction of one event. The journal keeps it in any case.

    "learnt": its picture is now an example. "noted": it had nothing to teach. "held": it waits in
    the review, since it contradicts the examples.
    """

    event_id: str
    outcome: Literal["learnt", "noted", "held"]
    reason: str | None = None  # unless it was learnt


def correct(
    model: str | os.PathLike[str],
    journal: str | os.PathLike[str],
    ids: str | Sequence[str],
    label: str | None = None,
    *,
    status: Truth = "known",
    force: bool = False,
) -> list[CorrectionOutcome]:
    """Say what some events really were, and learn from them. A running stream picks it up.

    Args:
        model: The model folder to change.
        journal: The folder of the journal that holds the events.
        ids: An event's `event_id` or the `id` of a review group, or several of them.
        label: The class that they were, which may be a new one.
        status: Without a label, "unknown" for none of the classes, or "empty" for no thing at all.
        force: Learn what contradicts the examples, and take a new name as it is spelt.

    Returns:
        What became of each event.

    Raises:
        FewsightError: If an id is not in the journal, or the label is probably a slip.

    Example:
        correct("shop", "till", result.event_id, "pear")
    """
    claim, folder = claim_of(status, label), Path(model)
    with closing(Journal(Path(journal))) as opened:
        entries = opened.events([ids] if isinstance(ids, str) else ids)
        stored = StoredModel.open(folder)
        if not force:
            require_meant(claim, stored.manifest.labels)
        return learn(LoadedModel.of(stored, "auto", "auto"), folder, opened, entries, claim, force)


def claim_of(status: Truth, label: str | None) -> Correction:
    if status not in get_args(Truth) or (status == "known") != (label is not None):
        raise UsageError('Give the label of a class, or else the status "unknown" or "empty".')
    return Correction(status, None if label is None else checked_name(label))


def require_meant(claim: Correction, labels: Sequence[str]) -> None:
    if claim.label and (doubt := doubt_about(claim.label, labels)):
        raise DoubtfulNameError(f"{doubt} To make that class all the same, give --force.")


def learn(
    model: LoadedModel,
    folder: Path,
    journal: Journal,
    entries: Sequence[Entry],
    claim: Correction,
    force: bool,
) -> list[CorrectionOutcome]:
    """`model` is the one in `folder`, or an earlier version with the same encoder."""
    ids = [entry.event_id for entry in entries]
    with FileLock(Path(journal.folder or "") / "corrections.lock"):
        # Whatever interrupts the rest, the review then shows what the user said.
        journal.correct(ids, replace(claim, held=UNLEARNT))
        embeddings = embed_events(model, journal, ids)
        _withdraw_earlier_corrections(
            folder, ids, claim, list(embeddings.values()) if force else []
        )
        stored = StoredModel.open(folder)
        examples = Examples.read(stored)
        outcomes = _judged(model, stored, examples, entries, embeddings, claim, force)
        if learnt := [o.event_id for o in outcomes if o.outcome == "learnt"]:
            over = _over_budget(examples, _label_of(claim, stored), claim, len(learnt))
            pictures = {id: [best] for id in learnt if (best := best_picture(journal, id))}
            with as_files(pictures) as files:
                editing.revise(
                    folder,
                    add={claim.label: files} if claim.label else {},
                    unknown=files if claim.status == "unknown" else (),
                    empty=files if claim.status == "empty" else (),
                    remove=over,
                )
        held = {o.event_id: o.reason for o in outcomes if o.outcome == "held"}
        for reason in {held.get(id) for id in ids}:
            journal.correct(
                [id for id in ids if held.get(id) == reason], replace(claim, held=reason)
            )
    return outcomes


@contextmanager
def as_files(pictures: Mapping[str, Sequence[bytes]]) -> Iterator[list[Path]]:
    """A model keeps each example's file name, and so knows which event it came from."""
    with TemporaryDirectory() as scratch:
        files: list[Path] = []
        for event_id, views in pictures.items():
            for view in views:
                files.append(Path(scratch, str(len(files)), _source_of(event_id)))
                files[-1].parent.mkdir()
                files[-1].write_bytes(view)
        yield files


def _judged(
    model: LoadedModel,
    stored: StoredModel,
    examples: Examples,
    entries: Sequence[Entry],
    embeddings: Mapping[str, Floats],
    claim: Correction,
    force: bool,
) -> list[CorrectionOutcome]:
    space, label = ExampleSpace.of(stored, examples), _label_of(claim, stored)
    sources, verdicts = set(examples.sources), dict[str, CorrectionOutcome]()
    for entry in entries:
        if _source_of(id := entry.event_id) in sources:
            verdicts[id] = CorrectionOutcome(id, "noted", "It is an example already.")
        elif id not in embeddings:
            verdicts[id] = CorrectionOutcome(id, "noted", "The journal has no picture of it.")
        elif _is_sure_of(entry.message, claim) and _is_sure_of(
            model.answer(embeddings[id][None]).to_dict(), claim
        ):
            verdicts[id] = CorrectionOutcome(id, "noted", "That was the answer already.")
        elif not force and (reason := space.contradiction(embeddings[id], label)):
            verdicts[id] = CorrectionOutcome(id, "held", reason)
    offered = {id: embedding for id, embedding in embeddings.items() if id not in verdicts}
    noise = 2 * model.engine.largest_distance(ReferenceProbes.of(stored))
    for id in space.worth_adding(offered, label, BUDGETS[claim.status], noise):
        verdicts[id] = CorrectionOutcome(id, "learnt")
    repeat = "The examples already show how it looks."
    return [
        verdicts.get(e.event_id, CorrectionOutcome(e.event_id, "noted", repeat)) for e in entries
    ]


def _is_sure_of(message: Mapping[str, object], claim: Correction) -> bool:
    is_sure = claim.label is None or message.get("shortlist") in ([], [claim.label])
    return is_sure and (message["status"], message.get("label")) == (claim.status, claim.label)


def _withdraw_earlier_corrections(
    folder: Path, ids: Sequence[str], claim: Correction, forced: Sequence[Floats]
) -> None:
    """Unlearn what other corrections said of these events, or of pictures just like `forced`.

    A class that had no other examples goes.
    """
    stored, sources = StoredModel.open(folder), set(map(_source_of, ids))
    examples, label = Examples.read(stored), _label_of(claim, stored)
    space = ExampleSpace.of(stored, examples)
    overruled = {row for vector in forced for row in np.flatnonzero(space.close_to(vector))}
    keys: dict[int, list[str]] = {}
    for row, source in enumerate(examples.sources):
        is_meant = source in sources or (row in overruled and _SOURCE.fullmatch(source))
        if is_meant and (was := int(examples.labels[row])) != label:
            keys.setdefault(was, []).append(picture_key(examples.pictures[row]))
    classes = stored.manifest.classes
    emptied = [row for row in keys if row >= 0 and len(keys[row]) == classes[row].examples]
    if len(emptied) == len(classes):
        raise FewsightError("The model has no other examples than these. Rename its class instead.")
    for row in emptied:
        editing.remove_class(folder, classes[row].name)
    if others := [key for row in keys if row not in emptied for key in keys[row]]:
        editing.revise(folder, add={}, remove=others)


def _over_budget(examples: Examples, label: int, claim: Correction, coming: int) -> list[str]:
    """The keys of the oldest corrections, which make room. What the user taught always stays."""
    rows = [
        row
        for row, source in enumerate(examples.sources)
        if examples.labels[row] == label and _SOURCE.fullmatch(source)
    ]
    excess = max(0, len(rows) + coming - BUDGETS[claim.status])
    return [picture_key(examples.pictures[row]) for row in rows[:excess]]


def _label_of(claim: Correction, stored: StoredModel) -> int:
    """As in `Examples.labels`; a new class comes after the others."""
    if claim.label is None:
        return _OTHER_LABELS[claim.status]
    return [*stored.manifest.labels, claim.label].index(claim.label)


def _source_of(event_id: str) -> str:
    return f"event-{re.sub(r'[^0-9a-z]', '_', event_id)}.jpg"
