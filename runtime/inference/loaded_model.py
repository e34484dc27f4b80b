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
from ...toolkit.model.framing import closer_looks
from ...toolkit.model.kernel_head import Head
from ...toolkit.model.manifest import Manifest
from ...toolkit.model.storage import StoredModel
from ..detection.boxes import Detection
from ..results import Candidate, Result
from .detector import Detector
from .inspector import Inspector

CANDIDATES = 5
MIN_SHORTLIST_PROBABILITY = 0.03


@dataclass(frozen=True)
class LoadedModel:
    manifest: Manifest
    id: str
    head: Head
    engine: Engine
    detector: Detector
    inspector: Inspector | None = None

    @classmethod
    def of(
        cls,
        stored: StoredModel,
        engine: EngineName,
        precision: Precision,
        is_always_busy: bool = False,
    ) -> LoadedModel:
        probes = ReferenceProbes.of(stored)
        opened = open_engine(probes, engine, precision, is_always_busy)
        detector = Detector(stored, engine, precision)
        inspector = Inspector(stored, engine, precision) if stored.manifest.inspection else None
        return cls(stored.manifest, stored.manifest.id, probes.head, opened, detector, inspector)

    @property
    def knows_empty(self) -> bool:
        return self.head.empty is not None

    @property
    def workers(self) -> int:
        """Return how many pictures at once keep the engine busiest."""
        return self.engine.backend.workers

    def recognise(self, views: Sequence[Pixels]) -> Result:
        """Answer for one picture, or for several views of one thing. The first is inspected."""
        return self._inspected(self._named(views), views[0])

    def _inspected(self, result: Result, picture: Pixels) -> Result:
        return self.inspector.inspected(result, picture) if self.inspector else result

    def _named(self, views: Sequence[Pixels]) -> Result:
        """Give an unknown thing that is small or off-centre a second look, framed as examples."""
        embeddings = self.embed_each(views)
        if (result := self.answer(embeddings)).status != "unknown":
            return result
        if not (crops := closer_looks(views, self.manifest.scoring.framing)):
            return result
        embeddings[list(crops)] = self.embed_each(list(crops.values()))
        closer = self.answer(embeddings)
        is_nearer = (closer.unknown_score or 0) < (result.unknown_score or 0)
        return closer if is_nearer and closer.status != "empty" else result

    def recognise_each(self, crops: Sequence[Pixels]) -> list[Result]:
        """Answer for crops of different things. Their boxes frame them, so one look is enough."""
        named = [self.answer(row[None]) for row in self.embed_each(crops)] if crops else []
        return list(map(self._inspected, named, crops))

    def find(self, picture: Pixels) -> list[Detection]:
        return self.detector.find(picture)

    def embed(self, picture: Pixels) -> Floats:
        return self._embed_batch([picture])

    def answer(self, embeddings: Floats) -> Result:
        """Answer for the embeddings of one thing's views."""
        scores = (each := self.head.score(embeddings)).joined()
        probabilities = scores.probabilities[0]
        classes = self.manifest.classes
        ranked = np.argsort(-scores.classes[0], kind="stable")[:CANDIDATES]
        candidates = tuple(
            Candidate(
                classes[row].name,
                classes[row].id,
                round(float(probabilities[row]), 6),
                dict(classes[row].data),
            )
            for row in ranked
        )
        unknown_score = round(float(scores.unknown_score[0]), 6)
        is_empty = self.head.empty is not None and self.head.empty.score(embeddings).mean() > 0
        best = candidates[0] if unknown_score <= 0 and not is_empty else None
        # A class that one view believes in stays possible, whatever the others say.
        is_possible = each.probabilities.mean(axis=0) >= MIN_SHORTLIST_PROBABILITY
        is_possible[ranked[0]] |= best is not None
        return Result(
            status="empty" if is_empty else "known" if best else "unknown",
            label=best.label if best else None,
            class_id=best.class_id if best else None,
            confidence=best.probability if best else None,
            unknown_score=unknown_score,
            model=self.id,
            candidates=candidates,
            shortlist=tuple(
                classes[row].name for row in ranked if is_possible[row] and not is_empty
            ),
            data=dict(classes[scores.nearest[0]].data) if best else {},
        )

    def embed_each(self, pictures: Sequence[Pixels]) -> Floats:
        """Embed the pictures: on a GPU in batches, and on a CPU each on a thread."""
        size = self.engine.backend.largest_batch
        if len(pictures) <= size:
            return self._embed_batch(pictures)
        batches = (pictures[start : start + size] for start in range(0, len(pictures), size))
        return np.concatenate(list(ordered_map(self._embed_batch, batches, self.workers)))

    def _embed_batch(self, pictures: Sequence[Pixels]) -> Floats:
        resize = self.manifest.preprocessing.resize
        return self.engine.backend.embed(np.stack([resize(picture) for picture in pictures]))
