"""Embeddings by the canonical FP32 graph, from which the head and threshold come."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...export.engines.onnx_runtime import CpuBackend
from ...toolkit.common.arrays import Floats, Pixels
from ...toolkit.common.parallel import ordered_map
from ...toolkit.common.progress import track


def embed_exactly(graph: bytes | Path, pixels: Pixels, description: str) -> Floats:
    backend = CpuBackend(graph)
    rows = ordered_map(backend.embed, pixels[:, None], backend.workers)
    return np.concatenate(list(track(rows, description, len(pixels))))
