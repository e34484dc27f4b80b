"""ONNX Runtime, on the CPU or with CUDA."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ...toolkit.arrays import Arrays, Floats, Pixels
from ...toolkit.errors import FewsightError, UnavailableError
from ...toolkit.parallel import usable_cores
from .backend import INPUT, OUTPUT, worker_count

_CUDA = "CUDAExecutionProvider"


class CpuBackend:
    """Runs one picture at a time, so that a picture's answer never depends on its batch."""

    name = "cpu"

    def __init__(self, graph: Path | bytes, literally: bool = False) -> None:
        """`literally` runs each node as written, with none of this processor's shortcuts."""
        self.workers, self._graph, self._literally = worker_count(), graph, literally
        self._session = self._open(usable_cores())
        self._narrow: Any = self._session if self.workers == 1 else None
        self._lock, self._calls = threading.Lock(), 0
        self._names = [output.name for output in self._session.get_outputs()]
        self._takes_floats = self._session.get_inputs()[0].type == "tensor(float)"

    def embed(self, pixels: Pixels) -> Floats:
        return self.outputs(pixels)[OUTPUT]

    def outputs(self, pixels: Pixels) -> Arrays:
        inputs = pixels.astype(np.float32) if self._takes_floats else pixels
        with self._session_for_a_call() as session:
            rows = [session.run(None, {INPUT: picture[None]}) for picture in inputs]
        return dict(zip(self._names, map(np.concatenate, zip(*rows, strict=True)), strict=True))

    @contextmanager
    def _session_for_a_call(self) -> Iterator[Any]:
        """A lone picture is quickest on all cores; several, each on cores of its own."""
        with self._lock:
            self._calls += 1
            if self._calls > 1 and self._narrow is None:
                self._narrow = self._session
                with suppress(FewsightError):  # An update may have removed the file since.
                    self._narrow = self._open(usable_cores() // self.workers)
            session = self._narrow if self._calls > 1 else self._session
        try:
            yield session
        finally:
            with self._lock:
                self._calls -= 1

    def _open(self, threads: int) -> Any:
        options = _quiet_options()
        options.intra_op_num_threads = threads
        # Threads that spin while idle would take the cores that decoding needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if self._literally:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return _session(self._graph, options, ["CPUExecutionProvider"])


class CudaBackend:
    """The CUDA provider, with its input and output bound to fixed places on the GPU."""

    name = "cuda"

    def __init__(self, graph: Path | bytes) -> None:
        require_cuda_provider()
        with redirect_stdout(sys.stderr):
            onnxruntime.preload_dlls()  # It finds the CUDA libraries that Torch's wheels bring.
        self.workers = worker_count()
        options = _quiet_options()
        # With a fixed batch the shape arithmetic folds away, and no node is left on the CPU.
        options.add_free_dimension_override_by_name("batch", 1)
        self._session = _session(graph, options, [_CUDA])
        if _CUDA not in self._session.get_providers():
            raise FewsightError(
                "ONNX Runtime cannot start CUDA, though it was built for it. It needs the CUDA "
                "and cuDNN of its own release; `fewsight doctor` shows the versions."
            )
        allocate = onnxruntime.OrtValue.ortvalue_from_shape_and_type
        (source,), (target,) = self._session.get_inputs(), self._session.get_outputs()
        self._input = allocate([1, *source.shape[1:]], np.uint8, "cuda", 0)
        self._output = allocate([1, *target.shape[1:]], np.float32, "cuda", 0)
        self._binding = self._session.io_binding()
        self._binding.bind_ortvalue_input(INPUT, self._input)
        self._binding.bind_ortvalue_output(OUTPUT, self._output)
        self._lock = threading.Lock()

    def embed(self, pixels: Pixels) -> Floats:
        return np.concatenate([self._embed_one(picture) for picture in pixels])

    def _embed_one(self, picture: Pixels) -> Floats:
        with self._lock:
            try:
                self._input.update_inplace(np.ascontiguousarray(picture[None]))
                self._session.run_with_iobinding(self._binding)
                return np.array(self._output.numpy())
            except Exception as error:
                raise FewsightError(f"ONNX Runtime failed on the GPU: {error}") from error


def require_cuda_provider() -> None:
    if _CUDA not in onnxruntime.get_available_providers():
        raise UnavailableError(
            "This ONNX Runtime has no CUDA. Uninstall onnxruntime, then install onnxruntime-gpu."
        )


def _quiet_options() -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return options


def _session(graph: Path | bytes, options: Any, providers: list[str]) -> Any:
    try:
        return onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
    except Exception as error:  # Its errors share no base class.
        raise FewsightError(f"ONNX Runtime cannot load the graph: {error}") from error
