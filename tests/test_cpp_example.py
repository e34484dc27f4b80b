"""docs/examples/recognise.cpp, built as docs/embedding.md says."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from fewsight.runtime import AdaptOptions, Recognizer, adapt
from support.clips import table
from support.command import fewsight, json_lines
from support.drawing import save_classes, swatch
from support.needs import lacking
from support.servers import program

ROOT = Path(__file__).parents[1]


def framed(colour, number, side=90, at=(15, 35)):
    pixels = table()
    pixels[at[0] : at[0] + side, at[1] : at[1] + side] = swatch(colour, number, (side, side))
    return pixels


@pytest.mark.slow
def test_it_prints_the_answers_of_run(transformer, tmp_path):
    program("g++")
    if "ORT" not in os.environ:
        lacking("ORT does not name the folder of ONNX Runtime's C++ library")
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    build = re.search(r"^g\+\+ .*?[^\\]$", (ROOT / "docs/embedding.md").read_text(), re.M | re.S)[0]
    subprocess.run(["bash", "-c", build], cwd=tmp_path, check=True)
    things = {colour: [framed(colour, n) for n in range(5)] for colour in ("red", "green", "blue")}
    save_classes(tmp_path, {"empty": [table(light=light) for light in (0.9, 1, 1.1)]})
    small = framed("red", 9, side=40, at=(70, 10))
    asked = [
        framed("green", 9),
        framed("yellow", 9),
        table(),
        small,
        small.repeat(7, 0).repeat(7, 1),
    ]
    paths = [tmp_path / f"{number}.png" for number in range(len(asked))]
    for pixels, path in zip(asked, paths, strict=True):
        Image.fromarray(pixels).save(path)
    answers = []

    for empty in (tmp_path / "empty", None):
        options = AdaptOptions(encoder=transformer, mode="instant", empty=empty)
        model = adapt(things, tmp_path / "model", options).path
        fewsight("export", model, "-o", tmp_path / "model.onnx", "--with-head")
        command = [tmp_path / "recognise", tmp_path / "model.onnx", *paths]
        printed = json_lines(subprocess.run(command, capture_output=True, text=True, check=True))
        expected = json_lines(fewsight("run", model, *paths, "--json", "--precision=fp32"))
        for ours, theirs in zip(printed, expected, strict=True):
            assert ours == pytest.approx({field: theirs[field] for field in ours}, abs=0.02)
        answers.append([row["label"] or row["status"] for row in printed])

    assert (answers[0][:3], answers[1][3:]) == (["green", "unknown", "empty"], ["red", "red"])
    loaded = Recognizer.load(model)._folder.current
    assert loaded.answer(loaded.embed(small)).status == "unknown"  # at the first look
