"""The loop of every long run: step, validate, keep the best, and be ready to be killed."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ..common.errors import FewsightError
from ..common.progress import log, track
from .process_group import ProcessGroup
from .run_state import Progress, RunState

_SAVE_SECONDS = 120


@dataclass(frozen=True)
class Phase:
    name: str
    module: nn.Module  # all that learns
    optimizer: torch.optim.Optimizer
    steps: int
    validate_every: int
    loss: Callable[[int], Tensor]  # of a step; its randomness is Torch's global one
    rate_factor: Callable[[int], float]
    validate: Callable[[], dict[str, float]]
    selection_figures: tuple[str, ...]  # The best checkpoint has the highest sum of these.


def run_phase(phase: Phase, state: RunState, group: ProcessGroup, seed: int) -> dict[str, float]:
    """Leave the best weights in the module, and return their validation figures."""
    rates = [weights["lr"] for weights in phase.optimizer.param_groups]
    progress = group.from_rank_zero(lambda: state.read(phase.name)) or Progress()
    if progress.step:
        progress.restore(phase.module, phase.optimizer)
        log.info("%s: resuming after step %d of %d.", phase.name, progress.step, phase.steps)
    total = torch.tensor(progress.loss_sum, device=group.device)
    saved_at = time.monotonic()
    for step in track(range(progress.step, phase.steps), phase.name, phase.steps - progress.step):
        for weights, rate in zip(phase.optimizer.param_groups, rates, strict=True):
            weights["lr"] = rate * phase.rate_factor(step)
        # A step's randomness depends on its number alone, so a resumed run needs none of it saved.
        with seeded(group.device, seed, step, group.rank, *phase.name.encode()):
            total += _step(phase, step, group)
        progress.step = step + 1
        is_due = progress.step % phase.validate_every == 0 or progress.step == phase.steps
        if is_due:
            _validate(phase, progress, total.item() / (step % phase.validate_every + 1), group)
            total.zero_()
        # Until a validation averages them, each process has batch statistics of its own.
        is_stale = group.size == 1 and time.monotonic() - saved_at > _SAVE_SECONDS
        if group.is_rank_zero and (is_due or is_stale):
            progress.capture(phase.module, phase.optimizer, total.item())
            state.write(phase.name, progress)
            saved_at = time.monotonic()
    phase.module.load_state_dict(progress.best_weights)
    phase.module.eval()
    return progress.best_figures


@contextmanager
def seeded(device: torch.device, *seed: int) -> Iterator[None]:
    """Seed Torch's global randomness, which dropout uses, and leave the caller's as it was."""
    value = int(np.random.SeedSequence(seed).generate_state(1)[0])
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(value)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(value)
        yield


def _step(phase: Phase, step: int, group: ProcessGroup) -> Tensor:
    phase.module.train()
    phase.optimizer.zero_grad()
    loss = phase.loss(step)
    loss.backward()
    loss = loss.detach()
    group.average([loss, *(weight.grad for weight in phase.module.parameters())])
    phase.optimizer.step()
    return loss


def _validate(phase: Phase, progress: Progress, loss: float, group: ProcessGroup) -> None:
    if not math.isfinite(loss):
        raise FewsightError(f"{phase.name} diverged by step {progress.step}. Lower the rate.")
    group.average(phase.module.buffers())
    figures = phase.validate()
    progress.curve.append({"step": progress.step, "loss": loss, **figures})
    best = progress.best_figures
    if not best or sum(figures[k] - best[k] for k in phase.selection_figures) >= 0:
        progress.keep_best(phase.module, figures)
    log.info(
        "%s, step %d of %d: loss %.3f; validation accuracy %.1f%%, AUROC %.1f%%.",
        *(phase.name, progress.step, phase.steps, loss),
        *(100 * figures["accuracy"], 100 * figures["auroc"]),
    )
