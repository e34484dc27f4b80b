"""What `adapt` can be told."""

from __future__ import annotations

import os
from dataclasses import dataclass

from ...toolkit.choices import DEFAULT_ENCODER, Mode, require_choice, require_range
from ...toolkit.devices import require_device_name
from ...toolkit.errors import UsageError
from ...toolkit.model.preprocessing import MAX_SIZE, MIN_SIZE


@dataclass(frozen=True, kw_only=True)
class AdaptOptions:
    """Each field is the option of `fewsight adapt` with the same name."""

    encoder: str | os.PathLike[str] = DEFAULT_ENCODER
    size: int | None = None
    mode: Mode = "head"
    blocks: int | None = None
    unknown: str | os.PathLike[str] | None = None
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        require_choice("--mode", self.mode, Mode)
        require_range("--size", self.size, MIN_SIZE, MAX_SIZE)
        require_range("--blocks", self.blocks, 1, 1000)
        require_range("--seed", self.seed, 0, 2**32 - 1)
        require_device_name(self.device)
        if self.blocks is not None and self.mode != "full":
            raise UsageError("--blocks says how much of the encoder to tune; add --mode full.")
