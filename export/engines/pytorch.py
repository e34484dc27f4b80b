"""Torch: on a GPU in FP16 or FP32 with a CUDA graph, and otherwise eagerly on the CPU."""

from __future__ import annotations

import threading

import numpy as np
import torch
from torch import Tensor

from ...toolkit.common.arrays import Floats, Pixels
from ...toolkit.common.cuda_graph import WARM_UP, CudaGraph
from ...toolkit.common.errors import FewsightError
from ...toolkit.encoders.encoder import Encoder
from .interface import worker_count


class TorchBackend:
    name = "torch"

    def __init__(self, encoder: Encoder, device: torch.device, half: bool) -> None:
        self.workers, self._device, self._half = worker_count(), device, half
        self._encoder = encoder.eval().requires_grad_(False)
        self._encoder.to(device).to(memory_format=torch.channels_last)
        if half:
            # Autocast alone would convert every weight again at each replay. Norms stay in FP32.
            for module in encoder.modules():
                if isinstance(module, torch.nn.Linear | torch.nn.Conv2d):
                    module.half()
        self._replay, self._lock = CudaGraph(self._forward, device, "inference"), threading.Lock()
        size = encoder.preprocessing.size
        if device.type == "cuda":
            self.embed(np.zeros((WARM_UP + 1, size, size, 3), np.uint8))

    def embed(self, pixels: Pixels) -> Floats:
        return np.concatenate([self._embed_one(picture) for picture in pixels])

    def _embed_one(self, picture: Pixels) -> Floats:
        with self._lock:
            try:
                return self._replay(torch.tensor(picture[None].copy())).numpy(force=True)
            except RuntimeError as error:
                cause = str(error).partition("\n")[0]
                raise FewsightError(f"Torch failed on {self._device}: {cause}") from error

    def _forward(self, pixels: Tensor) -> Tensor:
        with torch.autocast(self._device.type, torch.float16, self._half, cache_enabled=False):
            embeddings: Tensor = self._encoder(pixels)
        return embeddings.float()
