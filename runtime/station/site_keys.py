"""The keys of the site file: their types and limits, and the message for each fault."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from difflib import get_close_matches
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    ValidationError,
    create_model,
    model_validator,
)
from pydantic_core import ErrorDetails

from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.model.detector import MOST_THINGS
from ..detection.settings import DetectionSettings
from ..outputs.modbus import ModbusSettings
from ..results import Box, Expected, Line
from .options import CAMERA_FLAGS, RunOptions, WatchMode, WatchOptions

MOST_CAMERAS = 64
MOST_REGIONS = 64
PATH_KEYS = {
    flag.name for flag in fields(RunOptions) if os.PathLike[str] in get_args(get_args(flag.type)[0])
}


def _four_numbers(given: object, meaning: str) -> tuple[int, ...]:
    if not (
        isinstance(given, list | tuple)
        and len(given) == 4
        and all(type(n) is int and 0 <= n < 10**6 for n in given)
    ):
        raise ValueError(f"must be [{meaning}] in whole pixels")
    return tuple(given)


def _box(given: object) -> tuple[int, ...]:
    if 0 in (box := _four_numbers(given, "x, y, width, height"))[2:]:
        raise ValueError("must have a width and a height above 0")
    return box


def _line(given: object) -> tuple[int, ...]:
    if (line := _four_numbers(given, "x1, y1, x2, y2"))[:2] == line[2:]:
        raise ValueError("must have two different ends")
    return line


def _texts(given: object) -> tuple[str, ...]:
    """Take one text, or a list. A camera's number or an article number needs no quotes."""
    items = given if isinstance(given, list | tuple) else [given]
    if not (items and all(type(item) in (str, int) and item != "" for item in items)):
        raise ValueError("must be a text, or a list of one or more texts")
    return tuple(map(str, items))


def _expected(given: object) -> Expected:
    if isinstance(given, dict):
        if not (given and all(type(n) is int and 0 <= n <= MOST_THINGS for n in given.values())):
            raise ValueError(f"must give classes counts from 0 to {MOST_THINGS}, as {{ bolt = 4 }}")
        return given
    if given in ([], ""):
        raise ValueError('must name a class, or be "empty" for nothing')
    return _texts(given)


def _name(text: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", text):
        raise ValueError("a name has up to 64 letters, digits, - and _")
    return text


Name = Annotated[str, AfterValidator(_name)]
BoxKey = Annotated[Box, BeforeValidator(_box)]
LineKey = Annotated[Line, BeforeValidator(_line)]
TextsKey = Annotated[tuple[str, ...], BeforeValidator(_texts)]
ExpectKey = Annotated[tuple[str, ...] | dict[str, int], BeforeValidator(_expected)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class RegionTable(_Table):
    box: BoxKey
    expect: ExpectKey | None = None


RegionsKey = Annotated[dict[Name, RegionTable], Field(max_length=MOST_REGIONS)]


_DETECTION_KEYS: dict[str, Any] = {
    setting.name: (Annotated[get_args(setting.type)[0], Field(strict=True)], None)
    for setting in fields(DetectionSettings)
}
_DetectionTable: Any = create_model("_DetectionTable", __base__=_Table, **_DETECTION_KEYS)


class ModelTable(_Table):
    """A model and the keys that go with it, at the top of the file or in a camera."""

    model: str | None = None
    follow: Annotated[str, Field(min_length=1)] | None = None
    only: TextsKey = ()


class CameraTable(_DetectionTable, ModelTable):  # type: ignore[misc]
    source: TextsKey
    mode: WatchMode = "frames"
    find: Annotated[bool, Field(strict=True)] = False
    roi: BoxKey | None = None
    regions: RegionsKey = Field(default_factory=dict)
    line: LineKey | None = None
    expect: ExpectKey | None = None
    deadline: Annotated[float, Field(gt=0, le=3600, strict=True)] = WatchOptions.deadline
    latency: Annotated[float, Field(ge=0, le=60, strict=True)] = WatchOptions.latency
    save: str | None = None
    camera_ca: str | None = None

    def detection(self) -> DetectionSettings | None:
        tuned = self.model_dump(include=set(_DETECTION_KEYS), exclude_unset=True)
        return DetectionSettings(**tuned) if tuned else None


class _ModbusTable(_Table):
    host: str = ModbusSettings.host
    port: Annotated[int, Field(ge=1, le=65535, strict=True)] = ModbusSettings.port
    allow: Annotated[tuple[IPvAnyNetwork, ...], BeforeValidator(_texts)] = ()

    @model_validator(mode="after")
    def _require_clients(self) -> _ModbusTable:
        try:
            is_local = self.host == "localhost" or ip_address(self.host).is_loopback
        except ValueError:
            raise ValueError("host must be an IP address of this device, or 0.0.0.0") from None
        if not (is_local or self.allow):
            raise ValueError(
                'Modbus has no login, so this host needs its clients, as allow = ["192.0.2.10"]'
            )
        return self


class SiteTables(ModelTable):
    cameras: Annotated[dict[Name, CameraTable], Field(min_length=1, max_length=MOST_CAMERAS)]
    modbus: _ModbusTable | None = None


# The other keys at the top are the flags of `run`, whose types and limits hold for them.
FLAG_KEYS: dict[str, Any] = {
    flag.name: (str if flag.name in PATH_KEYS else get_args(flag.type)[0], None)
    for flag in fields(RunOptions)
    if flag.name not in ("site", "json", *CAMERA_FLAGS, *ModelTable.model_fields)
}
_SiteTable = create_model("_SiteTable", __base__=SiteTables, **FLAG_KEYS)


class Faults:
    """Collects what is wrong with a site file, so that it can all be told at once."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._lines: list[str] = []

    def add(self, key: str, text: str) -> None:
        self._lines.append(f"{self._file}: {key}{': ' if key else ''}{text.rstrip('.')}.")

    @contextmanager
    def of(self, key: str) -> Iterator[None]:
        try:
            yield
        except FewsightError as error:
            if error.option and error.option != key.rpartition(".")[2]:
                key = f"{key}.{error.option}"
            self.add(key, f"{error.cause} {error.remedy}".strip())

    def raise_any(self) -> None:
        if self._lines:
            raise UsageError("\n".join(self._lines))


def site_table(content: dict[str, Any], file: Path) -> SiteTables:
    """Validate a file's content, or raise a `UsageError` that names every faulty key."""
    try:
        return _SiteTable.model_validate(content)
    except ValidationError as error:
        faults = Faults(file)
        for fault in error.errors():
            path = [part for part in fault["loc"] if isinstance(part, str) and part != "[key]"]
            faults.add(".".join(path), _explanation(fault, path))
        faults.raise_any()
        raise


def _explanation(fault: ErrorDetails, path: list[str]) -> str:
    """Explain a fault without its value, which may be a secret."""
    if fault["type"] == "extra_forbidden":
        table = {1: _SiteTable, 2: _ModbusTable, 3: CameraTable}.get(len(path), RegionTable)
        keys = list(table.model_fields)  # type: ignore[attr-defined]
        if len(path) > 1 and path[-1] in _SiteTable.model_fields:
            return "this key belongs at the top of the file, above the first [table]"
        near = get_close_matches(path[-1].replace("-", "_"), keys, 1)
        advice = f"did you mean {near[0]}" if near else f"there are {', '.join(keys)}"
        return f"there is no such key ({advice})"
    if fault["type"] == "missing":
        return "this key is missing"
    if fault["type"] in ("model_type", "dict_type"):
        return "must be a table"
    return fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
