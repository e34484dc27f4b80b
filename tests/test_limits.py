"""Input past a stated limit is refused before it is decoded."""

import struct
import subprocess
import sys
import zlib

import pytest

from fewsight.runtime import FewsightError, adapt
from support.drawing import swatch

CAPPED = """
import resource, sys
from fewsight.toolkit.data.pictures import read_picture
from fewsight.toolkit.common.errors import UnreadableError

resource.setrlimit(resource.RLIMIT_DATA, (200 * 10**6,) * 2)
try:
    read_picture(sys.argv[1])
except UnreadableError as error:
    print(error)
"""


def black_png(side):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0)
    rows = zlib.compress(bytes((side // 8 + 1) * side), 1)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("side", [11_200, 20_000])
def test_too_many_pixels_are_refused_within_200_megabytes(tmp_path, monkeypatch, side):
    (path := tmp_path / "huge.png").write_bytes(black_png(side))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")

    done = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True)

    assert "limit of 120 megapixels" in done.stdout, done.stderr


@pytest.mark.parametrize(("classes", "each"), [(5_001, 1), (2, 25_001)])
def test_too_many_classes_or_pictures_are_refused_before_an_encoder_loads(tmp_path, classes, each):
    examples = dict.fromkeys(map(str, range(classes)), [swatch("red", 0)] * each)

    with pytest.raises(FewsightError, match="past the limit"):
        adapt(examples, tmp_path / "shop")
