"""Stage 1: episodes of Eq. 4, through the whole encoder or a projection on a frozen one."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..choices import DEFAULT_ENCODER
from ..common.arrays import Floats, Integers
from ..common.errors import UsageError
from ..common.progress import log
from ..data.augmentation import Augmentation
from ..data.datasets import open_dataset
from ..data.episodes import EpisodeSampler
from ..data.picture_bank import at_size
from ..data.sampling import even_sample
from ..data.splits import Split
from ..methods.losses import closed_loss
from ..methods.oal import MetaHead, Oal, meta_loss
from ..methods.protonet import ProtoNet
from ..methods.snatcher import SnatcherL
from ..methods.task_norm import near_identity
from ..model.base_bank import BaseBank
from ..model.head import project
from ..model.starting_point import StartingPoint
from ..model.trained import Objective
from ..options import TrainOptions
from ..reports import Gain, TrainingReport
from .checkpoints import Checkpoint, open_checkpoint, sphere_start
from .feeding import Feed, Runner
from .loop import Phase, run_phase, seeded
from .output import Trained, settings_of, train_into
from .process_group import ProcessGroup, join_process_group
from .run_state import RunState
from .validation import Validation, divide_classes

HALVINGS = 5  # The rate halves every 4,000 of 20,000 episodes.
_VALIDATIONS = 10
_MAX_STEPS_BETWEEN_VALIDATIONS = 200
_SAMPLES_PER_CLASS = 16  # to place the open prototype and LayerTaskNorm
_OPEN_RATE_FACTOR = 30  # Adam moves every number alike, and a, b and c_phi have further to go.


def run_meta_training(data: Path, folder: Path, options: TrainOptions) -> TrainingReport:
    group = join_process_group(options.device)
    base, held_out = divide_classes(open_dataset(data), options.seed)
    source = options.start or options.encoder or DEFAULT_ENCODER
    with seeded(group.device, options.seed):
        checkpoint = open_checkpoint(source, options.size, options.bgr, base)
    options = _with_defaults(options, checkpoint, group)

    def work(state: RunState) -> Trained:
        if options.tune == "projection":
            log.info("Training a projection on the frozen encoder; --tune encoder trains it all.")
        preprocessing = checkpoint.encoder.preprocessing
        validation = Validation(at_size(held_out, preprocessing), options.shots)
        runner = Runner(checkpoint.encoder, group, options.mixed_precision)
        stage = _Stage(options, checkpoint, runner, at_size(base, preprocessing), validation)
        phase, head = stage.prepare()
        figures = run_phase(phase, state, group, options.seed)
        classes = checkpoint.base_classes + base.names
        objective: Objective = "oal" if options.open_set else "closed"
        bank, gain = stage.bank_and_gain()
        start = head.learnt()
        return Trained(runner, validation.split, start, objective, classes, figures, bank, gain)

    settings = settings_of(options, checkpoint, [base, held_out], group)
    return train_into(folder, settings, group, work)


def _with_defaults(
    options: TrainOptions, checkpoint: Checkpoint, group: ProcessGroup
) -> TrainOptions:
    is_untrained = checkpoint.objective is None
    if options.tune == "projection" and is_untrained:
        raise UsageError("A projection needs a trained encoder. Run `fewsight pretrain` first.")
    is_frozen = options.tune == "projection" or (
        options.tune == "auto" and group.device.type == "cpu" and not is_untrained
    )
    is_projected = is_frozen or checkpoint.start.projection is not None
    return replace(
        options,
        tune="projection" if is_frozen else "encoder",
        ways=options.ways or (10 if is_frozen else 5),
        episodes=options.episodes or (2_000 if is_frozen else 20_000),
        encoder_rate=options.encoder_rate or (1e-5 if is_projected else 2e-4),
        head_rate=options.head_rate or (1e-4 if is_projected else 2e-3),
        task_norm=not is_projected if options.task_norm is None else options.task_norm,
    )


@dataclass(frozen=True)
class _Stage:
    options: TrainOptions
    checkpoint: Checkpoint
    runner: Runner
    base: Split
    validation: Validation

    @cached_property
    def _untrained_held_out(self) -> Floats:
        """The validation embeddings before training. `prepare` reads, and so caches, them."""
        return self.runner.embed_all(self.validation.split, "Embedding validation classes")

    @cached_property
    def _frozen_base(self) -> Floats:
        return self.runner.embed_all(self.base, "Embedding base classes")

    def prepare(self) -> tuple[Phase, MetaHead]:
        options = self.options
        runner = self.runner
        group = self.runner.group
        assert options.ways
        assert options.episodes
        usable = sum(len(members) > options.shots for members in self.base.members())
        ways = max(2, min(options.ways, usable // (1 + options.open_set)))
        if ways < options.ways:
            log.info("With %d classes to train on, an episode has %d ways.", usable, ways)
        sampler = EpisodeSampler(
            self.base, ways, ways * options.open_set, options.shots, options.queries
        )
        is_frozen = options.tune == "projection"
        embed, sample = self._frozen_embedder() if is_frozen else self._trainable_embedder()
        held_out = self._untrained_held_out
        head = MetaHead(self._first_start(sample, held_out)).to(group.device)
        head.a.requires_grad_(options.learn_ab)
        head.b.requires_grad_(options.learn_ab)

        def loss(step: int) -> Tensor:
            episode = sampler.draw(options.seed, step * group.size + group.rank)
            embeddings = embed(np.concatenate([episode.support, episode.known, episode.unknown]))
            support, queries = embeddings.tensor_split([len(episode.support)])
            logits = head(support.unflatten(0, (ways, options.shots)), queries)
            known, unknown = logits.tensor_split([len(episode.known)])
            labels = torch.tensor(episode.known_labels, device=group.device)
            if options.open_set:
                return meta_loss(known, labels, unknown, options.masked_loss)
            return closed_loss(known[:, :-1], labels)

        def validate() -> dict[str, float]:
            split = self.validation.split
            embeddings = held_out if is_frozen else runner.embed_all(split, "Validating")
            method = Oal if options.open_set else SnatcherL if options.task_norm else ProtoNet
            return self.validation.figures(method(head.learnt()), embeddings)

        steps = math.ceil(options.episodes / group.size)
        phase = Phase(
            name="Stage-1",
            module=nn.ModuleList([head] if is_frozen else [head, runner.encoder]),
            optimizer=self._optimizer(head),
            steps=steps,
            validate_every=min(math.ceil(steps / _VALIDATIONS), _MAX_STEPS_BETWEEN_VALIDATIONS),
            loss=loss,
            rate_factor=lambda step: 0.5 ** (HALVINGS * step // steps),
            validate=validate,
            selection_figures=("accuracy", "auroc") if options.open_set else ("accuracy",),
        )
        return phase, head

    def bank_and_gain(self) -> tuple[BaseBank, Gain]:
        """Sample all classes with the trained encoder. The gain is by the base classes alone."""
        base, held_out = self.base, self.validation.split
        labels = np.concatenate([base.labels, len(base.names) + held_out.labels])
        rows = even_sample(labels, self.options.bank, self.options.seed)
        of_base, of_held_out = rows[rows < len(base)], rows[rows >= len(base)] - len(base)
        if self.options.tune == "projection":
            after, rivals = self._untrained_held_out, self._frozen_base[of_base]
        else:
            after = self.runner.embed_all(held_out, "Embedding validation classes")
            rivals = after[:0]
            if len(of_base):
                rivals = self.runner.embed_all(base.keeping(of_base), "Embedding the bank")
        bank = BaseBank.of(
            np.array(base.names + held_out.names)[labels[rows]].tolist(),
            np.concatenate([base.pixels(of_base), held_out.pixels(of_held_out)]),
            np.concatenate([rivals, after[of_held_out]]),
        )
        return bank, self.validation.gain(self._untrained_held_out, after, rivals)

    def _frozen_embedder(self) -> tuple[Callable[[Integers], Tensor], Floats]:
        embeddings = self._frozen_base
        cached = torch.tensor(embeddings, device=self.runner.group.device)
        return lambda indices: cached[torch.tensor(indices)], embeddings[self._sample()]

    def _trainable_embedder(self) -> tuple[Callable[[Integers], Tensor], Floats]:
        feed = Feed(self.base, self.runner.group.device)
        augment = Augmentation.for_base_classes(self.options.mirror)
        sample = self.runner.embed_all(self.base.keeping(self._sample()), "Sampling base classes")
        return lambda indices: self.runner(augment(feed(indices), torch.default_generator)), sample

    def _sample(self) -> Integers:
        return np.concatenate([members[:_SAMPLES_PER_CLASS] for members in self.base.members()])

    def _first_start(self, sample: Floats, held_out: Floats) -> StartingPoint:
        options = self.options
        encoder = self.checkpoint.encoder
        start = self.checkpoint.start
        if options.tune == "projection" and start.projection is None:
            start = sphere_start(encoder)
        elif self.checkpoint.objective == "oal":
            pass  # It goes on from what an earlier Stage 1 learnt.
        elif start.projection is None and encoder.spec.architecture != "resnet12":
            start = replace(start, temperature=self.validation.likeliest_temperature(held_out))
        if not start.open_prototype.any():
            start = replace(start, open_prototype=project(sample, start.projection).mean(axis=0))
        means = start.means(sample, self.base.labels[self._sample()])
        task_norm = (start.task_norm or near_identity(means)) if options.task_norm else None
        return replace(
            start, task_norm=task_norm, temperature=options.temperature or start.temperature
        )

    def _optimizer(self, head: MetaHead) -> torch.optim.Optimizer:
        options = self.options
        assert options.head_rate
        encoder = [{"params": list(self.runner.encoder.parameters()), "lr": options.encoder_rate}]
        groups = encoder if options.tune == "encoder" else []
        if head.projection is None:  # Table 7
            groups.append({"params": list(head.parameters()), "lr": options.head_rate})
            return torch.optim.SGD(groups, momentum=0.9, nesterov=True, weight_decay=5e-4)
        others = [weight for weight in head.parameters() if weight is not head.projection]
        groups.append({"params": [head.projection], "lr": options.head_rate})
        groups.append({"params": others, "lr": _OPEN_RATE_FACTOR * options.head_rate})
        return torch.optim.Adam(groups)
