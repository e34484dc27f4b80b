"""Choosing between checkpoints on classes that training never sees."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..common.arrays import Floats, Integers
from ..common.errors import FewsightError
from ..common.progress import log
from ..data.datasets import Dataset, require_apart
from ..data.episodes import Episode, EpisodeSampler
from ..data.splits import Split
from ..methods.interface import FewShotMethod, FewShotTask
from ..methods.metrics import task_figures
from ..methods.protonet import ProtoNet
from ..methods.ridge import KernelRidge
from ..model.starting_point import StartingPoint
from ..reports import Estimate, Gain

TASKS = 200
WAYS = 5
QUERIES = 15
_MAX_QUERIES_PER_CLASS = 195  # All of them are embedded again at each validation.
_MIN_CLASSES = 4  # two known and two unknown
_SHARE_SET_ASIDE = 0.2


def divide_classes(dataset: Dataset, seed: int) -> tuple[Split, Split]:
    """Return the base classes and the validation classes."""
    base = dataset.split("train")
    if "val" in dataset.readers:
        require_apart(dataset.root, base, held_out := dataset.split("val"), "val")
        return base, held_out
    if len(base.names) < 2 * _MIN_CLASSES:
        raise FewsightError(
            f"Training needs {2 * _MIN_CLASSES} classes or more, and {dataset.root} has "
            f"{len(base.names)}. For a few classes, `fewsight adapt` needs no training."
        )
    count = max(_MIN_CLASSES, round(_SHARE_SET_ASIDE * len(base.names)))
    order = np.random.default_rng(seed).permutation(len(base.names))
    aside = [base.names[index] for index in order[:count]]
    log.info("%d of %d classes are set aside for validation.", count, len(base.names))
    return base.without(aside), base.only(aside)


@dataclass(frozen=True)
class _ValidationTask:
    episode: Episode
    embeddings: Floats  # of the whole split

    def support(self) -> Floats:
        return self.embeddings[self.episode.support]

    def labels(self) -> Integers:
        return self.episode.support_labels

    def queries(self) -> Floats:
        rows: Integers = np.concatenate([self.episode.known, self.episode.unknown])
        return self.embeddings[rows]


class Validation:
    """Measures a method on fixed tasks of the validation classes."""

    def __init__(self, split: Split, shots: int) -> None:
        kept = [members[: shots + _MAX_QUERIES_PER_CLASS] for members in split.members()]
        self.split = split = split.keeping(np.concatenate(kept))
        usable = sum(len(members) > shots for members in split.members())
        if usable < _MIN_CLASSES:
            raise FewsightError(
                f"Validation needs {_MIN_CLASSES} classes of more than {shots} picture(s), and "
                f"has {usable}. Add pictures, or lower --shots."
            )
        ways = min(WAYS, usable // 2)
        sampler = EpisodeSampler(split, ways, ways, shots, QUERIES)
        self._episodes = [sampler.draw(0, number) for number in range(TASKS)]

    def figures(self, method: FewShotMethod[FewShotTask], embeddings: Floats) -> dict[str, float]:
        estimates = self._estimates(method, embeddings)
        return {name: estimate.mean for name, estimate in estimates.items()}

    def gain(self, before: Floats, after: Floats, rivals: Floats) -> Gain:
        """Compare the embeddings `after` training, with `rivals`, to those from `before`."""
        old = self._estimates(KernelRidge(rivals[:0]), before)
        new = self._estimates(KernelRidge(rivals), after)
        accuracy, auroc = (new[name].less(old[name]) for name in ("accuracy", "auroc"))
        return Gain(
            accuracy=accuracy.mean,
            accuracy_interval=accuracy.interval,
            auroc=auroc.mean,
            auroc_interval=auroc.interval,
        )

    def likeliest_temperature(self, embeddings: Floats) -> float:
        """Find the temperature at which ProtoNet's probabilities fit the known queries best."""
        method = ProtoNet(StartingPoint(1.0, embeddings[0]))
        gaps = []
        for episode in self._episodes:
            head = method.head(_ValidationTask(episode, embeddings))
            logits = head.score(embeddings[episode.known]).classes
            gaps.append(logits - np.take_along_axis(logits, episode.known_labels[:, None], axis=1))
        leads = np.concatenate(gaps)
        candidates = max(np.abs(leads).mean(), 1e-6) * np.geomspace(0.05, 2, 24)
        losses = [np.logaddexp.reduce(leads / t, axis=1).mean() for t in candidates]
        return float(np.float32(candidates[np.argmin(losses)]))

    def _estimates(
        self, method: FewShotMethod[FewShotTask], embeddings: Floats
    ) -> dict[str, Estimate]:
        answers = method.solve([_ValidationTask(episode, embeddings) for episode in self._episodes])
        found = [
            task_figures(a, e.known_labels) for a, e in zip(answers, self._episodes, strict=True)
        ]
        return {name: Estimate.of([f[name] for f in found]) for name in ("accuracy", "auroc")}
