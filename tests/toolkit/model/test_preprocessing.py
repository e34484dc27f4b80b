import numpy as np
import pytest

from fewsight.toolkit.model.preprocessing import Preprocessing

RECIPE = Preprocessing(size=32, mean=(0, 0, 0), deviation=(1, 1, 1))


@pytest.mark.parametrize("shape", [(1, 1), (32, 32), (20, 700), (1001, 333)])
def test_any_shape_becomes_the_square(shape):
    resized = RECIPE.resize(np.full((*shape, 3), 77, np.uint8))

    assert resized.shape == (32, 32, 3)
    assert (resized == 77).all()


def test_fine_stripes_average_out_and_do_not_alias():
    stripes = np.zeros((900, 900, 3), np.uint8)
    stripes[:, ::2] = 254

    assert np.abs(RECIPE.resize(stripes) - 127.0).max() < 20


def test_the_edges_stay_in_view():
    wide = np.zeros((100, 400, 3), np.uint8)
    wide[:, :25] = 255

    assert RECIPE.resize(wide)[:, 0].min() == 255
