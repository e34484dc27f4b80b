"""What every back end offers."""

from __future__ import annotations

from typing import Protocol

from ...toolkit.arrays import Floats, Pixels

INPUT, OUTPUT = "pixels", "embedding"


class Backend(Protocol):
    name: str
    workers: int  # how many threads calling `embed` keep it busiest

    def embed(self, pixels: Pixels) -> Floats:
        """B x size x size x 3 bytes in, a new B x D array out. Safe from several threads."""
