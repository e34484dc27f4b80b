"""A SigLIP-shaped encoder, whose pooling and tokens differ from DINOv2's, on every road."""

import shutil

import cv2
import numpy as np
import onnx
import pytest
import torch

from fewsight.export import ExportOptions, export_model
from fewsight.export.graph.comparison import relative_error
from fewsight.export.graph.session import CpuSession
from fewsight.export.graph.weights import read_weights
from fewsight.export.precision import int8_cpu, variants
from fewsight.export.precision.reference_probes import DetectorProbes, ReferenceProbes
from fewsight.runtime import AdaptOptions, Recognizer, adapt
from fewsight.runtime.adaptation.detector import learning, training
from fewsight.toolkit import TrainOptions, train
from fewsight.toolkit.model.storage import StoredModel
from support.catalogue import SMALL_TASKS
from support.drawing import swatch, swatches
from support.weights import save_siglip

PIXELS = np.stack([swatch(colour, 60, (32, 32)) for colour in ("red", "blue", "green")])


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return save_siglip(tmp_path_factory.mktemp("weights") / "tiny-siglip")


@pytest.fixture(scope="module")
def taught(siglip, tmp_path_factory):
    options = AdaptOptions(encoder=siglip, size=32, mode="instant")
    return adapt(swatches(count=3), tmp_path_factory.mktemp("models") / "m", options).path


@pytest.mark.parametrize("engine", ["cpu", "openvino", "torch"])
def test_every_engine_of_a_cpu_names_the_colours(taught, engine):
    results = Recognizer.load(taught, engine=engine, precision="fp32").predict(PIXELS)

    assert [result.candidates[0].label for result in results] == ["red", "blue", "green"]


@pytest.mark.parametrize(
    "variant",
    [
        variants.FP16,
        variants.DYNAMIC,
        variants.BLOCKWISE,
        variants.WEIGHTS,
        variants.BY_TOKEN,
        variants.SYMMETRIC,
    ],
)
def test_every_precision_is_close_to_fp32_but_not_equal(taught, variant):
    probes = ReferenceProbes.of(StoredModel.open(taught))

    graph = variants.derive(probes, variant)

    found = CpuSession(graph, literally=True).embed(probes.pixels)
    assert 1e-5 < relative_error(probes.reference, found) < 0.2
    if variant == variants.DYNAMIC:
        kinds = [node.op_type for node in onnx.load_from_string(graph).graph.node]
        assert kinds.count("MultiHeadAttention") == 3
        assert kinds.count("ReduceMax") == kinds.count("DynamicQuantizeMatMul") > 0


def test_one_huge_token_does_not_erase_the_others_in_int8(tmp_path):
    random = np.random.default_rng(0)
    gains = np.array([1000, *[1] * 31], np.float32)[:, None] / 255
    weights = {"shape": np.array([1, 32, 96]), "gains": gains, "one": np.eye(96, dtype=np.float32)}
    weights["matrix"] = random.standard_normal((96, 96), np.float32)
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 20]>
        tokens (uint8[1, 32, 32, 3] pixels) => (float[1, 32, 96] embedding) {
            floats = Cast<to = 1>(pixels)
            rows = Reshape(floats, shape)
            a = Mul(rows, gains)
            b = MatMul(a, one)
            c = MatMul(b, one)
            d = MatMul(c, one)
            e = MatMul(d, one)
            embedding = MatMul(e, matrix)
        }""")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, n) for n, v in weights.items())
    onnx.save(model, path := tmp_path / "graph.onnx")
    pixels = random.integers(0, 128, (1, 32, 32, 3), np.uint8)
    pixels[:, :, 0] = 255  # Sums of the other, smaller values cannot saturate.
    expected = (pixels.reshape(32, 96) * gains) @ weights["matrix"]

    by_tensor, by_token = (
        CpuSession(int8_cpu.quantize_products(path, ranges, any_batch=True)).embed(pixels)[0]
        for ranges in ("tensor", "token")
    )

    assert relative_error(expected, by_tensor) > 0.9
    assert relative_error(expected, by_token) < 0.2


def test_opencv_runs_its_export(taught, tmp_path):
    path = export_model(taught, tmp_path / "a.onnx", ExportOptions(with_head=True)).path

    (network := cv2.dnn.readNetFromONNX(str(path))).setInput(PIXELS)

    assert network.forward("probabilities").argmax(axis=1).tolist() == [2, 0, 1]


@pytest.mark.slow
def test_full_tunes_its_last_block_and_its_pooling(taught, tmp_path):
    model = shutil.copytree(taught, tmp_path / "m")

    adapt(model, options=AdaptOptions(mode="full", blocks=1))

    before, after = (
        read_weights(StoredModel.open(m).path("graph").read_bytes()) for m in (taught, model)
    )
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert {"network.blocks.2.mlp.fc1.weight", "network.attn_pool.kv.weight"} <= changed
    assert "network.blocks.1.mlp.fc1.weight" not in changed


@pytest.mark.slow
def test_stage_one_starts_from_it(siglip, benchmark, tmp_path):
    options = TrainOptions(encoder=siglip, size=32, tune="encoder", episodes=2, **SMALL_TASKS)

    stage_one = train(benchmark, tmp_path / "stage1", options).path

    assert export_model(stage_one, tmp_path / "a.onnx").embedding_error < 1e-4


@pytest.mark.slow
def test_its_detector_runs_on_the_small_encoder(siglip, transformer, boxed, tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "STRONG_ENCODER", siglip.name)
    monkeypatch.setattr(learning, "DEFAULT_ENCODER", str(transformer))
    monkeypatch.setattr(learning, "DETECTOR_PICTURES", 2)
    monkeypatch.setattr(training, "DETECTOR_STEPS", 20)

    adapt(boxed, tmp_path, AdaptOptions(encoder=siglip, size=32, mode="instant"))

    manifest = StoredModel.open(tmp_path).manifest
    assert (manifest.encoder.name, manifest.detector.encoder.name) == ("tiny-siglip", "tiny-vit")
    assert manifest.format_version == 4
    probes = DetectorProbes.read(StoredModel.open(tmp_path))
    by_torch = probes.encoder()(torch.tensor(probes.pixels)).detach().numpy()
    assert relative_error(probes.reference, by_torch) < 1e-4
