"""Option values that the command line shares with the library; cheap to import."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, Literal, get_args, get_origin

from .errors import UsageError

Mode = Literal["instant", "head", "full"]
EngineName = Literal["auto", "tensorrt", "cuda", "torch", "cpu"]
Precision = Literal["auto", "fp32", "fp16", "int8"]
RecipeName = Literal["default", "paper"]
SplitName = Literal["train", "val", "test"]

DEFAULT_ENCODER = "dinov2-small"
MIN_SIZE, MAX_SIZE = 16, 1024


@dataclass(frozen=True)
class Help:
    """Annotates a field of an options class, so that the command line can offer it."""

    text: str
    limits: tuple[float, float] | None = None
    flag: str | None = None
    metavar: str | None = None

    def flag_for(self, field: str) -> str:
        return self.flag or "--" + field.replace("_", "-")


def check_fields(options: Any) -> None:
    """Hold each field of an options class to its choices and to the limits in its `Help`."""
    for field in fields(options):
        kind, about = get_args(field.type)
        flag, value = about.flag_for(field.name), getattr(options, field.name)
        if about.limits:
            require_range(flag, value, *about.limits)
        if get_origin(kind) is Literal:
            require_choice(flag, value, kind)


def require_choice(option: str, value: str, choices: Any) -> None:
    """Refuse a value that is not in the `Literal` type `choices`."""
    if value not in get_args(choices):
        raise UsageError(f"{option} must be one of {', '.join(get_args(choices))}, not {value!r}.")


def require_range(option: str, value: float | None, low: float, high: float) -> None:
    """Refuse a number outside `low` to `high`; None stands for the default and passes."""
    if value is not None and not low <= value <= high:
        raise UsageError(f"{option} must be between {low} and {high}, not {value}.")
