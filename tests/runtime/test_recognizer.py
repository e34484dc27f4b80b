import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from fewsight import runtime
from fewsight.runtime import AdaptOptions, FewsightError, Recognizer, adapt
from fewsight.toolkit.model.storage import StoredModel
from support.clips import save_clip
from support.drawing import swatch


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_picture_has_one_answer_however_it_comes(model, tmp_path, precision):
    recognizer, pixels = Recognizer.load(model, precision=precision), swatch("green", 77)
    Image.fromarray(pixels).save(path := tmp_path / "a.png")

    answers = [
        recognizer.predict(pixels),
        recognizer.predict(path),
        recognizer.predict(Image.open(path)),
        recognizer.predict([swatch("yellow", 1), pixels])[1],
        recognizer.predict(np.stack([pixels, swatch("red", 1)]))[0],
        recognizer.predict(pixels[..., ::-1].copy()[..., ::-1]),
        *recognizer.stream(tmp_path),
    ]

    assert len({replace(answer, source=None) for answer in answers}) == 1
    assert (answers[0].label, answers[0].class_id) == ("green", 1)


def test_a_clip_gives_every_frame_in_order(model, tmp_path):
    colours = ["red"] * 6 + ["blue"] * 6
    clip = save_clip(tmp_path / "clip.mp4", [swatch(colour, 0) for colour in colours], rate=4)

    results = list(Recognizer.load(model).stream(clip))

    assert [result.candidates[0].label for result in results] == colours
    assert [(result.frame, result.time) for result in results] == [(n, n / 4) for n in range(12)]


def test_predict_raises_for_what_it_cannot_read(model):
    with pytest.raises(FewsightError, match=r"absent\.jpg: No such file"):
        Recognizer.load(model).predict("absent.jpg")


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_openvino_gives_the_same_answers(model, precision):
    pictures = [swatch(colour, 80) for colour in ("red", "blue", "yellow")]
    expected = Recognizer.load(model, engine="cpu", precision="fp32").predict(pictures)

    found = Recognizer.load(model, engine="openvino", precision=precision).predict(pictures)

    scores = [result.unknown_score for result in expected]
    assert [result.unknown_score for result in found] == pytest.approx(scores, abs=0.3)
    assert sys.modules["openvino_telemetry"] is None


def test_the_eight_orientations_of_a_photo_have_one_answer(data, transformer, tmp_path):
    photos = [data / "formats" / "exif_orientation" / f"Landscape_{n}.jpg" for n in range(1, 9)]
    as_stored = {photo.stem: [np.asarray(Image.open(photo))] for photo in photos}
    adapt(as_stored, tmp_path / "model", AdaptOptions(encoder=transformer, mode="instant"))

    results = Recognizer.load(tmp_path / "model", precision="fp32").predict(photos)

    assert {result.candidates[0].label for result in results} == {"Landscape_1"}


def test_a_files_bytes_are_one_picture_and_other_types_are_named(model, examples):
    recognizer, path = Recognizer.load(model), next((examples / "red").iterdir())

    assert recognizer.predict(path.read_bytes()).label == "red"
    assert [result.label for result in recognizer.predict([bytearray(path.read_bytes())])] == [
        "red"
    ]
    with path.open("rb") as file:
        for wrong, kind in [(None, "NoneType"), ([7], "int"), (file, "BufferedReader")]:
            with pytest.raises(FewsightError, match=f"RGB array, not {kind}"):
                recognizer.predict(wrong)


def test_embeddings_are_those_that_the_answers_come_from(model):
    recognizer, pictures = Recognizer.load(model), [swatch("red", 7), swatch("blue", 7)]

    rows = recognizer.embed(pictures)

    assert np.array_equal(rows[1], recognizer.embed(pictures[1]))
    assert recognizer.embed([]).shape == (0, rows.shape[1])
    scores = StoredModel.open(model).head().score(rows).unknown_score
    assert scores == pytest.approx(
        [r.unknown_score for r in recognizer.predict(pictures)], abs=1e-3
    )


def test_a_program_edits_a_model_as_the_commands_do(own_model):
    recognizer, lemon = Recognizer.load(own_model), swatch("yellow", 9)

    runtime.add_examples(str(own_model), "yellow", [swatch("yellow", n) for n in range(3)])
    runtime.rename_class(own_model, "yellow", "lemon")
    runtime.set_fields(own_model, "lemon", {"plu": 4033})
    runtime.merge_classes(own_model, "blue", "green")
    runtime.remove_class(own_model, "red")
    runtime.rollback(own_model)
    runtime.calibrate(own_model, keep=0.99)

    assert recognizer.predict(lemon).label is None
    recognizer.refresh()
    assert recognizer.labels == ("green", "red", "lemon")
    assert recognizer.predict(lemon).data == {"plu": "4033"}
    assert StoredModel.open(own_model).manifest.operating_point.target.share == 0.99
