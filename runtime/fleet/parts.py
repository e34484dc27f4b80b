"""Content-defined chunking, so that a small change to a file leaves most parts as they were.

The cuts belong to a channel's format: a device finds the parts that it has by cutting its files.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

MIN_PART_BYTES = 1 << 14
MAX_PART_BYTES = 1 << 18

_WINDOW = 8  # bytes
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing
_CUT_FROM = np.uint64(2**64 - 2**48)  # One window in 65,536 hashes to this or more.
_BLOCK = 1 << 22


def cut_into_parts(path: Path) -> Iterator[bytes]:
    """Yield a file in parts of about 80 kB."""
    rest = b""
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            data = rest + block
            start = 0
            for end in _cuts(data):
                yield data[start:end]
                start = end
            rest = data[start:]
    if rest:
        yield rest


def _cuts(data: bytes) -> Iterator[int]:
    """Yield the end of each part that more data could not change."""
    windows = np.ndarray(max(len(data) - _WINDOW + 1, 0), "<u8", data, strides=(1,))
    marks = np.flatnonzero(windows * _MULTIPLIER >= _CUT_FROM) + _WINDOW
    marks = np.append(marks, len(data) + 1)
    end = 0
    while end + MIN_PART_BYTES <= len(data):
        end = min(int(marks[np.searchsorted(marks, end + MIN_PART_BYTES)]), end + MAX_PART_BYTES)
        if end <= len(data):
            yield end
