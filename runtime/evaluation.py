"""Measuring a model on labelled folders."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..toolkit.choices import EngineName, Precision
from ..toolkit.data.folders import find_classes
from ..toolkit.evaluation.metrics import auroc, share
from ..toolkit.files import require_file_target, write_output
from ..toolkit.model.examples import StoredExamples
from ..toolkit.model.storage import StoredModel
from ..toolkit.parallel import ordered_map
from ..toolkit.progress import log, track
from .loaded import LoadedModel
from .results import Result
from .stream.files import answer_frame
from .stream.frames import Frame


@dataclass(frozen=True)
class Judged:
    truth: str
    is_known: bool
    result: Result

    @property
    def score(self) -> float:
        return self.result.unknown_score or 0.0

    @property
    def answer(self) -> str:
        return self.result.label or self.result.status

    @property
    def is_right(self) -> bool:
        return self.result.label == (self.truth if self.is_known else None)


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


def evaluate(
    model: Path,
    folder: Path,
    engine: EngineName = "auto",
    precision: Precision = "auto",
    report: Path | None = None,
) -> Evaluation:
    """A subfolder that is not one of the model's classes counts as unknown."""
    if report:
        require_file_target(report)
    stored, classes = StoredModel.open(model), find_classes(folder)
    loaded = LoadedModel.of(stored, engine, precision)
    judged, unreadable = _judge(loaded, classes)
    found = _summed(judged, unreadable)
    if report:
        from .evaluation_page import page

        title = f"{model.resolve().name} on {folder.resolve().name}"
        write_output(
            report, page(loaded, StoredExamples.read(stored), found, judged, title).encode()
        )
    return found


def _judge(model: LoadedModel, classes: dict[str, list[Path]]) -> tuple[list[Judged], list[str]]:
    taught = set(model.manifest.labels)
    _warn_of_near_misses(set(classes) - taught, taught)
    truths = [name for name, paths in classes.items() for _ in paths]
    frames = (Frame(str(path), path) for paths in classes.values() for path in paths)
    results = ordered_map(partial(answer_frame, model), frames, model.engine.backend.workers)
    judged, unreadable = [], []
    for truth, result in zip(truths, track(results, "Evaluating", len(truths)), strict=True):
        if result.status == "error":
            log.warning("%s is left out: %s.", result.source, result.error)
            unreadable.append(str(result.source))
        else:
            judged.append(Judged(truth, truth in taught, result))
    return judged, unreadable


def _summed(judged: list[Judged], unreadable: list[str]) -> Evaluation:
    known, unknown = ([j for j in judged if j.is_known == side] for side in (True, False))
    by_folder = defaultdict(list)
    for one in judged:
        by_folder[one.truth, one.is_known].append(one)
    scores = (np.array([j.score for j in side]) for side in (known, unknown))
    return Evaluation(
        accuracy=share(np.array([j.result.candidates[0].label == j.truth for j in known])),
        auroc=auroc(*scores) if known and unknown else None,
        known_kept=share(np.array([j.result.status == "known" for j in known])),
        unknown_rejected=share(np.array([j.is_right for j in unknown])),
        known_pictures=len(known),
        unknown_pictures=len(unknown),
        classes=[
            ClassOutcome(
                *key, len(own), sum(j.is_right for j in own), sum(not j.result.label for j in own)
            )
            for key, own in by_folder.items()
        ],
        unreadable=unreadable,
    )


def _warn_of_near_misses(others: set[str], taught: set[str]) -> None:
    by_spelling = {name.strip().casefold(): name for name in taught}
    for name in sorted(others):
        if twin := by_spelling.get(name.strip().casefold()):
            log.warning("The folder %r counts as unknown; the model's class is %r.", name, twin)
