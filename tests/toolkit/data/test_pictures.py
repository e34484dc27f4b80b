import numpy as np
import pytest
from PIL import Image

from fewsight.toolkit.common.errors import UnreadableError
from fewsight.toolkit.data import pictures
from fewsight.toolkit.data.folders import find_files
from fewsight.toolkit.data.pictures import read_picture


def test_every_real_format_reads_as_rgb(data):
    paths = list(find_files(data / "formats"))

    shapes = {(p.ndim, p.shape[2], p.dtype.name) for p in map(read_picture, paths)}

    assert len(paths) > 100
    assert shapes == {(3, 3, "uint8")}


@pytest.mark.parametrize("orientation", range(2, 9))
def test_pictures_come_upright(data, orientation):
    folder = data / "formats" / "exif_orientation"
    upright = read_picture(folder / "Landscape_1.jpg").astype(float)

    turned = read_picture(folder / f"Landscape_{orientation}.jpg")

    assert np.abs(turned - upright).mean() < 5


def test_sixteen_bits_are_scaled_and_not_clipped():
    grey = Image.fromarray(np.array([[0, 25700, 65535]], np.uint16))

    assert read_picture(grey)[0, :, 0].tolist() == [0, 100, 255]


def test_transparency_lies_on_white():
    assert read_picture(Image.new("RGBA", (1, 1), (255, 0, 0, 0))).tolist() == [[[255, 255, 255]]]


@pytest.mark.parametrize(
    "array",
    [np.zeros((4, 4), np.uint8), np.zeros((4, 4, 3), np.float32), np.zeros((0, 4, 3), np.uint8)],
)
def test_an_array_must_be_rgb_bytes(array):
    with pytest.raises(UnreadableError, match="height x width x 3"):
        read_picture(array)


def test_a_cut_file_is_refused(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:1500])

    with pytest.raises(UnreadableError, match="truncated"):
        read_picture(path)


def test_a_picture_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 99)

    with pytest.raises(UnreadableError, match="limit"):
        read_picture(Image.new("RGB", (10, 10)))
