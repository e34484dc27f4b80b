"""Stage 2 through the encoder's last blocks."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import torch
from torch import Tensor

from ....toolkit.common.arrays import Arrays, Floats, Integers, Pixels
from ....toolkit.common.devices import mixed_precision, true_fp32
from ....toolkit.common.progress import track
from ....toolkit.data.augmentation import Augmentation
from ....toolkit.encoders.encoder import Encoder
from ....toolkit.methods.ofl import BaseSet, Recipe, Tuned, transfer
from ....toolkit.model.head import Head
from .head_tuning import first_classifier
from .settings import FitSettings

CPU_BLOCKS = 3
STEPS = 40
BATCH, PAPER_BATCH = 16, 32  # The paper's step takes a whole support set, of 25 at most.
ENCODER_RATE = 1.5e-4
CACHED_VIEWS = 240  # in all; each costs a pass through the frozen blocks
_CHUNK = 8


class Views:
    """What enters the tuned blocks, for each picture."""

    def __init__(
        self,
        encoder: Encoder,
        pixels: Pixels,
        blocks: int,
        device: torch.device,
        seed: int,
        most: int,
    ) -> None:
        """At `most` one view, the pictures stay unaltered."""
        self._encoder, self._blocks = encoder, blocks
        self._pixels = torch.tensor(pixels, device=device)
        self._augment = Augmentation() if most > 1 else None
        # A GPU can afford a new view at every step; a CPU reuses what the frozen blocks gave.
        is_cached = device.type == "cpu" and blocks < encoder.block_count
        count = min(most, max(2, CACHED_VIEWS // len(pixels)))
        self._cached = self._cache(count, seed) if is_cached else None

    def __len__(self) -> int:
        return len(self._pixels)

    def plain(self, indices: Tensor) -> Tensor:
        if self._cached is None:
            return self._encoder.trunk(self._pixels[indices], self._blocks)
        views: Tensor = self._cached[0, indices]
        return views

    def random(self, indices: Tensor, generator: torch.Generator) -> Tensor:
        if self._augment is None:
            return self.plain(indices)
        if self._cached is None:
            return self._encoder.trunk(
                self._augment(self._pixels[indices], generator), self._blocks
            )
        choices = torch.randint(len(self._cached), indices.shape, generator=generator)
        views: Tensor = self._cached[choices, indices]
        return views

    def _cache(self, count: int, seed: int) -> Tensor:
        """Views x pictures x the trunk's output; view 0 is the picture itself."""
        generator, outputs = torch.Generator().manual_seed(seed), []
        jobs = [(view, chunk) for view in range(count) for chunk in self._pixels.split(_CHUNK)]
        for view, chunk in track(jobs, "Caching the frozen blocks", len(jobs)):
            pixels = self._augment(chunk, generator) if view and self._augment else chunk
            outputs.append(self._encoder.trunk(pixels, self._blocks))
        views: Tensor = torch.cat(outputs).unflatten(0, (count, len(self._pixels)))
        return views


class EncoderTuner:
    """Tunes one encoder again and again, each time from its original weights."""

    def __init__(
        self,
        settings: FitSettings,
        encoder: Encoder,
        pixels: Pixels,
        base_pixels: Pixels | None,
        blocks: int,
        device: torch.device,
        seed: int,
        batch: int | None,
    ) -> None:
        self._batch = batch or (PAPER_BATCH if settings.recipe == "paper" else BATCH)
        encoder.requires_grad_(False).to(device)
        self._settings, self._device, self._seed = settings, device, seed
        self._precision = mixed_precision(device, None)
        self._tail = encoder.tail(blocks).requires_grad_(True)
        self._tuned = {n: p for n, p in encoder.named_parameters() if p.requires_grad}
        self._original = {name: weight.detach().clone() for name, weight in self._tuned.items()}
        most = 1 if settings.recipe == "paper" else 16
        self._examples = Views(encoder, pixels, blocks, device, seed, most)
        self._base = None
        if base_pixels is not None:
            # Seen only unaltered, base pictures could be told from the examples' views by that.
            self._base = Views(encoder, base_pixels, blocks, device, seed, min(most, 2))

    def tune(self, embeddings: Floats, members: Integers, labels: Integers) -> Head:
        """Train on the pictures `members`, given their labels and frozen embeddings."""
        with torch.no_grad():
            for name, weight in self._tuned.items():
                weight.copy_(self._original[name])
        if labels.max() == 0:
            return self._settings.first_head(embeddings, labels)
        classifier, recipe = first_classifier(self._settings, embeddings, labels, self._device)
        recipe = self._through_encoder(recipe)
        generator, indices = torch.Generator().manual_seed(self._seed), torch.tensor(members)

        def embed(inputs: Tensor) -> Tensor:
            with self._precision():
                embeddings: Tensor = self._tail(inputs)
            return embeddings.float()

        base = self._base
        steps = transfer(
            classifier,
            lambda batch: self._examples.random(indices[batch], generator),
            torch.tensor(labels),
            recipe,
            generator,
            Tuned(embed, list(self._tuned.values())),
            None if base is None else BaseSet(len(base), lambda rows: base.random(rows, generator)),
        )
        deque(track(steps, "Tuning the encoder", recipe.steps), maxlen=0)
        return classifier.to_head()

    def embeddings(self) -> Floats:
        """Of every example, unaltered, with the weights as they are now."""
        return self._embed_plainly(self._examples)

    def base_embeddings(self) -> Floats | None:
        return None if self._base is None else self._embed_plainly(self._base)

    def weights(self) -> Arrays:
        """The tuned weights, by their names in the graph."""
        return {name: weight.numpy(force=True).copy() for name, weight in self._tuned.items()}

    def _through_encoder(self, recipe: Recipe) -> Recipe:
        if self._settings.recipe == "paper":
            return replace(recipe, batch=self._batch)
        return replace(
            recipe,
            steps=STEPS,
            batch=self._batch,
            encoder_rate=ENCODER_RATE,
            encoder_optimizer="adam",
        )

    @torch.no_grad()
    @true_fp32()
    def _embed_plainly(self, views: Views) -> Floats:
        chunks = [
            self._tail(views.plain(chunk)) for chunk in torch.arange(len(views)).split(_CHUNK)
        ]
        return torch.cat(chunks).numpy(force=True)
