"""Where another model's lessons belong in a leading model, whose classes and removals hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...toolkit.common.arrays import Integers, Mask
from ...toolkit.common.text import counted
from ...toolkit.model.classes import ClassEntry
from ...toolkit.model.examples import Examples
from ..adaptation.inspection.learning import MIN_PARTS, reference_rows
from ..adaptation.transaction import Transaction
from .lessons import Lessons


@dataclass(frozen=True)
class MatchedLessons:
    """Says where each lesson belongs. Every field has a row for each lesson."""

    examples: Examples  # at the leading model's size and with its labels; not yet embedded
    places: Integers  # among the leading model's examples, or -1 for a picture that it lacks
    is_disputed: Mask  # The leading model has the picture under another label.
    faults: list[str | None]  # why the leading model has no class for it

    @property
    def has_class(self) -> Mask:
        return np.array([fault is None for fault in self.faults], bool)


def match_lessons(
    edit: Transaction, lessons: Lessons, id_sources: Sequence[ClassEntry]
) -> MatchedLessons:
    """Give each lesson its class in `edit`, which gains the classes that are new.

    A new class keeps the id that it has in `id_sources`, if that is free. Those are the classes of
    the model that `edit` replaces.
    """
    taught = [label for label in np.unique(lessons.examples.labels).tolist() if label >= 0]
    rows = {label: _row_for(edit, lessons, label, id_sources) for label in taught}
    held = edit.draft.examples
    known: dict[str | bytes, int] = {name: place for place, name in enumerate(held.identities())}
    known |= {picture: place for place, picture in enumerate(held.pictures)}
    examples = lessons.sized_for(edit.model.manifest.preprocessing)
    labels = examples.labels.copy()
    places = np.full(len(labels), -1)
    faults: list[str | None] = [None] * len(labels)
    for row, identity in enumerate(lessons.examples.identities()):
        if isinstance(label := rows.get(labels[row], labels[row]), str):
            faults[row] = label
        else:
            labels[row] = label
            places[row] = known.get(examples.pictures[row], known.get(identity, -1))
    is_disputed = (places >= 0) & (held.labels[places] != labels)
    return MatchedLessons(replace(examples, labels=labels), places, is_disputed, faults)


def describe_faults(lessons: Lessons, faults: Sequence[str | None]) -> list[str]:
    """Return a text such as "2 lessons of 'plum'. Why." for each class and fault."""
    labels = lessons.examples.labels.tolist()
    counts = Counter(pair for pair in zip(labels, faults, strict=True) if pair[1])
    names = [repr(entry.name) for entry in lessons.classes]
    return [
        f"{counted(count, 'lesson')} of {names[label] if label >= 0 else 'no class'}. {fault}"
        for (label, fault), count in counts.items()
    ]


def _row_for(
    edit: Transaction, lessons: Lessons, label: int, id_sources: Sequence[ClassEntry]
) -> int | str:
    """Return the row in `edit` of one of the lessons' classes, or else why it has none."""
    entry = lessons.classes[label]
    removed = edit.model.manifest.removed_classes
    classes = [*edit.classes, *removed]
    row = _find_class(classes, entry, lessons.classes)
    if row is None:
        references = reference_rows(lessons.examples, label)
        if edit.model.manifest.inspection and len(references) < MIN_PARTS:
            return f"A class needs {MIN_PARTS} good parts to be inspected."
        own_id = next((other.id for other in id_sources if other.uids & entry.uids), None)
        if own_id is None or any(other.id == own_id for other in classes):
            own_id = max([edit.free_class_id(), *(other.id + 1 for other in id_sources)])
        edit.classes.append(entry.model_copy(update={"id": own_id}))
        return len(edit.classes) - 1
    if row >= len(edit.classes):
        # A class that is listed again has a new identity. One renamed to that name is another.
        as_added = {other.name: n for n, other in enumerate(edit.classes) if not other.former_names}
        if (row := as_added.get(classes[row].name)) is None:
            return "That class has been removed."
    same = edit.classes[row]
    if not entry.uids & same.uids:
        for other in lessons.classes:
            if other.uids & same.uids and same.name in other.former_names:
                return f"The device has renamed the class {same.name!r} to {other.name!r}."
        edit.classes[row] = same.merged_with(entry)
    if lessons.is_whole:
        edit.classes[row] = edit.classes[row].with_fields_from(entry)
    return row


def _find_class(
    classes: Sequence[ClassEntry], wanted: ClassEntry, beside: Sequence[ClassEntry]
) -> int | None:
    """Find a class by its identity, or else by its name, or else by one that either once had.

    A former name does not count for a class that the device has `beside` the wanted one.
    """

    def was_namesake(entry: ClassEntry) -> bool:
        shared_a_name = wanted.name in entry.former_names or entry.name in wanted.former_names
        return shared_a_name and not any(entry.uids & other.uids for other in beside)

    tests: tuple[Callable[[ClassEntry], object], ...] = (
        lambda entry: wanted.uid in entry.uids,
        lambda entry: wanted.uids & entry.uids,
        lambda entry: wanted.name == entry.name,
        was_namesake,
    )
    return next((row for test in tests for row, entry in enumerate(classes) if test(entry)), None)
