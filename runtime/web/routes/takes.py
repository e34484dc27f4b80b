"""The routes that record pictures from the camera, to be looked over before they are taught."""

from fastapi import APIRouter, Response

from ....toolkit.model.preprocessing import fitted
from ..errors import GoneError
from ..model_editor import ModelEditor
from ..monitor import Monitor, as_jpeg
from ..schemas import JPEG, Started

_PICTURE_SIDE = 640


def take_routes(monitor: Monitor, editor: ModelEditor) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["camera"])

    @routes.post("/takes", status_code=201)
    def start_take(region: str | None = None) -> Started:
        """Collect examples from the camera, until the take is ended or taught."""
        editor.require_no_training()
        monitor.live_step()  # It refuses while the camera gives no picture.
        if region is not None and region not in monitor.options.regions:
            raise GoneError("That region is no longer there.")
        return Started(monitor.takes.start(region))

    @routes.post("/takes/{take}/end")
    def end_take(take: str) -> list[list[str]]:
        """Stop collecting, and name each thing's pictures. The thing shown longest is first."""
        return [[shot.name for shot in shots] for shots in monitor.takes.finish(take) if shots]

    @routes.delete("/takes/{take}", status_code=204)
    def forget_take(take: str) -> None:
        """Discard a take and its pictures."""
        monitor.takes.forget(take)

    @routes.get("/recorded/{name}", response_class=Response, responses=JPEG)
    def recorded_picture(name: str) -> Response:
        """Give a picture of a take."""
        jpeg = as_jpeg(fitted(monitor.takes.shot(name).pixels, _PICTURE_SIDE))
        return Response(jpeg, media_type="image/jpeg")

    return routes
