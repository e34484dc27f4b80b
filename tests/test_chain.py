"""From base pictures on one machine to answers on another."""

import shutil

import pytest

from support.catalogue import SMALL_TASKS, patterned
from support.command import fewsight, json_lines
from support.drawing import save_classes

pytestmark = pytest.mark.slow


def test_train_export_copy_adapt_and_run_offline(benchmark, transformer, tmp_path):
    weights = shutil.copytree(transformer, tmp_path / "weights")
    tasks = [f"--{name}={value}" for name, value in SMALL_TASKS.items()]
    fewsight(
        "train", benchmark, "-o", tmp_path / "stage1", "--encoder", weights, "--episodes=20", *tasks
    )
    exported = fewsight("export", tmp_path / "stage1", "-o", tmp_path / "stage1.onnx")
    copy = shutil.copytree(tmp_path / "stage1", tmp_path / "device" / "stage1")
    for gone in (weights, tmp_path / "stage1"):
        shutil.rmtree(gone)
    classes = {f"c{number}": patterned(number, count=8) for number in (40, 41, 42)}
    examples = save_classes(tmp_path / "examples", classes)

    def offline(cache):
        empty = str(tmp_path / "device" / cache)
        return {
            "HF_HUB_OFFLINE": "1",
            "HF_HOME": empty,
            "HF_HUB_CACHE": empty,
            "FEWSIGHT_CACHE": empty,
        }

    models = set()
    for mode in ("head", "full"):
        model = tmp_path / "device" / mode
        fewsight("adapt", examples, "-o", model, "--from", copy, "--mode", mode, env=offline("a"))
        rows = json_lines(fewsight("run", model, examples, "--json", env=offline(f"b-{mode}")))
        truths = [name for name in classes for _ in range(8)]
        assert (
            sum(r["candidates"][0]["label"] == t for r, t in zip(rows, truths, strict=True)) >= 20
        )
        models.add(rows[0]["model"])
    assert "agreement" in exported.stdout
    assert len(models) == 2
