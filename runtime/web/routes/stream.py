"""The routes that show and steer the camera."""

import asyncio
import json
import threading
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Header, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from ...station.camera import WatchedCamera
from ...station.health import camera_health, site_health
from ..layout import Layout
from ..model_editor import ModelEditor
from ..monitor import Monitor, as_jpeg, frame_number
from ..schemas import JPEG, Finder, Health, InView, Region, Status
from ..served_journal import ServedJournal
from ..uploads import read_upload

_SHOWN_EVENTS = 20
_MAX_DETAILED_THINGS = 64
_DRAWN_FIELDS = {"status", "label", "confidence", "defects"}
_POLL_SECONDS = 0.03
_FRAME_WAIT_SECONDS = 2.0
_KEEP_ALIVE_SECONDS = 15.0


def stream_routes(
    monitor: Monitor,
    editor: ModelEditor,
    journal: ServedJournal,
    layout: Layout,
    stop: threading.Event,
    cameras: Sequence[WatchedCamera],
) -> APIRouter:
    routes = APIRouter(tags=["camera"])
    recent = monitor.recent

    def model_error() -> str | None:
        return error.cause if (error := editor.load_error) else None

    @routes.get("/api/health")
    async def health(response: Response) -> Health:
        """Answer 503, with the cause, while nothing is being recognised."""
        found = camera_health(monitor.watched)
        response.status_code = 200 if found.healthy else 503
        return Health(found.state, found.model, monitor.watched.fault, model_error())

    @routes.get("/api/status")
    async def status() -> Status:
        """Describe the camera, the engine, the last job, and recent events and unknown things."""
        model = editor.model
        return Status(
            model=model.id if model else None,
            engine=str(model.engine) if model else None,
            watching=monitor.options.mode,
            camera=monitor.camera(),
            roi=monitor.options.roi,
            job=editor.job,
            events=[event for _, event in recent.since(recent.count - _SHOWN_EVENTS)][::-1],
            # Not in the routes' own threads, which may all be waiting to change the model.
            unknowns=await asyncio.to_thread(journal.unknowns),
            model_error=model_error(),
            roi_warning=layout.warning,
            journal_warning=journal.warning,
            name=monitor.watched.name,
            regions=dict(monitor.options.regions),
            line=monitor.options.line,
            counts=dict.copy(monitor.watched.counts),
            site=site_health(cameras, journal.output),
        )

    @routes.get("/api/view")
    async def view() -> InView:
        """Tell what is in view now."""
        return monitor.in_view()

    @routes.get("/api/frame", response_class=Response, responses=JPEG)
    async def frame(after: int | None = None) -> Response:
        """Give the camera's picture, once it is not frame `after`, or 204 after two seconds.

        The header `Fewsight-View` holds its view.
        """
        end = time.monotonic() + _FRAME_WAIT_SECONDS
        while (step := monitor.shown) is None or frame_number(step) == after:
            if stop.is_set() or time.monotonic() > end:
                return Response(status_code=204)
            await asyncio.sleep(_POLL_SECONDS)
        found = asdict(monitor.in_view(step))
        is_crowded = len(found["things"]) > _MAX_DETAILED_THINGS
        for thing in (thing for thing in found["things"] if thing["result"]):
            # A header must stay short.
            kept = _DRAWN_FIELDS if is_crowded else thing["result"].keys() - {"candidates", "data"}
            thing["result"] = {k: v for k, v in thing["result"].items() if k in kept}
        picture = await run_in_threadpool(monitor.preview, step)
        return Response(picture, 200, {"Fewsight-View": json.dumps(found)}, "image/jpeg")

    @routes.get("/api/still", response_class=Response, responses=JPEG)
    def still() -> Response:
        """Give the picture or its region at full size, to draw boxes on for `POST /api/boxes`."""
        return Response(monitor.still(), 200, media_type="image/jpeg")

    @routes.post("/api/still", response_class=Response, responses=JPEG)
    def still_of(picture: UploadFile) -> Response:
        """Give a photo upright and as JPEG, as the device reads it. Few browsers read HEIC."""
        return Response(as_jpeg(read_upload(picture), quality=90), 200, media_type="image/jpeg")

    @routes.get("/api/events", response_class=StreamingResponse)
    async def events(last_event_id: Annotated[int | None, Header()] = None) -> StreamingResponse:
        """Stream server-sent events, each an object of `run --json`."""

        async def following(count: int) -> AsyncIterator[str]:
            spoke = 0.0
            while not stop.is_set():
                for number, event in recent.since(count):
                    count = number
                    yield f"id: {number}\ndata: {json.dumps(event)}\n\n"
                if time.monotonic() - spoke > _KEEP_ALIVE_SECONDS:
                    spoke = time.monotonic()
                    yield ": alive\n\n"
                await asyncio.sleep(_POLL_SECONDS)

        start = recent.count if last_event_id is None else last_event_id
        if start > recent.count:  # The id is from before a restart.
            start = 0
        return StreamingResponse(following(start), media_type="text/event-stream")

    @routes.put("/api/region", status_code=204)
    def set_region(body: Region) -> None:
        """Look only at this part of the frame, or with null at all of it."""
        if body.roi:
            monitor.require_in_picture(body.roi)
        layout.set_roi(body.roi)

    @routes.put("/api/find", status_code=204)
    def set_find(body: Finder) -> None:
        """Switch finding things with the model's detector on or off."""
        layout.set_find(body.find)

    return routes
