"""Measuring a model on labelled folders."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..toolkit.data.folders import find_classes
from ..toolkit.evaluation.metrics import auroc, share
from ..toolkit.parallel import ordered_map
from ..toolkit.progress import log, track
from .loaded import LoadedModel
from .stream.frames import Frame
from .stream.watching import answer_frame


@dataclass(frozen=True)
class ClassOutcome:
    """What became of the pictures in one folder."""

    name: str
    is_known: bool
    pictures: int
    right: int  # named correctly, or for an unknown folder, rejected
    rejected: int


@dataclass(frozen=True)
class Evaluation:
    """Shares from 0 to 1; None where the folder has no picture of the kind needed."""

    accuracy: float | None  # of the nearest class for known pictures, with no rejection
    auroc: float | None
    known_kept: float | None
    unknown_rejected: float | None
    known_pictures: int
    unknown_pictures: int
    classes: list[ClassOutcome]
    unreadable: list[str]


def evaluate(model: LoadedModel, folder: Path) -> Evaluation:
    """A subfolder that is not one of the model's classes counts as unknown."""
    classes, taught = find_classes(folder), {entry.name for entry in model.manifest.classes}
    _warn_of_near_misses(set(classes) - taught, taught)
    truths = [name for name, paths in classes.items() for _ in paths]
    frames = (Frame(str(path), path) for paths in classes.values() for path in paths)
    results = ordered_map(partial(answer_frame, model), frames, model.engine.backend.workers)
    truth_of = {str(path): name for name, paths in classes.items() for path in paths}
    answers, unreadable = [], []
    for result in track(results, "Evaluating", len(truths)):
        if result.status == "error":
            log.warning("%s is left out: %s.", result.source, result.error)
            unreadable.append(str(result.source))
        else:
            answers.append(result)
    names = np.array([truth_of[str(answer.source)] for answer in answers], object)
    is_known = np.array([name in taught for name in names], bool)
    is_nearest = names == np.array([answer.candidates[0].label for answer in answers], object)
    scores = np.array([answer.unknown_score for answer in answers], float)
    is_rejected = np.array([answer.status != "known" for answer in answers], bool)
    is_right = np.where(is_known, is_nearest & ~is_rejected, is_rejected)
    has_both = is_known.any() and not is_known.all()
    outcomes = []
    for name in classes:
        own = names == name
        counts = (int(flags.sum()) for flags in (own, is_right[own], is_rejected[own]))
        outcomes.append(ClassOutcome(name, name in taught, *counts))
    return Evaluation(
        accuracy=share(is_nearest[is_known]),
        auroc=auroc(scores[is_known], scores[~is_known]) if has_both else None,
        known_kept=share(~is_rejected[is_known]),
        unknown_rejected=share(is_rejected[~is_known]),
        known_pictures=int(is_known.sum()),
        unknown_pictures=int((~is_known).sum()),
        classes=outcomes,
        unreadable=unreadable,
    )


def _warn_of_near_misses(others: set[str], taught: set[str]) -> None:
    by_spelling = {name.strip().casefold(): name for name in taught}
    for name in sorted(others):
        if twin := by_spelling.get(name.strip().casefold()):
            log.warning("The folder %r counts as unknown; the model's class is %r.", name, twin)
