"""Several pictures at a time: those of files on threads, and those of cameras in one GPU call."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from weakref import WeakValueDictionary

import numpy as np

from ...export.engines.interface import Backend
from ...toolkit.common.arrays import Floats, Pixels
from ...toolkit.common.errors import UnreadableError
from ...toolkit.common.parallel import ordered_map
from ...toolkit.data.pictures import read_picture
from ...toolkit.model.preprocessing import fitted
from ..events.finding import answer_region
from ..events.steps import Classifier, CurrentModel, Step, step_of, step_with
from ..journal.entries import SIDE, STILL
from ..results import Box, Result, SourceChange
from ..sources.frames import Failure, Frame, within
from ..sources.resolving import Clip, Live
from .loaded_model import LoadedModel

LARGEST_BATCH = 16  # pictures
_ON_A_GPU = ("tensorrt", "cuda", "torch")


class BatchingBackend:
    """Joins the calls that arrive during one call into the next, so a lone call never waits."""

    def __init__(self, backend: Backend) -> None:
        self.name, self.workers, self._backend = backend.name, backend.workers, backend
        self._waiting: list[tuple[Pixels, Future[Floats]]] = []  # the oldest first
        self._changed, self._is_running = threading.Condition(), False

    def embed(self, pixels: Pixels) -> Floats:
        own = Future[Floats]()
        with self._changed:
            self._waiting.append((pixels, own))
        while batch := self._next_batch(own):
            try:
                self._run(batch)
            finally:
                with self._changed:
                    self._is_running = False
                    self._changed.notify_all()
        return own.result()

    def _next_batch(self, own: Future[Floats]) -> list[tuple[Pixels, Future[Floats]]]:
        """Wait until the caller has its answer, or it is the caller's turn to run the engine."""
        with self._changed:
            self._changed.wait_for(lambda: own.done() or not self._is_running)
            if own.done():
                return []
            batch = [self._waiting.pop(0)]
            while self._waiting and _fits(self._waiting[0][0], [pixels for pixels, _ in batch]):
                batch.append(self._waiting.pop(0))
            self._is_running = True
            return batch

    def _run(self, batch: list[tuple[Pixels, Future[Floats]]]) -> None:
        try:
            rows = self._backend.embed(np.concatenate([pixels for pixels, _ in batch]))
        except BaseException as error:
            for _, answer in batch:
                answer.set_exception(error)
            return
        for pixels, answer in batch:
            answer.set_result(rows[: len(pixels)].copy())
            rows = rows[len(pixels) :]


def _fits(pixels: Pixels, batch: list[Pixels]) -> bool:
    has_room = sum(map(len, batch)) + len(pixels) <= LARGEST_BATCH
    return has_room and pixels.shape[1:] == batch[0].shape[1:]


_batchers: WeakValueDictionary[int, BatchingBackend] = WeakValueDictionary()
_batchers_lock = threading.Lock()


def batched(model: LoadedModel) -> LoadedModel:
    """The same model. On a GPU, its crops share calls with those of every user of its engine."""
    backend = model.engine.backend
    if backend.name not in _ON_A_GPU:
        return model  # A CPU is quicker with each picture on a core of its own.
    with _batchers_lock:
        batcher = _batchers.setdefault(id(backend), BatchingBackend(backend))
    return replace(model, engine=replace(model.engine, backend=batcher))


def answer_frame(model: Classifier, frame: Frame, roi: Box | None = None) -> Result:
    return answer_picture(model, frame, roi).results()[0]


def answer_picture(
    model: Classifier, frame: Frame, roi: Box | None = None, finds: bool = False
) -> Step:
    """A picture that cannot be read gives one result, with the status "error"."""
    try:
        pixels = within(read_picture(frame.picture), roi)
        step = step_with(frame, answer_region(model, pixels, roi, finds))
    except UnreadableError as error:
        return step_of(Failure(frame.source, str(error)))
    if frame.index is None:  # The journal need not decode the file again.
        step.crops[STILL] = [fitted(pixels, SIDE) if max(pixels.shape) > SIDE else pixels]
    return step


def answer_files(
    model: CurrentModel,
    parts: Iterable[Frame | Clip | Live | Failure],
    roi: Box | None,
    stop: threading.Event,
    finds: bool = False,
) -> Iterator[Step]:
    """Every picture and frame, decoded while earlier ones are recognised."""

    def items() -> Iterator[Frame | Failure | SourceChange]:
        for part in parts:
            try:
                for item in part.frames(stop) if isinstance(part, Clip | Live) else [part]:
                    if isinstance(item, Frame) and item.index is not None:
                        within(read_picture(item.picture), roi)  # One error for a clip is enough.
                    yield item
            except UnreadableError as error:
                yield Failure(getattr(part, "name", None), str(error))

    def answer(item: Frame | Failure | SourceChange) -> Step:
        return (
            answer_picture(model(), item, roi, finds) if isinstance(item, Frame) else step_of(item)
        )

    return ordered_map(answer, items(), model().workers)
