"""Getting pictures through an encoder as fast as the device allows."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..common.arrays import Floats, Integers
from ..common.devices import keep_freed_memory, mixed_precision, true_fp32
from ..common.errors import FewsightError
from ..common.progress import track
from ..data.splits import Split
from ..encoders.encoder import Encoder
from .process_group import ProcessGroup

_PIXELS_A_BATCH = 2**16
_GPU_BATCH_GAIN = 16  # No option lowers it, so it must fit a small card.
_UPLOAD = 4096  # pictures at a time


class Runner:
    """An encoder on its device, channels-last; what it returns is always FP32."""

    def __init__(self, encoder: Encoder, group: ProcessGroup, mixed: bool | None) -> None:
        self.encoder = encoder
        self.group = group
        self._precision = mixed_precision(group.device, mixed)
        if group.device.type == "cpu":
            keep_freed_memory()
        encoder.to(group.device).to(memory_format=torch.channels_last)

    def __call__(self, pixels: Tensor) -> Tensor:
        with self._precision():
            embeddings: Tensor = self.encoder(pixels.contiguous())
        return embeddings.float()

    @torch.no_grad()
    @true_fp32()
    def embed(self, split: Split, indices: Integers, description: str | None = None) -> Floats:
        """Embed pictures in FP32 and evaluation mode, as a deployed model would."""
        size = self.encoder.preprocessing.size
        device = self.group.device
        batch = max(1, _PIXELS_A_BATCH // size**2)
        batch *= _GPU_BATCH_GAIN if device.type == "cuda" else 1
        chunks = [indices[start : start + batch] for start in range(0, len(indices), batch)]
        self.encoder.eval()
        outputs = [
            self.encoder(torch.tensor(split.pixels(chunk), device=device))
            for chunk in (track(chunks, description, len(chunks)) if description else chunks)
        ]
        embeddings = torch.cat(outputs).numpy(force=True)
        if not np.isfinite(embeddings).all():
            raise FewsightError(
                "The encoder's output is not finite: training diverged. Lower the rate."
            )
        return embeddings

    def embed_all(self, split: Split, description: str) -> Floats:
        """Embed a split. The group shares the work, and each process gets the whole result."""
        share = np.array_split(np.arange(len(split)), self.group.size)[self.group.rank]
        parts = self.group.gather(self.embed(split, share, description) if len(share) else None)
        return np.concatenate([part for part in parts if part is not None])


class Feed:
    """A split's pictures on a device: kept there if a GPU has room, else sent batch by batch."""

    def __init__(self, split: Split, device: torch.device) -> None:
        self._split = split
        self._device = device
        self._resident: Tensor | None = None
        first = split.pixels(np.arange(1))[0]
        free_bytes = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
        if 3 * len(split) * first.size < free_bytes:
            shape = len(split), *first.shape
            self._resident = torch.empty(shape, dtype=torch.uint8, device=device)
            for indices in np.array_split(np.arange(len(split)), len(split) // _UPLOAD + 1):
                self._resident[indices] = torch.tensor(split.pixels(indices), device=device)

    def __call__(self, indices: Integers) -> Tensor:
        if self._resident is None:
            return torch.tensor(self._split.pixels(indices), device=self._device)
        return self._resident[torch.tensor(indices).to(self._device, non_blocking=True)]
