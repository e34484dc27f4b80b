"""The routes that ask and change the model."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, Depends, File, Form, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from ...adaptation.reading import checked_name
from ...fleet.lessons import Lessons
from ...journal.entries import Correction
from ...learning.corrections import CorrectionRequest
from ...learning.erasing import erase_class
from ..errors import NotNowError, RequestError
from ..model_editor import ModelEditor
from ..monitor import Monitor
from ..schemas import (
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
from ..served_journal import ServedJournal
from ..uploads import Uploads, read_upload, save_boxes, save_uploads


def model_routes(monitor: Monitor, editor: ModelEditor, journal: ServedJournal) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["model"])
    as_edit = [Depends(editor.admit_edit)]

    def taught(name: str, uploads: Uploads, learnt: int = 0) -> Taught:
        for entry in editor.stored().manifest.classes:
            if entry.name == name:
                added = len(uploads.new) + learnt
                return Taught(entry.id, name, added, uploads.unreadable, uploads.duplicates)
        raise RequestError("\n".join(uploads.unreadable + uploads.duplicates))

    @routes.post("/recognize")
    def recognize(picture: UploadFile, keep: Annotated[bool, Form()] = False) -> MessageJson:
        """The answer for one picture. With `keep` it is journalled, and has an `event_id`."""
        if (model := monitor.watched.model).id is None:
            raise NotNowError("There is no model yet. Teach a thing first.")
        pixels = read_upload(picture)
        result = replace(
            model.recognise([pixels]), source=picture.filename, camera=monitor.watched.name
        )
        return (journal.output.add_upload(result, pixels) if keep else result).to_dict()

    @routes.get("/classes")
    def classes() -> Catalogue:
        """The classes with the keys of their examples, and what to expect of the model."""
        return editor.contents().catalogue

    async def end_take(request: Request) -> None:
        """Stop recording when the button is released, and not when the lesson's turn comes."""
        if isinstance(take := (await request.form()).get("take"), str) and take:
            await run_in_threadpool(monitor.takes.finish, take)

    @routes.post("/classes", dependencies=[Depends(end_take), *as_edit])
    def teach(
        name: Annotated[str, Form(max_length=MAX_NAME)],
        pictures: Annotated[list[UploadFile] | None, File()] = None,
        take: Annotated[str | None, Form()] = None,
        unknown: Annotated[list[str] | None, Form()] = None,
        recorded: Annotated[list[str] | None, Form()] = None,
    ) -> Taught:
        """Add a class, or examples of one: uploads, a take or some of its pictures, or unknowns."""
        name = checked_name(name).strip()
        picks = monitor.takes.finish(take)[0] if take else []
        if take and not picks:
            raise RequestError("No thing was in view. Hold the button while it is.")
        picks = [*picks, *map(monitor.takes.shot, recorded or ())]
        if not (pictures or picks or unknown):
            raise RequestError("Give pictures, a take or an unknown.")
        claim = Correction("known", name)
        correction = CorrectionRequest(journal.reader, unknown, claim, seen=[]) if unknown else None
        with TemporaryDirectory() as scratch:
            lesson = save_uploads(pictures or [], picks, Path(scratch))
            uploads = editor.teach({name: lesson}, correction)[name]
        monitor.takes.forget(take or "")
        if correction is None:
            return taught(name, uploads)
        uploads.duplicates += [
            o.reason for o in correction.outcomes if o.reason and o.outcome != "learnt"
        ]
        learnt = sum(outcome.outcome == "learnt" for outcome in correction.outcomes)
        return taught(str(correction.claim.label), uploads, learnt)

    @routes.post("/boxes", dependencies=as_edit)
    def teach_boxes(picture: UploadFile, things: Annotated[str, Form()]) -> list[Taught]:
        """Teach the things of one picture. Training then learns a detector from it.

        `things` is JSON with every thing in it: `[{"name": "bolt", "box": [x, y, w, h]}]`.
        """
        try:
            drawn = DRAWN_THINGS.validate_json(things)
        except ValidationError as error:
            raise RequestValidationError(error.errors(include_input=False)) from None
        with TemporaryDirectory() as scratch:
            uploads = editor.teach(save_boxes(read_upload(picture), drawn, Path(scratch)))
        return [
            taught(e.name, uploads[e.name])
            for e in editor.stored().manifest.classes
            if e.name in uploads
        ]

    @routes.patch("/classes/{class_id}", status_code=204, dependencies=as_edit)
    def rename(class_id: int, body: Naming) -> None:
        """Rename a class, or set its own fields."""
        if (body.name is None) == (body.data is None):
            raise RequestValidationError([{"loc": ("body",), "msg": "Give either name or data"}])
        with editor.editing() as edit:
            if body.name is not None:
                edit.rename(edit.row_of(class_id), body.name.strip())
            edit.set_fields(edit.row_of(class_id), body.data or {})

    @routes.post("/classes/{class_id}/merge", status_code=204, dependencies=as_edit)
    def merge(class_id: int, body: Merging) -> None:
        """Give a class's examples to another, which keeps its id and its fields."""
        with editor.editing() as edit:
            edit.merge(edit.row_of(class_id), edit.row_of(body.into))

    @routes.delete("/classes/{class_id}", status_code=204, dependencies=as_edit)
    def remove(class_id: int, erase: bool = False) -> None:
        """Remove a class. Without its last one, the model is as before the first lesson.

        `erase` also deletes every earlier version, and the class's pictures in the journal.
        """
        if erase:
            with editor.changing():
                erase_class(editor.stored().folder, class_id, [journal.folder])
        else:
            with editor.editing() as edit:
                edit.remove_class(edit.row_of(class_id))

    @routes.get("/classes/{class_id}/examples/{key}", response_class=Response, responses=JPEG)
    def example(class_id: int, key: str) -> Response:
        """An example, as the encoder saw it."""
        lasting = {"Cache-Control": "private, max-age=86400"}
        return Response(editor.example(class_id, key), 200, lasting, "image/jpeg")

    @routes.delete("/classes/{class_id}/examples/{key}", status_code=204, dependencies=as_edit)
    def remove_example(class_id: int, key: str) -> None:
        """Remove an example."""
        with editor.editing() as edit:
            edit.remove_example(edit.row_of(class_id), key)

    @routes.put("/threshold", status_code=204, dependencies=as_edit)
    def calibrate(body: Threshold) -> None:
        """As `fewsight calibrate`."""
        with editor.editing("calibrate") as edit:
            edit.aim(body.target)

    @routes.post("/training", status_code=202, dependencies=as_edit)
    def train(body: Training) -> JobState:
        """Adapt again in the background; the status shows its progress."""
        return editor.train(body.mode)

    @routes.delete("/training")
    def cancel() -> JobState:
        """Cancel it. The state is "done" if the new model was already stored."""
        return editor.cancel()

    @routes.get("/lessons", response_class=Response)
    def lessons() -> Response:
        """What was taught or corrected on this device, as a file that `fewsight adapt` pools."""
        saved_as = {"Content-Disposition": 'attachment; filename="lessons.zip"'}
        return Response(Lessons.of(editor.stored()).to_bytes(), 200, saved_as, "application/zip")

    return routes
