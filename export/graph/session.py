"""Running a graph with ONNX Runtime, and the names of its input and output.

ONNX Runtime is imported when it is used, since it takes 17 MB that other engines do not need.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ...toolkit.common.arrays import Arrays, Floats, Pixels
from ...toolkit.common.errors import FewsightError
from ...toolkit.common.parallel import keep_after_fork, usable_cores

INPUT, OUTPUT = "pixels", "embedding"


class CpuSession:
    """A graph on the CPU. It runs one picture at a time, so no answer depends on its batch."""

    def __init__(
        self, graph: Path | bytes, threads: int | None = None, literally: bool = False
    ) -> None:
        """Load the graph. `literally` runs each node as written, with no optimisation."""
        import onnxruntime

        options = quiet_options()
        options.intra_op_num_threads = threads or usable_cores()
        if literally:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = open_session(graph, options, "CPUExecutionProvider")
        self._names = [output.name for output in self._session.get_outputs()]
        self._takes_floats = self._session.get_inputs()[0].type == "tensor(float)"

    def embed(self, pixels: Pixels) -> Floats:
        return self.outputs(pixels)[OUTPUT]

    def outputs(self, pixels: Pixels) -> Arrays:
        rows = [self.run(picture[None]) for picture in pixels]
        return {name: np.concatenate([row[name] for row in rows]) for name in self._names}

    def run(self, batch: Pixels) -> Arrays:
        """Run all of `batch` in one pass."""
        inputs = batch.astype(np.float32) if self._takes_floats else batch
        return dict(zip(self._names, self._session.run(None, {INPUT: inputs}), strict=True))


def onnx_runtime_version() -> str:
    import onnxruntime

    return str(onnxruntime.__version__)


def quiet_options() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Threads that spin while idle would take the cores that other work needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def open_session(graph: Path | bytes, options: Any, provider: str, **settings: Any) -> Any:
    import onnxruntime

    try:
        session = onnxruntime.InferenceSession(
            graph, options, [provider], enable_fallback=False, **settings
        )
    except Exception as error:  # Its errors share no base class.
        raise FewsightError(f"ONNX Runtime cannot load the graph: {error}") from error
    keep_after_fork(session)
    return session
