"""How long each stage runs, and at what rates."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Schedule:
    """All else is the options' default, which is the paper's."""

    encoder: str
    epochs: int
    episodes: int
    steps: int
    tasks: int
    tuned_tasks: int
    pretrained: str = "encoder"  # which of `tables.PRETRAINED` Stage 1 starts from
    stage_two: dict[str, Any] = field(default_factory=dict)


SCHEDULES = {
    "paper": Schedule("resnet12", 500, 20_000, 300, 600, 600),
    # For two CPU cores and pictures of 32 pixels; chosen on CIFAR-FS's validation classes.
    "short": Schedule(
        "conv4", 15, 1_000, 100, 600, 50, "baseline", {"encoder_rate": 5e-5, "head_rate": 2e-4}
    ),
}
