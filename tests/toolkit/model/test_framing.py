import numpy as np
import pytest

from fewsight.toolkit.model.framing import closer_look, foreground_box, usual_framing


def square(x, y, side):
    picture = np.full((200, 200, 3), 90, np.uint8)
    picture[y : y + side, x : x + side] = 220, 30, 30
    return picture


FRAMING = usual_framing([square(30, 30, 140)] * 3)


def test_a_small_thing_in_a_corner_is_framed_as_the_examples_are():
    crop = closer_look(square(130, 10, 50), FRAMING)

    assert foreground_box(crop) == pytest.approx([0.5, 0.5, 0.7], abs=0.07)


@pytest.mark.parametrize("side", [0, 3, 24, 130, 170])
def test_nothing_or_a_crumb_or_a_thing_of_the_usual_size_needs_no_second_look(side):
    assert closer_look(square(100 - side // 2, 100 - side // 2, side), FRAMING) is None
