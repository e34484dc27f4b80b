"""The Torch device that training runs on."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from .errors import FewsightError, UsageError
from .parallel import call_glibc
from .progress import log

if TYPE_CHECKING:
    import torch


def require_device_name(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise UsageError(f"must be auto, cpu, cuda or cuda:N, not {name!r}.", option="device")


def choose_device(name: str) -> torch.device:
    """Return the device to train on. One that was asked for by name never falls back."""
    import torch

    require_device_name(name)
    # cuBLAS is repeatable only with a fixed workspace, and reads this when it is first used.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    device = torch.device("cuda" if name == "auto" else name)
    if (device.index or 0) >= torch.cuda.device_count():
        raise FewsightError(
            f"There is no device {name}: Torch sees {torch.cuda.device_count()} GPU(s).",
            "Use --device cpu, or check the driver.",
        )
    # A build without kernels for the card still reports it. Under torchrun each rank has its own.
    rank = int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count()
    try:
        torch.ones(1, device=torch.device("cuda", rank) if device.index is None else device).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        fault = f"Torch cannot compute on the GPU ({cause}). Install a build for this card."
        if name != "auto":
            raise FewsightError(fault, "Or use --device cpu.") from error
        log.warning("%s Going on with the CPU.", fault)
        return torch.device("cpu")
    return device


def describe_device(device: torch.device | None) -> str:
    if device is None or device.type == "cpu":
        import platform

        return f"cpu ({platform.machine()})"
    import torch

    return torch.cuda.get_device_name(device)


def keep_freed_memory() -> None:
    """Keep glibc from returning each large tensor to the kernel, which would clear it anew."""
    trim_threshold, mmap_threshold = -1, -3  # from malloc.h
    for parameter in (trim_threshold, mmap_threshold):
        call_glibc("mallopt", parameter, 2**30)


def mixed_precision(
    device: torch.device, wanted: bool | None
) -> Callable[[], AbstractContextManager[object]]:
    """Return a maker of autocast contexts. bfloat16 has FP32's range, so no loss is scaled."""
    import torch

    if wanted is None:
        wanted = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return lambda: torch.autocast(device.type, torch.bfloat16, wanted, cache_enabled=False)


@contextmanager
def true_fp32() -> Iterator[None]:
    """Keep a GPU's convolutions from rounding to TF32, which is too coarse for a reference."""
    import torch

    before = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


@contextmanager
def naming_memory(options: str) -> Iterator[None]:
    """Turn a full GPU into a message that names the options to lower."""
    import torch

    try:
        yield
    except torch.OutOfMemoryError as error:
        raise FewsightError(
            "The GPU ran out of memory, and nothing was changed.", f"Lower {options}."
        ) from error


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Use only kernels that give the same result every time."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    # `use_deterministic_algorithms` would import Torch's compiler, which takes seconds.
    before = torch.get_deterministic_debug_mode()
    # If the caller used cuBLAS before its workspace was fixed, older Torch would refuse to go on.
    torch.set_deterministic_debug_mode("warn")
    # Filling each new tensor guards only code that reads what it never wrote, and is slow.
    was_filling = torch.utils.deterministic.fill_uninitialized_memory  # type: ignore[attr-defined]
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        # Since it only warns, a GPU's fused attention would stay unrepeatable.
        with sdpa_kernel(SDPBackend.MATH) if device.type == "cuda" else nullcontext():
            yield
    finally:
        torch.utils.deterministic.fill_uninitialized_memory = was_filling  # type: ignore[attr-defined]
        torch.set_deterministic_debug_mode(before)
