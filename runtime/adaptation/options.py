"""What `adapt` can be told."""

from __future__ import annotations

import os
from dataclasses import dataclass

from ...toolkit.choices import (
    MAX_SIZE,
    MIN_SIZE,
    Mode,
    RecipeName,
    require_choice,
    require_range,
)
from ...toolkit.devices import require_device_name
from ...toolkit.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class AdaptOptions:
    """Each field is the option of `fewsight adapt` with the same name; `start` is `--from`."""

    encoder: str | os.PathLike[str] | None = None
    start: str | os.PathLike[str] | None = None
    size: int | None = None
    mode: Mode = "head"
    blocks: int | None = None
    unknown: str | os.PathLike[str] | None = None
    base: str | os.PathLike[str] | None = None
    recipe: RecipeName = "default"
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        require_choice("--mode", self.mode, Mode)
        require_choice("--recipe", self.recipe, RecipeName)
        require_range("--size", self.size, MIN_SIZE, MAX_SIZE)
        require_range("--blocks", self.blocks, 1, 1000)
        require_range("--seed", self.seed, 0, 2**32 - 1)
        require_device_name(self.device)
        if self.start is not None and self.encoder is not None:
            raise UsageError("Give --from or --encoder, not both.")
        if self.mode == "instant" and (self.base is not None or self.recipe != "default"):
            raise UsageError("--base and --recipe are for training; use --mode head or full.")
        if self.blocks is not None and self.mode != "full":
            raise UsageError("--blocks says how much of the encoder to tune; add --mode full.")
