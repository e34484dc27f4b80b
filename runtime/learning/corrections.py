"""Learning from "that event was really X": the one way in which an event becomes an example."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from ...export.precision.reference_probes import ReferenceProbes
from ...toolkit.common.arrays import Floats, Mask
from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.common.text import counted
from ...toolkit.common.validation import StrPath
from ...toolkit.data.pictures import read_picture
from ...toolkit.model.changes import Change
from ...toolkit.model.classes import ClassEntry, current_name, new_uid
from ...toolkit.model.examples import EMPTY, UNKNOWN, Examples, compressed
from ...toolkit.model.history import OutdatedError
from ...toolkit.model.storage import StoredModel
from ..adaptation.names import require_meant
from ..adaptation.reading import EventExample, checked_name
from ..adaptation.settings import CORRECTION_BUDGETS
from ..adaptation.transaction import Transaction, correction_budget, transaction
from ..inference.loaded_model import LoadedModel
from ..journal.corrections import ModelReference
from ..journal.entries import Correction, Entry, Filter, Truth
from ..journal.store import Journal, NoSuchEventError
from .embeddings import best_picture, embed_events, encoder_key
from .likeness import ExampleSpace

_OTHER_LABELS = {"unknown": UNKNOWN, "empty": EMPTY}
Outcome = Literal["learnt", "noted", "held", "skipped"]
_NO_PICTURE = "The journal has no picture of it."


@dataclass(frozen=True)
class CorrectionOutcome:
    """What became of the correction of one event.

    "learnt": its picture is now an example. "noted": it had nothing to teach. "held": it waits in
    the review, since it contradicts the examples. "skipped": another correction of it stays.
    """

    event_id: str
    outcome: Outcome
    reason: str | None = None  # for one that was learnt, only what the caller may not expect


def correct(
    model: StrPath,
    journal: StrPath,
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
        force: Learn what contradicts the examples, and take a doubtful new name as it is spelt.

    Returns:
        What became of each event.

    Raises:
        FewsightError: If an id is not in the journal, or the label is probably a slip.

    Example:
        correct("shop", "till", result.event_id, "pear")
    """
    claim = claim_of(status, label)
    with closing(Journal(Path(journal))) as opened:
        request = CorrectionRequest(opened, [ids] if isinstance(ids, str) else ids, claim, force)
        loaded = LoadedModel.of(StoredModel.open(model), "auto", "auto")
        request.embed(loaded)
        with transaction(model, Change(action="correct")) as edit:
            request.learn(edit)
        request.settle()
    return request.outcomes


def claim_of(status: Truth, label: str | None) -> Correction:
    if status not in get_args(Truth) or (status == "known") != (label is not None):
        raise UsageError('Give the label of a class, or else the status "unknown" or "empty".')
    return Correction(status, None if label is None else checked_name(label))


class CorrectionRequest:
    """One claim about some events. `learn`, `begin_model` or `hold` deals with it.

    `seen` lists the corrections that the caller knows these events to have. An event with another
    one is skipped. By default that is none, unless all of the events have the same one.
    """

    def __init__(
        self,
        journal: Journal,
        ids: Sequence[str],
        claim: Correction,
        force: bool = False,
        seen: Sequence[Correction] | None = None,
    ) -> None:
        self.claim = claim
        self._journal = journal
        self._force = force
        self._ids = [entry.event_id for entry in journal.events(ids)]
        self._seen = seen
        self._remark: str | None = None  # for every event that is learnt
        self._model: LoadedModel | None = None  # that embedded them
        self._embeddings: dict[str, Floats] = {}
        self._outcomes: dict[str, CorrectionOutcome] = {}

    @property
    def outcomes(self) -> list[CorrectionOutcome]:
        return [self._outcomes[id] for id in self._ids]

    def embed(self, model: LoadedModel) -> None:
        """Embed the events' pictures. It may take long, so call it before taking the lock."""
        self._model = model
        self._embeddings, _ = embed_events(model, self._journal, self._ids)

    def learn(self, edit: Transaction) -> None:
        """Change the examples and tell the journal, as the last step of `edit`."""
        model = self._model
        if model is None or encoder_key(model.manifest) != encoder_key(edit.model.manifest):
            raise OutdatedError("The model in use is not yet the stored one. Try again shortly.")
        name = self._follow_renames(edit.classes)
        label = edit.row_to_teach(name) if name else _OTHER_LABELS[self.claim.status]
        entries = self._entries_to_correct()
        examples = edit.draft.examples
        others = examples.keeping(~self._overruled(edit, entries, label))
        if name and not self._force:
            require_meant(name, [edit.names[row] for row in np.unique(others.labels) if row >= 0])
        self._decide_outcomes(model, edit, others, entries, label)
        accepted = [e for e in entries if self._outcomes[e.event_id].outcome != "held"]
        learnt = self._learnt_examples()
        overruled = self._overruled(edit, accepted, label)
        edit.remove_examples(overruled)
        if learnt:
            edit.add({label: learnt})
            edit.keep_within_budget(label)
        if not len(edit.draft.taught().labels):
            raise FewsightError(
                "The model has no other examples than these. Delete its class instead."
            )
        news = [entry for entry in accepted if entry.correction != self.claim]
        if not edit.is_changed and any(self._journal.is_in_model(entry.event_id) for entry in news):
            edit.note(f"corrected {counted(len(news), 'event')} to {edit.name_of(label)}")
        is_class = label >= 0 and label in edit.draft.examples.labels
        change = edit.change.id if edit.is_changed else None
        uid = edit.classes[label].uid if is_class else None
        self._record(entries, ModelReference(edit.model.folder, change, uid))
        for row in np.flatnonzero(overruled):
            if (origin := examples.origins[row]) and origin not in self._ids:
                self._return_to_review(origin, edit, int(examples.labels[row]))

    def settle(self) -> None:
        """Read the journal once, so that it notices the commit before the model can be moved."""
        self._journal.page(Filter(), 1)

    def begin_model(self, folder: Path, change: Change) -> list[EventExample]:
        """Return the examples for the first lesson of a model, which `change` will store."""
        entries = self._entries_to_correct()
        name = self.claim.label
        if name and not self._force:
            require_meant(name, [])
        shown = [entry.event_id for entry in entries if entry.pictures and name]
        chosen = [
            id for id in shown[: CORRECTION_BUDGETS["known"]] if best_picture(self._journal, id)
        ]
        reason = (
            "The others were enough for a first lesson." if chosen else "There is no model yet."
        )
        for id in (entry.event_id for entry in entries):
            self._set_outcome(id, "noted", reason)
        for id in chosen:
            self._set_outcome(id, "learnt", None)
        reference = (
            ModelReference(folder, change.id, new_uid(change, name)) if name and chosen else None
        )
        self._record(entries, reference)
        return self._learnt_examples()

    def hold(self, model: StoredModel) -> None:
        """Keep the claim in the review, since the model cannot be changed just now."""
        classes = model.manifest.classes
        if (name := self._follow_renames(classes)) and not self._force:
            require_meant(name, model.manifest.labels)
        entries = self._entries_to_correct()
        for entry in entries:
            self._set_outcome(entry.event_id, "held", "The model could not be changed at the time.")
        uid = next((entry.uid for entry in classes if entry.name == name), None)
        self._record(entries, ModelReference(model.folder, None, uid))

    def _follow_renames(self, classes: Sequence[ClassEntry]) -> str | None:
        """Return the claim's label as it is now, since a suggestion may be from before a rename."""
        if (said := self.claim.label) and (name := current_name(classes, said)) != said:
            self.claim = replace(self.claim, label=name)
            self._remark = f"{said!r} is now called {name!r}."
        return self.claim.label

    def _entries_to_correct(self) -> list[Entry]:
        """Read the events as they are now, and skip those that someone else has corrected."""
        entries = self._journal.events(self._ids)
        standing = {e.event_id: replace(e.correction, held=None) for e in entries if e.correction}
        seen = {replace(said, held=None) for said in self._seen or ()}
        if self._seen is None and len(standing) == len(entries) and len({*standing.values()}) == 1:
            seen = {*standing.values()}
        for id, said in standing.items():
            if said != self.claim and said not in seen:
                self._set_outcome(
                    id, "skipped", f"It has been corrected to {_named(said)}, and stays so."
                )
        return [entry for entry in entries if entry.event_id not in self._outcomes]

    def _overruled(self, edit: Transaction, entries: Sequence[Entry], label: int) -> Mask:
        """Mark other labels' examples from these events or, if forced, from similar ones."""
        examples = edit.draft.examples
        ids = {entry.event_id for entry in entries}
        is_meant = np.array([origin in ids for origin in examples.origins], bool)
        if self._force:
            space = ExampleSpace.of(edit.names, examples)
            spared = {None, *self._ids} - ids  # what the user taught, and the skipped events
            is_open = np.array([origin not in spared for origin in examples.origins], bool)
            for id in ids & self._embeddings.keys():
                is_meant |= space.close_to(self._embeddings[id]) & is_open
        overruled: Mask = is_meant & (examples.labels != label)
        return overruled

    def _decide_outcomes(
        self,
        model: LoadedModel,
        edit: Transaction,
        examples: Examples,
        entries: Sequence[Entry],
        label: int,
    ) -> None:
        """Decide for each event whether it is learnt, held or only noted, beside `examples`."""
        space = ExampleSpace.of(edit.names, examples)
        offered = {}
        rejected = []
        for entry in entries:
            embedding = self._embeddings.get(id := entry.event_id)
            if id in examples.origins:
                self._set_outcome(id, "noted", "It is an example already.")
            elif embedding is None:
                self._set_outcome(id, "noted", _NO_PICTURE)
            elif (
                not entry.message.get("defects")
                and _is_sure_of(entry.message, self.claim)
                and _is_sure_of(model.answer(embedding[None]).to_dict(), self.claim)
            ):
                self._set_outcome(id, "noted", "That was the answer already.")
            elif not self._force and (reason := space.contradiction(embedding, label)):
                self._set_outcome(id, "held", reason)
            else:
                self._set_outcome(id, "noted", "The examples already show how it looks.")
                if label >= 0 and entry.message.get("defects"):
                    rejected.append(id)
                else:
                    offered[id] = embedding
        # What a part was rejected for hardly shows in its embedding, so each new one is learnt.
        for id in self._with_new_pictures(rejected, model, examples)[: CORRECTION_BUDGETS["known"]]:
            self._set_outcome(id, "learnt", self._remark or "It now counts as a good part.")
        noise = 2 * model.engine.largest_distance(ReferenceProbes.of(edit.model))
        for id in space.worth_adding(offered, label, correction_budget(label), noise):
            self._set_outcome(id, "learnt", self._remark)
        for id, earlier in ((entry.event_id, entry.correction) for entry in entries):
            is_learnt = self._outcomes[id].outcome == "learnt"
            if is_learnt and earlier and not earlier.held and earlier != self.claim:
                self._set_outcome(id, "learnt", f"It replaces the correction to {_named(earlier)}.")

    def _with_new_pictures(
        self, ids: Sequence[str], model: LoadedModel, examples: Examples
    ) -> list[str]:
        """Return the events whose picture is neither an example nor that of an earlier one."""
        firsts: dict[bytes, str | None] = dict.fromkeys(examples.pictures)
        for id in ids:
            if jpeg := best_picture(self._journal, id):
                resized = model.manifest.preprocessing.resize(read_picture(jpeg))
                firsts.setdefault(compressed(resized), id)
        return [id for id in firsts.values() if id]

    def _return_to_review(self, event_id: str, edit: Transaction, label: int) -> None:
        """Hold the correction of an event whose example a forced one has overruled."""
        with suppress(NoSuchEventError):  # It may be of another journal.
            if said := self._journal.event(event_id).correction:
                uid = edit.classes[label].uid if label >= 0 else None
                held = replace(said, held=f"A picture just like it is now {_named(self.claim)}.")
                self._journal.correct(
                    [event_id], held, ModelReference(edit.model.folder, edit.change.id, uid)
                )

    def _set_outcome(self, id: str, outcome: Outcome, reason: str | None) -> None:
        self._outcomes[id] = CorrectionOutcome(id, outcome, reason)

    def _learnt_examples(self) -> list[EventExample]:
        examples = []
        for id in [outcome.event_id for outcome in self.outcomes if outcome.outcome == "learnt"]:
            if jpeg := best_picture(self._journal, id):
                examples.append(EventExample(id, jpeg))
            else:
                self._set_outcome(id, "noted", _NO_PICTURE)
        return examples

    def _record(self, entries: Sequence[Entry], reference: ModelReference | None) -> None:
        """Tell the journal. A mere repetition is left out, or it would outlast an undo."""
        held = {o.event_id: o.reason for o in self.outcomes if o.outcome == "held" and o.reason}
        ids = [
            entry.event_id
            for entry in entries
            if entry.correction != self.claim or self._outcomes[entry.event_id].outcome == "learnt"
        ]
        self._journal.correct(ids, self.claim, reference, held)


def _named(said: Correction) -> str:
    return repr(said.label) if said.label else said.status


def _is_sure_of(message: Mapping[str, object], claim: Correction) -> bool:
    is_sure = claim.label is None or message.get("shortlist") in ([], [claim.label])
    return is_sure and (message["status"], message.get("label")) == (claim.status, claim.label)
