"""The routes that read the journal, and learn from it."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic import AwareDatetime, Field

from ....toolkit.data.pictures import read_picture
from ....toolkit.model.preprocessing import fitted
from ....toolkit.model.storage import StoredModel
from ...journal.entries import Correction, Entry, Filter, Truth
from ...journal.store import Journal, milliseconds, time_of
from ...learning.corrections import CorrectionOutcome, CorrectionRequest, claim_of
from ...learning.embeddings import best_picture
from ...learning.reviewing import MOST_EVENTS
from ...learning.withdrawing import withdraw
from ...results import Status
from ..errors import GoneError, NotNowError, TrainingError
from ..model_editor import ModelEditor
from ..monitor import as_jpeg
from ..reviewer import Review, Reviewer
from ..schemas import JPEG, MAX_NAME, MessageJson, StrictBody

_THUMBNAIL_SIDE = 224
Days = Annotated[int | None, Query(ge=1, le=10_000, description="In place of `since`.")]


@dataclass(frozen=True)
class Correcting(StrictBody):
    ids: Annotated[list[str], Field(min_length=1, max_length=MOST_EVENTS)]  # events or groups
    label: Annotated[str | None, Field(max_length=MAX_NAME)] = None
    status: Truth = "known"
    force: bool = False
    seen: list[Correction] | None = None  # An event that has another correction is skipped.


@dataclass(frozen=True)
class Withdrawing(StrictBody):
    ids: Annotated[list[str], Field(min_length=1, max_length=MOST_EVENTS)]
    seen: Correction | None = None  # Refuse if someone has since corrected one to something else.


@dataclass(frozen=True)
class PeriodCounts:
    start: datetime
    by_label: dict[str, int]  # known events, by the answer that was given
    unknown: int
    corrected: int


@dataclass(frozen=True)
class Figures:
    periods: list[PeriodCounts]  # only those with events
    drift: list[str]  # warnings
    since: datetime


def journal_routes(editor: ModelEditor, journal: Journal, reviewer: Reviewer) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["journal"])

    @routes.get("/journal")
    def entries(
        response: Response,
        status: Status | None = None,
        label: str | None = None,
        camera: str | None = None,
        since: AwareDatetime | None = None,
        days: Days = None,
        until: AwareDatetime | None = None,
        failed: bool = False,
        corrected: bool = False,
        before: Annotated[str | None, Query(pattern=r"^[0-9]{1,14}-[0-9]{1,18}$")] = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    ) -> list[MessageJson]:
        """The newest entries first, as `fewsight journal --json` prints them.

        If there are more, the header `Fewsight-Next` is the `before` of the next page.
        """
        wanted = Filter(
            status=status,
            label=label,
            camera=camera,
            since=_days_ago(days) if days else since,
            until=until,
            has_failed=failed,
            is_corrected=corrected,
        )
        found = journal.page(wanted, limit + 1, _place_of(before) if before else None)
        if len(found) > limit:
            last = found[limit - 1]
            response.headers["Fewsight-Next"] = f"{milliseconds(last.at)}-{last.number}"
        return [entry.to_dict() for entry in found[:limit]]

    @routes.get("/journal/{event_id}/picture", response_class=Response, responses=JPEG)
    def event_picture(event_id: str, small: bool = False) -> Response:
        """An event's best picture."""
        if not (picture := best_picture(journal, journal.event(event_id).event_id)):
            raise GoneError("The journal has no picture of that event.")
        jpeg = as_jpeg(fitted(read_picture(picture), _THUMBNAIL_SIDE)) if small else picture
        return Response(jpeg, media_type="image/jpeg")

    @routes.get("/journal/{event_id}/defects", response_class=Response, responses=JPEG)
    def defect_picture(event_id: str) -> Response:
        """A defective thing with its heat map and boxes, beside the nearest good part."""
        if not (jpeg := journal.defect_picture(event_id)):
            raise GoneError("The journal has no picture of that event's defects.")
        return Response(jpeg, media_type="image/jpeg")

    @routes.get("/unknowns/{unknown_id}", response_class=Response, responses=JPEG)
    def unknown_picture(unknown_id: str) -> Response:
        """A small picture of a recent unknown thing."""
        return event_picture(unknown_id, small=True)

    @routes.post("/corrections", dependencies=[Depends(editor.admit_edit)])
    def correct(body: Correcting) -> list[CorrectionOutcome]:
        """As `fewsight correct`: a `label`, or else the `status` "unknown" or "empty"."""
        claim = claim_of(body.status, body.label)
        request = CorrectionRequest(journal, body.ids, claim, body.force, body.seen)
        try:
            editor.teach({}, request)
        except TrainingError:
            request.hold(StoredModel.open(editor.path))
        return request.outcomes

    @routes.post(
        "/corrections/withdraw", status_code=204, dependencies=[Depends(editor.admit_edit)]
    )
    def withdraw_corrections(body: Withdrawing) -> None:
        """Take back the events' corrections, and what the model learnt from them."""
        ids = []
        for entry in journal.events(body.ids):
            if said := entry.correction:
                if body.seen and (said.status, said.label) != (body.seen.status, body.seen.label):
                    raise NotNowError(
                        f"Someone has since corrected it to {said.label or said.status}."
                    )
                ids.append(entry.event_id)
        if any(map(journal.is_in_model, ids)):
            with editor.editing("correct") as edit:
                withdraw(journal, ids, edit)
        else:
            journal.withdraw(ids)

    @routes.get("/review")
    def review() -> Review:
        """Unknown and doubtful events, and held corrections, grouped by likeness."""
        return reviewer.review()

    @routes.get("/figures")
    def figures(
        since: AwareDatetime | None = None,
        days: Days = None,
        hours: Annotated[int, Query(ge=1, le=10_000)] = 1,
    ) -> Figures:
        """Counts of events for each run of `hours`, by default of the last day."""
        start = since if since and not days else _days_ago(days or 1)
        periods = journal.periods(start, hours)
        counts = [PeriodCounts(p.start, dict(p.by_label), p.unknown, p.corrected) for p in periods]
        return Figures(counts, reviewer.drift_warnings(), start)

    return routes


def _days_ago(days: int) -> datetime:
    return datetime.now(timezone.utc) - timedelta(days=days)


def _place_of(before: str) -> Entry:
    """Return an entry with the time and number of a `Fewsight-Next`."""
    at, number = map(int, before.split("-"))
    return Entry(number, time_of(at), {}, 0, None)
