"""What a head starts from, and what it is tuned with."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ....toolkit.choices import RecipeName
from ....toolkit.common.arrays import Floats, Integers
from ....toolkit.model.head import PrototypeHead
from ....toolkit.model.manifest import Centre
from ....toolkit.model.starting_point import StartingPoint
from .emphasis import choose_emphasis, gains_for
from .prototype_head import fit_prototypes


@dataclass(frozen=True)
class PrototypeSettings:
    start: StartingPoint | None = None  # from Stage 1
    recipe: RecipeName = "default"
    base: Floats | None = None  # the base set's embeddings, which select OAL-OFL over Lite
    emphasis: Floats | None = None  # a gain for each dimension

    def emphasised(
        self, centre: Centre | None, embeddings: Floats, labels: Integers
    ) -> PrototypeSettings:
        """Chosen once for all folds, whose scores must compare. Stage 1 has learnt its own."""
        if self.start:
            return self
        return replace(self, emphasis=choose_emphasis(centre, embeddings, labels))

    def without_centre(self, centre: Centre | None, dimension: int) -> PrototypeSettings:
        return replace(self, emphasis=gains_for(centre, 0.0, dimension)) if centre else self

    def first_head(self, embeddings: Floats, labels: Integers) -> PrototypeHead:
        if self.start:
            return self.start.head(embeddings, labels)
        return fit_prototypes(embeddings, labels, self.emphasis)
