"""Pre-training: classify the base classes, with rotation, mixup and self-distillation."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..common.arrays import Integers
from ..common.errors import UsageError
from ..data.augmentation import Augmentation
from ..data.datasets import open_dataset
from ..data.picture_bank import at_size
from ..data.splits import Split
from ..encoders.encoder import Encoder
from ..methods.baseline import ClassHeads
from ..methods.losses import divergence
from ..methods.protonet import ProtoNet
from ..options import PretrainOptions
from ..reports import TrainingReport
from .checkpoints import RESNET12_TEMPERATURE, open_checkpoint, plain_start, sphere_start
from .feeding import Feed, Runner
from .loop import Phase, run_phase, seeded
from .output import Trained, settings_of, train_into
from .process_group import ProcessGroup, join_process_group
from .run_state import RunState
from .validation import Validation, divide_classes

MIXUP_CONCENTRATION = 0.2
ROTATION_WEIGHT = 0.5
DISTILLATION_TEMPERATURE = 4.0
_WARM_UP = 0.02  # of the steps
_VALIDATIONS = 100  # at most; one follows each epoch of a shorter run


def run_pretraining(data: Path, folder: Path, options: PretrainOptions) -> TrainingReport:
    group = join_process_group(options.device)
    base, held_out = divide_classes(open_dataset(data), options.seed)
    with seeded(group.device, options.seed):
        checkpoint = open_checkpoint(options.encoder, options.size, False, base)
    if min(options.batch, len(base)) < 2 * group.size:
        raise UsageError(f"--batch must give each of the {group.size} processes two pictures.")

    def work(state: RunState) -> Trained:
        preprocessing = checkpoint.encoder.preprocessing
        pictures = at_size(base, preprocessing)
        shots = np.median(np.bincount(held_out.labels)) - 1
        validation = Validation(at_size(held_out, preprocessing), int(np.clip(shots, 1, 5)))
        trainer = _Pretrainer(
            options, group, pictures, Feed(pictures, group.device), validation, state
        )
        learner, figures = trainer.train("Pretraining", copy.deepcopy(checkpoint.encoder), None)
        if options.distillation:
            learner, figures = trainer.train("Distillation", checkpoint.encoder, learner)
        encoder = learner.encoder
        temperature = RESNET12_TEMPERATURE
        if encoder.spec.architecture != "resnet12":
            embeddings = learner.runner.embed_all(validation.split, "Fitting the temperature")
            temperature = validation.likeliest_temperature(embeddings)
        classes = checkpoint.base_classes + base.names
        start = plain_start(encoder, temperature)
        return Trained(
            learner.runner, validation.split, start, options.classifier, classes, figures
        )

    settings = settings_of(options, checkpoint, [base, held_out], group)
    return train_into(folder, settings, group, work)


class _Learner(nn.Module):
    """An encoder, with classifiers of the class and of the turn."""

    def __init__(self, runner: Runner, classes: int, is_cosine: bool) -> None:
        super().__init__()
        self.runner = runner
        self.encoder = runner.encoder
        dimension = runner.encoder.spec.dimension
        self.classes = ClassHeads(1, classes, dimension, is_cosine, torch.default_generator)
        self.turns = nn.Linear(dimension, 4)
        self.to(runner.group.device)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        embeddings = self.runner(pixels)
        return self.classes(embeddings[None])[0], self.turns(embeddings)


@dataclass(frozen=True)
class _Pretrainer:
    options: PretrainOptions
    group: ProcessGroup
    base: Split
    feed: Feed
    validation: Validation
    state: RunState

    def train(
        self, name: str, encoder: Encoder, teacher: _Learner | None
    ) -> tuple[_Learner, dict[str, float]]:
        options = self.options
        group = self.group
        runner = Runner(encoder, group, options.mixed_precision)
        with seeded(group.device, options.seed, *name.encode()):
            learner = _Learner(runner, len(self.base.names), options.classifier == "cosine")
        batch = min(options.batch, len(self.base))
        epoch = len(self.base) // batch
        steps = options.epochs * epoch

        @lru_cache(maxsize=1)
        def order(number: int) -> Integers:
            random = np.random.default_rng([options.seed, number, *name.encode()])
            return random.permutation(len(self.base))

        def loss(step: int) -> Tensor:
            indices = order(step // epoch)[step % epoch * batch :][:batch]
            return self._loss(learner, teacher, indices[group.rank :: group.size])

        def validate() -> dict[str, float]:
            embeddings = runner.embed_all(self.validation.split, "Validating")
            return self.validation.figures(ProtoNet(sphere_start(encoder)), embeddings)

        def rate_factor(step: int) -> float:
            warm_up = min(1, (step + 1) / (_WARM_UP * steps))
            return warm_up * math.cos(math.pi / 2 * step / steps) ** 2

        sgd = torch.optim.SGD(learner.parameters(), options.rate, momentum=0.9, weight_decay=5e-4)
        every = epoch * math.ceil(options.epochs / _VALIDATIONS)
        phase = Phase(name, learner, sgd, steps, every, loss, rate_factor, validate, ("accuracy",))
        return learner, run_phase(phase, self.state, group, options.seed)

    def _loss(self, learner: _Learner, teacher: _Learner | None, indices: Integers) -> Tensor:
        options = self.options
        device = self.group.device
        augment = Augmentation.for_base_classes(options.mirror)
        pixels = augment(self.feed(indices), torch.default_generator)
        labels = torch.tensor(self.base.labels[indices], device=device)
        classes = functional.one_hot(labels, len(self.base.names)).float()
        turns = torch.zeros(len(indices), 4, device=device)
        if options.rotation:
            # A turned picture keeps its class. The batch is shuffled, so its quarters are random.
            parts = pixels.tensor_split(4)
            pixels = torch.cat([part.rot90(turn, (1, 2)) for turn, part in enumerate(parts)])
            for turn, rows in enumerate(turns.tensor_split(4)):
                rows[:, turn] = 1
        if options.mixup:
            concentration = torch.tensor(MIXUP_CONCENTRATION)
            share = torch.distributions.Beta(concentration, concentration).sample().item()
            partners = torch.randperm(len(indices)).to(device)
            pixels, classes, turns = (x.lerp(x[partners], share) for x in (pixels, classes, turns))
        logits, turn_logits = learner(pixels)
        loss = functional.cross_entropy(logits, classes)
        if teacher is not None:
            with torch.no_grad():
                taught = teacher(pixels)[0]
            loss = (loss + divergence(logits, taught, DISTILLATION_TEMPERATURE)) / 2
        # Without rotation `turns` is zero, and so is this term.
        return loss + ROTATION_WEIGHT * functional.cross_entropy(turn_logits, turns)
