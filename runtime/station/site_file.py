"""Reading the site file into a `Site`. `site_keys.py` says what each key may hold."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from ...toolkit.common.errors import UsageError
from ..outputs.annotated_pictures import is_for_pictures
from ..outputs.modbus import ModbusSettings
from ..outputs.mqtt_client import Broker
from ..outputs.video import SUFFIXES
from ..outputs.webhook import webhook_url
from ..results import NamedRegion
from ..sources.frames import Failure
from ..sources.resolving import (
    Clip,
    Live,
    LoopedClip,
    Source,
    as_live,
    parts_of,
    require_reachable_order,
    with_ca,
)
from .options import RunOptions, WatchOptions
from .site import CameraSettings, Options, Site
from .site_keys import FLAG_KEYS, PATH_KEYS, CameraTable, Faults, ModelTable, SiteTables, site_table

_LARGEST_FILE = 1_000_000  # bytes
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_ADDRESSES: dict[str, Callable[[str], object]] = {"mqtt": Broker.at, "webhook": webhook_url}


@dataclass(frozen=True, repr=False)
class _LiveWithSecret(Live):
    """A source that is shown as the site file has it, with variables in place of their values."""

    template: str

    @property
    def name(self) -> str:
        return Live(self.template, self.kind).name


def read_site(file: Path, options: Options) -> Site[Options]:
    """Read and validate the whole file. A flag that was given wins over the key of its name."""
    return site_from(parse_site(file).unwrap(), file, options)


def site_from(content: dict[str, Any], file: Path, options: Options) -> Site[Options]:
    """Validate what `file` holds or is about to hold, as a start does."""
    faults = Faults(file)
    folder = file.parent
    table = site_table(content, file)
    shared = _shared_model(table, options, folder, faults)
    cameras = [
        _camera(name, camera, shared, folder, faults) for name, camera in table.cameras.items()
    ]
    _require_one_channel(cameras, faults)
    _require_distinct(cameras, "source", _device, faults)
    _require_distinct(cameras, "save", lambda camera: camera.save and camera.save.resolve(), faults)
    keys = {key: content[key] for key in content if key in FLAG_KEYS.keys() - options.given}
    for key, value in keys.items():
        with faults.of(key):
            if key in PATH_KEYS:
                value = _beside(folder, value)
            elif key in _ADDRESSES:
                _ADDRESSES[key](value := _expanded(value))
            options = replace(options, **{key: value})
    if options.mqtt_ca and not (options.mqtt or "mqtt" in keys):
        faults.add("mqtt_ca", "goes with mqtt")
    has_events = (camera.mode != "frames" or camera.regions for camera in table.cameras.values())
    if options.save_unknown and not any(has_events):
        faults.add("save_unknown", "keeps one picture a thing, and so needs a camera's mode")
    faults.raise_any()
    modbus = ModbusSettings(**dict(table.modbus)) if table.modbus else None
    return Site(cameras, options, modbus, file)


def parse_site(file: Path) -> tomlkit.TOMLDocument:
    with file.open("rb") as stream:
        data = stream.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise UsageError(f"{file} is no site file: it has more than {_LARGEST_FILE:,} bytes.")
    try:
        return tomlkit.parse(data.decode("utf-8-sig").replace("\r\n", "\n"))
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not saved as UTF-8, as TOML must be.") from None
    except TOMLKitError as error:
        hint = " Put a path with backslashes in single quotes." if b"\\" in data else ""
        raise UsageError(f"{file} is not valid TOML: {error}.{hint}") from None


def _shared_model(
    table: SiteTables, options: RunOptions, folder: Path, faults: Faults
) -> ModelTable:
    """Return the model at the top of the file, with its channel and its limit."""
    channel = options.follow
    with faults.of("follow"):
        channel = channel or _channel(table.follow, folder)
    shared = ModelTable.model_construct(
        model=table.model, follow=channel, only=options.only or table.only
    )
    if all(camera.model for camera in table.cameras.values()):
        for key in (key for key in ("follow", "only") if getattr(shared, key)):
            faults.add(key, "goes with the model at the top of the file, which no camera uses")
    return shared


def _channel(template: str | None, folder: Path) -> str | None:
    if template is None:
        return None
    text = _expanded(template)
    return text if "://" in text else str(_beside(folder, text))


def _camera(
    name: str, table: CameraTable, shared: ModelTable, folder: Path, faults: Faults
) -> CameraSettings:
    key = f"cameras.{name}"
    sources, watching = list[Source](), WatchOptions()  # in case their keys are at fault
    inherited = ModelTable() if table.model else shared
    if not (model := table.model or inherited.model):
        faults.add(f"{key}.model", "this key is missing, here and at the top of the file")
    channel = inherited.follow
    with faults.of(f"{key}.follow"):
        channel = _channel(table.follow, folder) or channel
    with faults.of(f"{key}.source"):
        sources = _sources(table, folder)
    if sources and table.camera_ca is not None:
        with faults.of(f"{key}.camera_ca"):
            sources = list(with_ca(sources, _beside(folder, table.camera_ca)))
    with faults.of(key):
        watching = WatchOptions(
            roi=table.roi,
            events=table.mode == "events",
            objects=table.mode == "objects",
            triggered=table.mode == "triggered",
            regions={own: NamedRegion(r.box, r.expect) for own, r in table.regions.items()},
            line=table.line,
            expect=table.expect,
            deadline=table.deadline,
            latency=table.latency,
            find=table.find,
            detection=table.detection(),
            only=table.only or inherited.only,
        )
    save = _beside(folder, table.save) if table.save else None
    if save and save.suffix.lower() not in SUFFIXES and not is_for_pictures(save):
        faults.add(f"{key}.save", f"must end in {', '.join(SUFFIXES)}")
    return CameraSettings(name, _beside(folder, model or ""), sources, watching, save, channel)


def _sources(table: CameraTable, folder: Path) -> list[Source]:
    sources = [_source(text, folder) for text in table.source]
    require_reachable_order(sources)
    parts = list(parts_of(sources))
    if failure := next((part for part in parts if isinstance(part, Failure)), None):
        raise UsageError(f"{failure.source}: {failure.error}")
    if table.mode == "triggered" and any(isinstance(part, Clip) for part in parts):
        if len(parts) > 1:
            raise UsageError("a triggered camera takes pictures, one clip or a live source")
        return [LoopedClip(part.name, "camera") for part in parts if isinstance(part, Clip)]
    return sources


def _source(template: str, folder: Path) -> Source:
    text = _expanded(template)
    if live := as_live(text):
        return live if text == template else _LiveWithSecret(live.address, live.kind, template)
    if "://" in text:
        return template  # It is refused, and must not be shown with its secret.
    path = _beside(folder, template)
    is_pattern = glob.has_magic(text) and not os.path.lexists(path)
    return str(_beside(Path(glob.escape(str(folder))), template) if is_pattern else path)


def _beside(folder: Path, text: str) -> Path:
    return folder / os.path.expanduser(text)  # noqa: PTH111  (It never raises.)


def _expanded(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise UsageError(f"the environment variable {found[1]} is not set")
        return os.environ[found[1]]

    return _VARIABLE.sub(value, text)


def _device(camera: CameraSettings) -> str | None:
    """Return the USB or CSI camera, which can be opened only once."""
    live = as_live(camera.sources[-1]) if camera.sources else None
    if live is None or isinstance(live, LoopedClip) or live.kind not in ("camera", "csi"):
        return None
    return live.address.partition("?")[0].removeprefix("/dev/video")


def _require_one_channel(cameras: list[CameraSettings], faults: Faults) -> None:
    first_users: dict[Path, CameraSettings] = {}
    for camera in (camera for camera in cameras if camera.channel):
        first = first_users.setdefault(camera.model.resolve(), camera)
        if first.channel != camera.channel:
            cause = f"the camera {first.name} has the same model, and follows another channel"
            faults.add(f"cameras.{camera.name}.follow", cause)


def _require_distinct(
    cameras: list[CameraSettings],
    key: str,
    value_of: Callable[[CameraSettings], object],
    faults: Faults,
) -> None:
    owners: dict[object, str | None] = {}
    for camera in cameras:
        if (value := value_of(camera)) and owners.setdefault(value, camera.name) != camera.name:
            faults.add(f"cameras.{camera.name}.{key}", f"the camera {owners[value]} has it too")
