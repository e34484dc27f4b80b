import av
import numpy as np
import pytest

from fewsight.runtime.sources import conversion
from fewsight.runtime.sources.video import read_video
from fewsight.toolkit.common.errors import UnreadableError
from fewsight.toolkit.data.pictures import read_picture
from support.clips import encode, table


def first_frame(path):
    return next(read_video(path))[1]


def flat(y, u, v):
    planes = np.repeat(np.array([y, y, y, y, u, v], np.uint8), 16 * 16).reshape(48, 32)
    return av.VideoFrame.from_ndarray(planes, format="yuv420p")


@pytest.mark.parametrize(
    ("tags", "yuv", "rgb"),
    [
        # Worked out from the matrices of BT.601, BT.709 and BT.2020.
        ("fullrange=off", (100, 100, 180), (181, 66, 41)),
        ("colormatrix=bt709", (100, 100, 180), (191, 76, 39)),
        ("colormatrix=bt2020nc", (100, 100, 180), (185, 69, 38)),
        ("colormatrix=bt709:fullrange=on", (100, 100, 180), (182, 81, 48)),
        ("fullrange=on", (100, 100, 180), (173, 73, 50)),
        # BT.2408 puts a grey card of 26 nits at 38% of HLG and of PQ; 26 / 203 is 100 in sRGB.
        ("transfer=arib-std-b67:colorprim=bt2020", (99, 128, 128), (100, 100, 100)),
        ("transfer=smpte2084:colorprim=bt2020", (99, 128, 128), (100, 100, 100)),
    ],
)
def test_colours_follow_the_tags(tmp_path, tags, yuv, rgb):
    options = {"x264-params": tags, "qp": "1"}
    clip = encode(tmp_path / "clip.h264", [flat(*yuv)], **options)

    assert first_frame(clip)[8, 8].tolist() == pytest.approx(rgb, abs=3)


@pytest.mark.parametrize(("aspect", "shape"), [("2/1", (120, 320)), ("3/4", (160, 160))])
def test_pixels_are_made_square(tmp_path, aspect, shape):
    clip = encode(tmp_path / "clip.h264", [table()], **{"x264-params": f"sar={aspect}"})

    assert first_frame(clip).shape[:2] == shape


def test_real_clips_look_like_their_sources(data):
    def distance(name, reference):
        return np.abs(first_frame(data / "field" / name) - reference.astype(float)).mean()

    assert distance("bt709.mp4", read_picture(data / "field" / "bt709_source.jpg")) < 4
    assert distance("hlg.mov", first_frame(data / "field" / "hlg_control_sdr.mov")) < 5
    assert distance("anamorphic.mp4", first_frame(data / "videos" / "fruit_conveyor.mp4")) < 3


def test_frames_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "MAX_FRAME_PIXELS", 160 * 120 - 1)

    with pytest.raises(UnreadableError, match="160 x 120 pixels are larger than the limit"):
        first_frame(encode(tmp_path / "clip.mp4", [table()]))
