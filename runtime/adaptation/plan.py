"""What a head starts from, and what it is tuned with."""

from __future__ import annotations

from dataclasses import dataclass

from ...toolkit.arrays import Floats, Integers
from ...toolkit.choices import RecipeName
from ...toolkit.model.head import Head
from ...toolkit.model.starting_point import StartingPoint
from .instant import fit_instant


@dataclass(frozen=True)
class Plan:
    start: StartingPoint | None = None  # from Stage 1
    recipe: RecipeName = "default"
    base: Floats | None = None  # the base set's embeddings, which select OAL-OFL over Lite

    def first_head(self, embeddings: Floats, labels: Integers) -> Head:
        fit = self.start.head if self.start else fit_instant
        return fit(embeddings, labels)
