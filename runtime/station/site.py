"""A site: cameras, and the options for all of them. The flags of `run` describe one camera."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from ...export.engines.interface import worker_count
from ...toolkit.common.errors import UsageError
from ..sources.resolving import Clip, Live, Source, as_live, require_reachable_order, with_ca
from .options import RunOptions, WatchOptions
from .watching import unlooped

if TYPE_CHECKING:
    from ..outputs.modbus import ModbusSettings

Options = TypeVar("Options", bound=RunOptions)


@dataclass(frozen=True)
class CameraSettings:
    name: str | None  # None for the camera of the flags
    model: Path
    sources: Sequence[Source]
    watching: WatchOptions
    save: Path | None = None
    channel: str | None = None  # the folder or address that the model follows

    @property
    def played(self) -> Clip | Live:
        """Return the one source of a served camera, or the clip that it plays in a loop."""
        return unlooped(cast(Live, self.sources[0]))


@dataclass(frozen=True)
class Site(Generic[Options]):
    cameras: Sequence[CameraSettings]
    options: Options
    modbus: ModbusSettings | None = None
    file: Path | None = None
    is_served: bool = False  # by `serve`, whose page can teach the models and mend the regions

    @property
    def keeps_engine_busy(self) -> bool:
        """Tell whether a picture is always waiting for each of an engine's workers."""
        cameras = self.cameras
        if any(camera.watching.mode != "frames" for camera in cameras):
            return False  # An event or a trigger comes now and then, and must not wait longer.
        reads_ahead = not any(
            camera.watching.checked_regions or any(map(as_live, camera.sources))
            for camera in cameras
        )
        return reads_ahead or len(cameras) >= worker_count()


def site_of_flags(model: Path | None, sources: Sequence[str], options: Options) -> Site[Options]:
    if model is None or not sources:
        raise UsageError("Give a MODEL and a SOURCE, or --site FILE.")
    require_reachable_order(sources)
    save = Path(options.save) if options.save else None
    trusting = with_ca(sources, options.camera_ca)
    camera = CameraSettings(None, model, trusting, options.watching(), save, options.follow)
    return Site([camera], options)
