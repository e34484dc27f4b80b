"""Which altered views of which examples a model learns from, and their embeddings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np

from ...toolkit.choices import Orientation
from ...toolkit.common.arrays import Integers, Pixels
from ...toolkit.model.examples import UNKNOWN, Examples, decoded, picture_hash
from ...toolkit.model.framing import closer_look, usual_framing
from ...toolkit.model.preprocessing import shrink
from ...toolkit.model.views import Views
from .augmentation import FIRST_HARSH, altered_view
from .embedding import Embedder
from .settings import AMPLE_VIEWS, MAX_EXAMPLES_PER_CLASS, MAX_VIEWS, ORIENTATION_TRIAL_EXAMPLES

SECOND_LOOK = FIRST_HARSH  # the number of the view that is a picture's `closer_look`
_HARSH = tuple(range(FIRST_HARSH + 1, FIRST_HARSH + 5))
_NUMBERS = {"any": (-1, -2, -3, *_HARSH), "upright": (1, 2, 3, *_HARSH)}
# These add little, so only a small model has them.
_EXTRA_NUMBERS = {"any": (1, -4, 2), "upright": ()}
_MILD_NUMBERS = {"any": (1, -1, -2, 2, -3, -4, -5), "upright": (1, 2, 3, 4, 5)}
_FRAMING_EXAMPLES = 64

Plan = list[tuple[int, int]]  # rows of the examples, each with the number of a view


def framing_of(examples: Examples) -> tuple[float, float, float] | None:
    """Return how a sample of the classes' examples is framed."""
    pictures = examples.keeping(examples.labels >= 0).pictures
    sample = sorted(pictures, key=picture_hash)[:_FRAMING_EXAMPLES]
    return usual_framing(list(map(decoded, sample)))


class ViewPlanner:
    """The same examples give the same views, in whatever order they came."""

    def __init__(self, examples: Examples, seed: int) -> None:
        self._examples, self._seed = examples, seed
        self._hashes = np.array([picture_hash(picture) for picture in examples.pictures])
        labels = examples.labels
        order = np.lexsort((self._hashes, labels))
        self._ranks = np.empty_like(labels)
        self._ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
        is_used = (labels >= UNKNOWN) & (self._ranks < MAX_EXAMPLES_PER_CLASS)
        self._plain = [(int(row), 0) for row in np.flatnonzero(is_used)]
        self._taught = np.flatnonzero(is_used & (labels >= 0))

    def training(self, orientation: Orientation, stored: Views | None = None) -> Plan:
        """Share the views out evenly among the classes, and in a class among its examples.

        A model whose `stored` views are all mild, as earlier releases made them, stays so.
        """
        rows = self._taught
        is_mild = stored and (stored.labels >= 0).any() and stored.numbers.max() < _HARSH[0]
        numbers = np.array(_MILD_NUMBERS[orientation] if is_mild else self._numbers(orientation))
        labels = self._examples.labels[rows]
        turns = self._ranks[rows] + np.arange(len(numbers))[:, None] * np.bincount(labels)[labels]
        slots, places = np.divmod(self._first(turns, rows, MAX_VIEWS), len(rows))
        if not is_mild:  # Examples that get only some views start at different ones.
            slots = (slots + self._hashes[rows[places]]) % len(numbers)
        altered = sorted(zip(rows[places].tolist(), numbers[slots].tolist(), strict=True))
        return self._plain + altered + self._second_looks(stored)

    def trial(self) -> Plan:
        """Plan turned and upright views, which show whether turning matters."""
        numbers = (1, -1, -2, 2) if 2 in self._numbers("any") else (1, -1, -2)
        rows = self._taught
        rows = rows[self._first(self._ranks[rows], rows, ORIENTATION_TRIAL_EXAMPLES)]
        return self._plain + [(int(row), n) for row in sorted(rows) for n in numbers]

    def plan_of(self, views: Views) -> Plan:
        rows = {picture: row for row, picture in enumerate(self._hashes.tolist())}
        return [(rows[picture], number) for picture, number in views.identities()]

    def embedded(self, plan: Plan, stored: Views | None, embed: Embedder) -> Views:
        """Return the plan's views. Only those that `stored` lacks are embedded."""
        rows, numbers = np.array(plan, np.int64).reshape(-1, 2).T
        examples = self._examples
        views = Views.unscored(
            self._hashes[rows], numbers, examples.labels[rows], examples.embeddings[rows]
        )
        places = {key: place for place, key in enumerate(stored.identities())} if stored else {}
        found = np.array([places.get(key, -1) for key in views.identities()], np.int64)
        if stored:
            views.embeddings[found >= 0] = stored.embeddings[found[found >= 0]]
            views.finetune_bias[found >= 0] = stored.finetune_bias[found[found >= 0]]
        if len(new := np.flatnonzero((found < 0) & (numbers != 0))):
            pixels = self.pixels([plan[place] for place in new])
            views.embeddings[new] = embed(pixels, len(new), "Embedding altered views")
        return views

    def pixels(self, plan: Sequence[tuple[int, int]]) -> Iterator[Pixels]:
        """Make the views from the stored pictures, so that they can be made again."""
        for row, entries in groupby(plan, lambda entry: entry[0]):
            picture = decoded(self._examples.pictures[row])
            seed = int(self._hashes[row]) + self._seed
            for _, n in entries:
                if n == SECOND_LOOK:
                    crop = self._closer_look(row)
                    yield picture if crop is None else shrink(crop, *picture.shape[:2])
                else:
                    yield altered_view(picture, seed, abs(n) - 1, n < 0) if n else picture

    def _numbers(self, orientation: Orientation) -> tuple[int, ...]:
        usual = _NUMBERS[orientation]
        count = max(len(usual), AMPLE_VIEWS // len(self._taught))
        return (*usual, *_EXTRA_NUMBERS[orientation])[:count]

    def _second_looks(self, stored: Views | None) -> Plan:
        """Plan the second look of each picture that gets one. Only new pictures are examined."""
        held = set(stored.identities()) if stored else set()
        hashes = self._hashes.tolist()
        return [
            (row, SECOND_LOOK)
            for row, _ in self._plain
            if (hashes[row], SECOND_LOOK) in held
            or ((hashes[row], 0) not in held and self._closer_look(row) is not None)
        ]

    def _closer_look(self, row: int) -> Pixels | None:
        framing = self._framing
        return closer_look(decoded(self._examples.pictures[row]), framing) if framing else None

    @cached_property
    def _framing(self) -> tuple[float, float, float] | None:
        return framing_of(self._examples)

    def _first(self, turns: Integers, rows: Integers, most: int) -> Integers:
        hashes = np.broadcast_to(self._hashes[rows], turns.shape)
        first: Integers = np.lexsort((hashes.ravel(), turns.ravel()))[:most]
        return first
