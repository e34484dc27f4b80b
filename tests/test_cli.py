import json
import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from typer.main import get_command

from fewsight.cli import app
from support.command import FEWSIGHT, fewsight, json_lines
from support.drawing import save_classes, swatch, swatches


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    classes = swatches(("blue", "red", "yellow"), count=2, start=50)
    return save_classes(tmp_path_factory.mktemp("labelled"), classes)


def test_every_command_has_an_example():
    for name, command in get_command(app).commands.items():
        assert f"fewsight {name}" in command.epilog


@pytest.mark.slow
def test_adapt_then_run_with_the_hub_switched_off(tmp_path, examples, transformer, labelled):
    adapted = fewsight("adapt", examples, "-o", tmp_path / "shop", "--encoder", transformer)
    copy = shutil.copytree(tmp_path / "shop", tmp_path / "elsewhere")
    offline = {"HF_HUB_OFFLINE": "1", "FEWSIGHT_CACHE": str(tmp_path / "cache")}

    rows = json_lines(fewsight("run", copy, labelled, "--json", env=offline))

    assert "3, from 15 examples" in adapted.stdout
    assert [row["label"] for row in rows] == ["blue", "blue", "red", "red", None, None]
    assert [row["status"] for row in rows] == ["known"] * 4 + ["unknown"] * 2
    assert set(rows[0]) == {
        *("type", "source", "status", "label", "class_id", "confidence"),
        *("unknown_score", "model", "candidates", "shortlist", "data"),
    }
    assert rows[-1]["confidence"] is None
    assert len(rows[-1]["candidates"]) == 3


def test_the_table_counts_the_answers(model, labelled):
    done = fewsight("run", model, labelled)

    answers = [line.split()[0] for line in done.stdout.splitlines()]
    assert answers == ["answer", "blue", "blue", "red", "red", "unknown", "unknown"]
    assert "4 known, 2 unknown, from 6 frame(s)" in done.stderr


def test_an_unreadable_input_is_reported_in_its_place(model, tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"not a picture")
    Image.fromarray(swatch("red", 9)).save(tmp_path / "b.png")

    rows = json_lines(fewsight("run", model, tmp_path, "nothing.png", "--json", status=1))

    assert [row["status"] for row in rows] == ["error", "known", "error"]
    assert set(rows[0]) == {"type", "source", "status", "error"}
    assert rows[2]["error"] == "no such file or folder"


def test_evaluate_counts_other_folders_as_unknown(model, labelled):
    found = json.loads(fewsight("evaluate", model, labelled, "--json").stdout)

    assert (found["known_pictures"], found["unknown_pictures"]) == (4, 2)
    assert [found[k] for k in ("accuracy", "auroc", "known_kept", "unknown_rejected")] == [1] * 4


def test_info_lists_the_classes(model):
    found = json.loads(fewsight("info", model, "--json").stdout)

    assert found["format_version"] == 2
    assert [(c["id"], c["name"]) for c in found["classes"]] == [
        (0, "blue"),
        (1, "green"),
        (2, "red"),
    ]


def test_info_shows_the_fields_of_the_classes(own_model):
    assert "fields" not in fewsight("info", own_model).stdout
    fewsight("classes", "set", own_model, "green", "plu=04048", "price=2.49 a kg")

    *_, heading, blue, green, _ = fewsight("info", own_model).stdout.splitlines()

    assert heading.endswith("class  fields")
    assert blue.endswith("blue")
    assert green.endswith("green  plu=04048; price=2.49 a kg")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["run", "absent", "a.jpg"], 1, "no such folder"),
        (["adapt", "absent", "-o", "out"], 1, "is not a folder"),
        (["adapt", "{examples}", "-o", "{examples}"], 1, "is not a fewsight model"),
        (["adapt", "{examples}", "-o", "out", "--blocks", "2"], 2, "add --mode full"),
        (["adapt", "{examples}", "-o", "out", "--size", "3"], 2, "between 16 and 1024"),
        (["adapt", "{examples}", "-o", "out", "--device", "gpu"], 2, "auto, cpu, cuda"),
        (["adapt", "{examples}", "-o", "out", "--device", "cuda:99"], 1, "no device cuda:99"),
        (["run", "{model}", "a.jpg", "--precision", "fp16", "--engine", "cpu"], 1, "no FP16"),
    ],
)
def test_a_mistake_is_named_briefly(arguments, status, cause, examples, model, tmp_path):
    filled = [argument.format(examples=examples, model=model) for argument in arguments]

    done = fewsight(*filled, status=status, cwd=tmp_path)

    assert cause in done.stderr
    assert len(done.stderr.splitlines()) <= 2
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_name_that_the_terminal_cannot_encode_is_spelled_out(own_model):
    fewsight("classes", "rename", own_model, "red", "Äpfel")

    assert "\\xc4pfel" in fewsight("info", own_model, env={"PYTHONIOENCODING": "ascii"}).stdout


@pytest.mark.slow
@pytest.mark.parametrize(("streams", "lines"), [("2>&-", 6), ("2>/dev/full", 6), (">&- 2>&-", 0)])
def test_a_run_needs_neither_standard_stream(model, labelled, tmp_path, streams, lines):
    command = [FEWSIGHT, "run", model, labelled, "--json", "--journal", tmp_path]

    done = subprocess.run(["sh", "-c", f'"$@" {streams}', "sh", *command], capture_output=True)

    assert (done.returncode, len(json_lines(done))) == (0, lines)
    assert len(json_lines(fewsight("journal", tmp_path, "--json"))) == 6


@pytest.mark.slow
def test_a_thread_that_dies_ends_the_command():
    program = """
import threading
from fewsight import cli
cli.app = lambda **_: (threading.Thread(target=lambda: 1 / 0).start(), threading.Event().wait())
cli.main()
"""

    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert done.returncode == 1
    assert "A background thread failed" in done.stderr
    assert "ZeroDivisionError" in done.stderr


@pytest.mark.parametrize("command", ["--help", "run", "evaluate", "info"])
def test_commands_that_do_not_train_never_import_torch(command, model, labelled, tmp_path):
    arguments = {"--help": [], "info": [model]}.get(command, [model, labelled])
    cold = {"PYTHONPROFILEIMPORTTIME": "1", "FEWSIGHT_CACHE": str(tmp_path)}

    lines = fewsight(command, *arguments, env=cold).stderr.splitlines()

    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert not imported & {"torch", "timm", "torchvision"}
    assert command != "--help" or "numpy" not in imported


def test_the_help_lists_each_command_once_under_a_task():
    shown = subprocess.run([FEWSIGHT, "--help"], capture_output=True, text=True).stdout
    commands = shown.partition("Teach and measure:")[2].partition("Example:")[0]

    listed = re.findall(r"^  (\w+) ", commands, re.MULTILINE)
    assert sorted(listed) == sorted(get_command(app).commands)
