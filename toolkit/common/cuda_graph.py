"""Replaying a function as one CUDA graph: launching small kernels costs more than they do."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from .errors import FewsightError
from .progress import log

WARM_UP = 3  # real calls, in which Torch and the optimisers allocate what they keep

# While any thread captures, Torch's random generator refuses every other replay.
_ONE_AT_A_TIME = threading.Lock()


class CudaGraph:
    """Calls `function` on `device`. Its arguments keep their shapes, and it reads no other input.

    Off a GPU this is a plain call.
    """

    def __init__(
        self, function: Callable[..., Tensor], device: torch.device, purpose: str = "training"
    ) -> None:
        self._function, self._device, self._calls = function, device, 0
        self._graph: torch.cuda.CUDAGraph | None = None
        self._stream = _stream_for(device, purpose) if device.type == "cuda" else None
        self._can_capture = True
        self._inputs: list[Tensor] = []
        self._output = torch.empty(0)

    def __call__(self, *inputs: Tensor) -> Tensor:
        if self._stream is None:
            return self._function(*(tensor.to(self._device) for tensor in inputs))
        with _ONE_AT_A_TIME, torch.cuda.device(self._device):
            if self._calls == WARM_UP and self._can_capture:
                self._capture(inputs)
            self._calls += 1
            if self._graph is None:
                moved = [tensor.to(self._device) for tensor in inputs]
                return (self._warm_up if self._calls <= WARM_UP else self._call_aside)(moved)
            for fixed, tensor in zip(self._inputs, inputs, strict=True):
                fixed.copy_(tensor, non_blocking=True)
            self._graph.replay()
            return self._output.clone()

    def _warm_up(self, inputs: list[Tensor]) -> Tensor:
        """A capture that fails leaves Torch unusable, so the last try looks for what would fail."""
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as remarks:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn" if self._calls == WARM_UP else before)
            try:
                output = self._call_aside(inputs)
            finally:
                torch.cuda.set_sync_debug_mode(before)
        if any("called a synchronizing" in str(remark.message) for remark in remarks):
            log.warning("Going on without a CUDA graph: this encoder waits for the GPU mid-pass.")
            self._can_capture = False
        return output

    def _call_aside(self, inputs: list[Tensor]) -> Tensor:
        """On the stream that is captured, which autograd remembers for each weight."""
        assert self._stream is not None
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            output = self._function(*inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return output

    def _capture(self, inputs: tuple[Tensor, ...]) -> None:
        """Capturing runs nothing, so the call is still to be made afterwards."""
        self._inputs = [tensor.to(self._device, copy=True) for tensor in inputs]
        graph = torch.cuda.CUDAGraph()
        capturing = torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local")
        try:
            with torch.cuda.stream(self._stream), capturing:
                self._output = self._function(*self._inputs)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            raise FewsightError(
                f"Torch cannot capture a CUDA graph ({cause}). Use the CPU."
            ) from error
        self._graph = graph


@cache
def _stream_for(device: torch.device, _purpose: str) -> torch.cuda.Stream:
    """Shared, since cuBLAS keeps a workspace for every stream that it has ever seen."""
    return torch.cuda.Stream(device)
