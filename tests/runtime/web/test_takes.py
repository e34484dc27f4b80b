from types import SimpleNamespace

import pytest

from fewsight.runtime.detection.crops import Crop
from fewsight.runtime.sources.frames import Frame
from fewsight.runtime.web.takes import Takes
from support.drawing import swatch

SIDES = {"red": 40, "green": 20, "blue": 5}  # Blue is a crumb, and the edge cuts red.


@pytest.mark.parametrize(
    ("frames", "taught"),
    [
        (["blue red"], "red"),
        (["blue"] * 9 + ["blue green"] * 2, "green"),
        (["red"] * 3 + ["red green"] + ["green"] * 5, "green"),
        (["green"] * 9 + ["red"], "green"),
        (["", "green", "green", "", ""], "green"),
    ],
    ids=["largest", "beside a crumb", "leaving and arriving", "released late", "passing"],
)
def test_a_take_keeps_the_one_thing_that_was_shown(frames, taught):
    take = (takes := Takes()).start()
    for index, colours in enumerate(frames):
        frame = Frame("camera", None, index)
        in_view = {
            c: Crop(swatch(c, 0), (0, 0, SIDES[c], SIDES[c]), frame, c != "red", 1.0)
            for c in colours.split()
        }
        takes.feed(SimpleNamespace(crops_in_view=in_view.copy))

    assert [shot.pixels.tolist() for shot in takes.finish(take)] == [swatch(taught, 0).tolist()]
    assert takes.recordings() == []
