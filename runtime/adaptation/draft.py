"""A model in memory, between being fitted or read and being calibrated and stored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...toolkit.common.arrays import Floats
from ...toolkit.model.examples import EMPTY, UNKNOWN, Examples
from ...toolkit.model.head import EmptyScene, Head, class_means
from ...toolkit.model.manifest import (
    ClassEntry,
    Manifest,
    OperatingPoint,
    Scoring,
    Target,
    assign_ids,
)
from ...toolkit.model.storage import ModelWriter, StoredModel
from .calibration.cross_fitting import HeldOut
from .calibration.threshold import HeldOutScores, operating_point


@dataclass(frozen=True)
class ModelDraft:
    names: list[str]  # in the order of the head's rows
    head: Head
    examples: Examples
    probe_embeddings: Floats
    target: Target | None = None

    @classmethod
    def read(cls, model: StoredModel) -> ModelDraft:
        names, point = model.manifest.labels, model.manifest.operating_point
        probes = model.arrays("probes")["embeddings"]
        return cls(names, model.head(), Examples.read(model), probes, point.target)

    def taught(self) -> Examples:
        return self.examples.keeping(self.examples.labels >= 0)

    def with_held_out(self, head: Head, held_out: HeldOut) -> ModelDraft:
        """`held_out` has a row for each example of a class."""
        columns = {name: getattr(self.examples, name).copy() for name in vars(held_out)}
        for name, values in vars(held_out).items():
            columns[name][self.examples.labels >= 0] = values
        return replace(self, head=head, examples=replace(self.examples, **columns))

    def evidence(self) -> HeldOutScores:
        head, rows, taught = self.head.unbiased(), self.examples, self.taught()
        real_unknown = head.score(rows.embeddings[rows.labels == UNKNOWN]).unknown_score
        return HeldOutScores(
            known=_finite(taught.as_known),
            unknown=real_unknown if len(real_unknown) else _finite(taught.as_unknown),
            altered=head.score(self.probe_embeddings).unknown_score,
            perfect=float(
                head.score(class_means(taught.embeddings, taught.labels)).unknown_score.mean()
            ),
        )

    def calibrated(self) -> tuple[Head, OperatingPoint]:
        rows = self.examples
        threshold, point = operating_point(
            self.evidence(), self.taught(), self.names, UNKNOWN in rows.labels, self.target
        )
        is_empty, empty = rows.labels == EMPTY, None
        if is_empty.any():
            empty = EmptyScene.fit(rows.embeddings[is_empty], rows.embeddings[~is_empty])
        return replace(self.head.with_threshold(threshold), empty=empty), point

    def commit(self, writer: ModelWriter[Manifest], **rest: Any) -> None:
        """`rest` holds the manifest's fields about the encoder, and its files."""
        head, point = self.calibrated()
        ids, next_id = assign_ids(self.names, writer.current)
        counts = np.bincount(self.taught().labels).tolist()
        classes = zip(ids, self.names, counts, strict=True)
        data = {c.name: c.data for c in writer.current.classes} if writer.current else {}
        files = (
            rest["files"]
            | self.examples.write(writer)
            | {"head": writer.add_arrays(head.to_arrays())}
        )
        changed = {
            "scoring": Scoring(temperature=head.temperature, pool=head.pool),
            "classes": tuple(
                ClassEntry(id=i, name=name, examples=n, data=data.get(name, {}))
                for i, name, n in classes
            ),
            "next_class_id": next_id,
            "operating_point": point,
            "files": files,
        }
        writer.commit(Manifest(**rest | changed))


def _finite(scores: Floats) -> Floats:
    finite: Floats = scores[np.isfinite(scores)]
    return finite
