import math
import multiprocessing
from types import SimpleNamespace

import onnx
import pytest

from fewsight.export.engines import (
    gpu,
    interface,
    onnx_runtime,
    open_vino,
    providers,
    selection,
    trial,
)
from fewsight.export.engines.selection import open_engine
from fewsight.export.graph.comparison import relative_error
from fewsight.export.precision import parity
from fewsight.export.precision.reference_probes import ReferenceProbes
from fewsight.runtime.adaptation import editing
from fewsight.toolkit.common.errors import FewsightError
from fewsight.toolkit.model.manifest import Manifest
from fewsight.toolkit.model.storage import StoredModel, writing
from support.drawing import swatch
from support.waiting import HANG_SECONDS


@pytest.fixture(autouse=True)
def empty_cache(model, tmp_path, monkeypatch):
    monkeypatch.setenv("FEWSIGHT_CACHE", str(tmp_path / "cache"))


def opened(folder, precision="auto"):
    return open_engine(ReferenceProbes.of(StoredModel.open(folder)), "cpu", precision)


def time_int8(monkeypatch, speed_up):
    """FP32 comes first."""
    monkeypatch.setattr(
        trial, "_shortest_times", lambda rivals, _: [1.0, 1 / speed_up][: len(rivals)]
    )


@pytest.mark.parametrize(("speed_up", "expected"), [(2.0, "int8"), (1.0, "fp32")])
def test_auto_takes_int8_only_if_it_is_faster(model, monkeypatch, speed_up, expected):
    time_int8(monkeypatch, speed_up)

    assert opened(model).variant.startswith(expected)


@pytest.mark.parametrize("busy", [range(14), range(10, 99)], ids=["at first", "later"])
def test_other_work_on_the_device_does_not_decide_which_graph_is_faster(monkeypatch, busy):
    steps = []

    def backend(seconds):
        def embed(_):
            steps.append(seconds * (4 if len(steps) in busy else 1))

        return SimpleNamespace(embed=embed, name="cuda")

    monkeypatch.setattr(trial, "time", SimpleNamespace(perf_counter=lambda: sum(steps)))

    found = trial.real_shortest_times([backend(0.03), backend(0.02)], [None])
    assert found == pytest.approx([0.03, 0.02])


def test_a_cpu_graph_is_not_charged_for_waiting_for_other_programs(monkeypatch):
    worked, waited = [], []

    def backend(work, wait):
        return SimpleNamespace(
            embed=lambda _: (worked.append(work), waited.append(wait)), name="cpu"
        )

    clocks = {"process_time": lambda: sum(worked), "perf_counter": lambda: sum(worked + waited)}
    monkeypatch.setattr(trial, "time", SimpleNamespace(**clocks))

    assert trial.real_shortest_times([backend(3, 0), backend(2, 5)], [None]) == [3, 2]


def test_a_choice_by_real_timings_is_cached(model, monkeypatch):
    monkeypatch.setattr(trial, "_shortest_times", trial.real_shortest_times)
    probes = ReferenceProbes.of(StoredModel.open(model))

    first, again = (trial.Trial(probes, providers.Cpu(probes), "auto").best() for _ in range(2))

    assert 0 <= first.seconds < math.inf
    assert (again.variant, again.seconds) == (first.variant, first.seconds)


def test_int8_that_disagrees_is_left_by_auto_and_refused_by_name(model, monkeypatch):
    time_int8(monkeypatch, 2.0)
    monkeypatch.setattr(parity, "SCORE_TOLERANCE", 1e-4)

    assert opened(model).variant == "fp32"
    with pytest.raises(FewsightError, match="in int8"):
        opened(model, "int8")


@pytest.mark.parametrize(
    ("flags", "least_bytes", "noise", "precision", "expected"),
    [
        ("avx2 avx512_vnni", 0, 0, "auto", "openvino, int8"),
        ("avx2 avx_vnni", 0, 0, "int8", "openvino, int8"),
        ("avx2 avx_vnni", 0, 0, "fp32", "cpu, fp32"),
        ("avx2 avx_vnni", 1e7, 0, "auto", "cpu, fp32"),
        ("avx2 avx_vnni", 0, 1, "auto", "cpu, fp32"),
        ("avx2", 0, 0, "auto", "cpu, fp32"),
    ],
    ids=["auto", "int8", "fp32", "a small graph", "disagrees", "no VNNI"],
)
def test_auto_takes_openvino_with_vnni_if_its_int8_agrees(
    model, tmp_path, monkeypatch, caplog, flags, least_bytes, noise, precision, expected
):
    (cpu_info := tmp_path / "cpuinfo").write_text(f"flags\t: {flags}\n")
    embed = open_vino.OpenVinoBackend.embed
    monkeypatch.setattr(open_vino, "_CPU_INFO", cpu_info)
    monkeypatch.setattr(open_vino.OpenVinoBackend, "embed", lambda *given: embed(*given) + noise)
    monkeypatch.setattr(selection, "_OPENVINO_BYTES", least_bytes)
    monkeypatch.setattr(gpu, "gpu_name", lambda: None)

    engine = open_engine(ReferenceProbes.of(StoredModel.open(model)), "auto", precision)

    assert str(engine).startswith(expected)
    assert "passed over" not in caplog.text


@pytest.mark.parametrize(("overflows", "expected"), [(False, "by token"), (True, "weights")])
def test_openvino_quantises_by_token_unless_its_sums_overflow(
    model, monkeypatch, tmp_path, overflows, expected
):
    def load(provider, variant):
        broken = overflows and variant == "int8 (by token)"
        exact = onnx_runtime.CpuBackend(StoredModel.open(model).path("graph"))
        return SimpleNamespace(
            name="openvino", largest_batch=1, embed=lambda pixels: exact.embed(pixels) + broken
        )

    monkeypatch.setattr(open_vino, "may_be_faster", lambda: True)
    monkeypatch.setattr(providers.OpenVino, "load", load)
    monkeypatch.setattr(trial, "REVISION", tmp_path.name)

    engine = open_engine(ReferenceProbes.of(StoredModel.open(model)), "openvino", "int8")

    assert engine.variant == f"int8 ({expected})"


@pytest.mark.parametrize(
    ("cores", "is_always_busy", "streams"),
    [(1, True, 1), (2, False, 1), (2, True, 2), (6, True, 2), (12, False, 3), (64, True, 4)],
)
def test_openvino_runs_pictures_side_by_side_if_they_keep_coming(
    monkeypatch, cores, is_always_busy, streams
):
    for module in (open_vino, interface):
        monkeypatch.setattr(module, "usable_cores", lambda: cores)
    monkeypatch.setattr(open_vino.OpenVinoBackend, "_compile", lambda _: None)

    assert open_vino.OpenVinoBackend(b"", is_always_busy)._streams == streams


def test_an_int8_transformer_has_fused_attention_and_holds_its_weights(model):
    graph = onnx.load(opened(model, "int8").file, load_external_data=False).graph

    # Of three blocks, the last computes only one token.
    assert [node.op_type for node in graph.node].count("MultiHeadAttention") == 2
    assert not any(tensor.external_data for tensor in graph.initializer)


def test_both_cpu_engines_keep_to_omp_num_threads(model, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    graph = StoredModel.open(model).path("graph")

    cpu, vino = onnx_runtime.CpuBackend(graph), open_vino.OpenVinoBackend(graph)

    assert cpu.workers == cpu._all_cores._session.get_session_options().intra_op_num_threads == 1
    assert vino._compile().get().get_compiled_model().get_property("INFERENCE_NUM_THREADS") == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_openvino_with_several_streams_answers_in_a_forked_process(model, monkeypatch):
    monkeypatch.setattr(open_vino, "_CORES_A_STREAM", 1)
    probes = ReferenceProbes.of(StoredModel.open(model))
    backend = open_vino.OpenVinoBackend(probes.graph())
    backend.embed(probes.pixels)

    def check():
        assert relative_error(probes.reference, backend.embed(probes.pixels)) < 1e-3

    (child := multiprocessing.get_context("fork").Process(target=check, daemon=True)).start()
    child.join(HANG_SECONDS)

    assert child.exitcode == 0


def test_a_damaged_cache_is_rebuilt(model):
    graph = opened(model, "int8").file
    sound = graph.read_bytes()
    graph.write_bytes(sound[:100])

    assert opened(model, "int8").file.read_bytes() == sound


def test_so_is_one_whose_damage_hardly_shows(model):
    path = opened(model, "int8").file
    sound, graph = path.read_bytes(), onnx.load(path)
    weight = max(graph.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    weight.raw_data = bytes([weight.raw_data[0] ^ 1]) + weight.raw_data[1:]
    onnx.save(graph, path)

    assert opened(model, "int8").file.read_bytes() == sound


@pytest.fixture
def loads(monkeypatch):
    """The variants that are loaded."""
    seen, load = [], providers.Cpu.load
    monkeypatch.setattr(providers.Cpu, "load", lambda p, name: seen.append(name) or load(p, name))
    return seen


def test_an_edit_keeps_the_engine_and_a_restart_needs_no_trial(own_model, monkeypatch, loads):
    time_int8(monkeypatch, 2.0)
    engine = opened(own_model)
    variant = engine.variant
    editing.add_examples(own_model, "yellow", [swatch("yellow", n) for n in range(3)])
    loads.clear()

    assert opened(own_model) is engine
    assert loads == []
    del engine
    assert opened(own_model).variant == variant
    assert loads == [variant]


def test_an_engine_that_no_longer_agrees_gives_way_and_stays_away(model, monkeypatch):
    time_int8(monkeypatch, 2.0)
    first = opened(model)

    with monkeypatch.context() as stricter:
        stricter.setattr(parity, "SCORE_TOLERANCE", 1e-4)
        second = opened(model)

    assert (first.variant[:4], second.variant) == ("int8", "fp32")
    assert opened(model) is second


def test_a_cache_that_cannot_be_written_means_fp32(model, tmp_path, caplog):
    (tmp_path / "cache").touch()

    assert opened(model).variant == "fp32"
    assert "FEWSIGHT_CACHE" in caplog.text


def test_an_engine_must_reproduce_the_stored_probes(own_model):
    probes = StoredModel.open(own_model).arrays("probes")
    with writing(own_model, Manifest) as writer:
        other = writer.add_arrays(probes | {"embeddings": 1.1 * probes["embeddings"]})
        files = writer.current.files | {"probes": other}
        writer.commit(writer.current.model_copy(update={"files": files}))

    with pytest.raises(FewsightError, match="does not give the results stored"):
        opened(own_model, "fp32")
