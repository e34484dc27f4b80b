"""ONNX Runtime, on the CPU or with CUDA."""

from __future__ import annotations

import sys
import threading
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy as np
import onnxruntime

from ...toolkit.common.arrays import Floats, Pixels
from ...toolkit.common.errors import FewsightError, UnavailableError
from ...toolkit.common.parallel import usable_cores
from ..graph.session import INPUT, OUTPUT, CpuSession, open_session, quiet_options
from .interface import worker_count

_CUDA = "CUDAExecutionProvider"


class CpuBackend:
    """A lone picture is quickest on all cores; several at once, each on cores of its own."""

    name = "cpu"

    def __init__(self, graph: Path | bytes) -> None:
        self.workers, self._graph, self._wide = worker_count(), graph, CpuSession(graph)
        self._narrow = self._wide if self.workers == 1 else None
        self._lock, self._calls = threading.Lock(), 0
        # More pictures at once would be no quicker, and each holds its own activations.
        self._turns = threading.Semaphore(self.workers)

    def embed(self, pixels: Pixels) -> Floats:
        with self._lock:
            self._calls += 1
            if self._calls > 1 and self._narrow is None:
                self._narrow = self._wide
                with suppress(FewsightError):  # An update may have removed the file since.
                    self._narrow = CpuSession(self._graph, usable_cores() // self.workers)
            session = self._narrow if self._calls > 1 and self._narrow else self._wide
        try:
            with self._turns:
                return session.embed(pixels)
        finally:
            with self._lock:
                self._calls -= 1


class CudaBackend:
    """The CUDA provider, with its input and output bound to fixed places on the GPU."""

    name = "cuda"

    def __init__(self, graph: Path | bytes) -> None:
        require_cuda_provider()
        with redirect_stdout(sys.stderr):
            onnxruntime.preload_dlls()  # It finds the CUDA libraries that Torch's wheels bring.
        self.workers = worker_count()
        options = quiet_options()
        # With a fixed batch the shape arithmetic folds away, and no node is left on the CPU.
        options.add_free_dimension_override_by_name("batch", 1)
        self._session = open_session(graph, options, _CUDA)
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
