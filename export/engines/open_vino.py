"""OpenVINO on the CPU."""

from __future__ import annotations

import importlib
import os
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from ...toolkit.common.arrays import Floats, Pixels
from ...toolkit.common.errors import FewsightError, UnavailableError
from ...toolkit.common.parallel import (
    keep_after_fork,
    ordered_map,
    release_free_memory,
    usable_cores,
)
from .interface import worker_count

_SETTINGS = {
    "INFERENCE_PRECISION_HINT": "f32",  # Left alone, it would take bfloat16 where it can.
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "128",
    "ENABLE_CPU_PINNING": False,  # Every process would take the same cores.
}
_CORES_A_STREAM = 4  # One picture cannot keep many more busy.
_CPU_INFO = Path("/proc/cpuinfo")
# In a process's first pass, OpenVINO's bindings give up the GIL while they hold a lock of their
# own. A second thread that then wants that lock stops the whole process for ever.
_first_pass = threading.Lock()
if hasattr(os, "register_at_fork"):  # A child must not inherit it locked.
    os.register_at_fork(
        before=_first_pass.acquire,
        after_in_parent=_first_pass.release,
        after_in_child=_first_pass.release,
    )


def openvino_library() -> Any:
    try:
        return importlib.import_module("openvino")
    except ImportError as error:
        raise UnavailableError("OpenVINO is not installed.", "Add the extra `openvino`.") from error


def may_be_faster() -> bool:
    """Tell whether OpenVINO is installed and the CPU has VNNI. Without VNNI it gained nothing."""
    with suppress(OSError):
        return find_spec("openvino") is not None and "_vnni" in _CPU_INFO.read_text()
    return False


class OpenVinoBackend:
    """Gives a picture all cores, or on a large CPU a share of them, beside other pictures."""

    name = "openvino"
    largest_batch = 1

    def __init__(self, graph: Path | bytes, is_always_busy: bool = False) -> None:
        """If it `is_always_busy`, two pictures run side by side, which wastes less of the cores."""
        self.workers = worker_count()
        self._graph = graph
        least = 2 if is_always_busy else 1  # Each stream takes about 50 MB.
        self._streams = min(max(least, usable_cores() // _CORES_A_STREAM), self.workers)
        # By process, since a forked one would wait for ever for the threads of its parent's.
        self._requests = {os.getpid(): self._compile()}
        keep_after_fork(self)

    def embed(self, pixels: Pixels) -> Floats:
        if len(pixels) == 1:
            return self._run(pixels)
        return np.concatenate(list(ordered_map(self._run, pixels[:, None], self._streams)))

    def _compile(self) -> SimpleQueue[Any]:
        """Return a request for each worker, so that a stream starts its next with no pause."""
        core = openvino_library().Core()
        try:
            model = core.read_model(self._graph)
            shape = [1, *(side.get_length() for side in model.input(0).partial_shape[1:])]
            model.reshape(shape)
            release_free_memory()  # Reading leaves a copy of the weights behind.
            threads = {"NUM_STREAMS": self._streams, "INFERENCE_NUM_THREADS": usable_cores()}
            compiled = core.compile_model(model, "CPU", {**_SETTINGS, **threads})
            requests: SimpleQueue[Any] = SimpleQueue()
            for _ in range(self.workers):
                requests.put(request := compiled.create_infer_request())
            with _first_pass:
                request.infer(np.zeros(shape, np.uint8))
        except RuntimeError as error:
            raise FewsightError(f"OpenVINO cannot load the graph: {_cause(error)}") from error
        return requests

    def _run(self, batch: Pixels) -> Floats:
        if (process := os.getpid()) not in self._requests:
            self._requests.setdefault(process, self._compile())
        request = self._requests[process].get()
        try:
            embeddings: Floats = request.infer(batch.copy())[0]
        except RuntimeError as error:
            raise FewsightError(f"OpenVINO failed: {_cause(error)}") from error
        finally:
            self._requests[process].put(request)
        return embeddings


def _cause(error: RuntimeError) -> str:
    return str(error).strip().rpartition("\n")[2]
