"""Option values that the command line shares with the library; cheap to import."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, Literal, get_args, get_origin

from .errors import UsageError

Mode = Literal["instant", "head", "full"]
EngineName = Literal["auto", "tensorrt", "cuda", "torch", "cpu", "openvino"]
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
        for choices in (kind, *get_args(kind)):
            if get_origin(choices) is Literal and (value is not None or choices is kind):
                require_choice(flag, value, choices)


def parse_share(option: str, text: str) -> float:
    """From `0.9` or `90%`."""
    try:
        share = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        share = 0.0
    if not 0 < share < 1:
        raise UsageError(f"{option} needs a share between 0 and 1, as 0.9 or 90%, not {text!r}.")
    return share


def require_choice(option: str, value: str, choices: Any) -> None:
    """Refuse a value that is not in the `Literal` type `choices`."""
    if value not in get_args(choices):
        raise UsageError(f"{option} must be one of {', '.join(get_args(choices))}, not {value!r}.")


def require_range(option: str, value: float | None, low: float, high: float) -> None:
    """Refuse a number outside `low` to `high`; None stands for the default and passes."""
    if value is not None and not low <= value <= high:
        raise UsageError(f"{option} must be between {low} and {high}, not {value}.")
