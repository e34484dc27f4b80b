"""The Torch device that training runs on."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .errors import FewsightError, UsageError

if TYPE_CHECKING:
    import torch


def require_device_name(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise UsageError(f"--device must be auto, cpu, cuda or cuda:N, not {name!r}.")


def choose_device(name: str) -> torch.device:
    """A device that was asked for by name never falls back."""
    import torch

    require_device_name(name)
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise FewsightError(
            f"There is no device {name}: Torch sees {torch.cuda.device_count()} GPU(s). "
            "Use --device cpu, or check the driver."
        )
    return device


def describe_device(device: torch.device | None) -> str:
    if device is None or device.type == "cpu":
        return f"cpu ({platform.machine()})"
    import torch

    return torch.cuda.get_device_name(device)


@contextmanager
def repeatable() -> Iterator[None]:
    """Use only kernels that give the same result every time."""
    import torch

    # cuBLAS is repeatable only with a fixed workspace.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    was_enabled = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_enabled, warn_only=only_warned)
