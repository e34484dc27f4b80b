"""Adding and removing classes without training: what `head` or `full` learnt stays fixed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ....toolkit.common.arrays import Floats, Integers
from ....toolkit.model.examples import Examples
from ....toolkit.model.head import Head, class_means, project, unit
from ....toolkit.model.manifest import Centre
from ....toolkit.model.starting_point import StartingPoint
from ..calibration.cross_fitting import HeldOut, cross_fit_frozen
from ..draft import ModelDraft
from .settings import FitSettings


def refitted(draft: ModelDraft, start: StartingPoint | None, centre: Centre | None) -> ModelDraft:
    """Fit an instant head again from all stored examples."""
    taught = draft.taught()
    settings = FitSettings(start).emphasised(centre, taught.embeddings, taught.labels)
    return draft.with_held_out(
        *cross_fit_frozen(settings.first_head, taught.embeddings, taught.labels)
    )


def with_examples(
    draft: ModelDraft, name: str, new: Examples, start: StartingPoint | None
) -> ModelDraft:
    """A new prototype is a mean in the learnt space; an old one moves as its mean does."""
    old, before = draft.head.unbiased(), draft.taught()
    is_new = name not in draft.names
    names = draft.names + [name] * is_new
    label = names.index(name)
    examples = draft.examples.plus(replace(new, labels=np.full(len(new.labels), label)))
    grown = replace(draft, names=names, examples=examples)
    taught = grown.taught()
    points = project(taught.embeddings, old.projection)
    means = class_means(points, taught.labels)

    earlier = points[: len(before.labels)][before.labels == label]
    head_for = _moving(old, means, label, None if is_new else earlier.mean(axis=0), start)
    head, count = head_for(means[label]), int((taught.labels == label).sum())
    held_out = _carried_over(old, head, taught, len(before.labels))
    if is_new:
        _let_compete(held_out, head, taught, label)
    for row in range(len(before.labels), len(taught.labels)) if count > 1 else ():
        scores = head_for((count * means[label] - points[row]) / (count - 1)).score(
            taught.embeddings[row, None]
        )
        held_out.as_known[row], held_out.predicted[row] = scores.unknown_score[0], scores.nearest[0]
    return grown.with_held_out(replace(head, b=draft.head.b), held_out)


def without_example(draft: ModelDraft, row: int, start: StartingPoint | None) -> ModelDraft:
    old, before, examples = draft.head.unbiased(), draft.taught(), draft.examples
    label = int(examples.labels[row])
    shrunk = replace(draft, examples=examples.keeping(np.arange(len(examples.labels)) != row))
    taught = shrunk.taught()
    earlier, means = (
        class_means(project(rows.embeddings, old.projection), rows.labels)
        for rows in (before, taught)
    )
    head = _moving(old, means, label, earlier[label], start)(means[label])
    held_out = _carried_over(old, head, taught, len(taught.labels))
    return shrunk.with_held_out(replace(head, b=draft.head.b), held_out)


def without_class(draft: ModelDraft, name: str) -> ModelDraft:
    label, old = draft.names.index(name), draft.head.unbiased()
    kept = draft.examples.keeping(draft.examples.labels != label)
    head = _with_prototypes(old, np.delete(old.prototypes, label, axis=0))
    was_taught = kept.keeping(kept.labels >= 0)
    shrunk = replace(
        draft,
        names=[other for other in draft.names if other != name],
        examples=replace(kept, labels=kept.labels - (kept.labels > label)),
    )
    taught, was_drawn = shrunk.taught(), was_taught.predicted == label
    change = _as_impostors(head, taught.embeddings, taught.labels) - _as_impostors(
        old, taught.embeddings, was_taught.labels
    )
    held_out = HeldOut(
        as_known=np.where(was_drawn, np.float32("nan"), taught.as_known),
        as_unknown=taught.as_unknown + change,
        predicted=np.where(was_drawn, -1, taught.predicted - (taught.predicted > label)),
    )
    return shrunk.with_held_out(replace(head, b=draft.head.b), held_out)


def _moving(
    old: Head, means: Floats, label: int, earlier: Floats | None, start: StartingPoint | None
) -> Callable[[Floats], Head]:
    """From a mean of the class `label` to a head. `earlier` is its mean in `old`, if any."""

    def prototype(mean: Floats) -> Floats:
        moved = means.copy()
        moved[label] = mean
        normalised: Floats = (start.normalised(moved) if start else unit(moved))[label]
        return normalised

    learnt_shift = 0 if earlier is None else old.prototypes[label] - prototype(earlier)

    def head_for(mean: Floats) -> Head:
        row = prototype(mean) + learnt_shift
        row = row if old.projection is None else unit(row)
        rows = [old.prototypes[:label], row[None], old.prototypes[label + 1 :]]
        return _with_prototypes(old, np.concatenate(rows))

    return head_for


def _with_prototypes(head: Head, prototypes: Floats) -> Head:
    offsets = np.zeros(len(prototypes), np.float32)
    return replace(head, prototypes=prototypes.astype(np.float32), offsets=offsets)


def _as_impostors(head: Head, embeddings: Floats, labels: Integers) -> Floats:
    """Each example's unknown score with its own class masked; NaN if there is no other."""
    scores = head.score(embeddings)
    others = np.where(labels[:, None] == np.arange(len(head.prototypes)), -np.inf, scores.classes)
    pooled = (np.maximum if head.pool == "max" else np.logaddexp).reduce(others, axis=1)
    return np.where(np.isfinite(pooled), scores.unknown - pooled, np.nan).astype(np.float32)


def _carried_over(old: Head, new: Head, taught: Examples, earlier: int) -> HeldOut:
    """Cross-fitted scores cannot be had again without training, so they move by the change."""
    as_unknown = _as_impostors(new, taught.embeddings, taught.labels)
    lead = taught.as_unknown[:earlier] - _as_impostors(
        old, taught.embeddings[:earlier], taught.labels[:earlier]
    )
    as_unknown[:earlier] += np.nan_to_num(lead)
    return HeldOut(taught.as_known.copy(), as_unknown, taught.predicted.copy())


def _let_compete(held_out: HeldOut, head: Head, taught: Examples, label: int) -> None:
    scores = head.score(taught.embeddings)
    by_new_class = scores.unknown - scores.classes[:, label]
    is_drawn = by_new_class < held_out.as_known
    held_out.as_known[is_drawn], held_out.predicted[is_drawn] = by_new_class[is_drawn], label
