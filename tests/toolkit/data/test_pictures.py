import io
import struct

import cv2
import numpy as np
import pytest
from PIL import Image

from fewsight.toolkit.common.errors import UnreadableError, UsageError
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


def test_running_out_of_memory_loses_only_that_picture(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    clear = Image.new("RGBA", (4, 4))
    monkeypatch.setattr(Image, "new", exhausted)

    with pytest.raises(UnreadableError, match="too large for the memory"):
        read_picture(clear)


def test_a_wrongly_typed_tag_does_not_stop_a_picture_from_coming_upright():
    turned = struct.pack("<HHIHH", 274, 3, 1, 6, 0)
    resolution_as_text = struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + turned + resolution_as_text + bytes(4)
    Image.new("RGB", (8, 4)).save(file := io.BytesIO(), "JPEG", exif=exif)

    assert read_picture(file.getvalue()).shape == (8, 4, 3)


def test_real_files_with_odd_tags_read(data):
    shapes = [read_picture(path).shape for path in find_files(data / "field" / "exif")]

    assert [shape[2] for shape in shapes] == [3, 3, 3]


def deep_file(path, rgb, is_grey):
    bgr = np.full((2, 3, 3), rgb[::-1], np.uint16)
    assert cv2.imwrite(str(path), bgr[..., 2].copy() if is_grey else bgr)
    return path


@pytest.mark.parametrize("name", ["grey.png", "grey.tif", "grey.pgm", "c.png", "c.tif", "c.ppm"])
def test_twelve_bits_are_named_until_their_depth_is_stated(tmp_path, monkeypatch, caplog, name):
    path = deep_file(tmp_path / name, (1606, 4095, 80), is_grey := "grey" in name)

    assert read_picture(path).max() <= 16
    read_picture(path)
    assert caplog.text.count(f"{path} reads as nearly black") == 1
    monkeypatch.setenv("FEWSIGHT_BIT_DEPTH", "12")
    assert read_picture(path)[0, 0].tolist() == ([100] * 3 if is_grey else [100, 255, 5])


def test_a_depth_that_cannot_be_right_is_named(tmp_path, monkeypatch):
    path = deep_file(tmp_path / "a.png", (4095, 0, 0), is_grey=True)

    monkeypatch.setenv("FEWSIGHT_BIT_DEPTH", "10")
    with pytest.raises(UnreadableError, match="reach 4095"):
        read_picture(path)
    monkeypatch.setenv("FEWSIGHT_BIT_DEPTH", "twelve")
    with pytest.raises(UsageError, match="from 8 to 16"):
        read_picture(path)


def test_a_file_that_states_its_own_depth_keeps_it(monkeypatch):
    monkeypatch.setenv("FEWSIGHT_BIT_DEPTH", "10")

    assert read_picture(b"P5 1 1 4095\n" + struct.pack(">H", 1606))[0, 0, 0] == 100


@pytest.mark.parametrize(("white", "depth"), [(1, ""), (255, ""), (1023, "10"), (65535, "")])
def test_floats_are_scaled(monkeypatch, white, depth):
    monkeypatch.setenv("FEWSIGHT_BIT_DEPTH", depth)
    floats = Image.fromarray(white * np.array([[np.nan, 0.4, 1]], np.float32))

    assert read_picture(floats)[0, :, 0].tolist() == [0, 102, 255]


def test_a_colour_profile_is_applied(data):
    expected = read_picture(data / "field" / "display_p3_source.jpg").astype(float)
    with Image.open(path := data / "field" / "display_p3.png") as image:
        ignored = np.asarray(image.convert("RGB"))

    assert np.abs(read_picture(path) - expected).mean() < 1 < np.abs(ignored - expected).mean()


def test_a_damaged_profile_and_further_pages_are_named(tmp_path, caplog):
    first, second = (Image.new("RGB", (2, 2), colour) for colour in ("red", "blue"))
    first.save(path := tmp_path / "a.tif", append_images=[second], save_all=True, icc_profile=b"?")

    assert read_picture(path)[0, 0].tolist() == [255, 0, 0]
    assert f"{path} has several pages" in caplog.text
    assert f"{path} has a damaged colour profile" in caplog.text
