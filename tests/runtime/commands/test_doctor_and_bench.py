import json
from types import SimpleNamespace

import pytest

from fewsight.export.engines.open_vino import may_be_faster
from fewsight.export.precision.reference_probes import ReferenceProbes
from fewsight.runtime import FewsightError
from fewsight.runtime.commands import bench, doctor
from fewsight.toolkit.model.storage import StoredModel
from support.command import fewsight


def findings():
    return {finding.subject: finding for finding in doctor.examine()}


@pytest.mark.slow
def test_a_sound_device_has_no_problem():
    lines = fewsight("doctor", env={"CUDA_VISIBLE_DEVICES": ""}).stdout.splitlines()

    assert next(line for line in lines if "cpu engine" in line).split()[2] == "ok"
    assert next(line for line in lines if "tensorrt engine" in line).split()[2] == "absent"


@pytest.mark.slow
def test_doctor_starts_and_reports_when_a_package_is_broken(tmp_path):
    (tmp_path / "cv2.py").write_text("raise ImportError('built for another NumPy')")

    done = fewsight("doctor", status=1, env={"PYTHONPATH": str(tmp_path)})

    assert "built for another NumPy. Install it again" in done.stdout


@pytest.mark.slow
def test_doctor_outlives_an_onnx_runtime_that_kills_its_process(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; os.kill(os.getpid(), 9)")
    (tmp_path / "torch.py").write_text("__version__ = '2.5.0a0+872d972e41.nv24.08'")

    done = fewsight("doctor", status=1, env={"PYTHONPATH": str(tmp_path)})

    assert "nvpmodel" in done.stdout
    assert "nv24.08 is too old" in done.stdout
    assert "GStreamer" in done.stdout


def test_clashing_packages_get_their_remedy(monkeypatch):
    both = [SimpleNamespace(metadata={"Name": name}) for name in ("onnxruntime", "onnxruntime_gpu")]
    monkeypatch.setattr(doctor, "distributions", lambda: both)

    assert "pip uninstall onnxruntime onnxruntime-gpu" in findings()["one ONNX Runtime"].detail


@pytest.mark.parametrize(("faults", "state"), [(set(), "ok"), ({"build"}, "problem")])
def test_tensorrt_is_tried_for_real(fake_gpu, faults, state):
    fake_gpu.faults |= faults

    assert findings()["tensorrt engine"].state == state


@pytest.mark.slow
def test_bench_measures_each_precision_and_names_what_is_missing(model):
    done = fewsight("bench", model, "--json", "--seconds=0", env={"CUDA_VISIBLE_DEVICES": ""})

    found = json.loads(done.stdout)

    assert [(m["engine"], m["precision"]) for m in found["measurements"]] == [
        ("torch", "fp32"),
        ("cpu", "fp32"),
        ("cpu", "int8 (dynamic)"),
        ("cpu", "int8 (dynamic, later blocks)"),
        ("cpu", "int8 (blockwise)"),
        ("openvino", "fp32"),
        *[("openvino", "int8 (by token)")] * may_be_faster(),
        ("openvino", "int8 (weights)"),
    ]
    assert set(found["unavailable"]) == {"tensorrt", "cuda"}


def test_bench_gives_a_row_before_it_measures_the_next(model, fake_gpu, monkeypatch):
    measured, measure = [], bench._measure
    monkeypatch.setattr(bench, "_measure", lambda *given: measured.append(1) or measure(*given))
    lines = bench.bench_lines(ReferenceProbes.of(StoredModel.open(model)), seconds=0)

    header, row = next(lines), next(lines)

    assert len(measured) == 1
    assert (row.split()[:2], row.index("yes")) == (["tensorrt", "fp32"], header.index("agrees"))


def test_bench_shows_a_precision_that_disagrees(model, fake_gpu):
    fake_gpu.faults.add("fp16")

    found = bench.bench(ReferenceProbes.of(StoredModel.open(model)), seconds=0)

    agreement = {m.precision: m.agrees for m in found.measurements if m.engine == "tensorrt"}
    assert (agreement["fp32"], agreement["fp16"]) == (True, False)


def test_doctor_knows_that_every_build_of_opencv_overwrites_the_others(monkeypatch):
    names = ["opencv-python-headless", "opencv_contrib_python_headless"]
    found = [SimpleNamespace(metadata={"Name": name}) for name in names]
    monkeypatch.setattr(doctor, "distributions", lambda: found)

    with pytest.raises(FewsightError, match="contrib-python-headless overwrite each other"):
        doctor._no_clash(doctor._CLASHING_PACKAGES["OpenCV"])
