"""Corrections, the review and the drift check, on the model that is being served."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...toolkit.model.examples import Examples
from ...toolkit.model.storage import StoredModel
from ..inference.loaded_model import LoadedModel
from ..journal.entries import Correction, Entry, Filter
from ..journal.store import Journal
from ..learning import drift
from ..learning.corrections import (
    BUDGETS,
    UNLEARNT,
    CorrectionOutcome,
    as_files,
    learn,
    require_meant,
)
from ..learning.likeness import ExampleSpace
from ..learning.reviewing import ReviewGroup, group_events, ungrouped, waiting_events
from .errors import NotNowError
from .model_editor import ModelEditor

_EMBEDDING_SECONDS = 2.0  # of one request, since the stream needs the engine too
_DRIFT_ENTRIES = 500


@dataclass(frozen=True)
class Review:
    groups: list[ReviewGroup]  # the largest first
    pending: int  # events that are not yet grouped; ask again for them


@dataclass(frozen=True)
class _ModelFacts:
    model: str
    space: ExampleSpace
    example_score: float


class Learner:
    def __init__(self, editor: ModelEditor, journal: Journal) -> None:
        self._editor, self._journal = editor, journal
        self._facts: _ModelFacts | None = None
        self._reviewed: tuple[object, Review] | None = None
        self._reviewing, self._reading = threading.Lock(), threading.Lock()

    def correct(
        self, ids: Sequence[str], claim: Correction, force: bool
    ) -> list[CorrectionOutcome]:
        """In effect when it returns. What training keeps from being learnt is held."""
        editor, entries = self._editor, self._journal.events(ids)
        editor.refresh()
        if not force:
            require_meant(claim, editor.model.manifest.labels if editor.model else [])
        try:
            if editor.model is None and not editor.load_error:
                return self._first_lesson(entries, claim)
            with editor.changing():
                assert editor.model is not None
                return learn(editor.model, editor.path, self._journal, entries, claim, force)
        except NotNowError:
            return self._record(entries, replace(claim, held=UNLEARNT), UNLEARNT)

    def review(self) -> Review:
        with self._reviewing:
            model, entries = self._editor.model, waiting_events(self._journal)
            if model is None:
                return Review(ungrouped(entries), 0)
            key = model.id, [(entry.event_id, entry.correction) for entry in entries]
            if not self._reviewed or self._reviewed[0] != key or self._reviewed[1].pending:
                space = self._facts_of(model).space
                found = group_events(model, space, self._journal, entries, _EMBEDDING_SECONDS)
                self._reviewed = key, Review(*found)
            return self._reviewed[1]

    def drift_warnings(self) -> list[str]:
        if (model := self._editor.model) is None or self._editor.load_error:
            return []
        entries = self._journal.page(Filter(), _DRIFT_ENTRIES)
        return drift.drift_warnings(entries, self._facts_of(model).example_score)

    def _first_lesson(self, entries: Sequence[Entry], claim: Correction) -> list[CorrectionOutcome]:
        shown = [entry.event_id for entry in entries if entry.pictures][: BUDGETS["known"]]
        if not (claim.label and shown):
            return self._record(entries, claim, "There is no model yet.")
        with as_files({id: self._journal.pictures(id) for id in shown}) as files:
            self._editor.teach({claim.label.strip(): dict.fromkeys(files, "The picture")})
        noted = self._record(entries, claim, "The others were enough for a first lesson.")
        return [
            CorrectionOutcome(o.event_id, "learnt") if o.event_id in shown else o for o in noted
        ]

    def _record(
        self, entries: Sequence[Entry], claim: Correction, reason: str
    ) -> list[CorrectionOutcome]:
        self._journal.correct(ids := [entry.event_id for entry in entries], claim)
        return [CorrectionOutcome(id, "held" if claim.held else "noted", reason) for id in ids]

    def _facts_of(self, model: LoadedModel) -> _ModelFacts:
        with self._reading:
            if self._facts is None or self._facts.model != model.id:
                examples = Examples.read(stored := StoredModel(self._editor.path, model.manifest))
                score = drift.example_score(stored, examples)
                self._facts = _ModelFacts(model.id, ExampleSpace.of(stored, examples), score)
            return self._facts
