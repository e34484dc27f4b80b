"""Teach three drawn things, then run a clip in which a fourth appears."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from ...toolkit.errors import FewsightError
from ...toolkit.progress import track
from ...toolkit.text import table
from ..adaptation.options import AdaptOptions
from ..adaptation.pipeline import adapt
from ..recognizer import Recognizer
from ..stream.annotation import annotate
from ..stream.video import read_video, video_writer
from .scene import HEIGHT, WIDTH, Pose, draw

TAUGHT = ("apple", "gear", "parcel")
IN_CLIP = ("apple", "gear", "bottle", "parcel")
EXAMPLES_EACH = 8
FRAMES_EACH = 20
RATE = 12
REQUIRED_SHARE = 0.9  # of each thing's frames
_MARKER = "SYNTHETIC.txt"


@dataclass(frozen=True)
class DemoOutcome:
    folder: Path
    answers: dict[str, Counter[str]]  # for each thing in the clip, over its frames

    def __str__(self) -> str:
        rows = [
            (
                thing,
                "yes" if thing in TAUGHT else "no",
                ", ".join(f"{answer} x {count}" for answer, count in counts.most_common()),
            )
            for thing, counts in self.answers.items()
        ]
        return table([("in the clip", "taught", "answers for its frames"), *rows])


def run_demo(folder: Path, options: AdaptOptions) -> DemoOutcome:
    """Leaves the examples, the model and both clips in `folder`; raises if an answer is wrong."""
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
        raise FewsightError(f"{folder} holds other files. Give the demo a new folder with -o.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).write_text("`fewsight demo` drew these pictures. None is a photograph.\n")
    random = np.random.default_rng(0)
    _draw_examples(folder / "examples", random)
    _draw_clip(folder / "clip.mp4", random)
    adapt(folder / "examples", folder / "model", options)
    outcome = DemoOutcome(folder, _recognise(folder))
    for thing, counts in outcome.answers.items():
        if counts[thing if thing in TAUGHT else "unknown"] < REQUIRED_SHARE * FRAMES_EACH:
            raise FewsightError(f"The demo got the {thing} wrong; please report this.\n{outcome}")
    return outcome


def _draw_examples(folder: Path, random: np.random.Generator) -> None:
    """Examples should come from the camera that will run, so these pass through its codec."""
    shots = list(product(TAUGHT, range(EXAMPLES_EACH)))
    with TemporaryDirectory() as scratch:
        with video_writer(clip := Path(scratch, "examples.mp4"), WIDTH, HEIGHT, RATE) as add:
            for thing, _ in shots:
                add(draw(thing, Pose.random(random), random))
        for (thing, number), (_, pixels) in zip(shots, read_video(clip), strict=True):
            (folder / thing).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / thing / f"synthetic-{number}.png")


def _draw_clip(path: Path, random: np.random.Generator) -> None:
    with video_writer(path, WIDTH, HEIGHT, RATE) as add:
        for thing in track(IN_CLIP, "Drawing the clip", len(IN_CLIP)):
            pose = Pose.random(random)
            for x in np.linspace(60, -60, FRAMES_EACH):
                add(draw(thing, replace(pose, x=x), random))


def _recognise(folder: Path) -> dict[str, Counter[str]]:
    clip = folder / "clip.mp4"
    truths = [thing for thing in IN_CLIP for _ in range(FRAMES_EACH)]
    answers: dict[str, Counter[str]] = {thing: Counter() for thing in IN_CLIP}
    results = track(Recognizer.load(folder / "model").stream(clip), "Recognising", len(truths))
    with video_writer(folder / "annotated.mp4", WIDTH, HEIGHT, RATE) as add:
        for thing, result, (_, pixels) in zip(truths, results, read_video(clip), strict=True):
            answers[thing][result.label or result.status] += 1
            add(annotate(pixels, result, "synthetic scene"))
    return answers
