"""What is wrong with the examples, as far as they themselves can show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...toolkit.common.arrays import Floats, Integers
from ...toolkit.model.examples import UNKNOWN, Examples
from ...toolkit.model.head import unit
from ...toolkit.model.kernel_head import Head
from .draft import ModelDraft

STRANGENESS = 3.0  # times further from its class than the class's other examples are
_SAME = 0.004  # a cosine distance; a picture saved again moves by less
_OFTEN = 0.25  # of a class's held-out examples
_MOST_A_CLASS = 500


@dataclass(frozen=True)
class Finding:
    """Something that looks wrong in the examples of the class `label`; `text` is a sentence."""

    kind: Literal["mislabelled", "duplicated", "confused", "needs examples", "unknown look-alike"]
    label: str
    text: str


def find_problems(draft: ModelDraft, head: Head) -> list[Finding]:
    """`head` is the calibrated one."""
    taught, names = draft.taught(), draft.names
    members = np.split(
        np.argsort(taught.labels, kind="stable"), np.bincount(taught.labels).cumsum()
    )[:-1]
    distances = [_distances(taught.embeddings[rows[:_MOST_A_CLASS]]) for rows in members]
    return [
        *_outliers(taught, names, members, distances),
        *_duplicates(taught, names, members, distances),
        *_confusions(taught, names),
        *_thin_classes(taught, names, members, head.threshold),
        *_look_alikes(draft, head),
    ]


def _distances(embeddings: Floats) -> Floats:
    """In the encoder's own space: whitening has learnt to overlook a stranger."""
    points = unit(embeddings)
    distances: Floats = 1 - points @ points.T
    np.fill_diagonal(distances, np.inf)
    return distances


def _named(taught: Examples, rows: Integers, index: int) -> str:
    return taught.sources[rows[index]] or f"picture {index + 1}"


def _outliers(
    taught: Examples, names: list[str], members: Sequence[Integers], distances: list[Floats]
) -> Iterator[Finding]:
    # The mean of the two nearest, so that one odd view with a twin is no stranger.
    apart = {
        n: np.sort(d, axis=1)[:, :2].mean(axis=1) for n, d in enumerate(distances) if len(d) > 3
    }
    usual = np.median(np.concatenate(list(apart.values()))) if apart else 0.0
    for label, own in apart.items():
        for index in np.flatnonzero(
            own > STRANGENESS * max((np.median(own) + usual) / 2, 5 * _SAME)
        ):
            name, rows = names[label], members[label]
            text = f"{_named(taught, rows, int(index))} looks unlike the other examples of {name}"
            rival = taught.predicted[rows[index]]
            ending = f", and more like {names[rival]}." if rival not in (label, -1) else "."
            yield Finding("mislabelled", name, text + ending)


def _duplicates(
    taught: Examples, names: list[str], members: Sequence[Integers], distances: list[Floats]
) -> Iterator[Finding]:
    for name, rows, among in zip(names, members, distances, strict=True):
        if len(twins := np.argwhere(np.triu(among < _SAME))):
            first, second = (_named(taught, rows, index) for index in twins[0])
            more = f", like {len(twins) - 1} more pair(s)" * (len(twins) > 1)
            yield Finding(
                "duplicated", name, f"{first} and {second} of {name} are all but the same{more}."
            )


def _confusions(taught: Examples, names: list[str]) -> Iterator[Finding]:
    was_tried = taught.predicted >= 0
    tried = np.bincount(taught.labels[was_tried], minlength=len(names))
    pairs = np.sort([taught.labels[was_tried], taught.predicted[was_tried]], axis=0).T
    for (first, second), count in Counter(map(tuple, pairs.tolist())).most_common():
        total = tried[first] + tried[second]
        if first != second and count >= max(2, _OFTEN * total / 2):
            text = (
                f"{names[first]} and {names[second]} are mixed up in {count} of {total} examples."
            )
            yield Finding("confused", names[first], text)


def _thin_classes(
    taught: Examples, names: list[str], members: Sequence[Integers], threshold: float
) -> Iterator[Finding]:
    for name, rows in zip(names, members, strict=True):
        rejected = int((taught.as_known[rows] > threshold).sum())
        if rejected >= max(2, len(rows) / 2):
            text = f"{name} needs more examples: held out, {rejected} of {len(rows)} are missed."
            yield Finding("needs examples", name, text)


def _look_alikes(draft: ModelDraft, head: Head) -> Iterator[Finding]:
    """Unknown pictures that are as near to a class as its own examples usually are."""
    unknown, taught = (
        draft.examples.keeping(draft.examples.labels == UNKNOWN),
        draft.taught(),
    )
    scores = head.unbiased().score(unknown.embeddings)
    nearest, found = scores.nearest, scores.unknown_score
    if draft.views:  # A kernel head has learnt these pictures, so only held-out scores can tell.
        views = draft.views.keeping(draft.views.labels == UNKNOWN)
        unknown = unknown.keeping(np.isfinite(unknown.as_unknown))
        nearest, found = views.rivals[:, 1], unknown.as_unknown
    for label in np.unique(nearest):
        own = taught.as_known[(taught.labels == label) & np.isfinite(taught.as_known)]
        limit = np.median(own) + own.std() if len(own) else head.threshold
        if len(rows := np.flatnonzero((nearest == label) & (found <= limit))):
            name, first = draft.names[label], unknown.sources[rows[0]]
            text = (
                f"{len(rows)} unknown picture(s), such as {first}, look like {name}. If they show "
                "it, give others to `fewsight calibrate --unknown`."
            )
            yield Finding("unknown look-alike", name, text)
