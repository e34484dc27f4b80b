"""`classes import`, which makes a model agree with a catalogue, and the examples for `adapt`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ...toolkit.common.arrays import Mask
from ...toolkit.common.errors import FewsightError
from ...toolkit.common.parallel import ordered_map, usable_cores
from ...toolkit.common.progress import log
from ...toolkit.common.text import counted, listed, table
from ...toolkit.model.changes import Change
from ...toolkit.model.classes import ClassEntry, new_uid
from ...toolkit.model.examples import UNKNOWN, Examples, file_hash
from ...toolkit.model.history import OutdatedError
from ...toolkit.model.provenance import Provenance
from ...toolkit.model.storage import StoredModel
from ..adaptation.names import checked_fields, folded
from ..adaptation.reading import read_examples
from ..adaptation.transaction import transaction
from .catalogue import Catalogue, Product, article_numbers, read_catalogue


def catalogue_examples(
    path: Path, folder: Path, change: Change
) -> tuple[dict[str, list[Path]], list[ClassEntry]]:
    """Return the pictures and the classes for `adapt`. Those that `folder` has keep their ids."""
    catalogue = read_catalogue(path)
    for product in catalogue.products:
        if not product.pictures:
            raise catalogue.lacks_pictures(product)
    for doubt in catalogue.doubts():
        log.warning("%s", doubt)
    classes = []
    for product, same in zip(catalogue.products, _classes_in(folder, catalogue), strict=True):
        entry = same or ClassEntry(id=0, uid=new_uid(change, product.name), name=product.name)
        classes.append(_with_name_and_fields(entry, product))
    return {product.name: product.pictures for product in catalogue.products}, classes


@dataclass(frozen=True)
class ImportPlan:
    """What an import would do. Nothing is changed before `apply`."""

    model: StoredModel
    catalogue: Catalogue
    rows: list[int | None]  # for each product, the class that it is
    picture_labels: list[list[int | None]]  # for each product, in the model so far
    held: Examples  # the model's examples
    is_dropped: Mask  # for each of those, whether the import removes it
    new: Examples  # not yet embedded; a label is a product's place in the catalogue
    unreadable: list[str]

    @classmethod
    def of(cls, folder: Path, path: Path) -> ImportPlan:
        model = StoredModel.open(folder)
        catalogue = read_catalogue(path)
        products = catalogue.products
        held = Examples.read(model)
        wanted, unreadable = _catalogue_pictures(products, model, held)
        labels = dict(zip(held.pictures, held.labels.tolist(), strict=True))
        present = [labels.get(picture) for picture in wanted.pictures]
        picture_labels: list[list[int | None]] = [[] for _ in products]
        for place, label in zip(wanted.labels, present, strict=True):
            picture_labels[place].append(label)
        rows = _match_classes(products, model.manifest.classes, picture_labels)
        pairs = zip(wanted.labels, present, strict=True)
        new = wanted.keeping(np.array([at is None or at != rows[n] for n, at in pairs], bool))
        pictured = [row for row, product in zip(rows, products, strict=True) if product.pictures]
        is_unlisted = _is_in(held.labels.tolist(), pictured)
        is_unlisted &= ~_is_in(held.pictures, wanted.pictures)
        is_moved = _is_in(held.pictures, new.pictures)
        is_dropped = is_moved | (is_unlisted & _is_from_files(model, held))
        left = set(held.labels[~is_dropped].tolist())
        for product, row, own in zip(products, rows, picture_labels, strict=True):
            if not own and (product.pictures or row not in left):
                raise catalogue.lacks_pictures(product)
        return cls(model, catalogue, rows, picture_labels, held, is_dropped, new, unreadable)

    @cached_property
    def removed(self) -> list[int]:
        return sorted(set(range(len(self.model.manifest.classes))) - set(self.rows))

    @cached_property
    def changes(self) -> list[tuple[str, str, str]]:
        """For each class that differs: what is done, the class's name, and the details."""
        classes = self.model.manifest.classes
        gained = Counter(self.new.labels.tolist())
        lost = Counter(self.held.labels[self.is_dropped].tolist())
        changes = []
        for place, (product, row) in enumerate(self._pairs()):
            if row is None:
                fields = (f"{key}={value}" for key, value in product.fields.items() if value)
                details = [counted(gained[place], "picture"), *fields]
                changes.append(("add", product.name, "; ".join(details)))
                continue
            details = list(_differences(classes[row], _with_name_and_fields(classes[row], product)))
            counts = {"more": gained[place], "fewer": lost[row]}
            details += [f"{counted(n, 'picture')} {way}" for way, n in counts.items() if n]
            if details:
                changes.append(("change", product.name, "; ".join(details)))
        changes += [("remove", classes[row].name, f"id {classes[row].id}") for row in self.removed]
        return sorted(changes)

    @cached_property
    def doubts(self) -> list[str]:
        """What may be a mistake, such as the removals that a file which is cut short causes."""
        doubts = list(self.catalogue.doubts())
        if gone := [repr(self.model.manifest.labels[row]) for row in self.removed]:
            doubts.append(
                f"The catalogue lacks {len(gone)} of {len(self.model.manifest.classes)} classes, "
                f"which an import removes with their lessons: {listed(gone)}. If the file is cut "
                "short, `fewsight rollback` undoes the import."
            )
        for product, row in self._pairs():
            before = {} if row is None else self.model.manifest.classes[row].data
            for key, value in sorted(article_numbers(before) - product.article_numbers):
                if (key, value.lstrip("0")) in product.article_numbers:
                    doubts.append(f"The {key} {value!r} of {product.name!r} has lost its zeros.")
        for (product, row), labels in zip(self._pairs(), self.picture_labels, strict=True):
            if row is None or row in labels or not product.pictures:
                continue
            if folded(name := self.model.manifest.classes[row].name) != folded(product.name):
                doubts.append(
                    f"{product.name!r} has only its article number in common with {name!r}, and "
                    "takes over its id and lessons. If it is another thing, remove that first."
                )
        return doubts

    @property
    def summary(self) -> str:
        counts = Counter(verb for verb, *_ in self.changes)
        return f"{counts['add']} added, {counts['change']} changed, {counts['remove']} removed"

    def __str__(self) -> str:
        return table(self.changes) if self.changes else "The model agrees with the catalogue."

    def apply(self) -> str:
        """Store the changes as one version, and return the model's id."""
        change = Change(action="import", summary=f"Imported a catalogue: {self.summary}.")
        with transaction(self.model.folder, change) as edit:
            if edit.model.manifest != self.model.manifest:
                raise OutdatedError("The model was changed meanwhile, and stays so. Import again.")
            # A new class may take a renamed one's old name, so the renaming comes first.
            for product, row in self._pairs():
                if row is not None:
                    edit.classes[row] = _with_name_and_fields(edit.classes[row], product)
            labels = [edit.row_to_teach(p.name) if r is None else r for p, r in self._pairs()]
            for product, label in zip(self.catalogue.products, labels, strict=True):
                edit.classes[label] = _with_name_and_fields(edit.classes[label], product)
            edit.note(self.summary)
            if (is_gone := self.is_dropped | np.isin(self.held.labels, self.removed)).any():
                edit.remove_examples(is_gone)
            if len(self.new.labels):
                new = replace(self.new, labels=np.array(labels)[self.new.labels])
                edit.extend(edit.embedded(new))
        return edit.model.manifest.id

    def _pairs(self) -> Iterator[tuple[Product, int | None]]:
        return zip(self.catalogue.products, self.rows, strict=True)


def _with_name_and_fields(entry: ClassEntry, product: Product) -> ClassEntry:
    """Give a class a product's name and fields. A key keeps the letter case that it has."""
    keys = {key.lower(): key for key in entry.data}
    fields = {keys.get(key.lower(), key): value for key, value in product.fields.items()}
    return entry.renamed(product.name).with_fields(checked_fields(entry.data, fields))


def _differences(old: ClassEntry, new: ClassEntry) -> Iterator[str]:
    if old.name != new.name:
        yield f"was called {old.name}"
    for key in sorted(old.data | new.data):
        if old.data.get(key) != new.data.get(key):
            yield f"{key} {old.data.get(key, '(none)')} -> {new.data.get(key, '(none)')}"


def _match_classes(
    products: Sequence[Product],
    classes: Sequence[ClassEntry],
    picture_labels: Sequence[Sequence[int | None]],
) -> list[int | None]:
    """Return each product's class: the one that agrees most in name, article number and pictures.

    `picture_labels` has for each product the labels that its pictures have in the model.
    """
    holders: dict[Hashable, list[int]] = defaultdict(list)
    for row, entry in enumerate(classes):
        for clue in (folded(entry.name), *article_numbers(entry.data)):
            holders[clue].append(row)
    candidates = []
    for place, product in enumerate(products):
        votes = Counter(holders[folded(product.name)])
        numbered = (holders[number] for number in product.article_numbers)
        votes.update({rows[0] for rows in numbered if len(rows) == 1})
        counts = Counter(
            label for label in picture_labels[place] if label is not None and label >= 0
        )
        fewest = {row: min(classes[row].examples, len(picture_labels[place])) for row in counts}
        votes.update(row for row, count in counts.items() if 2 * count > fewest[row])
        candidates += [
            (-count, classes[row].name != product.name, -counts[row], place, row)
            for row, count in votes.items()
        ]
    places: dict[int, int] = {}  # by class
    rows: list[int | None] = [None] * len(products)
    for *_, place, row in sorted(candidates):
        if rows[place] is None and places.setdefault(row, place) == place:
            rows[place] = row
    return rows


def _classes_in(folder: Path, catalogue: Catalogue) -> list[ClassEntry | None]:
    """Return for each product its class in the model that `adapt` replaces, if there is one."""
    with suppress(FewsightError):
        model = StoredModel.open(folder)
        held = Examples.read(model)
        labels = dict(zip(held.file_hashes, held.labels.tolist(), strict=True))
        picture_labels = [
            [labels.get(file_hash(path)) for path in p.pictures] for p in catalogue.products
        ]
        classes = model.manifest.classes
        rows = _match_classes(catalogue.products, classes, picture_labels)
        return [None if row is None else classes[row] for row in rows]
    return [None] * len(catalogue.products)


def _catalogue_pictures(
    products: Sequence[Product], model: StoredModel, held: Examples
) -> tuple[Examples, list[str]]:
    """Return the catalogue's pictures, labelled by product, and the files that are unreadable.

    Only the files that the model has not been taught are decoded.
    """
    files = [(place, path) for place, product in enumerate(products) for path in product.pictures]
    hashes = ordered_map(file_hash, [path for _, path in files], usable_cores())
    owners: dict[str | None, tuple[int, Path]] = {}
    for name, (place, path) in zip(hashes, files, strict=True):
        first_place, first = owners.setdefault(name, (place, path))
        if first_place != place:
            pair = f"{products[first_place].name!r} and {products[place].name!r}"
            raise FewsightError(f"{pair} have the same picture: {first} and {path}. Remove one.")
    taught = set(held.file_hashes)
    unread = [(UNKNOWN, path) for name, (_, path) in owners.items() if name not in taught]
    manifest = model.manifest
    read, _, unreadable = read_examples([], [*unread], manifest.preprocessing, manifest.detail)
    known = held.keeping(_is_in(held.file_hashes, list(owners)))
    read = read.keeping(~_is_in(read.pictures, known.pictures))
    both = replace(known, embeddings=known.embeddings[:, :0]).plus(read)
    labels = np.array([owners[name][0] for name in both.file_hashes], np.int64)
    return replace(both, labels=labels), unreadable


def _is_from_files(model: StoredModel, held: Examples) -> Mask:
    """Mark the examples that came from files and are no lessons. A catalogue may remove these."""
    provenance = Provenance.read(model)
    is_lesson = provenance.is_own(held) | _is_in(held.identities(), provenance.pooled)
    return ~is_lesson & ~_is_in(held.file_hashes, [None])


def _is_in(items: Sequence[Hashable], wanted: Sequence[Hashable]) -> Mask:
    among = set(wanted)
    return np.array([item in among for item in items], bool)
