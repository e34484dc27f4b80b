"""How alike pictures are, measured against how alike the model's own examples are."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...toolkit.common.arrays import Floats, Integers, Mask
from ...toolkit.model.examples import EMPTY, UNKNOWN, Examples
from ...toolkit.model.head import unit
from ..adaptation import settings
from .grouping import group_alike

_SAMPLE = 500
_OTHERS = {UNKNOWN: "a picture of an unknown thing", EMPTY: "a picture of the empty scene"}


@dataclass(frozen=True)
class ExampleSpace:
    """Cosine distances in the encoder's own space, which no correction changes."""

    names: list[str]
    labels: Integers
    vectors: Floats
    spacing: float  # the usual distance from an example to its nearest neighbour
    class_size: float  # how far apart two pictures of one thing usually are, at their nearest

    @classmethod
    def of(cls, names: list[str], examples: Examples) -> ExampleSpace:
        vectors = unit(examples.embeddings)
        is_taught = examples.labels >= 0
        scales = _scales(vectors[is_taught], examples.labels[is_taught])
        return cls(names, examples.labels, vectors, *scales)

    def close_to(self, embedding: Floats) -> Mask:
        """Mark the examples that look just like the picture."""
        return self._distances(embedding) < settings.SAME_THING_DISTANCE * self.class_size

    def contradiction(self, embedding: Floats, label: int) -> str | None:
        """Return why the picture is unlikely to be of `label`, which may be a new class."""
        if not len(self.labels):
            return None
        distances = self._distances(embedding)
        nearest = int(self.labels[row := distances.argmin()])
        is_close = self.close_to(embedding)
        # Among look-alikes a picture is close to many classes, so its own may well be one of them.
        is_like_claim = label >= 0 and is_close[self.labels == label].any()
        if nearest != label and is_close[row] and not is_like_claim:
            what = _OTHERS.get(nearest) or f"an example of {self.names[nearest]!r}"
            return f"It looks just like {what}."
        if label < 0 or label not in self.labels:
            return None
        to_class = np.full(len(self.names), np.inf)
        is_taught = self.labels >= 0
        np.minimum.at(to_class, self.labels[is_taught], distances[is_taught])
        nearer = (to_class < to_class[label]).sum()
        if any(
            to_class[label] > times * to_class.min() and nearer >= n
            for times, n in settings.CONTRADICTIONS
        ):
            rival = self.names[to_class.argmin()]
            return f"It looks much more like {rival!r} than like {self.names[label]!r}."
        return None

    def groups(self, embeddings: Floats) -> list[list[int]]:
        """Group the rows that look alike, the most typical of each group first."""
        return group_alike(
            unit(embeddings),
            settings.SAME_THING_DISTANCE * self.class_size,
            settings.OTHER_THING_DISTANCE * self.class_size,
        )

    def worth_adding(
        self, offered: Mapping[str, Floats], label: int, most: int, noise: float = 0
    ) -> list[str]:
        """Choose up to `most` representative pictures, none a near-duplicate of an example.

        `noise` is how far the engine may put a picture from where the examples' FP32 would.
        """
        if not offered:
            return []
        ids = list(offered)
        vectors = unit(np.stack(list(offered.values())))
        between = 1 - vectors @ vectors.T
        # From each offered picture to the nearest example, as the chosen ones join them.
        gaps = (1 - vectors @ self.vectors[self.labels == label].T).min(axis=1, initial=2)
        chosen: list[int] = []
        while (
            len(chosen) < most
            and (is_new := gaps > settings.REPEAT_DISTANCE * self.spacing + noise).any()
        ):
            gains = np.maximum(gaps - between, 0).sum(axis=1)
            chosen.append(best := int(np.where(is_new, gains, -1).argmax()))
            gaps = np.minimum(gaps, between[best])
        return [ids[row] for row in sorted(chosen)]

    def _distances(self, embedding: Floats) -> Floats:
        distances: Floats = 1 - self.vectors @ unit(embedding)
        return distances


def _scales(vectors: Floats, labels: Integers) -> tuple[float, float]:
    """Return the spacing and the class size."""
    if len(vectors) < 2:
        return settings.LONE_SPACING, settings.LONE_SPACING
    sample = np.arange(0, len(vectors), 1 + len(vectors) // _SAMPLE)
    distances = 1 - vectors[sample] @ vectors.T
    distances[np.arange(len(sample)), sample] = np.inf
    is_same = labels[sample, None] == labels
    nearest = (np.where(mask, distances, np.inf).min(axis=1) for mask in (is_same, ~is_same))
    within, between = (each[np.isfinite(each)] for each in nearest)
    least = settings.MIN_CLASS_SIZE * float(np.median(between)) if len(between) else 0.0
    spacing = max(float(np.median(within)) if len(within) else least, 1e-5)
    return spacing, max(spacing, least)
