"""One version of a model, ready to answer. Its engine and head are only ever swapped together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..export.subject import Subject
from ..toolkit.arrays import Floats, Pixels
from ..toolkit.choices import EngineName, Precision
from ..toolkit.model.head import Head, Scores
from ..toolkit.model.manifest import Manifest
from ..toolkit.model.storage import StoredModel
from ..toolkit.parallel import ordered_map
from .engine import Engine, open_engine
from .results import Candidate, Result

CANDIDATES = 5


@dataclass(frozen=True)
class LoadedModel:
    manifest: Manifest
    id: str
    head: Head
    engine: Engine

    @classmethod
    def of(cls, stored: StoredModel, engine: EngineName, precision: Precision) -> LoadedModel:
        subject = Subject.of(stored)
        opened = open_engine(subject, engine, precision)
        return cls(stored.manifest, stored.manifest.id, subject.head, opened)

    @property
    def knows_empty(self) -> bool:
        return self.head.empty is not None

    def recognise(self, views: Sequence[Pixels]) -> Result:
        """One picture, or several views of one thing."""
        if len(views) == 1:
            return self.answer(self.embed(views[0]))
        embeddings = ordered_map(self.embed, views, self.engine.backend.workers)
        return self.answer(np.concatenate(list(embeddings)))

    def embed(self, picture: Pixels) -> Floats:
        return self.engine.backend.embed(self.manifest.preprocessing.resize(picture)[None])

    def answer(self, embeddings: Floats) -> Result:
        """The logits of several views are averaged."""
        each = self.head.score(embeddings)
        scores = Scores(*(values.mean(axis=0, keepdims=True) for values in vars(each).values()))
        probabilities, classes = scores.probabilities[0], self.manifest.classes
        candidates = tuple(
            Candidate(classes[row].name, classes[row].id, round(float(probabilities[row]), 6))
            for row in np.argsort(-scores.classes[0], kind="stable")[:CANDIDATES]
        )
        unknown_score = round(float(scores.unknown_score[0]), 6)
        is_empty = self.head.empty is not None and self.head.empty.score(embeddings).mean() > 0
        best = candidates[0] if unknown_score <= 0 and not is_empty else None
        return Result(
            status="empty" if is_empty else "known" if best else "unknown",
            label=best.label if best else None,
            class_id=best.class_id if best else None,
            confidence=best.probability if best else None,
            unknown_score=unknown_score,
            model=self.id,
            candidates=candidates,
        )
