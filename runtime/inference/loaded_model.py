"""One version of a model, ready to answer. Its engine and head are only ever swapped together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...export.engines.selection import Engine, open_engine
from ...export.precision.reference_probes import ReferenceProbes
from ...toolkit.choices import EngineName, Precision
from ...toolkit.common.arrays import Floats, Pixels
from ...toolkit.common.parallel import ordered_map
from ...toolkit.model.head import Head, Scores
from ...toolkit.model.manifest import Manifest
from ...toolkit.model.storage import StoredModel
from ..results import Candidate, Result

CANDIDATES = 5


@dataclass(frozen=True)
class LoadedModel:
    manifest: Manifest
    id: str
    head: Head
    engine: Engine

    @classmethod
    def of(cls, stored: StoredModel, engine: EngineName, precision: Precision) -> LoadedModel:
        subject = ReferenceProbes.of(stored)
        opened = open_engine(subject, engine, precision)
        return cls(stored.manifest, stored.manifest.id, subject.head, opened)

    @property
    def knows_empty(self) -> bool:
        return self.head.empty is not None

    @property
    def workers(self) -> int:
        """How many pictures at once keep the engine busiest."""
        return self.engine.backend.workers

    def recognise(self, views: Sequence[Pixels]) -> Result:
        """One picture, or several views of one thing."""
        if len(views) == 1:
            return self.answer(self.embed(views[0]))
        embeddings = ordered_map(self.embed, views, self.workers)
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
            shortlist=tuple(c.label for c in candidates if c.probability > 0.05),
            data=dict(classes[scores.nearest[0]].data) if best else {},
        )
