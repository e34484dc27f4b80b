"""OFL-Lite through the encoder's last blocks."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import torch
from torch import Tensor

from ...toolkit.arrays import Arrays, Floats, Integers, Pixels
from ...toolkit.data.augmentation import Augmentation
from ...toolkit.encoders.encoder import Encoder
from ...toolkit.methods.classifier import OpenSetClassifier
from ...toolkit.methods.ofl import transfer
from ...toolkit.progress import track
from .head_tuning import balanced, head_recipe
from .instant import fit_instant

CPU_BLOCKS = 3
STEPS = 40
BATCH = 16
ENCODER_RATE = 1.5e-4
CACHED_VIEWS = 240  # in all; each costs a pass through the frozen blocks
_CHUNK = 8


class EncoderTuner:
    """Tunes one encoder again and again, each time from its original weights."""

    def __init__(
        self, encoder: Encoder, pixels: Pixels, blocks: int, device: torch.device, seed: int
    ) -> None:
        self._encoder = encoder.requires_grad_(False).to(device)
        self._pixels = torch.tensor(pixels, device=device)
        self._blocks, self._device, self._seed = blocks, device, seed
        self._tail = encoder.tail(blocks).requires_grad_(True)
        self._tuned = {n: p for n, p in encoder.named_parameters() if p.requires_grad}
        self._original = {name: weight.detach().clone() for name, weight in self._tuned.items()}
        self._augment = Augmentation()
        # A GPU can afford a new view at every step; a CPU reuses what the frozen blocks gave.
        is_cached = device.type == "cpu" and blocks < encoder.block_count
        self._views = self._cache_views() if is_cached else None

    def tune(self, embeddings: Floats, members: Integers, labels: Integers) -> None:
        """Train on the pictures `members`, given their labels and frozen embeddings."""
        with torch.no_grad():
            for name, weight in self._tuned.items():
                weight.copy_(self._original[name])
        start = fit_instant(embeddings, labels)
        if len(start.prototypes) < 2:
            return
        classifier = OpenSetClassifier(balanced(start, embeddings, labels)).to(self._device)
        recipe = replace(
            head_recipe(len(start.prototypes)),
            steps=STEPS,
            batch=BATCH,
            encoder_rate=ENCODER_RATE,
            encoder_optimizer="adam",
        )
        generator, indices = torch.Generator().manual_seed(self._seed), torch.tensor(members)
        steps = transfer(
            classifier,
            lambda batch: self._tail(self._random_views(indices[batch], generator)),
            torch.tensor(labels),
            recipe,
            generator,
            list(self._tuned.values()),
        )
        deque(track(steps, "Tuning the encoder", recipe.steps), maxlen=0)

    @torch.no_grad()
    def embeddings(self) -> Floats:
        """Of every picture, unaltered, with the weights as they are now."""
        if self._views is None:
            chunks = (self._encoder(chunk) for chunk in self._pixels.split(_CHUNK))
        else:
            chunks = (self._tail(chunk) for chunk in self._views[0].split(_CHUNK))
        return torch.cat(list(chunks)).numpy(force=True)

    def weights(self) -> Arrays:
        """The tuned weights, by their names in the graph."""
        return {name: weight.numpy(force=True).copy() for name, weight in self._tuned.items()}

    def _random_views(self, indices: Tensor, generator: torch.Generator) -> Tensor:
        if self._views is None:
            views = self._augment(self._pixels[indices], generator)
            return self._encoder.trunk(views, self._blocks)
        choices = torch.randint(len(self._views), indices.shape, generator=generator)
        views: Tensor = self._views[choices, indices]
        return views

    def _cache_views(self) -> Tensor:
        """Views x pictures x the trunk's output; view 0 is the picture itself."""
        generator = torch.Generator().manual_seed(self._seed)
        count = min(16, max(2, CACHED_VIEWS // len(self._pixels)))
        jobs = [(view, chunk) for view in range(count) for chunk in self._pixels.split(_CHUNK)]
        outputs = [
            self._encoder.trunk(self._augment(chunk, generator) if view else chunk, self._blocks)
            for view, chunk in track(jobs, "Caching the frozen blocks", len(jobs))
        ]
        return torch.cat(outputs).unflatten(0, (count, len(self._pixels)))
