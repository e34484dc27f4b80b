"""Changing the classes of a prototype head without training: what was learnt stays fixed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ....toolkit.common.arrays import Floats, Integers
from ....toolkit.model.head import PrototypeHead, class_means, unit
from ....toolkit.model.manifest import Centre
from ....toolkit.model.starting_point import StartingPoint
from ..calibration.cross_fitting import HeldOut, cross_fit_frozen
from ..draft import ModelDraft
from .prototype_settings import PrototypeSettings


def refitted(draft: ModelDraft, start: StartingPoint | None, centre: Centre | None) -> ModelDraft:
    """Fit an instant head again from all stored examples."""
    taught = draft.taught()
    settings = PrototypeSettings(start).emphasised(centre, taught.embeddings, taught.labels)
    return draft.with_held_out(
        *cross_fit_frozen(settings.first_head, taught.embeddings, taught.labels)
    )


def carried_over(before: ModelDraft, after: ModelDraft, start: StartingPoint | None) -> ModelDraft:
    """Fit the trained head of `before` to the examples of `after`.

    A new prototype is a mean in the learnt space, and an old one moves as its mean does. Scores
    cannot be cross-fitted again without training, so they move by what the change does to them.
    """
    trained = before.head
    assert isinstance(trained, PrototypeHead)
    old, earlier, taught = trained.unbiased(), before.taught(), after.taught()
    old_labels = {name: label for label, name in enumerate(before.names)}
    was = np.array([old_labels.get(name, -1) for name in after.names])
    points, old_means = (
        old.project(taught.embeddings),
        class_means(old.project(earlier.embeddings), earlier.labels),
    )
    means, counts = class_means(points, taught.labels), np.bincount(taught.labels)
    is_same = (was >= 0) & np.isclose(means, old_means[was], atol=1e-6).all(axis=1)

    def normalised(rows: Floats) -> Floats:
        return start.normalised(rows) if start else unit(rows)

    learnt = np.where(was[:, None] >= 0, (old.prototypes - normalised(old_means))[was], 0)

    def head_for(rows: Floats) -> PrototypeHead:
        moved = normalised(rows) + learnt
        moved = moved if old.projection is None else unit(moved)
        prototypes = np.where(is_same[:, None], old.prototypes[was], moved).astype(np.float32)
        return replace(old, prototypes=prototypes, offsets=np.zeros(len(rows), np.float32))

    head = head_for(means)
    places = {picture: row for row, picture in enumerate(earlier.pictures)}
    rows = np.array([places.get(picture, -1) for picture in taught.pictures])
    is_old = (rows >= 0) & (earlier.labels[rows] == was[taught.labels])
    leads = earlier.as_unknown - _as_impostors(old, earlier.embeddings, earlier.labels)
    renumbered = np.full(len(before.names) + 1, -1)
    renumbered[was[was >= 0]] = np.flatnonzero(was >= 0)
    predicted = np.where(is_old, renumbered[earlier.predicted[rows]], -1)
    held_out = HeldOut(
        as_known=np.where(predicted >= 0, earlier.as_known[rows], np.float32("nan")),
        as_unknown=_as_impostors(head, taught.embeddings, taught.labels)
        + is_old * np.nan_to_num(leads[rows]),
        predicted=predicted,
    )
    for label in np.flatnonzero(was < 0):
        _let_compete(held_out, head, taught.embeddings, int(label))
    for row in np.flatnonzero(~is_old & (counts[taught.labels] > 1)):
        label, without = taught.labels[row], means.copy()
        without[label] = (counts[label] * means[label] - points[row]) / (counts[label] - 1)
        scores = head_for(without).score(taught.embeddings[row, None])
        held_out.as_known[row], held_out.predicted[row] = scores.unknown_score[0], scores.nearest[0]
    return after.with_held_out(replace(head, b=trained.b), held_out)


def _as_impostors(head: PrototypeHead, embeddings: Floats, labels: Integers) -> Floats:
    """Each example's unknown score with its own class masked; NaN if there is no other."""
    scores = head.score(embeddings)
    others = np.where(labels[:, None] == np.arange(len(head.prototypes)), -np.inf, scores.classes)
    pooled = (np.maximum if head.pool == "max" else np.logaddexp).reduce(others, axis=1)
    return np.where(np.isfinite(pooled), scores.unknown - pooled, np.nan).astype(np.float32)


def _let_compete(held_out: HeldOut, head: PrototypeHead, embeddings: Floats, label: int) -> None:
    scores = head.score(embeddings)
    by_new_class = scores.unknown - scores.classes[:, label]
    is_drawn = by_new_class < held_out.as_known
    held_out.as_known[is_drawn], held_out.predicted[is_drawn] = by_new_class[is_drawn], label
