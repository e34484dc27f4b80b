"""What a head starts from, and what it is tuned with."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ....toolkit.choices import RecipeName
from ....toolkit.common.arrays import Floats, Integers
from ....toolkit.model.head import Head
from ....toolkit.model.manifest import Centre
from ....toolkit.model.starting_point import StartingPoint
from .emphasis import choose_emphasis, gains_for
from .instant import fit_instant


@dataclass(frozen=True)
class FitSettings:
    start: StartingPoint | None = None  # from Stage 1
    recipe: RecipeName = "default"
    base: Floats | None = None  # the base set's embeddings, which select OAL-OFL over Lite
    emphasis: Floats | None = None  # a gain for each dimension

    def emphasised(
        self, centre: Centre | None, embeddings: Floats, labels: Integers
    ) -> FitSettings:
        """Chosen once for all folds, whose scores must compare. Stage 1 has learnt its own."""
        if self.start:
            return self
        return replace(self, emphasis=choose_emphasis(centre, embeddings, labels))

    def with_centre_at_most(self, centre: Centre | None, weight: float) -> FitSettings:
        if centre is None or self.emphasis is None:
            return self
        most = gains_for(centre, weight, len(self.emphasis))
        return replace(self, emphasis=np.minimum(self.emphasis, most))

    def first_head(self, embeddings: Floats, labels: Integers) -> Head:
        if self.start:
            return self.start.head(embeddings, labels)
        return fit_instant(embeddings, labels, self.emphasis)
