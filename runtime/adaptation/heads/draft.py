"""A model in memory, between being fitted or read and being calibrated and stored."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from ....toolkit.common.arrays import Arrays, Floats, Integers, Mask
from ....toolkit.model.base_bank import BaseBank
from ....toolkit.model.examples import EMPTY, Examples
from ....toolkit.model.head import EmptyScene
from ....toolkit.model.kernel_head import Head
from ....toolkit.model.manifest import OperatingPoint, Scoring
from ....toolkit.model.storage import StoredModel
from ..embedding import Embedder
from ..known_pictures import KnownPictures
from .threshold import Aim, HeldOutScores, operating_point


@dataclass(frozen=True)
class ModelDraft(ABC):
    """What editing, calibrating and storing ask of a head. Each head has a subclass."""

    format_version: ClassVar[int]  # the oldest that holds this head

    names: list[str]  # in the order of the head's rows
    head: Head
    examples: Examples
    probe_embeddings: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32))
    target: Aim = None
    known: KnownPictures | None = None  # only while `calibrate --known` runs
    bank: BaseBank | None = None  # only while `adapt` runs; an edit leaves the stored one

    @abstractmethod
    def refitted(self, before: ModelDraft, model: StoredModel, embed: Embedder) -> ModelDraft:
        """Fit the head of `before`, which `model` holds, to these examples without training."""

    def provisional(self, new: Examples, model: StoredModel) -> ModelDraft | None:
        """Fit the head roughly to `new`, the last of the examples, if `refitted` takes long."""
        return None

    @abstractmethod
    def evidence(self) -> HeldOutScores:
        """Return the held-out scores that place the threshold and rate it."""

    @abstractmethod
    def scored_unknowns(self) -> tuple[Integers, Floats]:
        """Return each unknown picture's nearest class and score, by a head that never saw it."""

    @abstractmethod
    def scoring(self) -> Scoring:
        """Return what the manifest says of the head."""

    def stored_arrays(self) -> dict[str, Arrays]:
        """Return, by the role of their file, the arrays that only `refitted` needs."""
        return {}

    @property
    def is_provisional(self) -> bool:
        return False

    @property
    def needs_new_probes(self) -> bool:
        return False

    def taught(self) -> Examples:
        return self.examples.keeping(self.examples.labels >= 0)

    def keeping(self, wanted: Mask) -> ModelDraft:
        """Keep these examples, and the classes that still have some. The head stays as it was."""
        kept = self.examples.keeping(wanted)
        classes = np.unique(kept.labels[kept.labels >= 0])
        labels = np.where(kept.labels >= 0, np.searchsorted(classes, kept.labels), kept.labels)
        names = [self.names[label] for label in classes]
        return replace(self, names=names, examples=replace(kept, labels=labels))

    def calibrated(self) -> tuple[Head, OperatingPoint]:
        """Return the head at the threshold that `target` asks for, and what to expect of it."""
        rows = self.examples
        known = self.known.scored(self.head.unbiased()) if self.known else None
        threshold, point = operating_point(self.evidence(), rows, self.names, self.target, known)
        empty = None
        if (is_empty := rows.labels == EMPTY).any():
            empty = EmptyScene.fit(rows.embeddings[is_empty], rows.embeddings[~is_empty])
        return replace(self.head.with_threshold(threshold), empty=empty), point
