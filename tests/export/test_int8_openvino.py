"""The graph that quantises each token by itself, on one layer."""

import math

import numpy as np
import onnx
import pytest

from fewsight.export.graph.comparison import relative_error
from fewsight.export.graph.session import CpuSession
from fewsight.export.precision.int8_openvino import quantize_for_openvino

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (1, 32, 32, 3), np.uint8)
ROWS = PIXELS.reshape(32, 96).astype(np.float32) - 128
MATRIX = RANDOM.standard_normal((96, 96), np.float32)


def exact_gelu(values):
    return values * (1 + np.vectorize(math.erf)(values / math.sqrt(2))) / 2


def by_token(folder, gains, steps):
    """Run `steps`, which lead from `tokens` to `embedding`, on the rows times their gains."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 20]>
        layer (uint8[1, 32, 32, 3] pixels) => (float[1, 32, 96] embedding) {{
            floats = Cast<to = 1>(pixels)
            rows = Reshape(floats, shape)
            centred = Sub(rows, middle)
            tokens = Mul(centred, gains)
            transposed = Transpose<perm = [1, 0]>(matrix)
            {steps}
        }}""")
    weights = {"shape": np.array([1, 32, 96]), "middle": np.array(128, np.float32)}
    weights |= {"gains": gains, "matrix": MATRIX}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, n) for n, v in weights.items())
    onnx.save(model, path := folder / "graph.onnx")
    return CpuSession(quantize_for_openvino(path, True), literally=True).embed(PIXELS)[0]


def test_its_gelu_is_within_a_thousandth_of_the_exact_one(tmp_path):
    gains = np.geomspace(1e-3, 1, 32, dtype=np.float32)[:, None]

    found = by_token(tmp_path, gains, "embedding = Gelu(tokens)")

    np.testing.assert_allclose(found, exact_gelu(ROWS * gains), atol=1e-3)


@pytest.mark.parametrize("activation", ["Identity", "Gelu"])
def test_huge_and_small_tokens_are_equally_exact(tmp_path, activation):
    gains = np.geomspace(1e-2, 100, 32, dtype=np.float32)[:, None]
    inputs = exact_gelu(ROWS * gains) if activation == "Gelu" else ROWS * gains

    steps = f"active = {activation}(tokens)\nembedding = MatMul(active, transposed)"
    found = by_token(tmp_path, gains, steps)

    errors = [
        relative_error(a[None], b[None]) for a, b in zip(inputs @ MATRIX.T, found, strict=True)
    ]
    assert 1e-3 < min(errors) <= max(errors) < 0.015


def test_a_token_of_zeros_stays_zeros(tmp_path):
    found = by_token(tmp_path, np.zeros(1, np.float32), "embedding = MatMul(tokens, transposed)")

    assert not found.any()
