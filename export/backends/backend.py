"""What every back end offers."""

from __future__ import annotations

from typing import Protocol

from ...toolkit.arrays import Floats, Pixels
from ...toolkit.parallel import usable_cores

INPUT, OUTPUT = "pixels", "embedding"
_MOST_WORKERS = 4  # each holds its own activations


class Backend(Protocol):
    name: str
    workers: int  # how many threads calling `embed` keep it busiest

    def embed(self, pixels: Pixels) -> Floats:
        """B x size x size x 3 bytes in, a new B x D array out. Safe from several threads."""


def worker_count() -> int:
    return min(usable_cores(), _MOST_WORKERS)
