"""The model behind the page. It may not exist yet, and several people may change it at once."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from fastapi import Request

from ...toolkit.choices import DEFAULT_ENCODER, Mode
from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.common.progress import log
from ...toolkit.common.requester import requested_by
from ...toolkit.model.changes import Action, Change
from ...toolkit.model.manifest import Manifest
from ...toolkit.model.storage import MANIFEST, StoredModel, require_model_target
from ...toolkit.model.versions import has_no_classes, read_versions
from ..adaptation.options import AdaptOptions
from ..adaptation.pipeline import adapt_as
from ..adaptation.reading import Example
from ..adaptation.storing import is_provisional
from ..adaptation.transaction import Transaction, transaction
from ..detection.boxes import Detection
from ..events.steps import Classifier
from ..inference.detector import NoDetectorError
from ..inference.hot_reload import ModelFolder, as_fault
from ..inference.loaded_model import LoadedModel
from ..learning.corrections import CorrectionRequest
from ..results import Result
from .catalogue import NO_CONTENTS, Contents, contents_of
from .errors import GoneError, NotNowError, TrainingError
from .jobs import Job
from .options import ServeOptions
from .schemas import JobKind, JobState
from .uploads import PictureFiles, Uploads, split_uploads

_EDITS_AT_ONCE = 2  # One may be stored while another's engine is built.


class _EmptyModel:
    """Before the first lesson, every thing is unknown."""

    id = None
    knows_empty = False
    workers = 1

    def recognise(self, views: Sequence[Pixels]) -> Result:
        return Result(status="unknown")

    def recognise_each(self, crops: Sequence[Pixels]) -> list[Result]:
        return [self.recognise([crop]) for crop in crops]

    def find(self, picture: Pixels) -> list[Detection]:
        raise NoDetectorError


class ModelEditor:
    def __init__(self, path: Path, options: ServeOptions, is_always_busy: bool = False) -> None:
        self.path = path.absolute()
        self._open = partial(
            ModelFolder, self.path, options.engine, options.precision, is_always_busy
        )
        self._options = options
        self._folder: ModelFolder | None = None
        self._job: Job | None = None
        self._is_training = False  # Other jobs are waited for.
        self._contents = NO_CONTENTS
        self._load_error: FewsightError | None = None  # while there is no `_folder`
        self._edit_slots = asyncio.Semaphore(_EDITS_AT_ONCE)
        self._change_lock, self._contents_lock, self._load_lock = (
            threading.Lock() for _ in range(3)
        )
        require_model_target(path, Manifest)
        if self._is_stored():
            self._folder = self._open()
        elif options.start is not None:
            from ...export.graph.exported_encoder import require_starting_model

            require_starting_model(options.start, options.size)

    @property
    def model(self) -> LoadedModel | None:
        return folder.current if (folder := self._folder) else None

    @property
    def load_error(self) -> FewsightError | None:
        """Why the stored model is not the one in use."""
        return folder.load_error if (folder := self._folder) else self._load_error

    @property
    def job(self) -> JobState | None:
        return self._job.state if self._job else None

    @property
    def current(self) -> Classifier:
        return self.model or _EmptyModel()

    def prepare(self) -> None:
        """Fetch and export a new model's encoder while its owner is still finding the page."""
        if self._folder is None and self._options.start is None:
            from ...export.graph.exported_encoder import pretrained_graph

            name = os.fspath(self._options.encoder or DEFAULT_ENCODER)
            self._start("encoder", partial(pretrained_graph, name, self._options.size))

    def refresh(self) -> None:
        """Load what an edit, a job or another process has stored. It may build an engine."""
        with self._load_lock:
            if self._folder and not has_no_classes(self.path):
                self._folder.refresh()
                return
            try:
                self._folder = self._open() if self._is_stored() else None
                self._load_error = None
            except Exception as error:  # The next try may succeed.
                if str(fault := as_fault(error)) != str(self._load_error):
                    log.warning("%s", fault)
                self._load_error = fault

    def contents(self) -> Contents:
        with self._contents_lock:
            if (model := self.model) is None:
                return NO_CONTENTS
            if self._contents.catalogue.model != model.id:
                self._contents = contents_of(StoredModel(self.path, model.manifest))
            return self._contents

    async def admit_edit(self, request: Request) -> AsyncIterator[None]:
        """Let a request wait its turn without a thread, and record its client with its change."""
        async with self._edit_slots:
            with requested_by(f"{request.client.host}, HTTP" if request.client else "HTTP"):
                yield

    def require_no_training(self) -> None:
        if self._is_training and self._job and self._job.is_running:
            raise TrainingError("Training is running. Wait for it, or cancel it.")

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Serialise edits, and reload the model on exit. Raises `TrainingError` during training."""
        while True:
            with self._change_lock:
                if not ((job := self._job) and job.is_running):
                    yield
                    break
                self.require_no_training()
            job.wait()
        if not (self._job and self._job.is_running):  # A job loads its own result.
            self._load()

    @contextmanager
    def editing(self, action: Action = "edit") -> Iterator[Transaction]:
        """Change the model in one transaction, which is in effect on exit."""
        with self.changing(), transaction(self.stored().folder, Change(action=action)) as edit:
            yield edit

    def teach(
        self, lessons: Mapping[str, PictureFiles], correction: CorrectionRequest | None = None
    ) -> dict[str, Uploads]:
        """Learn each class's new pictures and a correction as one change, or make the model."""
        change = Change(action="correct" if correction else "teach")
        first_lesson = None
        if correction:
            self.refresh()
        if correction and (model := self.model):
            correction.embed(model)
        with self.changing():
            stored = StoredModel.open(self.path) if self._is_stored() else None
            uploads = {name: split_uploads(lesson, stored) for name, lesson in lessons.items()}
            new: dict[str, list[Example]] = {name: [*u.new] for name, u in uploads.items() if u.new}
            has_duplicates = any(u.duplicates for u in uploads.values())
            is_taught_again = has_duplicates and stored and is_provisional(stored.manifest)
            if not (new or correction or is_taught_again):
                raise UsageError(
                    "\n".join(f for u in uploads.values() for f in u.unreadable + u.duplicates)
                )
            if stored:
                with transaction(self.path, change, self._refresh_apart) as edit:
                    if new:
                        edit.add({edit.row_to_teach(name): own for name, own in new.items()})
                    if correction:
                        correction.learn(edit)
            else:
                if correction and (events := correction.begin_model(self.path, change)):
                    new.setdefault(str(correction.claim.label), []).extend(events)
                if new:
                    work = partial(adapt_as, change, new, self.path, self._first_lesson())
                    first_lesson = self._start("instant", work, change)
        if first_lesson and (end := first_lesson.wait()).state != "done":
            raise FewsightError(end.error or "Teaching was cancelled.")
        if correction:
            correction.settle()
        return uploads

    def example(self, class_id: int, key: str) -> bytes:
        contents = self.contents()
        if not any(c.id == class_id and key in c.examples for c in contents.catalogue.classes):
            raise GoneError("That example is no longer there.")
        return contents.pictures[key]

    def train(self, mode: Mode) -> JobState:
        with self.changing():
            before = self.stored().manifest
            if len(before.classes) < 2 and (before.detector or "frames" not in before.files):
                raise UsageError("Training needs two classes or more. Teach another thing first.")
            change = Change(action="adapt")
            work = partial(adapt_as, change, self.path, None, AdaptOptions(mode=mode))
            return self._start(mode, work, change).state

    def cancel(self) -> JobState:
        if not (self._job and self._job.is_running):
            raise GoneError("No training is running.")
        return self._job.cancel()

    def close(self) -> None:
        if self._job:
            self._job.cancel()

    def _first_lesson(self) -> AdaptOptions:
        """Return the options for a new model, which inspects if the one before it did."""
        kept = [v.manifest for v in read_versions(self.path) if isinstance(v.manifest, Manifest)]
        return replace(self._options.first_lesson(), inspect=bool(kept and kept[-1].inspection))

    def _refresh_apart(self) -> None:
        """Load on another thread, since an engine must not be built while the model is locked."""
        threading.Thread(target=self.refresh, daemon=True).start()

    def _load(self) -> None:
        self.refresh()
        if error := self.load_error:
            raise FewsightError(f"That is stored, but not in effect. {error.cause}")

    def _start(
        self, kind: JobKind, work: Callable[[], object], change: Change | None = None
    ) -> Job:
        """Start a job, whose `work` stores `change`."""

        def load_result() -> bool:
            made = (getattr(v.manifest, "change", None) for v in read_versions(self.path))
            if is_stored := any(change and other and other.id == change.id for other in made):
                self._load()
            return is_stored

        self._is_training = change is not None and change.action == "adapt"
        self._job = Job(kind, work, load_result)
        return self._job

    def _is_stored(self) -> bool:
        return (self.path / MANIFEST).exists()

    def stored(self) -> StoredModel:
        """Open the newest version, which the model in use may not be yet."""
        if not (self._folder or self._is_stored()) or has_no_classes(self.path):
            raise NotNowError("There is no model yet. Teach a thing first.")
        return StoredModel.open(self.path)
