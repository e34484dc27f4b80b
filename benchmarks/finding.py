"""What a detector costs beyond its encoder, on DATA's `scenes/chess`. Needs an idle machine."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import typer
from measuring import machine, seconds

from fewsight.export.engines.interface import Backend
from fewsight.export.engines.onnx_runtime import CpuBackend
from fewsight.export.engines.open_vino import OpenVinoBackend
from fewsight.runtime import AdaptOptions, Recognizer, adapt
from fewsight.runtime.adaptation.settings import DETECTOR_PICTURES
from fewsight.toolkit.common.arrays import Floats, Pixels
from fewsight.toolkit.common.parallel import ordered_map
from fewsight.toolkit.model.storage import StoredModel

Work = dict[Backend, list[Pixels]]


def main(data: Path, rounds: int = 3) -> None:
    print(machine())
    with TemporaryDirectory() as scratch:
        model, start = Path(scratch, "model"), time.perf_counter()
        with recording() as work:
            adapt(
                data / "scenes" / "chess" / "examples",
                model,
                AdaptOptions(encoder="dinov2-small", device="cpu"),
            )
        whole, stored = time.perf_counter() - start, StoredModel.open(model)
        # Torch embeds the training scenes. The detector's own graph does the same work.
        scene = stored.arrays("detector_probes")["pixels"][:1]
        work[CpuBackend(stored.path("detector"))] = [scene] * DETECTOR_PICTURES
        report("adapt", whole, work, 1)

        recognizer = Recognizer.load(model)
        pictures = sorted((data / "scenes" / "chess" / "test").glob("*.jpg"))[:10]
        recognizer.find(pictures[0])
        with recording() as work:
            list(recognizer.stream(*pictures, find=True))
        whole = seconds(lambda: list(recognizer.stream(*pictures, find=True)), rounds)
        report(f"--find in {len(pictures)} pictures", whole, work, rounds)


@contextmanager
def recording() -> Iterator[Work]:
    """Collect every picture that an engine is given."""
    work: Work = defaultdict(list)

    def recorded(kind: Any) -> AbstractContextManager[object]:
        embed: Callable[[Backend, Pixels], Floats] = kind.embed

        def record(backend: Backend, pixels: Pixels) -> Floats:
            work[backend].extend(pixels[:, None])
            return embed(backend, pixels)

        return patch.object(kind, "embed", record)

    with recorded(CpuBackend), recorded(OpenVinoBackend):
        yield work


def report(name: str, whole: float, work: Work, rounds: int) -> None:
    def replay() -> None:
        for backend, pictures in work.items():
            list(ordered_map(backend.embed, pictures, backend.workers))

    bare, count = seconds(replay, rounds), sum(map(len, work.values()))
    print(f"{name}: {whole:.1f} s, {whole / bare:.2f} times the encoder's for {count} pictures")


if __name__ == "__main__":
    typer.run(main)
