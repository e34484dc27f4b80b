"""What every engine offers: a `Backend` executes a graph, and an `EngineProvider` makes one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ...toolkit.common.arrays import Floats, Pixels
from ...toolkit.common.parallel import usable_cores

if TYPE_CHECKING:
    from ..precision.variants import FallbackOrder

_MOST_WORKERS = 4  # each holds its own activations


class Backend(Protocol):
    name: str
    workers: int  # how many threads calling `embed` keep it busiest

    def embed(self, pixels: Pixels) -> Floats:
        """B x size x size x 3 bytes in, a new B x D array out. Safe from several threads."""


class EngineProvider(Protocol):
    """Making one raises `UnavailableError` if this device lacks the engine."""

    name: str
    device: list[str]  # all of the device that results depend on

    def fallback_orders(self, precision: str) -> list[FallbackOrder]:
        """The rivals for a precision, the most faithful first; none if it has no such thing."""

    def load(self, variant: str) -> Backend: ...

    def file(self, variant: str) -> Path:
        """What `load` reads."""

    def forget(self, variant: str) -> None:
        """Drop what was cached for it."""


def worker_count() -> int:
    return min(usable_cores(), _MOST_WORKERS)
