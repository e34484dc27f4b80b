"""Scoring examples with models that have not seen them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ....toolkit.common.arrays import Floats, Integers, Mask
from ....toolkit.common.progress import track
from ....toolkit.model.head import PrototypeHead

FOLDS, TUNED_FOLDS = 5, 3

# Given which examples to learn from and their labels 0 to N-1: a head, and every example's
# embedding by the encoder that goes with it.
Fit = Callable[[Integers, Integers], tuple[PrototypeHead, Floats]]


@dataclass(frozen=True)
class HeldOut:
    """For each example, NaN or -1 where no fold could tell. Scores are `PrototypeHead.unbiased`."""

    as_known: Floats  # its unknown score with the example left out
    as_unknown: Floats  # its unknown score with its whole class left out
    predicted: Integers  # its nearest class with the example left out


def cross_fit_frozen(
    fit_head: Callable[[Floats, Integers], PrototypeHead], embeddings: Floats, labels: Integers
) -> tuple[PrototypeHead, HeldOut]:
    """The head of all examples, and how each fares without it, for an encoder that stays."""

    def fit(members: Integers, member_labels: Integers) -> tuple[PrototypeHead, Floats]:
        return fit_head(embeddings[members], member_labels), embeddings

    return fit_head(embeddings, labels), cross_fit(fit, labels, FOLDS, is_costly=False)


def cross_fit(fit: Fit, labels: Integers, folds: int, is_costly: bool) -> HeldOut:
    """Fit a fixed number of times, so that the work grows no faster than the examples."""
    as_known, as_unknown = np.full((2, len(labels)), np.nan, np.float32)
    predicted = np.full(len(labels), -1)
    plan = folds_to_leave_out(labels, folds, is_costly)
    for left_out in track(plan, "Calibrating", len(plan)):
        members, others = np.flatnonzero(~left_out), np.flatnonzero(left_out)
        classes, member_labels = np.unique(labels[members], return_inverse=True)
        head, embeddings = fit(members, member_labels)
        scores = head.unbiased().score(embeddings[others])
        is_known = np.isin(labels[others], classes)
        as_known[others[is_known]] = scores.unknown_score[is_known]
        as_unknown[others[~is_known]] = scores.unknown_score[~is_known]
        predicted[others[is_known]] = classes[scores.nearest[is_known]]
    return HeldOut(as_known, as_unknown, predicted)


def folds_to_leave_out(labels: Integers, folds: int, is_costly: bool) -> list[Mask]:
    """What each fold leaves out: some examples of every class, or some classes, or both."""
    count = labels.max() + 1
    turns = example_folds(labels, folds, np.arange(count) // folds)
    # A fold that keeps fewer than three classes scores its known examples too differently.
    can_share, plan = is_costly and count > 4, []
    for fold in range(folds):
        examples, classes = turns == fold, labels % folds == fold
        plan += [examples | classes] if can_share else [examples, classes]
    return [left_out for left_out in plan if 0 < left_out.mean() < 1]


def example_folds(labels: Integers, folds: int, starts: Integers) -> Integers:
    """The fold of each example, from its class's start on; -1 for a class's only one."""
    counts = np.bincount(labels)
    folds, turns = min(folds, counts.max()), np.empty_like(labels)
    for label, count in enumerate(counts):
        # Neighbours leave together, since they are often frames of one moment.
        spread = np.arange(count) * min(count, folds) // count
        turns[labels == label] = (spread + starts[label]) % folds if count > 1 else -1
    return turns
