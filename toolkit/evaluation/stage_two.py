"""Stage 2 on one task after another, each from the checkpoint's own weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..common.arrays import Floats, Integers
from ..common.errors import FewsightError
from ..data.augmentation import Augmentation
from ..data.episodes import Episode
from ..data.splits import Split
from ..methods.classifier import LinearClassifier, OpenSetClassifier
from ..methods.interface import Answers
from ..methods.metrics import task_figures
from ..methods.ofl import BaseSet, Fetch, Recipe, Tuned, paper_recipe, transfer
from ..model.head import PrototypeHead
from ..model.starting_point import StartingPoint
from ..options import EpisodeOptions
from ..training.feeding import Feed, Runner

CURVE_POINTS = 10


class EmbeddedSplit:
    """A split at encoder size, whose untuned embeddings are computed only if something asks."""

    def __init__(self, split: Split, runner: Runner, description: str) -> None:
        self.split = split
        self.feed = Feed(split, runner.group.device)
        self._runner = runner
        self._description = description
        self._embeddings: Floats | None = None

    def embeddings(self) -> Floats:
        """Embed the split once. The whole group must first ask together, before any tuning."""
        if self._embeddings is None:
            self._embeddings = self._runner.embed_all(self.split, f"Embedding {self._description}")
        return self._embeddings


@dataclass(frozen=True)
class Task:
    number: int
    episode: Episode
    known: EmbeddedSplit
    unknown: EmbeddedSplit

    def support(self) -> Floats:
        return self.known.embeddings()[self.episode.support]

    def labels(self) -> Integers:
        return self.episode.support_labels

    def queries(self) -> Floats:
        """Return the queries' embeddings, the known ones first."""
        known, unknown = self.known.embeddings(), self.unknown.embeddings()
        return np.concatenate([known[self.episode.known], unknown[self.episode.unknown]])


class StageTwo:
    """OAL-OFL if there is a base set, else OAL-OFL-Lite."""

    def __init__(
        self,
        runner: Runner,
        start: StartingPoint,
        options: EpisodeOptions,
        base: EmbeddedSplit | None,
    ) -> None:
        self._runner = runner
        self._start = start
        self._options = options
        self._base = base
        self._is_full = options.tune == "full"
        tuned = runner.encoder.parameters() if self._is_full else ()
        self._original = [(weight, weight.detach().clone()) for weight in tuned]
        self._augment = Augmentation.for_base_classes(mirror=True)
        if base and (options.regularise or not self._is_full):
            base.embeddings()

    def solve(self, tasks: Sequence[Task]) -> Iterator[Answers]:
        return map(self._tune_and_answer, tasks)

    def _tune_and_answer(self, task: Task) -> Answers:
        """Run Stage 2 and answer the queries; with `plots`, also measure along the way."""
        options = self._options
        self._runner.encoder.eval()  # BatchNorm stays frozen.
        seed = np.random.SeedSequence([options.seed, task.number]).generate_state(1)[0]
        generator = torch.Generator().manual_seed(int(seed))
        kind = LinearClassifier if options.classifier == "linear" else OpenSetClassifier
        head = self._first_head(task, np.random.default_rng(seed))
        classifier = kind(head).to(self._runner.group.device)
        support = self._fetcher(task.known, generator)
        steps = transfer(
            classifier,
            lambda batch: support(torch.tensor(task.episode.support)[batch]),
            torch.tensor(task.episode.support_labels),
            self._recipe(),
            generator,
            self._tuned(classifier),
            self._base_set(kind(head).to(self._runner.group.device), generator),
        )
        curve = []
        stride = -(-options.steps // CURVE_POINTS)
        try:
            for step, loss in enumerate(steps, 1):
                if options.plots and (step in (1, options.steps) or step % stride == 0):
                    figures = task_figures(
                        self._answer(task, classifier), task.episode.known_labels
                    )
                    curve.append({"step": step, "loss": loss.item(), **figures})
            return replace(self._answer(task, classifier), curve=curve)
        finally:
            with torch.no_grad():
                for weight, original in self._original:
                    weight.copy_(original)

    def _tuned(self, classifier: OpenSetClassifier) -> Tuned | None:
        """Return what learns beside the head. On a frozen encoder, f_theta is the projection."""
        if self._is_full:
            return Tuned(self._runner, list(self._runner.encoder.parameters()))
        if self._options.tune == "head":
            return None
        assert classifier.projection is not None
        return Tuned(torch.nn.Identity(), [classifier.projection.requires_grad_()])

    def _recipe(self) -> Recipe:
        options = self._options
        recipe = paper_recipe(self._base is not None, options.head_rate)
        recipe = replace(recipe, steps=options.steps, encoder_rate=options.encoder_rate)
        if not options.pseudo_open:
            recipe = replace(recipe, pseudo_open="none")
        return recipe if options.freeze_open else replace(recipe, open_rate=recipe.prototype_rate)

    def _first_head(self, task: Task, random: np.random.Generator) -> PrototypeHead:
        head = self._start.head(task.support(), task.episode.support_labels)
        if self._options.init == "meta":
            return head
        # At the prototypes' own scale, so that only the direction is lost.
        rows = random.normal(size=(len(head.prototypes) + 1, head.prototypes.shape[1]))
        rows = (head.prototypes.mean() + head.prototypes.std() * rows).astype(np.float32)
        prototypes = rows[:-1] if self._options.init == "random" else head.prototypes
        return replace(head, prototypes=prototypes, open_prototype=rows[-1], a=1.0, b=0.0)

    def _fetcher(self, pool: EmbeddedSplit, generator: torch.Generator) -> Fetch:
        @torch.no_grad()
        def from_pixels(indices: Tensor) -> Tensor:
            pixels = pool.feed(indices.numpy())
            views = self._augment(pixels, generator) if self._options.augment else pixels
            return views if self._is_full else self._runner(views)

        if self._is_full or self._options.augment:
            return from_pixels
        return lambda indices: self._cached(pool, indices.numpy())

    def _base_set(self, untuned: OpenSetClassifier, generator: torch.Generator) -> BaseSet | None:
        if (base := self._base) is None:
            return None

        def teacher(indices: Tensor) -> Tensor:
            logits: Tensor = untuned(self._cached(base, indices.numpy()))
            return logits.detach()

        fetch = self._fetcher(base, generator)
        return BaseSet(len(base.split), fetch, teacher if self._options.regularise else None)

    def _cached(self, pool: EmbeddedSplit, indices: Integers) -> Tensor:
        return torch.tensor(pool.embeddings()[indices], device=self._runner.group.device)

    @torch.no_grad()
    def _answer(self, task: Task, classifier: OpenSetClassifier) -> Answers:
        queries = task.queries()
        episode = task.episode
        if self._is_full:
            parts = (task.known.split, episode.known), (task.unknown.split, episode.unknown)
            queries = np.concatenate([self._runner.embed(*part) for part in parts])
        device = self._runner.group.device
        logits = classifier(torch.tensor(queries, device=device)).numpy(force=True)
        if not np.isfinite(logits).all():
            raise FewsightError("Stage 2 diverged. Lower --head-rate or --encoder-rate.")
        odds = logits[:, -1] - np.logaddexp.reduce(logits[:, :-1], axis=1)
        return Answers(logits[:, :-1].argmax(axis=1), odds, odds > 0)
