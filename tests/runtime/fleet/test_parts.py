import numpy as np
import pytest

from fewsight.runtime.fleet import parts

NOISE = np.random.default_rng(0).bytes(3 * 10**6)


def cut(data, folder):
    (folder / "file").write_bytes(data)
    return list(parts.cut_into_parts(folder / "file"))


@pytest.mark.parametrize("data", [b"", b"abc", bytes(10**6), b"\xf1" * 10**6, NOISE], ids=len)
def test_the_parts_make_up_the_file_however_it_is_read(data, tmp_path, monkeypatch):
    found = cut(data, tmp_path)
    monkeypatch.setattr(parts, "_BLOCK", 10_001)

    assert (b"".join(found), cut(data, tmp_path)) == (data, found)
    assert all(16_384 <= len(part) <= 262_144 for part in found[:-1])


def test_an_insertion_changes_only_the_parts_around_it(tmp_path):
    before = cut(NOISE, tmp_path)
    after = cut(NOISE[:1000] + b"new" + NOISE[1000:], tmp_path)

    assert len(before) > 20
    assert after[1:] == before[1:]
