"""Whatever happens to a writer, the model stays whole and the user is told."""

import json
import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest

from fewsight.runtime import AdaptOptions, Recognizer, adapt
from fewsight.runtime.adaptation import editing
from fewsight.toolkit.model.history import list_versions
from fewsight.toolkit.model.storage import StoredModel
from support import saboteur
from support.command import FEWSIGHT, fewsight, free_port
from support.drawing import save_classes, swatch, swatches


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    return save_classes(tmp_path_factory.mktemp("others"), swatches(("red", "violet", "yellow")))


@pytest.fixture(scope="module")
def other_model(others, transformer):
    options = AdaptOptions(encoder=transformer, mode="instant")
    return adapt(others, others.with_name("other-model"), options).path


def sabotage(fault, folder, *arguments):
    """The exit status and the remains of each try, and all that was said."""
    command = [sys.executable, "-m", "support.saboteur", fault, folder, *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=Path(saboteur.__file__).parents[1]
    )
    assert "Traceback" not in done.stderr, done.stderr
    statuses = json.loads(done.stdout.splitlines()[-1])
    return [(status, Path(f"{folder}-{n}")) for n, status in enumerate(statuses)], done.stderr


def verified_id(folder):
    model = StoredModel.open(folder)
    for role in model.manifest.files:
        model.path(role)
    return model.manifest.id


def litter(folder):
    records = list(folder.glob("history/*.json"))
    manifests = [json.loads(path.read_text())["manifest"] for path in records]
    used = {file["name"] for manifest in manifests for file in manifest["files"].values()}
    own = {"manifest.json", "history", "files", ".fewsight.lock", *(path.name for path in records)}
    return {path.name for path in folder.rglob("*")} - used - own


@pytest.mark.parametrize("fault", ["kill", "ENOSPC"])
@pytest.mark.parametrize("command", ["adapt", "classes", "calibrate", "update"])
@pytest.mark.slow
def test_a_fault_at_any_step_leaves_the_old_model_or_the_new(
    own_model, others, other_model, transformer, command, fault
):
    earlier = verified_id(own_model)
    editing.rename_class(own_model, "blue", "navy")
    old = verified_id(own_model)
    arguments = {
        "adapt": [others, "-o", own_model, "--mode=instant", "--encoder", transformer],
        "classes": ["add", own_model, "yellow", others / "yellow"],
        "calibrate": [own_model, "--keep=70%"],
        "update": [own_model, other_model],
    }[command]

    tries, said = sabotage(fault, own_model, command, *arguments)

    found = [verified_id(folder) for _, folder in tries]
    assert len(tries) > 5
    assert {old, verified_id(own_model)} <= set(found)
    assert len(set(found)) == (3 if command == "classes" else 2)  # A lesson is first provisional.
    for (status, folder), model in zip(tries, found, strict=True):
        assert status == (-9 if fault == "kill" else 1 if model == old else 0)
        assert list_versions(folder)[1].model == (earlier if model == old else old)
        editing.rename_class(folder, "red", "ruby")
        assert command != "classes" or ("yellow" in Recognizer.load(folder).labels) == (
            model != old
        )
        assert not litter(folder)
    assert fault == "kill" or "No space left on device" in said


@pytest.mark.slow
def test_a_killed_first_write_does_not_bar_the_folder(tmp_path, others, transformer):
    (site := tmp_path / "site").mkdir()
    options = ["--mode=instant", "--encoder", transformer]

    tries, _ = sabotage("kill", site, "adapt", others, "-o", site / "shop", *options)

    for _, folder in tries:
        adapt(others, folder / "shop", AdaptOptions(encoder=transformer, mode="instant"))
        assert not litter(folder / "shop")
    assert len(tries) > 10


@pytest.mark.parametrize("fault", ["kill", "ENOSPC"])
@pytest.mark.slow
def test_a_fault_in_an_export_leaves_the_old_file_or_the_new(model, tmp_path, fault):
    (site := tmp_path / "site").mkdir()
    (site / "shop.onnx").write_bytes(b"old")

    tries, _ = sabotage(fault, site, "export", model, "-o", site / "shop.onnx")

    onnx.checker.check_model(new := (site / "shop.onnx").read_bytes())
    assert {(folder / "shop.onnx").read_bytes() for _, folder in tries} == {b"old", new}
    assert {p.name for _, folder in tries for p in folder.iterdir()} <= {
        "shop.onnx",
        "shop.onnx.partial",  # The next export reuses it.
    }


def test_a_write_that_is_cut_off_names_its_file_and_changes_nothing(own_model, others):
    before = verified_id(own_model)

    done = subprocess.run(
        [FEWSIGHT, "classes", "add", own_model, "yellow", others / "yellow"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
        capture_output=True,
        text=True,
    )

    assert (done.returncode, str(own_model) in done.stderr) == (1, True)
    assert verified_id(own_model) == before
    assert not litter(own_model)


@pytest.mark.slow
def test_a_read_only_model_runs_and_says_why_it_cannot_change(own_model, examples):
    writes, _ = sabotage("EROFS", own_model, "run", own_model, examples / "red")
    shutil.rmtree(f"{own_model}-clean")
    tries, said = sabotage("EROFS", own_model, "calibrate", own_model, "--keep=70%")

    assert writes == []
    assert tries[0][0] == 1
    assert said.splitlines()[0].endswith("Read-only file system")


def test_writers_at_once_lose_nothing(own_model, others):
    commands = [
        ["classes", "add", own_model, "yellow", others / "yellow"],
        ["classes", "add", own_model, "violet", others / "violet"],
        ["classes", "rename", own_model, "red", "ruby"],
    ]

    with ThreadPoolExecutor(len(commands)) as writers:
        list(writers.map(lambda command: fewsight(*command), commands))

    recognizer = Recognizer.load(own_model)
    assert sorted(recognizer.labels) == ["blue", "green", "ruby", "violet", "yellow"]
    assert recognizer.predict(swatch("violet", 0)).label == "violet"
    editing.rename_class(own_model, "blue", "navy")  # A provisional lesson's files last till then.
    assert not litter(own_model)


@pytest.mark.parametrize("command", ["adapt", "update", "train", "pretrain"])
def test_a_folder_that_is_no_model_is_never_written(tmp_path, examples, model, benchmark, command):
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    source = {"adapt": examples}.get(command, benchmark)
    arguments = [tmp_path, model] if command == "update" else [source, "-o", tmp_path]

    assert "is not a fewsight model" in fewsight(command, *arguments, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.json"]


@pytest.mark.slow
def test_no_network_for_the_first_download_is_named(tmp_path, examples):
    nowhere = {
        "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "FEWSIGHT_CACHE": str(tmp_path / "cache"),
    }

    done = fewsight("adapt", examples, "-o", tmp_path / "shop", status=1, env=nowhere)

    assert "Cannot fetch the weights of dinov2-small" in done.stderr
    assert not (tmp_path / "shop").exists()


@pytest.mark.parametrize(
    ("package", "arguments", "remedy"),
    [
        ("uvicorn", ["serve", "{model}", "clip.mp4"], "web extra"),
        ("paho", ["run", "{model}", "{examples}", "--mqtt=mqtt://127.0.0.1:1"], "mqtt"),
        ("openvino", ["run", "{model}", "{examples}", "--engine=openvino"], "openvino"),
        ("torch", ["adapt", "{model}"], "slim install"),
    ],
)
def test_a_missing_package_is_named(tmp_path, own_model, examples, package, arguments, remedy):
    absent = f"raise ModuleNotFoundError('absent', name={package!r})"
    (tmp_path / f"{package}.py").write_text(absent)
    filled = [argument.format(model=own_model, examples=examples) for argument in arguments]

    done = fewsight(*filled, status=1, env={"PYTHONPATH": str(tmp_path)})

    assert remedy in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("command", ["run", "evaluate", "info"])
def test_a_closed_pipe_ends_quietly(model, examples, command):
    os.close((pipe := os.pipe())[0])
    arguments = [FEWSIGHT, command, model, *[examples] * (command != "info")]

    done = subprocess.run(arguments, stdout=pipe[1], stderr=subprocess.PIPE, text=True)

    os.close(pipe[1])
    assert [line for line in done.stderr.splitlines() if not line.startswith("Engine")] == []
