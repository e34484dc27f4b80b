"""Which engine embeds what while a model is taught."""

from collections import Counter

import numpy as np
import pytest

from fewsight.export.engines import onnx_runtime, providers, selection, trial
from fewsight.export.graph.comparison import relative_error
from fewsight.export.graph.session import CpuSession
from fewsight.export.precision import parity
from fewsight.runtime import AdaptOptions, Recognizer, adapt, add_examples
from fewsight.runtime.adaptation import embedding, encoder_choice
from fewsight.runtime.adaptation.view_plan import ViewPlanner
from fewsight.toolkit.model.storage import StoredModel
from support.drawing import swatch, swatches


@pytest.fixture
def passes(monkeypatch, tmp_path):
    """Each picture's precision, where INT8 is the faster and pays from 20 pictures on."""
    seen, embed, load = [], onnx_runtime.CpuBackend.embed, providers.Cpu.load

    def named(provider, variant):
        backend = load(provider, variant)
        backend.precision = variant[:4]
        return backend

    def counted(backend, pixels):
        seen.extend((getattr(backend, "precision", "fp32"), p.tobytes()) for p in pixels)
        return embed(backend, pixels)

    monkeypatch.setattr(providers.Cpu, "load", named)
    monkeypatch.setattr(onnx_runtime.CpuBackend, "embed", counted)
    monkeypatch.setattr(trial, "_shortest_times", lambda rivals, _: [2.0, 1.0][: len(rivals)])
    monkeypatch.setattr(trial, "REVISION", tmp_path.name)  # These timings are for this test alone.
    monkeypatch.setattr(selection.gpu, "gpu_name", lambda: None)
    monkeypatch.setattr(embedding, "passes_to_choose", lambda: 20)
    monkeypatch.setattr(parity, "_SPACING_TOLERANCE", np.inf)  # Swatches are all but the same.
    return seen


def taught(transformer, folder):
    options = AdaptOptions(encoder=transformer, mode="instant", orientation="any")
    return StoredModel.open(adapt(swatches(count=3), folder, options).path)


def precisions(passes, model):
    """Count the passes of all but the probes."""
    probes = {pixels.tobytes() for pixels in model.arrays("probes")["pixels"]}
    return Counter(precision for precision, pixels in passes if pixels not in probes)


def view_count(model):
    return int((model.arrays("views")["numbers"] != 0).sum())


def assert_exact_probes(model):
    probes = model.arrays("probes")
    exact = CpuSession(model.path("graph")).embed(probes["pixels"])
    assert relative_error(exact, probes["embeddings"]) < 1e-5


def test_views_go_to_the_fastest_engine_and_probes_stay_exact(transformer, tmp_path, passes):
    model = taught(transformer, tmp_path)

    assert precisions(passes, model) == {"fp32": 9, "int8": view_count(model)}
    assert_exact_probes(model)
    in_fp32 = Recognizer.load(tmp_path, engine="cpu", precision="fp32")
    assert in_fp32.predict(swatch("green", 1)).label == "green"


def test_an_engine_that_blurs_the_examples_is_not_used(transformer, tmp_path, passes, monkeypatch):
    monkeypatch.setattr(parity, "_SPACING_TOLERANCE", 1e-4)

    model = taught(transformer, tmp_path)

    assert precisions(passes, model) == {"fp32": 9 + view_count(model)}


def test_an_error_is_measured_beside_the_nearest_other_probe():
    angles = np.radians([0, 60, 120, 180])  # On the unit circle, neighbours are 1 apart.

    def moved_by(degrees):
        pair = (angles, angles + np.radians(degrees))
        return parity.spacing_agreement(
            *(7 * np.stack([np.cos(a), np.sin(a)], axis=1) for a in pair)
        )

    assert moved_by(60).score_error == pytest.approx(1)
    assert (moved_by(17).holds, moved_by(18).holds) == (True, False)  # 2 sin(17.25 / 2) is 0.3.


def test_the_sample_of_a_trial_is_not_embedded_again(transformer, tmp_path, passes, monkeypatch):
    monkeypatch.setattr(encoder_choice, "DEFAULT_ENCODER", transformer.name)
    monkeypatch.setattr(encoder_choice, "STRONG_ENCODER", str(transformer))
    monkeypatch.setattr("fewsight.export.graph.exported_encoder.DEFAULT_ENCODER", str(transformer))
    options = AdaptOptions(mode="instant", orientation="any")

    model = StoredModel.open(adapt(swatches(count=3), tmp_path, options).path)

    assert model.manifest.adaptation.encoder_choice.compared_classes == 3
    assert precisions(passes, model).total() == 9 + view_count(model)


def test_the_engine_that_taught_a_model_is_not_loaded_again(
    transformer, tmp_path, passes, monkeypatch
):
    loaded, load = [], providers.Cpu.load
    monkeypatch.setattr(providers.Cpu, "load", lambda s, v: loaded.append(v) or load(s, v))
    monkeypatch.setattr(parity, "SCORE_TOLERANCE", np.inf)

    def embedding_views(*arguments, embedded=ViewPlanner.embedded):
        views = embedded(*arguments)
        loaded.append("views")
        return views

    monkeypatch.setattr(ViewPlanner, "embedded", embedding_views)

    taught(transformer, tmp_path)

    assert loaded[-2:] == ["int8 (dynamic)", "views"]
    assert not selection._in_use


def test_a_small_lesson_takes_an_engine_only_if_one_is_in_use(own_model, passes):
    add_examples(own_model, "yellow", swatch("yellow", 0))
    assert {precision for precision, _ in passes} == {"fp32"}
    running = Recognizer.load(own_model)
    passes.clear()

    add_examples(own_model, "yellow", swatch("yellow", 1))

    assert {precision for precision, _ in passes} == {"int8"}
    running.refresh()
    assert running.predict(swatch("yellow", 1)).label == "yellow"


def test_a_cache_that_cannot_be_written_means_fp32(model, tmp_path, passes, monkeypatch):
    (tmp_path / "cache").touch()
    monkeypatch.setenv("FEWSIGHT_CACHE", str(tmp_path / "cache"))
    stored = StoredModel.open(model)
    probes = stored.arrays("probes")

    found = embedding.Embedder.of_model(stored)(np.tile(probes["pixels"], (2, 1, 1, 1)), 32, "")

    assert relative_error(probes["embeddings"], found[16:]) < 1e-5
