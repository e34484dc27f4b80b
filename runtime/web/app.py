"""The web application: the page, the routes, and the guard before them."""

import inspect
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from ...toolkit.common.errors import FewsightError, cause_of
from ...toolkit.model.history import OutdatedError
from ..adaptation.names import DoubtfulNameError
from ..adaptation.transaction import NotInModelError
from ..journal.database import JournalError
from ..journal.store import NoSuchEventError
from ..station.camera import WatchedCamera
from .errors import GoneError, NotNowError
from .guard import PAGE_FOLDER, Access, Guard
from .layout import Layout
from .model_editor import ModelEditor
from .monitor import Monitor
from .reviewer import Reviewer
from .routes.journal import journal_routes
from .routes.metrics import metrics_routes
from .routes.model import model_routes
from .routes.station import overview_routes, site_camera_routes
from .routes.stream import stream_routes
from .routes.takes import take_routes
from .routes.versions import version_routes
from .served_journal import ServedJournal
from .warnings import DeviceWarning, camera_warnings
from .wording import invalid_field

_PAGE = Path(__file__).with_name("static")
_STATUSES: dict[type[Exception], int] = {  # The first that fits counts.
    **dict.fromkeys((GoneError, NoSuchEventError, NotInModelError), 404),
    **dict.fromkeys((NotNowError, OutdatedError, DoubtfulNameError), 409),
    **dict.fromkeys((JournalError, OSError), 500),
    FewsightError: 400,
}
_COOKIE_SECONDS = 30 * 86400


@dataclass(frozen=True)
class ServedCamera:
    monitor: Monitor
    editor: ModelEditor
    journal: ServedJournal
    layout: Layout

    @cached_property
    def reviewer(self) -> Reviewer:
        return Reviewer(self.editor, self.journal.reader)

    def routes(self, site: Sequence[WatchedCamera], stop: threading.Event) -> list[APIRouter]:
        return [
            stream_routes(self.monitor, self.editor, self.journal, self.layout, stop, site),
            model_routes(self.monitor, self.editor, self.journal),
            take_routes(self.monitor, self.editor),
            version_routes(self.editor, [other for other in site if other.models is self.editor]),
            journal_routes(self.editor, self.journal.reader, self.reviewer),
            metrics_routes([self], with_site=False),
            site_camera_routes(self.monitor, self.layout),
        ]


def make_app(cameras: Sequence[ServedCamera], access: Access, stop: threading.Event) -> ASGIApp:
    """Route the first camera at the root, and every named one below `/cameras/NAME`."""
    app = FastAPI(
        title="fewsight",
        version=version("fewsight"),
        docs_url=None,  # FastAPI's own pages load from a CDN.
        redoc_url=None,
        telemetry={"auto_configure": False},  # It would export to any OTEL_* address.
        dependencies=[
            Depends(HTTPBearer(auto_error=False)),  # for OpenAPI; the guard checks it
            Depends(_refuse_unknown_fields),
        ],
        generate_unique_id_function=lambda route: route.name,
    )
    site = [camera.monitor.watched for camera in cameras]
    app.include_router(overview_routes([camera.monitor for camera in cameras], cameras[0].journal))
    # It hides the first camera's route of that name.
    app.include_router(metrics_routes(cameras, with_site=True), include_in_schema=False)
    for camera in cameras:
        for routes in camera.routes(site, stop):
            if camera is cameras[0]:
                app.include_router(routes)
            if name := camera.monitor.watched.name:
                app.include_router(routes, prefix=f"/cameras/{name}", include_in_schema=False)
    app.mount(PAGE_FOLDER, StaticFiles(directory=_PAGE))
    for kind in (*_STATUSES, RequestValidationError):
        app.add_exception_handler(kind, _refusal)

    @app.get("/api/warnings", tags=["station"])
    def warnings() -> list[DeviceWarning]:
        """List all that is wrong with any camera, its model or the journal."""
        found = [
            warning
            for each in cameras
            for warning in camera_warnings(each.monitor, each.editor, each.layout, each.reviewer)
        ]
        text = cameras[0].journal.warning
        return [*found, DeviceWarning(None, "journal", text)] if text else found

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")

    @app.post("/api/login", include_in_schema=False, status_code=204)
    async def login(request: Request, response: Response) -> None:
        response.set_cookie(
            access.cookie_name,
            access.cookie,
            _COOKIE_SECONDS,
            secure=request.url.scheme == "https",
            httponly=True,
            samesite="strict",
        )

    return Guard(app, access)


async def _refuse_unknown_fields(request: Request) -> None:
    """Check forms, and bodies sent to a route that takes none. A JSON `body` checks itself."""
    known = inspect.signature(request.scope["endpoint"]).parameters
    if request.method == "GET" or "body" in known:
        return
    given = list(await request.form())
    if request.headers.get("content-type", "").startswith("application/json"):
        with suppress(TypeError, ValueError):  # What is no JSON object has no fields.
            given = list(dict(await request.json()))
    if unknown := [name for name in given if name not in known]:
        faults = [{"loc": ("body", name), "msg": "Unexpected keyword argument"} for name in unknown]
        raise RequestValidationError(faults)


async def _refusal(_: Request, error: Exception) -> Response:
    """Answer with a `detail` that is always a sentence."""
    if isinstance(error, RequestValidationError):
        faults = dict.fromkeys(map(invalid_field, error.errors()))
        return JSONResponse({"detail": " ".join(faults)}, 422)
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return JSONResponse({"detail": cause_of(error)}, status)
