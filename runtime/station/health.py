"""Whether each camera is recognising, whether the whole site is sound, and if not, why."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..fleet.following import FollowingState
from ..journal.delivery import DeliveryState
from ..outputs.journal import JournalOutput
from .camera import CameraState, WatchedCamera


@dataclass(frozen=True)
class CameraHealth:
    name: str | None
    state: CameraState
    healthy: bool
    error: str | None
    model: str | None
    following: FollowingState | None  # if its model follows a channel
    warnings: list[str]  # sentences on what is wrong, though it does not stop the camera


@dataclass(frozen=True)
class JournalHealth:
    lost: int  # entries, since the start
    error: str | None  # why it cannot be written just now


@dataclass(frozen=True)
class SiteHealth:
    healthy: bool  # Every camera is, and no channel, delivery or journal has an error.
    cameras: list[CameraHealth]
    journal: JournalHealth
    deliveries: list[DeliveryState]


def site_health(cameras: Sequence[WatchedCamera], output: JournalOutput) -> SiteHealth:
    """Gather the state of every camera, the journal and each destination. This never waits."""
    each_camera = list(map(camera_health, cameras))
    journal = JournalHealth(output.outbox.losses.count, output.outbox.error)
    deliveries = [delivery.state() for delivery in output.deliveries]
    errors = [journal.error, *(delivery.error for delivery in deliveries)]
    errors += [camera.following.error for camera in each_camera if camera.following]
    healthy = all(camera.healthy for camera in each_camera) and not any(errors)
    return SiteHealth(healthy, each_camera, journal, deliveries)


def camera_health(camera: WatchedCamera) -> CameraHealth:
    """Tell whether the camera is recognising.

    An earlier model that still answers counts, since a restart would leave the device with none.
    """
    state = camera.state
    fault = camera.fault
    model = camera.model.id
    load_error = camera.models.load_error
    following = camera.follower.state if camera.follower else None
    warnings = camera.compare_with_model().warnings
    if following and following.error:
        warnings = [*warnings, following.error]
    return CameraHealth(
        name=camera.name,
        state=state,
        healthy=state == "live" and not fault and not (model is None and load_error),
        error=fault or (load_error.cause if load_error else None),
        model=model,
        following=following,
        warnings=warnings,
    )
