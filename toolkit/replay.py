"""Replaying a function as one CUDA graph: launching small kernels costs more than they do."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from .progress import log

WARM_UP = 3  # real calls, in which Torch and the optimisers allocate what they keep


class Replay:
    """Calls `function` on `device`. Its arguments keep their shapes, and it reads no other input.

    Off a GPU this is a plain call.
    """

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self._function, self._device, self._calls = function, device, 0
        self._graph: torch.cuda.CUDAGraph | None = None
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._inputs: list[Tensor] = []
        self._output = torch.empty(0)

    def __call__(self, *inputs: Tensor) -> Tensor:
        if self._stream is None:
            return self._function(*(tensor.to(self._device) for tensor in inputs))
        with torch.cuda.device(self._device):
            if self._calls == WARM_UP:
                self._capture(inputs)
            self._calls += 1
            if self._graph is None:
                return self._call_aside(
                    self._stream, [tensor.to(self._device) for tensor in inputs]
                )
            for fixed, tensor in zip(self._inputs, inputs, strict=True):
                fixed.copy_(tensor, non_blocking=True)
            self._graph.replay()
            return self._output.clone()

    def _call_aside(self, stream: torch.cuda.Stream, inputs: list[Tensor]) -> Tensor:
        """On the stream that will be captured, which autograd remembers for each weight."""
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            output = self._function(*inputs)
        torch.cuda.current_stream().wait_stream(stream)
        return output

    def _capture(self, inputs: tuple[Tensor, ...]) -> None:
        """Capturing runs nothing, so the call is still to be made afterwards."""
        self._inputs = [tensor.to(self._device, copy=True) for tensor in inputs]
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._output = self._function(*self._inputs)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            log.warning("Going on without a CUDA graph: %s", str(error).partition("\n")[0])
        else:
            self._graph = graph
