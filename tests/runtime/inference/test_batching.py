"""Against stand-ins for a GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fewsight.runtime import FewsightError
from fewsight.runtime.inference.batching import BatchingBackend, batched
from fewsight.runtime.inference.hot_reload import ModelFolder
from support.drawing import swatch
from support.waiting import HANG_SECONDS, wait_until


class HeldBackend:
    """Its first call lasts until it is let go. A picture's embedding is its first value."""

    name, workers = "cuda", 4

    def __init__(self):
        self.sizes, self.let_go = [], threading.Event()

    def embed(self, pixels):
        self.sizes.append(len(pixels))
        self.let_go.wait(HANG_SECONDS)
        if pixels.max() == 255:
            raise FewsightError("out of memory")
        return pixels[:, 0, 0, :1].astype(np.float32)


def embedded_together(values, sides):
    backend = HeldBackend()
    batcher, answers = BatchingBackend(backend), []
    with ThreadPoolExecutor(len(values)) as pool:
        for value, side in zip(values, sides, strict=True):
            answers.append(pool.submit(batcher.embed, np.full((1, side, side, 3), value, np.uint8)))
            wait_until(lambda: sum(backend.sizes) + len(batcher._waiting) == len(answers))
        backend.let_go.set()
    return backend.sizes, answers


def test_calls_that_wait_share_the_next_one_and_each_gets_its_own_rows():
    sizes, answers = embedded_together(range(20), [4] * 19 + [8])

    assert sizes == [1, 16, 2, 1]
    assert [answer.result().tolist() for answer in answers] == [[[n]] for n in range(20)]


def test_a_fault_reaches_the_callers_of_its_batch_only():
    _, answers = embedded_together([1, 2, 255, 3], [4, 4, 4, 8])

    assert [bool(answer.exception()) for answer in answers] == [False, True, True, False]


@pytest.mark.slow
def test_an_answer_does_not_depend_on_its_batch(model, fake_gpu):
    alone = ModelFolder(model, "tensorrt", "fp32").current
    first, second = batched(alone), batched(alone)
    pictures = [[swatch(colour, n)] for colour in ("red", "blue", "yellow") for n in range(8)]

    with ThreadPoolExecutor(8) as pool:
        scores = [result.unknown_score for result in pool.map(first.recognise, pictures)]

    assert first.engine.backend is second.engine.backend is not alone.engine.backend
    assert scores == pytest.approx([alone.recognise(p).unknown_score for p in pictures], abs=1e-3)
