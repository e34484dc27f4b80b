"""The routes that ask and change the model."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, File, Form, Response, UploadFile

from ...toolkit.common.errors import UnreadableError
from ...toolkit.data.pictures import read_picture_file
from .errors import NotNowError, RequestError
from .lessons import saved
from .model_editor import ModelEditor
from .monitor import Monitor
from .schemas import MAX_NAME, Catalogue, JobState, MessageJson, Naming, Taught, Threshold, Training
from .stream_routes import JPEG


def model_routes(monitor: Monitor, editor: ModelEditor) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["model"])

    @routes.post("/recognize")
    def recognize(picture: UploadFile) -> MessageJson:
        """The answer for one picture."""
        if (model := editor.model) is None:
            raise NotNowError("There is no model yet. Teach a thing first.")
        try:
            pixels = read_picture_file(picture.file)
        except UnreadableError as error:
            raise RequestError(f"{picture.filename}: {error}.") from None
        return replace(model.recognise([pixels]), source=picture.filename).to_dict()

    @routes.get("/classes")
    def classes() -> Catalogue:
        """The classes with the keys of their examples, and what to expect of the model."""
        return editor.contents().catalogue

    @routes.post("/classes")
    def teach(
        name: Annotated[str, Form(max_length=MAX_NAME)],
        pictures: Annotated[list[UploadFile] | None, File()] = None,
        take: Annotated[str | None, Form()] = None,
        unknown: Annotated[list[str] | None, Form()] = None,
    ) -> Taught:
        """Add a class, or examples of one: uploaded pictures, a take, or recent unknown things."""
        picks = monitor.takes.finish(take) if take else []
        if take and not picks:
            raise RequestError("No thing was in view. Hold the button while it is.")
        picks += [pick for key in unknown or () for pick in monitor.history.pictures_of(key)]
        if not (pictures or picks):
            raise RequestError("Give pictures, a take or an unknown.")
        with TemporaryDirectory() as scratch:
            taught = editor.teach(name, saved(pictures or [], picks, Path(scratch)))
        monitor.takes.forget(take or "")
        for key in unknown or ():
            monitor.history.forget(key)
        return taught

    @routes.patch("/classes/{class_id}", status_code=204)
    def rename(class_id: int, body: Naming) -> None:
        """Rename a class."""
        editor.rename(class_id, body.name)

    @routes.delete("/classes/{class_id}", status_code=204)
    def remove(class_id: int) -> None:
        """Remove a class. Without its last one, the model is as before the first lesson."""
        editor.remove(class_id)

    @routes.get("/classes/{class_id}/examples/{key}", response_class=Response, responses=JPEG)
    def example(class_id: int, key: str) -> Response:
        """An example, as the encoder saw it."""
        lasting = {"Cache-Control": "private, max-age=86400"}
        return Response(editor.example(class_id, key), 200, lasting, "image/jpeg")

    @routes.delete("/classes/{class_id}/examples/{key}", status_code=204)
    def remove_example(class_id: int, key: str) -> None:
        """Remove an example."""
        editor.remove_example(class_id, key)

    @routes.put("/threshold", status_code=204)
    def calibrate(body: Threshold) -> None:
        """As `fewsight calibrate`."""
        editor.calibrate(body.target)

    @routes.post("/rollback", status_code=204)
    def rollback() -> None:
        """Undo the last change."""
        editor.undo()

    @routes.post("/training", status_code=202)
    def train(body: Training) -> JobState:
        """Adapt again in the background; the status shows its progress."""
        return editor.train(body.mode)

    @routes.delete("/training")
    def cancel() -> JobState:
        """Cancel it. The state is "done" if the new model was already stored."""
        return editor.cancel()

    return routes
