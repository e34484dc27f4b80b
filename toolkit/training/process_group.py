"""The processes that `torchrun` started for one job; without it, a group of one."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, distributed

from ..common.devices import choose_device
from ..common.errors import UsageError

Value = TypeVar("Value")

_TIMEOUT = timedelta(hours=24)  # A process may wait while another works through its tasks.


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        """The one that reads and writes the output folder, which the others may not even see."""
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        """Return every process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def from_rank_zero(self, work: Callable[[], Value]) -> Value:
        values: list[Any] = [work() if self.is_rank_zero else None]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return cast(Value, values[0])

    def average(self, tensors: Iterable[Tensor | None]) -> None:
        """Average the tensors over the group, in place and with one message for all."""
        if self.size == 1:
            return
        if floats := [t for t in tensors if t is not None and t.is_floating_point()]:
            flat = torch.cat([tensor.reshape(-1) for tensor in floats])
            distributed.all_reduce(flat)
            for tensor, part in zip(floats, flat.split([t.numel() for t in floats]), strict=True):
                tensor.copy_(part.view(tensor.shape) / self.size)


def join_process_group(device_name: str) -> ProcessGroup:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return ProcessGroup(choose_device(device_name))
    if ":" in device_name:
        raise UsageError("Under torchrun each process takes its own GPU; give --device cuda.")
    device = choose_device(device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device := choose_device(f"cuda:{os.environ['LOCAL_RANK']}"))
    if not distributed.is_initialized():
        distributed.init_process_group(
            "nccl" if device.type == "cuda" else "gloo", timeout=_TIMEOUT
        )
        atexit.register(distributed.destroy_process_group)
    return ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
