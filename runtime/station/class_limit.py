"""Limiting a camera to some of a model's classes, as a store stocks part of a catalogue.

The whole model answers first, and an answer outside the limit then becomes "unknown". Scoring only
the chosen classes would instead give such a thing the name of the nearest of them.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...toolkit.common.arrays import Pixels
from ...toolkit.model.classes import ClassEntry, current_name
from ..adaptation.names import folded
from ..detection.boxes import Detection
from ..events.steps import Classifier
from ..inference.loaded_model import LoadedModel
from ..results import Result
from .watching import Models

_LEAST_UNKNOWN_SCORE = 1e-6  # as results are rounded


def classes_meant(classes: Sequence[ClassEntry], item: str) -> list[ClassEntry]:
    """Return the classes that one item of `only` stands for: by name, or as FIELD=VALUE."""
    name = current_name(classes, item)
    key, _, value = item.partition("=")
    return (
        [entry for entry in classes if entry.name == name]
        or [entry for entry in classes if _is_among(item, [entry.name, *entry.former_names])]
        or [entry for entry in classes if value and _is_among(value, _field_values(entry, key))]
    )


def classes_within(classes: Sequence[ClassEntry], only: Sequence[str]) -> list[ClassEntry]:
    """Return the classes that a camera may answer with, in the model's order."""
    ids = {entry.id for item in only for entry in classes_meant(classes, item)}
    return [entry for entry in classes if entry.id in ids or not only]


def _field_values(entry: ClassEntry, key: str) -> list[str]:
    """Return a field's text, and its parts in case it is a list such as "north, south"."""
    texts = [text for name, text in entry.data.items() if _is_among(key, [name])]
    return [value for text in texts for value in (text, *re.split("[,;]", text))]


def _is_among(text: str, others: Sequence[str]) -> bool:
    return folded(text) in map(folded, others)


@dataclass(frozen=True)
class LimitedModel:
    """A model whose results name no class but those of `labels`."""

    whole: LoadedModel
    labels: frozenset[str]

    @property
    def id(self) -> str:
        return self.whole.id

    @property
    def knows_empty(self) -> bool:
        return self.whole.knows_empty

    @property
    def workers(self) -> int:
        return self.whole.workers

    def recognise(self, crops: Sequence[Pixels], /) -> Result:
        return self._limited(self.whole.recognise(crops))

    def recognise_each(self, crops: Sequence[Pixels]) -> list[Result]:
        return list(map(self._limited, self.whole.recognise_each(crops)))

    def find(self, picture: Pixels) -> list[Detection]:
        return self.whole.find(picture)

    def _limited(self, result: Result) -> Result:
        if result.defects and result.candidates[0].label not in self.labels:
            # They are differences from a class that this camera neither names nor shows.
            result = replace(result, defects=(), heat_map=None)
        result = replace(
            result,
            candidates=tuple(each for each in result.candidates if each.label in self.labels),
            shortlist=tuple(label for label in result.shortlist if label in self.labels),
        )
        if result.label is None or result.label in self.labels:
            return result
        return replace(
            result,
            status="unknown",
            label=None,
            class_id=None,
            confidence=None,
            data={},
            # The surer the model is of another class, the further this is from being accepted.
            unknown_score=max(-(result.unknown_score or 0), _LEAST_UNKNOWN_SCORE),
        )


class LimitedModels:
    """Applies a camera's limit to whichever version of its model is current."""

    def __init__(self, models: Models, only: Sequence[str]) -> None:
        self._models = models
        self._only = only
        self._limited: LimitedModel | None = None

    @property
    def current(self) -> Classifier:
        model = self._models.current
        if not (self._only and isinstance(model, LoadedModel)):
            return model
        if (limited := self._limited) is None or limited.whole is not model:
            labels = (entry.name for entry in classes_within(model.manifest.classes, self._only))
            limited = self._limited = LimitedModel(model, frozenset(labels))
        return limited

    def refresh(self) -> None:
        self._models.refresh()
