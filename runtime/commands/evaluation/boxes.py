"""Matching the things that a detector found to the boxes that people drew."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ...detection.boxes import overlap
from ...results import Box, Result

MIN_IOU = 0.5

Labelled = tuple[str, Box]


@dataclass(frozen=True)
class MatchedPicture:
    source: str
    labelled: Sequence[Labelled]
    answers: Sequence[Result | None]  # for each labelled thing; None if it was missed
    false: list[Result]  # boxes on no thing, and second boxes on one

    @property
    def found(self) -> list[tuple[str, Result]]:
        """The result for each thing that was found, with its true class."""
        pairs = zip(self.labelled, self.answers, strict=True)
        return [(name, result) for (name, _), result in pairs if result]

    @property
    def missed(self) -> list[Labelled]:
        pairs = zip(self.labelled, self.answers, strict=True)
        return [thing for thing, result in pairs if result is None]


@dataclass(frozen=True)
class BoxFigures:
    """How well things are found. A box is right if its IoU with a labelled one is at least 0.5."""

    things: int
    missed: int
    false_boxes: int
    average_precision: float | None  # of the boxes, whatever their class
    found_and_named: float | None  # of the taught things


def match_boxes(source: str, labelled: Sequence[Labelled], results: list[Result]) -> MatchedPicture:
    """Give each result, the surest first, the free label that it overlaps most."""
    answers: list[Result | None] = [None] * len(labelled)
    false = []
    for result in results:
        shares = [
            overlap(box, result.box) if result.box and not taken else 0
            for (_, box), taken in zip(labelled, answers, strict=True)
        ]
        if max(shares, default=0) >= MIN_IOU:
            answers[int(np.argmax(shares))] = result
        else:
            false.append(result)
    return MatchedPicture(source, labelled, answers, false)


def box_figures(pictures: Sequence[MatchedPicture], taught: Collection[str]) -> BoxFigures:
    found = [pair for picture in pictures for pair in picture.found]
    missed = [name for picture in pictures for name, _ in picture.missed]
    false = [result for picture in pictures for result in picture.false]
    scores = np.array([result.box_score for result in (*false, *(r for _, r in found))], float)
    is_hit = np.argsort(-scores, kind="stable") >= len(false)
    precisions = is_hit.cumsum() / np.arange(1, len(is_hit) + 1)
    area = float(np.maximum.accumulate(precisions[::-1])[::-1][is_hit].sum())
    names = [name for name, _ in found] + missed
    known = sum(name in taught for name in names)
    return BoxFigures(
        things=len(names),
        missed=len(missed),
        false_boxes=len(false),
        average_precision=area / len(names) if names else None,
        found_and_named=sum(r.label == name for name, r in found) / known if known else None,
    )
