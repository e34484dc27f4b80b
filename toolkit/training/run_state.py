"""What an unfinished run keeps in its output folder, and the curves that stay there."""

from __future__ import annotations

import csv
import io
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from ..common.errors import FewsightError
from ..common.files import write_atomically
from ..model.storage import UNFINISHED

_TENSORS = ("weights", "best_weights", "moments")


@dataclass
class Progress:
    step: int = 0
    loss_sum: float = 0.0  # since the last validation
    curve: list[dict[str, float]] = field(default_factory=list)
    best_figures: dict[str, float] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    weights: dict[str, Tensor] = field(default_factory=dict)
    moments: dict[str, Tensor] = field(default_factory=dict)  # the optimiser's

    def keep_best(self, module: nn.Module, figures: dict[str, float]) -> None:
        self.best_weights = _copied(module.state_dict())
        self.best_figures = figures

    def capture(self, module: nn.Module, optimizer: torch.optim.Optimizer, loss_sum: float) -> None:
        state = optimizer.state_dict()["state"]
        moments = {f"{n}.{key}": v for n, values in state.items() for key, v in values.items()}
        self.weights = _copied(module.state_dict())
        self.moments = _copied(moments)
        self.loss_sum = loss_sum

    def restore(self, module: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        module.load_state_dict(self.weights)
        state: dict[int, dict[str, Tensor]] = {}
        for name, values in self.moments.items():
            number, _, key = name.partition(".")
            state.setdefault(int(number), {})[key] = values
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


class RunState:
    """The saved state of a run. Only rank zero uses it, while it holds the folder's lock."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self._folder = folder
        self._settings = settings

    def read(self, phase: str) -> Progress | None:
        path = self._state_path(phase)
        if not path.exists():
            return None
        try:
            with safetensors.safe_open(path, "pt") as file:
                fields = json.loads(file.metadata()["progress"])
            tensors = safetensors.torch.load(path.read_bytes())
        except safetensors.SafetensorError as error:
            raise FewsightError(f"{path} is damaged. Remove it to start again.") from error
        progress = Progress(**fields)
        for name, values in tensors.items():
            group, _, key = name.partition("/")
            getattr(progress, group)[key] = values
        return progress

    def write(self, phase: str, progress: Progress) -> None:
        fields = {name: value for name, value in vars(progress).items() if name not in _TENSORS}
        tensors = {f"{g}/{k}": v for g in _TENSORS for k, v in getattr(progress, g).items()}
        (self._folder / UNFINISHED).mkdir(exist_ok=True)
        write_atomically(self._settings_path, json.dumps(self._settings).encode())
        data = safetensors.torch.save(tensors, {"progress": json.dumps(fields)})
        write_atomically(self._state_path(phase), data)
        if progress.curve:
            writer = csv.DictWriter(text := io.StringIO(), list(progress.curve[0]))
            writer.writeheader()
            writer.writerows(progress.curve)
            write_atomically(self._folder / f"{phase.lower()}.csv", text.getvalue().encode())

    def require_same_settings(self) -> None:
        """Refuse to resume or overwrite an unfinished run that has other settings."""
        if not self._settings_path.exists():
            return
        theirs = json.loads(self._settings_path.read_bytes())
        if differing := [name for name, ours in self._settings.items() if theirs.get(name) != ours]:
            name = differing[0]
            raise FewsightError(
                f"{self._folder} holds an unfinished run with other settings ({name}: "
                f"{theirs.get(name)}).\nRepeat those to resume it, or remove "
                f"{self._folder / UNFINISHED} to start again."
            )

    def discard(self) -> None:
        shutil.rmtree(self._folder / UNFINISHED, ignore_errors=True)

    @property
    def _settings_path(self) -> Path:
        return self._folder / UNFINISHED / "settings.json"

    def _state_path(self, phase: str) -> Path:
        return self._folder / UNFINISHED / f"{phase.lower()}.safetensors"


def _copied(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    layout = torch.contiguous_format
    return {n: t.detach().to("cpu", copy=True, memory_format=layout) for n, t in tensors.items()}
