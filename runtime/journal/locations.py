"""Where this device keeps the journals that `serve` makes unasked."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from ...toolkit.common.files import digest
from .database import FILE


def default_folder(model: Path, camera: str, run: int = 1) -> Path:
    """Return the journal's folder. `run` numbers the runs of one model and camera at a time."""
    name = digest(os.fsencode(camera))[:8]
    return _folder_of(model) / (name if run == 1 else f"{name}-{run}")


def default_journals(model: Path) -> list[Path]:
    """Return the folders that exist for the model, of any camera."""
    with suppress(OSError):
        return sorted(path.parent for path in _folder_of(model).glob(f"*/{FILE}"))
    return []


def state_folder() -> Path:
    """Return the folder for what belongs to this device. Raises `OSError` if there is none."""
    try:
        return user_state_path("fewsight").expanduser()
    except RuntimeError:
        raise OSError("there is no home folder") from None


def _folder_of(model: Path) -> Path:
    model = model.resolve()
    return state_folder() / "journals" / f"{model.name[:40]}-{digest(os.fsencode(model))[:8]}"
