"""The model behind the page. It may not exist yet, and several people may change it at once."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from ...toolkit.choices import DEFAULT_ENCODER, Mode
from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import FewsightError, UsageError, user_message
from ...toolkit.common.progress import log
from ...toolkit.model.examples import Examples
from ...toolkit.model.manifest import Manifest, Target
from ...toolkit.model.storage import (
    MANIFEST,
    StoredModel,
    TrainedModel,
    require_model_target,
    writing,
)
from ..adaptation import editing
from ..adaptation.options import AdaptOptions
from ..adaptation.pipeline import adapt
from ..detection.boxes import Detection
from ..events.steps import Classifier
from ..inference.detector import NoDetectorError
from ..inference.hot_reload import ModelFolder
from ..inference.loaded_model import LoadedModel
from ..learning.erasing import erase_class
from ..learning.names import set_fields
from ..results import Result
from .catalogue import NO_CONTENTS, Contents, contents_of
from .errors import GoneError, NotNowError, RequestError
from .jobs import Job
from .lessons import Lesson, sifted
from .options import ServeOptions
from .schemas import JobKind, JobState, Taught
from .wording import catalogue_for_page, for_page


class _EmptyModel:
    """Before the first lesson, every thing is unknown."""

    id, knows_empty, workers = None, False, 1

    def recognise(self, views: Sequence[Pixels]) -> Result:
        return Result(status="unknown")

    def recognise_each(self, crops: Sequence[Pixels]) -> list[Result]:
        return [self.recognise([crop]) for crop in crops]

    def find(self, picture: Pixels) -> list[Detection]:
        raise NoDetectorError


class ModelEditor:
    def __init__(self, path: Path, options: ServeOptions) -> None:
        self.path, self._options = path.absolute(), options
        self._folder: ModelFolder | None = None
        self._job: Job | None = None
        self._contents = NO_CONTENTS
        self._load_error: str | None = None  # while there is no `_folder`
        self._change_lock, self._reading, self._opening = (threading.Lock() for _ in range(3))
        require_model_target(path, Manifest)
        if (path / MANIFEST).exists():
            self._folder = ModelFolder(self.path, options.engine, options.precision)
        elif options.start is not None:
            TrainedModel.open(options.start).require_size(options.size)

    @property
    def model(self) -> LoadedModel | None:
        return folder.current if (folder := self._folder) else None

    @property
    def load_error(self) -> str | None:
        """Why the stored model is not the one in use."""
        error = folder.load_error if (folder := self._folder) else self._load_error
        return error and for_page(error, self.path)

    @property
    def job(self) -> JobState | None:
        if self._job is None:
            return None
        state = self._job.state
        return replace(state, error=state.error and for_page(state.error, self.path))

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
        """Load what a job, or another process, has stored."""
        with self._opening:
            if self._folder:
                self._folder.refresh()
                return
            try:
                if (self.path / MANIFEST).exists():
                    options = self._options
                    self._folder = ModelFolder(self.path, options.engine, options.precision)
                self._load_error = None
            except Exception as error:  # The next try may succeed.
                if (message := user_message(error) or repr(error)) != self._load_error:
                    log.warning("%s", message)
                self._load_error = message

    def contents(self) -> Contents:
        with self._reading:
            if (model := self.model) is None:
                return NO_CONTENTS
            if self._contents.catalogue.model != model.id:
                contents = contents_of(stored := StoredModel.open(self.path))
                worded = catalogue_for_page(contents.catalogue, Examples.read(stored), self.path)
                pairs = zip(worded.classes, stored.manifest.classes, strict=True)
                classes = [replace(taught, data=entry.data) for taught, entry in pairs]
                self._contents = replace(contents, catalogue=replace(worded, classes=classes))
            return self._contents

    def teach(self, lessons: Mapping[str, Lesson]) -> list[Taught]:
        """Teach each class its pictures that are readable and new, and name the others."""
        with self.changing(needs_model=False):
            model = StoredModel.open(self.path) if (self.path / MANIFEST).exists() else None
            sorted_out = {name: sifted(lesson, model) for name, lesson in lessons.items()}
            pictures = {name: new for name, (new, _, _) in sorted_out.items() if new}
            if not pictures:
                faults = (f for _, bad, copies in sorted_out.values() for f in bad + copies)
                raise RequestError("\n".join(faults))
            if model:
                editing.revise(self.path, pictures)
            else:
                self._create(pictures)
            classes = self._stored().classes
        before = {c.name: c.examples for c in model.manifest.classes} if model else {}
        return [
            Taught(c.id, c.name, c.examples - before.get(c.name, 0), *sorted_out[c.name][1:])
            for c in classes
            if c.name in lessons
        ]

    def rename(self, class_id: int, name: str) -> None:
        with self.changing():
            editing.rename_class(self.path, self._name_of(class_id), name.strip())

    def set_fields(self, class_id: int, fields: Mapping[str, str]) -> None:
        with self.changing():
            set_fields(self.path, self._name_of(class_id), fields)

    def merge(self, class_id: int, into: int) -> None:
        with self.changing():
            editing.merge_classes(self.path, self._name_of(class_id), self._name_of(into))

    def remove(self, class_id: int, erase_from: Sequence[Path] | None = None) -> None:
        """With `erase_from`, a list of journals, the class's pictures go for good."""
        with self.changing():
            with writing(self.path, Manifest) as writer, self._opening:
                name = self._name_of(class_id)
                if is_last := len(self._stored().classes) == 1:  # A model needs a class.
                    writer.withdraw()
                    self._folder = None
            if erase_from is not None:
                erase_class(self.path, name, erase_from)
            elif not is_last:
                editing.remove_class(self.path, name)

    def remove_example(self, class_id: int, key: str) -> None:
        with self.changing():
            self.refresh()
            self.example(class_id, key)
            editing.remove_example(self.path, key)

    def example(self, class_id: int, key: str) -> bytes:
        contents = self.contents()
        if not any(c.id == class_id and key in c.examples for c in contents.catalogue.classes):
            raise GoneError("That example is no longer there.")
        return contents.pictures[key]

    def calibrate(self, target: Target | None) -> None:
        with self.changing():
            editing.calibrate(self.path, target, None)

    def train(self, mode: Mode) -> JobState:
        with self.changing():
            before = self._stored()
            if len(before.classes) < 2 and (before.detector or "frames" not in before.files):
                raise UsageError("Training needs two classes or more. Teach another thing first.")
            work = partial(adapt, self.path, None, AdaptOptions(mode=mode))
            return self._start(mode, work, lambda now: _is_retrained(before, now, mode)).state

    def cancel(self) -> JobState:
        if not (self._job and self._job.is_running):
            raise GoneError("No training is running.")
        self._job.cancel()
        return cast(JobState, self.job)

    def close(self) -> None:
        if self._job:
            self._job.cancel()

    @contextmanager
    def changing(self, needs_model: bool = True) -> Iterator[None]:
        """One at a time, and in effect when it returns."""
        with self._change_lock:
            if self._job and self._job.state.kind == "encoder" and not needs_model:
                self._job.wait()
            if needs_model and self._folder is None:
                raise NotNowError("There is no model yet. Teach a thing first.")
            if self._job and self._job.is_running:
                raise NotNowError("Training is running. Wait for it, or cancel it.")
            yield
            self.refresh()
            if not (self._job and self._job.is_running):
                self._require_in_effect()

    def _require_in_effect(self) -> None:
        if error := self.load_error:
            raise FewsightError(f"That is stored, but not in effect. {error}")

    def _create(self, pictures: Mapping[str, Sequence[Path]]) -> None:
        work = partial(adapt, pictures, self.path, self._options.first_lesson())
        end = self._start("instant", work, lambda now: set(now.labels) == set(pictures)).wait()
        if end.state != "done":
            raise FewsightError(end.error or "Teaching was cancelled.")

    def _start(
        self,
        kind: JobKind,
        work: Callable[[], object],
        is_result: Callable[[Manifest], bool] | None = None,
    ) -> Job:
        """`is_result` tells whether a stored model is the one that `work` makes."""

        def load_result() -> bool:
            self.refresh()
            if not (is_result and (self.path / MANIFEST).exists() and is_result(self._stored())):
                return False
            self._require_in_effect()
            return True

        self._job = Job(kind, work, load_result)
        return self._job

    def _stored(self) -> Manifest:
        return StoredModel.open(self.path).manifest

    def _name_of(self, class_id: int) -> str:
        for entry in self._stored().classes:
            if entry.id == class_id:
                return entry.name
        raise GoneError("That class is no longer there.")


def _is_retrained(before: Manifest, now: Manifest, mode: Mode) -> bool:
    """Another process may have edited the model meanwhile, which changes its classes or target."""
    is_edited = (
        now.classes != before.classes or now.operating_point.target != before.operating_point.target
    )
    is_in_mode = now.adaptation.mode == mode or len(now.classes) == 1
    return now.id != before.id and is_in_mode and not is_edited
