"""The routes that a site file adds: every camera at once, triggers, named regions and the line."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field, StrictInt

from ...events.triggers import LONGEST_ID
from ...results import Box, Expected, Line, NamedRegion
from ...station.health import SiteHealth, camera_health, site_health
from ...station.options import WatchMode
from ...station.site_keys import ExpectKey, LineKey, Name, RegionTable
from ..errors import RequestError
from ..layout import Layout
from ..monitor import Monitor
from ..schemas import Camera, MessageJson, StrictBody
from ..served_journal import ServedJournal
from ..verdicts import Verdicts


@dataclass(frozen=True)
class Triggering(StrictBody):
    id: Annotated[str, Field(max_length=LONGEST_ID)] | StrictInt | None = None


@dataclass(frozen=True)
class CrossingLine(StrictBody):
    line: LineKey | None


@dataclass(frozen=True)
class Expectation(StrictBody):
    expect: ExpectKey | None


@dataclass(frozen=True)
class CameraSummary:
    name: str | None
    watching: WatchMode
    camera: Camera
    model: str | None
    healthy: bool
    counts: dict[str, int]
    verdicts: Verdicts
    roi: Box | None
    line: Line | None
    regions: dict[str, NamedRegion]
    expect: Expected
    find: bool


def overview_routes(monitors: Sequence[Monitor], journal: ServedJournal) -> APIRouter:
    routes = APIRouter(tags=["station"])

    @routes.get("/api/cameras", name="cameras")
    async def summaries() -> list[CameraSummary]:
        """List every camera. Each has all the other routes below `/cameras/NAME`."""
        return [
            CameraSummary(
                name=monitor.watched.name,
                watching=monitor.options.mode,
                camera=monitor.camera(),
                model=monitor.watched.model.id,
                healthy=camera_health(monitor.watched).healthy,
                counts=dict.copy(monitor.watched.counts),
                verdicts=monitor.verdicts.verdicts(),
                roi=monitor.options.roi,
                line=monitor.options.line,
                regions=dict(monitor.options.regions),
                expect=monitor.options.expect,
                find=monitor.options.find,
            )
            for monitor in monitors
        ]

    @routes.get("/api/health/site")
    async def health_of_site(response: Response) -> SiteHealth:
        """Answer 503 while a camera is not recognising, or events cannot be stored or sent."""
        found = site_health([monitor.watched for monitor in monitors], journal.output)
        response.status_code = 200 if found.healthy else 503
        return found

    return routes


def site_camera_routes(monitor: Monitor, layout: Layout) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["station"])

    @routes.post("/trigger")
    async def trigger(body: Triggering | None = None) -> MessageJson:
        """Check the next frame. A check that could not be made has an `error`, and has failed."""
        if not monitor.watched.is_triggered:
            raise RequestError('Only a camera with mode = "triggered" takes triggers.')
        given = None if body is None or body.id is None else str(body.id)
        return (await asyncio.wrap_future(monitor.watched.triggers.fire(given))).to_dict()

    @routes.put("/regions/{name}", status_code=204)
    def set_named_region(name: Name, body: RegionTable) -> None:
        """Add a named region or change it, and save it in the site file."""
        monitor.require_in_picture(body.box, name)
        layout.set_region(name, NamedRegion(body.box, body.expect))

    @routes.delete("/regions/{name}", status_code=204)
    def remove_named_region(name: str) -> None:
        """Remove a named region."""
        layout.remove_region(name)

    @routes.put("/line", status_code=204)
    def set_line(body: CrossingLine) -> None:
        """Set the line whose crossings are timed, or with null remove it."""
        if body.line:
            monitor.require_line_in_picture(body.line)
        layout.set_line(body.line)

    @routes.put("/expect", status_code=204)
    def set_expect(body: Expectation) -> None:
        """Set what passes where there are no named regions, or with null only name things."""
        layout.set_expect(body.expect)

    return routes
