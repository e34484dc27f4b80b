"""The events for a person to review, grouped by likeness."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...toolkit.common.arrays import Floats
from ...toolkit.common.files import digest
from ...toolkit.common.validation import StrPath
from ...toolkit.model.examples import Examples
from ...toolkit.model.storage import StoredModel
from ..inference.loaded_model import LoadedModel
from ..journal.entries import Correction, Entry, Filter
from ..journal.store import Journal
from .embeddings import embed_events
from .likeness import ExampleSpace

MOST_EVENTS = 1000  # the newest; older ones follow as these are dealt with
_ALTERNATIVES = 2


@dataclass(frozen=True, kw_only=True)
class ReviewGroup:
    """Events that look alike. Its `id` names just these, whatever comes later."""

    id: str
    events: tuple[str, ...]  # their ids, the most typical first
    suggestion: str | None  # the nearest class; None while there is no model
    alternatives: tuple[str, ...] = ()  # the next nearest
    looks_new: bool = True  # The model would reject them, so the suggestion is only the nearest.
    correction: Correction | None = None  # what someone said they were, and why that is `held`


def review(model: StrPath, journal: StrPath) -> list[ReviewGroup]:
    """Group a journal's unknown and doubtful events, and the corrections that are held.

    Args:
        model: A model folder.
        journal: The folder of the journal.

    Returns:
        The groups, the largest first. `correct` takes their ids.

    Example:
        for group in review("shop", "till"):
            print(len(group.events), group.suggestion)
    """
    with closing(Journal(Path(journal))) as opened:
        entries = waiting_events(opened)
        stored = StoredModel.open(model)
        loaded = LoadedModel.of(stored, "auto", "auto")
        space = ExampleSpace.of(stored.manifest.labels, Examples.read(stored))
        return group_events(loaded, space, opened, entries)[0]


def waiting_events(journal: Journal) -> list[Entry]:
    """List the events to review that have a picture to show, the newest first."""
    wanted = Filter(is_held=True), Filter(needs_review=True)
    return [entry for w in wanted for entry in journal.page(w, MOST_EVENTS) if entry.pictures]


def group_events(
    model: LoadedModel,
    space: ExampleSpace,
    journal: Journal,
    entries: Sequence[Entry],
    seconds: float = math.inf,
) -> tuple[list[ReviewGroup], int]:
    """Return the groups, and how many events are left out because `seconds` were too few."""
    embeddings, untried = embed_events(model, journal, [e.event_id for e in entries], seconds)
    embedded = [entry for entry in entries if entry.event_id in embeddings]
    age = {entry.event_id: place for place, entry in enumerate(embedded)}
    groups = sorted(
        _groups(model, space, embedded, embeddings),
        key=lambda group: (-len(group.events), min(age[id] for id in group.events)),
    )
    journal.keep_groups({g.id: g.events for g in groups if len(g.events) > 1})
    return groups, untried


def ungrouped(entries: Sequence[Entry]) -> list[ReviewGroup]:
    """Make a group of each event, since without a model nothing tells what looks alike."""
    return [
        ReviewGroup(id=e.event_id, events=(e.event_id,), suggestion=None, correction=e.correction)
        for e in entries
    ]


def _groups(
    model: LoadedModel,
    space: ExampleSpace,
    entries: Sequence[Entry],
    embeddings: Mapping[str, Floats],
) -> Iterator[ReviewGroup]:
    by_claim: dict[Correction | None, list[Entry]] = {}
    for entry in entries:
        claim = entry.correction and replace(entry.correction, held=None)
        by_claim.setdefault(claim, []).append(entry)
    for members in by_claim.values():
        vectors = np.stack([embeddings[entry.event_id] for entry in members])
        for rows in space.groups(vectors):
            ids = tuple(members[row].event_id for row in rows)
            answer = model.answer(vectors[rows])
            nearest, *others = (candidate.label for candidate in answer.candidates)
            yield ReviewGroup(
                id=f"g{digest(' '.join(sorted(ids)).encode())[:11]}" if len(ids) > 1 else ids[0],
                events=ids,
                suggestion=nearest,
                alternatives=tuple(others[:_ALTERNATIVES]),
                looks_new=answer.status != "known",
                correction=members[rows[0]].correction,
            )
