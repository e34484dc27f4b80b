"""The model behind the page. It may not exist yet, and several people may change it at once."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ...toolkit.choices import DEFAULT_ENCODER, Mode
from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.common.progress import log
from ...toolkit.model.manifest import Manifest, Target
from ...toolkit.model.storage import MANIFEST, StoredModel, TrainedModel, require_model_target
from ..adaptation import editing
from ..adaptation.options import AdaptOptions
from ..adaptation.pipeline import adapt
from ..adaptation.reading import checked_name
from ..events.steps import Classifier
from ..inference.hot_reload import ModelFolder
from ..inference.loaded_model import LoadedModel
from ..results import Result
from .catalogue import NO_CONTENTS, Contents, contents_of
from .errors import GoneError, NotNowError
from .jobs import Job
from .options import ServeOptions
from .schemas import JobKind, JobState, Taught


class _EmptyModel:
    """Before the first lesson, every thing is unknown."""

    id, knows_empty, workers = None, False, 1

    def recognise(self, views: Sequence[Pixels]) -> Result:
        return Result(status="unknown")


class ModelEditor:
    def __init__(self, path: Path, options: ServeOptions) -> None:
        self._path, self._options = path, options
        self._folder: ModelFolder | None = None
        self._job: Job | None = None
        self._contents, self._load_error = NO_CONTENTS, ""
        self._changing, self._reading, self._opening = (threading.Lock() for _ in range(3))
        require_model_target(path, Manifest)
        if (path / MANIFEST).exists():
            self._folder = ModelFolder(path, options.engine, options.precision)
        elif options.start is not None:
            TrainedModel.open(options.start).require_size(options.size)

    @property
    def model(self) -> LoadedModel | None:
        return self._folder.current if self._folder else None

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
        """Shot up what a job, or another process, has stored."""
        with self._opening:
            if self._folder:
                self._folder.refresh()
            elif (self._path / MANIFEST).exists():
                try:
                    options = self._options
                    self._folder = ModelFolder(self._path, options.engine, options.precision)
                except (FewsightError, OSError) as error:
                    if str(error) != self._load_error:
                        log.warning("%s", error)
                    self._load_error = str(error)

    def contents(self) -> Contents:
        with self._reading:
            if self.model and self._contents.catalogue.model != self.model.id:
                self._contents = contents_of(StoredModel.open(self._path))
            return self._contents

    def teach(self, name: str, pictures: Sequence[Path]) -> Taught:
        name = checked_name(name).strip()
        with self._change(needs_model=False):
            if (self._path / MANIFEST).exists():
                before = {entry.name: entry.examples for entry in self._stored().classes}
                editing.add_examples(self._path, name, pictures)
            else:
                before = {}
                self._create(name, pictures)
            entry = next(entry for entry in self._stored().classes if entry.name == name)
        return Taught(entry.id, name, entry.examples - before.get(name, 0), [])

    def rename(self, class_id: int, name: str) -> None:
        with self._change():
            editing.rename_class(self._path, self._name_of(class_id), name.strip())

    def remove(self, class_id: int) -> None:
        with self._change():
            editing.remove_class(self._path, self._name_of(class_id))

    def remove_example(self, class_id: int, key: str) -> None:
        with self._change():
            self.refresh()
            self.example(class_id, key)
            editing.remove_example(self._path, key)

    def example(self, class_id: int, key: str) -> bytes:
        contents = self.contents()
        if not any(c.id == class_id and key in c.examples for c in contents.catalogue.classes):
            raise GoneError("That example is no longer there.")
        return contents.pictures[key]

    def calibrate(self, target: Target | None) -> None:
        with self._change():
            editing.calibrate(self._path, target, None)

    def undo(self) -> None:
        with self._change():
            editing.rollback(self._path)

    def train(self, mode: Mode) -> JobState:
        with self._change():
            if len(self._stored().classes) < 2:
                raise UsageError("Training needs two classes or more. Teach another thing first.")
            return self._start(
                mode, partial(adapt, self._path, None, AdaptOptions(mode=mode))
            ).state

    def cancel(self) -> JobState:
        if not (self._job and self._job.is_running):
            raise GoneError("No training is running.")
        return self._job.cancel()

    def close(self) -> None:
        if self._job:
            self._job.cancel()

    @contextmanager
    def _change(self, needs_model: bool = True) -> Iterator[None]:
        """One at a time, and in effect when it returns."""
        with self._changing:
            if self._job and self._job.state.kind == "encoder" and not needs_model:
                self._job.wait()
            if needs_model and self._folder is None:
                raise NotNowError("There is no model yet. Teach a thing first.")
            if self._job and self._job.is_running:
                raise NotNowError("Training is running. Wait for it, or cancel it.")
            yield
            self.refresh()
            is_training = self._job and self._job.is_running
            if self._folder and self._folder.load_error and not is_training:
                raise FewsightError(f"That is stored, but not in effect. {self._folder.load_error}")

    def _create(self, name: str, pictures: Sequence[Path]) -> None:
        work = partial(adapt, {name: pictures}, self._path, self._options.first_lesson())
        if (end := self._start("instant", work).wait()).state != "done":
            raise FewsightError(end.error or "Teaching was cancelled.")
        if self._folder is None:
            raise FewsightError(self._load_error)

    def _start(self, kind: JobKind, work: Callable[[], object]) -> Job:
        self._job = Job(kind, work, self.refresh)
        return self._job

    def _stored(self) -> Manifest:
        return StoredModel.open(self._path).manifest

    def _name_of(self, class_id: int) -> str:
        for entry in self._stored().classes:
            if entry.id == class_id:
                return entry.name
        raise GoneError("That class is no longer there.")
