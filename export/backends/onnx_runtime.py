"""ONNX Runtime on the CPU."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnxruntime

from ...toolkit.arrays import Floats, Pixels
from ...toolkit.errors import FewsightError
from ...toolkit.parallel import usable_cores
from .backend import INPUT

_MAX_WORKERS = 4  # each holds its own activations


class CpuBackend:
    """Runs one picture at a time, so that a picture's answer never depends on its batch."""

    name = "cpu"

    def __init__(self, graph: Path | bytes) -> None:
        cores = usable_cores()
        self.workers = min(cores, _MAX_WORKERS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores
        # Threads that spin while idle would take the cores that decoding needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # Its errors share no base class.
            raise FewsightError(f"ONNX Runtime cannot load the graph: {error}") from error

    def embed(self, pixels: Pixels) -> Floats:
        outputs = [self._session.run(None, {INPUT: picture[None]})[0] for picture in pixels]
        return np.concatenate(outputs)
