import pytest

from fewsight.runtime import AdaptOptions, adapt
from fewsight.runtime.commands.evaluate import evaluate
from support.drawing import save_classes, swatch, swatches


@pytest.fixture
def findings(transformer, tmp_path):
    def findings(classes, kind):
        report = adapt(
            classes, tmp_path / "model", AdaptOptions(encoder=transformer, mode="instant")
        )
        return [finding.text for finding in report.findings if finding.kind == kind]

    return findings


def test_a_picture_in_the_wrong_class_is_named(findings):
    classes = swatches()
    assert findings(classes, "mislabelled") == []
    classes["red"][2] = swatch("blue", 40)

    assert findings(classes, "mislabelled") == [
        "picture 3 looks unlike the other examples of red, and more like blue."
    ]


def test_two_names_for_one_thing_are_confused(findings):
    classes = swatches(["blue", "red"]) | {"scarlet": swatches(["red"], start=10)["red"]}

    (text,) = findings(classes, "confused")

    assert text.startswith("red and scarlet are mixed up")


def test_a_picture_that_was_saved_twice_is_named(findings):
    classes = {"any": [swatch(colour, 0) for colour in ("red", "blue", "green")]}
    classes["any"].append(classes["any"][1] ^ 1)

    assert findings(classes, "duplicated") == [
        "picture 2 and picture 4 of any are all but the same."
    ]


def test_the_page_shows_mistakes_and_keeps_names_as_text(model, tmp_path):
    classes = {"<script>x": [swatch("red", 0)], "blue": [swatch("blue", 0), swatch("green", 0)]}

    evaluate(model, save_classes(tmp_path / "test", classes), report=tmp_path / "page.html")

    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;x (not taught), called <b>red</b>" in page
    assert "blue, called <b>green</b>" in page
    assert page.count('src="data:image/jpeg') == page.count("src=") == 4
    assert "<script" not in page
