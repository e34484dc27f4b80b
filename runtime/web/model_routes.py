"""The routes that ask and change the model."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, File, Form, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import UnreadableError
from ...toolkit.data.pictures import read_picture_file
from ..adaptation.reading import checked_name
from ..journal.entries import Correction
from ..learning.corrections import as_files
from .errors import NotNowError, RequestError
from .lessons import saved, saved_boxes
from .model_editor import ModelEditor
from .monitor import Monitor
from .schemas import (
    DRAWN_THINGS,
    JPEG,
    MAX_NAME,
    Catalogue,
    JobState,
    Merging,
    MessageJson,
    Naming,
    Taught,
    Threshold,
    Training,
)
from .served_journal import ServedJournal


def model_routes(monitor: Monitor, editor: ModelEditor, journal: ServedJournal) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["model"])

    @routes.post("/recognize")
    def recognize(picture: UploadFile, keep: Annotated[bool, Form()] = False) -> MessageJson:
        """The answer for one picture. With `keep` it is journalled, and has an `event_id`."""
        if (model := editor.model) is None:
            raise NotNowError("There is no model yet. Teach a thing first.")
        pixels = _read(picture)
        result = replace(
            model.recognise([pixels]), source=picture.filename, camera=monitor.watched.name
        )
        return (journal.output.add_upload(result, pixels) if keep else result).to_dict()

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
        events = {event_id: journal.reader.pictures(event_id) for event_id in unknown or ()}
        if not (pictures or picks or any(events.values())):
            raise RequestError("Give pictures, a take or an unknown.")
        with TemporaryDirectory() as scratch, as_files(events) as files:
            lesson = saved(pictures or [], picks, Path(scratch))
            lesson |= {file: f"Unknown {n}" for n, file in enumerate(files, 1)}
            (taught,) = editor.teach({checked_name(name).strip(): lesson})
        monitor.takes.forget(take or "")
        if events:
            journal.reader.correct(list(events), Correction("known", taught.name))
        return taught

    @routes.post("/boxes")
    def teach_boxes(picture: UploadFile, things: Annotated[str, Form()]) -> list[Taught]:
        """Teach the things of one picture. Training then learns a detector from it.

        `things` is JSON with every thing in it: `[{"name": "bolt", "box": [x, y, w, h]}]`.
        """
        try:
            drawn = DRAWN_THINGS.validate_json(things)
        except ValidationError as error:
            raise RequestValidationError(error.errors(include_input=False)) from None
        with TemporaryDirectory() as scratch:
            return editor.teach(saved_boxes(_read(picture), drawn, Path(scratch)))

    @routes.patch("/classes/{class_id}", status_code=204)
    def rename(class_id: int, body: Naming) -> None:
        """Rename a class, or set its own fields."""
        if (body.name is None) == (body.data is None):
            raise RequestValidationError([{"loc": ("body",), "msg": "Give either name or data"}])
        if body.name is not None:
            editor.rename(class_id, body.name)
        if body.data is not None:
            editor.set_fields(class_id, body.data)

    @routes.post("/classes/{class_id}/merge", status_code=204)
    def merge(class_id: int, body: Merging) -> None:
        """Give a class's examples to another, which keeps its id and its fields."""
        editor.merge(class_id, body.into)

    @routes.delete("/classes/{class_id}", status_code=204)
    def remove(class_id: int, erase: bool = False) -> None:
        """Remove a class. Without its last one, the model is as before the first lesson.

        `erase` also deletes every earlier version, and the class's pictures in the journal.
        """
        editor.remove(class_id, erase_from=[journal.folder] if erase else None)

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

    @routes.post("/training", status_code=202)
    def train(body: Training) -> JobState:
        """Adapt again in the background; the status shows its progress."""
        return editor.train(body.mode)

    @routes.delete("/training")
    def cancel() -> JobState:
        """Cancel it. The state is "done" if the new model was already stored."""
        return editor.cancel()

    return routes


def _read(upload: UploadFile) -> Pixels:
    try:
        return read_picture_file(upload.file)
    except UnreadableError as error:
        raise RequestError(f"{upload.filename}: {error}.") from None
