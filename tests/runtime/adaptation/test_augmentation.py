import numpy as np
import pytest

from fewsight.runtime.adaptation.augmentation import altered_view


def place_of(view, channel):
    """Where, from the middle, this channel outshines the other two."""
    others = np.delete(view, channel, axis=2).max(axis=2)
    return np.argwhere(view[..., channel] > others + 25.0).mean(axis=0) - 48


@pytest.mark.parametrize("is_turned", [False, True])
def test_views_keep_hue_and_handedness_and_only_turned_ones_go_all_round(is_turned):
    picture = np.full((96, 96, 3), 60, np.uint8)
    picture[38:58, 38:58], picture[38:58, 60:76] = (0, 0, 230), (230, 0, 0)
    picture[60:76, 38:58] = 0, 230, 0
    quadrants = set()

    for number in range(12):
        view = altered_view(picture, 5, number, is_turned)
        red, green = (place_of(view, channel) - place_of(view, 2) for channel in (0, 1))
        assert red[1] * green[0] > red[0] * green[1]
        quadrants.add(round(np.arctan2(*red) / (np.pi / 2)) % 4)

    assert quadrants == ({0, 1, 2, 3} if is_turned else {0})
