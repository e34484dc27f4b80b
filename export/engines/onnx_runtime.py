"""ONNX Runtime, on the CPU or with CUDA."""

from __future__ import annotations

import sys
import threading
from contextlib import redirect_stdout, suppress
from pathlib import Path

from ...toolkit.common.arrays import Floats, Pixels
from ...toolkit.common.errors import FewsightError, UnavailableError
from ...toolkit.common.parallel import usable_cores
from ..graph.session import INPUT, OUTPUT, CpuSession, open_session, quiet_options
from .interface import in_batches, worker_count

_CUDA = "CUDAExecutionProvider"


class CpuBackend:
    """Runs a lone picture on all cores, and concurrent ones each on a share of the cores."""

    name = "cpu"
    largest_batch = 1

    def __init__(self, graph: Path | bytes, is_always_busy: bool = False) -> None:
        """If it `is_always_busy`, lone pictures get no session, which holds the weights again."""
        self.workers = worker_count()
        self._graph = graph
        self._share = usable_cores() // self.workers
        self._all_cores = CpuSession(graph, self._share if is_always_busy else None)
        self._few_cores = self._all_cores if is_always_busy or self.workers == 1 else None
        self._lock = threading.Lock()
        self._active_calls = 0
        # More pictures at once would be no quicker, and each holds its own activations.
        self._slots = threading.Semaphore(self.workers)

    def embed(self, pixels: Pixels) -> Floats:
        with self._lock:
            self._active_calls += 1
            is_concurrent = self._active_calls > 1
            if is_concurrent and self._few_cores is None:
                self._few_cores = self._all_cores
                with suppress(FewsightError):  # An update may have removed the file since.
                    self._few_cores = CpuSession(self._graph, self._share)
            session = self._few_cores if is_concurrent and self._few_cores else self._all_cores
        try:
            with self._slots:
                return session.embed(pixels)
        finally:
            with self._lock:
                self._active_calls -= 1


class CudaBackend:
    """Runs a graph with ONNX Runtime's CUDA provider."""

    name = "cuda"

    def __init__(self, graph: Path | bytes, largest_batch: int = 1) -> None:
        import onnxruntime

        require_cuda_provider()
        with redirect_stdout(sys.stderr):
            onnxruntime.preload_dlls()  # It finds the CUDA libraries that Torch's wheels bring.
        self.workers = worker_count()
        self.largest_batch = largest_batch
        self._session = open_session(graph, quiet_options(), _CUDA)
        if _CUDA not in self._session.get_providers():
            raise FewsightError(
                "ONNX Runtime cannot start CUDA, though it was built for it. It needs the CUDA "
                "and cuDNN of its own release.",
                "`fewsight doctor` shows the versions.",
            )
        self._lock = threading.Lock()  # Each pass at the same time would hold its own activations.

    def embed(self, pixels: Pixels) -> Floats:
        return in_batches(self._run, pixels, self.largest_batch)

    def _run(self, batch: Pixels) -> Floats:
        with self._lock:
            try:
                embeddings: Floats = self._session.run([OUTPUT], {INPUT: batch})[0]
            except Exception as error:
                raise FewsightError(f"ONNX Runtime failed on the GPU: {error}") from error
        return embeddings


def require_cuda_provider() -> None:
    import onnxruntime

    if _CUDA not in onnxruntime.get_available_providers():
        raise UnavailableError(
            "This ONNX Runtime has no CUDA.", "Uninstall onnxruntime, then install onnxruntime-gpu."
        )
