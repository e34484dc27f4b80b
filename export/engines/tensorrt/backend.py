"""Executing a TensorRT plan, with no Torch."""

from __future__ import annotations

import threading

import numpy as np

from ....toolkit.common.arrays import Arrays, Floats, Pixels
from ....toolkit.common.errors import FewsightError
from ....toolkit.common.progress import log
from ...graph.session import INPUT, OUTPUT
from ..interface import worker_count
from .cuda_stream import Buffer, Stream
from .library import Library


class TensorRtBackend:
    """One picture at a time: copy in, compute and copy out are replayed as one CUDA graph."""

    name = "tensorrt"

    def __init__(self, library: Library, plan: bytes) -> None:
        trt, self._checked = library.trt, library.checked
        self.workers, self._lock = worker_count(), threading.Lock()
        self._runtime = library.started("Runtime")
        self._engine = self._checked(self._runtime.deserialize_cuda_engine(plan), "load the plan")
        self._context = self._checked(self._engine.create_execution_context(), "make a context")
        self._stream = Stream()
        names = map(self._engine.get_tensor_name, range(self._engine.num_io_tensors))
        self._outputs: dict[str, Buffer] = {}
        for name in names:
            shape = (1, *tuple(self._engine.get_tensor_shape(name))[1:])
            is_bytes = self._engine.get_tensor_dtype(name) == trt.DataType.UINT8
            buffer = self._stream.allocate(shape, np.uint8 if is_bytes else np.float32)
            self._checked(self._context.set_tensor_address(name, buffer.device), f"bind {name}")
            if name == INPUT:
                self._checked(self._context.set_input_shape(name, shape), "take one picture")
                self._input = buffer
            else:
                self._outputs[name] = buffer
        # The first pass after a change of shape does work that cannot be captured.
        self._enqueue()
        self._stream.wait()
        try:
            self._graph = self._stream.capture(self._enqueue)
        except FewsightError as error:
            log.warning("Going on without a CUDA graph. %s", error)
            self._graph = None

    def embed(self, pixels: Pixels) -> Floats:
        return self.outputs(pixels)[OUTPUT]

    def outputs(self, pixels: Pixels) -> Arrays:
        rows = [self._run(picture) for picture in pixels]
        return {name: np.concatenate([row[name] for row in rows]) for name in self._outputs}

    def _run(self, picture: Pixels) -> Arrays:
        with self._lock:
            self._input.host[0] = picture
            if self._graph is None:
                self._enqueue()
            else:
                self._stream.launch(self._graph)
            self._stream.wait()
            return {name: buffer.host.copy() for name, buffer in self._outputs.items()}

    def _enqueue(self) -> None:
        self._stream.upload(self._input)
        self._checked(self._context.execute_async_v3(self._stream.handle), "run the engine")
        for buffer in self._outputs.values():
            self._stream.download(buffer)
