"""From the judged answers to the figures and the verdict of `evaluate`."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ....toolkit.common.files import digest, file_digest
from ....toolkit.common.intervals import Interval, share_interval
from ....toolkit.common.text import counted
from ....toolkit.methods.metrics import auroc, share
from .boxes import BoxFigures
from .comparison import Comparison
from .judging import MEASURES, Answers, Judged, outcomes
from .marks import Mark, check_marks


@dataclass(frozen=True)
class ClassOutcome:
    """What became of the pictures in one folder."""

    name: str
    is_known: bool
    pictures: int
    right: int  # named correctly, or for an unknown folder, rejected
    rejected: int


@dataclass(frozen=True)
class PartsOutcome:
    """What became of the parts in one folder."""

    name: str
    is_good: bool
    parts: int
    passed: int


@dataclass(frozen=True)
class InspectionFigures:
    """A part passes if it is given a class of good parts, its own if it is good, and no defect."""

    escapes: float | None  # the defective parts that passed
    false_rejects: float | None  # the good parts that did not
    defects_caught: float | None  # These two are 1 minus each of those.
    good_passed: float | None
    defect_auroc: float | None
    pointed: float | None  # the parts with a mask whose worst defect's box is on it
    defective_parts: int
    good_parts: int
    masked_parts: int
    folders: list[PartsOutcome]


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
    inspection: InspectionFigures | None = None  # for a model that is used to pass good parts
    intervals: dict[str, Interval] = field(default_factory=dict)  # 95%, by the share's name
    model: str = ""
    fingerprint: str = ""  # of the test pictures, their labels and their masks
    learnt_pictures: int = 0  # that are among the model's examples, and so flatter it
    comparison: Comparison | None = None
    marks: list[Mark] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # each a sentence
    passed: bool = True  # There is no failure.


def summarise(
    answers: Answers, unreadable: list[str], model: str, passing: Sequence[str]
) -> Evaluation:
    judged = [j for j in answers.judged if not j.is_missed]
    hits = {name: outcomes(name, judged) for name in MEASURES}
    shares = {name: share(np.array(own)) for name, own in hits.items()}
    known = [j.unknown_score for j in judged if j.is_known]
    unknown = [j.unknown_score for j in judged if not j.is_known]
    return Evaluation(
        named_right=shares["named_right"],
        named_wrongly=shares["named_wrongly"],
        called_unknown=shares["called_unknown"],
        in_top_three=shares["in_top_three"],
        accuracy=shares["accuracy"],
        auroc=_auroc(known, unknown),
        known_kept=shares["known_kept"],
        unknown_rejected=shares["unknown_rejected"],
        known_pictures=len(known),
        unknown_pictures=len(unknown),
        classes=_classes(judged),
        unreadable=unreadable,
        inspection=_inspection(judged, shares) if passing else None,
        intervals={name: share_interval(sum(own), len(own)) for name, own in hits.items() if own},
        model=model,
        fingerprint=_fingerprint(answers),
        learnt_pictures=sum(j.is_learnt for j in answers.judged),
    )


def with_verdict(found: Evaluation, marks: Mapping[str, float]) -> Evaluation:
    """Check the pass marks, and gather every reason to fail."""
    parts = filter(None, [found, found.boxes, found.inspection])
    checked = check_marks(marks, ChainMap(*map(vars, parts)))
    failures = [mark.failure() for mark in checked if not mark.passed]
    if found.comparison:
        failures += found.comparison.failures()
    if found.unreadable:
        failures.append(f"{counted(len(found.unreadable), 'picture')} could not be read.")
    return replace(found, marks=checked, failures=failures, passed=not failures)


def _auroc(low: Sequence[float], high: Sequence[float]) -> float | None:
    return auroc(np.array(low), np.array(high)) if low and high else None


def _classes(judged: Sequence[Judged]) -> list[ClassOutcome]:
    by_class = defaultdict(list)
    for one in judged:
        by_class[one.truth, one.is_known].append(one)
    return [
        ClassOutcome(
            name,
            is_known,
            pictures=len(own),
            right=sum(j.is_named_right for j in own),
            rejected=sum(not j.result.label for j in own),
        )
        for (name, is_known), own in by_class.items()
    ]


def _inspection(judged: Sequence[Judged], shares: Mapping[str, float | None]) -> InspectionFigures:
    good = [j for j in judged if j.is_good]
    defective = [j for j in judged if j.is_good is False]
    by_folder = defaultdict(list)
    for part in good + defective:
        by_folder[part.sample.group, bool(part.is_good)].append(part.passed)
    # No score speaks against a defect that was taught as a class.
    is_scored = not any(j.is_known and not j.sample.part for j in defective)
    scores = [j.score for j in good], [j.score for j in defective]
    return InspectionFigures(
        escapes=shares["escapes"],
        false_rejects=shares["false_rejects"],
        defects_caught=share(np.array([not j.passed for j in defective])),
        good_passed=share(np.array([j.passed for j in good])),
        defect_auroc=_auroc(*scores) if is_scored else None,
        pointed=shares["pointed"],
        defective_parts=len(defective),
        good_parts=len(good),
        masked_parts=len(outcomes("pointed", defective)),
        folders=[PartsOutcome(*key, len(own), sum(own)) for key, own in by_folder.items()],
    )


def _fingerprint(answers: Answers) -> str:
    """Hash the contents of the files and their labels, but not their names or places."""
    lines = [f"{j.digest} {j.sample.group}" for j in answers.judged]
    lines += [f"{j.digest} {file_digest(j.sample.mask)}" for j in answers.judged if j.sample.mask]
    lines += [str(picture.labelled) for picture in answers.matched]
    return digest("\n".join(sorted(lines)).encode())
