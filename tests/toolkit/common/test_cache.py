import os
import pwd
import tempfile
import time
from pathlib import Path

import pytest
from filelock import FileLock

from fewsight.toolkit.common import cache_pruning
from fewsight.toolkit.common.cache_pruning import IN_USE_SECONDS, prune
from fewsight.toolkit.common.files import cache_path, cached, scratch_folder
from support.command import fewsight

MEGABYTE = bytes(10**6)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A cache with room for two graphs."""
    monkeypatch.setenv("FEWSIGHT_CACHE", str(tmp_path))
    monkeypatch.setitem(cache_pruning.LIMITS, "graphs", 2_500_000)
    return tmp_path


def entry(key):
    return cached(cache_path("graphs", key, ".onnx"), lambda: MEGABYTE)


def age(path, hours):
    for file in path.parent.glob(path.name + "*"):
        os.utime(file, (time.time() - 3600 * hours,) * 2)


def test_one_changed_byte_makes_an_entry_again(folder, caplog):
    entry("a").write_bytes(MEGABYTE[1:] + b"x")

    assert entry("a").read_bytes() == MEGABYTE
    assert "is damaged" in caplog.text


def test_the_least_recently_used_entries_go_whole(folder):
    paths = {key: entry(key) for key in "abcd"}
    for hours, path in enumerate(paths.values(), 2):
        age(path, hours)

    entry("d")
    prune(folder)

    left = {file.name.partition(".")[0] for file in (folder / "graphs").iterdir()}
    assert left == {paths["a"].stem, paths["d"].stem}


def test_what_is_in_use_or_belongs_to_others_stays(folder):
    recent, locked = [entry(key) for key in "abc"], entry("d")
    (photo := locked.with_name("f" * 32 + ".jpg")).write_bytes(MEGABYTE)

    with FileLock(f"{locked}.lock"):
        age(locked, 9), age(photo, 9)
        prune(folder)

    assert all(path.exists() for path in (*recent, locked, photo))


def test_what_a_killed_process_left_goes_once_it_is_stale(folder, monkeypatch):
    with scratch_folder() as own:
        (of_a_library := Path(tempfile.mkdtemp(), "model.onnx")).touch()
    (partial := cache_path("graphs", "killed", ".onnx.partial")).parent.mkdir()
    partial.touch()

    prune(folder)
    assert (own.exists(), of_a_library.exists(), partial.exists()) == (False, True, True)
    monkeypatch.setattr(cache_pruning, "IN_USE_SECONDS", -IN_USE_SECONDS)
    entry("next")

    assert not of_a_library.parent.exists()
    assert not partial.exists()
    assert not Path(tempfile.gettempdir()).is_relative_to(folder)


def test_without_a_home_a_model_runs_and_the_remedy_is_named(own_model, examples, monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "FEWSIGHT_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)

    done = fewsight("run", own_model, examples / "red", "--engine=cpu")
    refused = fewsight("run", own_model, examples, "--engine=cpu", "--precision=int8", status=1)

    assert done.stdout.count("\nred ") == 5
    assert "no home folder for the cache; set FEWSIGHT_CACHE" in refused.stderr
