"""From the answers for labelled pictures to the figures of `evaluate`."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ...toolkit.methods.metrics import auroc, share
from ..results import Result
from .evaluation_boxes import BoxFigures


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
    """Shares from 0 to 1; None where the folder has no picture of the kind needed.

    Of a boxed folder, each thing that was found counts as a picture, and `boxes` has the rest.
    """

    named_right: float | None  # These four are of the known pictures.
    named_wrongly: float | None
    called_unknown: float | None
    in_top_three: float | None
    accuracy: float | None  # of the nearest class for known pictures, with no rejection
    auroc: float | None
    known_kept: float | None
    unknown_rejected: float | None
    known_pictures: int
    unknown_pictures: int
    classes: list[ClassOutcome]
    unreadable: list[str]
    boxes: BoxFigures | None = None


def summarise(judged: list[Judged], unreadable: list[str]) -> Evaluation:
    known, unknown = ([j for j in judged if j.is_known == side] for side in (True, False))
    by_folder = defaultdict(list)
    for one in judged:
        by_folder[one.truth, one.is_known].append(one)
    scores = (np.array([j.score for j in side]) for side in (known, unknown))
    return Evaluation(
        named_right=share(np.array([j.is_right for j in known])),
        named_wrongly=share(np.array([j.result.label not in (None, j.truth) for j in known])),
        called_unknown=share(np.array([j.result.label is None for j in known])),
        in_top_three=share(
            np.array([j.truth in (c.label for c in j.result.candidates[:3]) for j in known])
        ),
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
