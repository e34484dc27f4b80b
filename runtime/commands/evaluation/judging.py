"""Asking a model about each test picture, and comparing its answer with the truth."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from ....toolkit.common.arrays import Mask, Pixels
from ....toolkit.common.errors import FewsightError, UnreadableError
from ....toolkit.common.files import digest, file_digest
from ....toolkit.common.parallel import ordered_map
from ....toolkit.common.progress import log, track
from ....toolkit.data.pictures import read_picture
from ....toolkit.model.examples import Examples, compressed, file_hash
from ....toolkit.model.manifest import Manifest
from ...detection.boxes import box_of
from ...detection.crops import crop_among
from ...events.finding import answer_boxes, find_things
from ...inference.loaded_model import LoadedModel
from ...results import Result, answer_of, is_expected
from .boxes import MatchedPicture, match_boxes
from .names import ClassNames
from .samples import GOOD, Sample

# A box points at a defect only if it is at most so large, so that one around everything does not.
_MAX_BOX_TO_MASK = 4
_MAX_BOX_TO_PICTURE = 1 / 20


@dataclass(frozen=True)
class Judged:
    """The answer for one picture, or for one thing of a boxed picture."""

    sample: Sample
    result: Result
    digest: str  # the SHA-256 of the picture's file
    is_known: bool
    is_good: bool | None = None  # None unless it is judged as a part
    passed: bool = False  # as a good part
    is_pointed_at: bool | None = None  # None without a mask, or a model that inspects
    is_learnt: bool = False  # The model has this very picture among its examples.
    is_missed: bool = False  # by the detector

    @property
    def truth(self) -> str:
        return self.sample.truth

    @property
    def unknown_score(self) -> float:
        return self.result.unknown_score or 0.0

    @property
    def score(self) -> float:
        """The defect score of a model that inspects, or else the unknown score."""
        defect_score = self.result.defect_score
        return self.unknown_score if defect_score is None else defect_score

    @property
    def answer(self) -> str:
        return "missed" if self.is_missed else answer_of(self.result)

    @property
    def is_named_right(self) -> bool:
        return self.result.label == (self.truth if self.is_known else None)

    @property
    def is_right(self) -> bool:
        is_taught_as_bad = self.is_known and not (self.is_good or self.sample.part)
        if self.is_good is None or is_taught_as_bad:
            return self.is_named_right
        return self.passed == self.is_good


def _rank(judged: Judged) -> float:
    labels = [candidate.label for candidate in judged.result.candidates]
    return labels.index(judged.truth) + 1 if judged.truth in labels else np.inf


# Each share: whether a picture is one of its hits, or None if the picture does not count for it.
MEASURES: Mapping[str, Callable[[Judged], bool | None]] = {
    "escapes": lambda j: j.passed if j.is_good is False else None,
    "false_rejects": lambda j: not j.passed if j.is_good else None,
    "pointed": lambda j: j.is_pointed_at,
    "named_right": lambda j: j.is_named_right if j.is_known else None,
    "named_wrongly": lambda j: j.result.label not in (None, j.truth) if j.is_known else None,
    "called_unknown": lambda j: j.result.label is None if j.is_known else None,
    "in_top_three": lambda j: _rank(j) <= 3 if j.is_known else None,
    "accuracy": lambda j: _rank(j) == 1 if j.is_known else None,
    "known_kept": lambda j: j.result.status == "known" if j.is_known else None,
    "unknown_rejected": lambda j: None if j.is_known else j.is_named_right,
}


def outcomes(measure: str, judged: Iterable[Judged]) -> list[bool]:
    """Tell for each picture that counts for a measure whether it is a hit."""
    return [hit for hit in map(MEASURES[measure], judged) if hit is not None]


@dataclass
class Answers:
    """Holds one model's answers, in the order of the test pictures."""

    judged: list[Judged] = field(default_factory=list)
    matched: list[MatchedPicture] = field(default_factory=list)  # of boxed pictures


def passing_classes(manifest: Manifest, samples: Sequence[Sample]) -> tuple[str, ...]:
    """Return the classes of good parts, or none if the model is not used to pass parts."""
    labels = tuple(manifest.labels)
    if any(sample.part and sample.truth in labels for sample in samples):
        return labels
    if manifest.inspection:
        strays = [s.truth for s in samples if GOOD.fullmatch(s.truth) and s.truth not in labels]
        if strays:
            raise FewsightError(
                f"Nothing says of which class the parts in {strays[0]}/ are.",
                f"Lay them out as {labels[0]}/good/ and {labels[0]}/defective/.",
            )
        return labels
    if len(labels) == 1 and not samples[0].boxed:
        return labels
    return tuple(filter(GOOD.fullmatch, labels))


class Judge:
    """Judges one model. With `renames`, its answers are first given the names of another."""

    def __init__(
        self,
        model: LoadedModel,
        examples: Examples,
        names: ClassNames,
        passing: tuple[str, ...],
        renames: Mapping[str, str] | None = None,
    ) -> None:
        self.model = model
        self._learnt = {*examples.pictures, *examples.identities()}
        self._names = names
        self._passing = passing
        self._renames = renames

    def answer(self, sample: Sample, pixels: Pixels, sha: str) -> Answers:
        """Judge a picture. `sha` is the SHA-256 of its file."""
        if sample.boxed is None:
            return Answers([self._judge(sample, sha, pixels, self.model.recognise([pixels]))])
        truths = [self._names.resolve(name) for name, _ in sample.boxed.things]
        boxes = [box_of(corners, pixels) for _, corners in sample.boxed.things]
        if self.model.detector.exists:
            results = find_things(self.model, pixels)
        else:
            results = answer_boxes(self.model, pixels, boxes)
        matched = match_boxes(sample.source, list(zip(truths, boxes, strict=True)), results)
        judged = []
        for row, (truth, result) in enumerate(zip(truths, matched.answers, strict=True)):
            thing = replace(sample, truth=truth, group=truth)
            judged.append(self._judge(thing, sha, crop_among(pixels, boxes, row), result))
        return Answers(judged, [matched])

    def _judge(self, sample: Sample, sha: str, pixels: Pixels, found: Result | None) -> Judged:
        result = found or Result(status="empty")
        # A right name stays right, or else mixing up the names would make both models wrong.
        if result.label and result.label != sample.truth and self._renames is not None:
            label = self._renames.get(result.label, f"{result.label} (removed)")
            result = replace(result, label=label)
        is_good = self._is_good(sample)
        # A good part that is given another class would fail its camera's `expect`.
        expected = (sample.truth,) if is_good else self._passing
        return Judged(
            sample,
            result,
            sha,
            is_known=sample.truth in self._names.taught,
            is_good=is_good,
            passed=is_expected(result, expected),
            is_pointed_at=_is_pointed_at(result, sample.mask, pixels) if is_good is False else None,
            is_learnt=self._has_learnt(sample, pixels),
            is_missed=found is None,
        )

    def _has_learnt(self, sample: Sample, pixels: Pixels) -> bool:
        identity = file_hash(sample.picture) if isinstance(sample.picture, Path) else sample.name
        stored = compressed(self.model.manifest.preprocessing.resize(pixels))
        return identity in self._learnt or stored in self._learnt

    def _is_good(self, sample: Sample) -> bool | None:
        if not self._passing:
            return None
        if sample.part is None:
            return sample.truth in self._passing
        # Another product is easy to reject, and would flatter the escapes.
        return sample.part == "good" if sample.truth in self._passing else None


def judge_all(
    judges: Sequence[Judge], samples: Sequence[Sample]
) -> tuple[list[Answers], list[str]]:
    """Return each judge's answers for the same pictures, and the files that were unreadable."""

    def answer(sample: Sample) -> list[Answers] | UnreadableError:
        try:
            picture = sample.picture
            pixels = sample.boxed.read() if sample.boxed else read_picture(picture)
            sha = file_digest(picture) if isinstance(picture, Path) else digest(picture)
            return [judge.answer(sample, pixels, sha) for judge in judges]
        except UnreadableError as error:
            return error

    answers = [Answers() for _ in judges]
    unreadable = []
    each = track(ordered_map(answer, samples, judges[0].model.workers), "Evaluating", len(samples))
    for sample, outcome in zip(samples, each, strict=True):
        if isinstance(outcome, UnreadableError):
            log.warning("%s is left out: %s.", sample.source, outcome)
            unreadable.append(sample.source)
            continue
        for whole, more in zip(answers, outcome, strict=True):
            whole.judged += more.judged
            whole.matched += more.matched
    return answers, unreadable


def _is_pointed_at(result: Result, mask_file: Path | None, pixels: Pixels) -> bool | None:
    """Tell whether the worst defect's box touches the mask, and is not much larger."""
    if mask_file is None or result.defect_score is None:
        return None
    if not (mask := _read_mask(mask_file, pixels)).any():
        return None
    if not result.defects:
        return False
    x, y, width, height = result.defects[0].box
    _, _, mask_width, mask_height = cv2.boundingRect(mask.astype(np.uint8))
    largest = max(_MAX_BOX_TO_MASK * mask_width * mask_height, _MAX_BOX_TO_PICTURE * mask.size)
    return width * height <= largest and bool(mask[y : y + height, x : x + width].any())


def _read_mask(file: Path, pixels: Pixels) -> Mask:
    try:
        levels = read_picture(file).max(axis=2)
    except UnreadableError as error:
        raise UnreadableError(f"its mask {file} is unreadable: {error}") from None
    levels = cv2.resize(levels, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    mask: Mask = levels > levels.max() // 2  # Tools mark with 1 or 255, and JPEG adds noise.
    return mask
