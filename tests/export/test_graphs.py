import numpy as np
import onnx
import pytest
import torch

from fewsight.export import cpu_int8, pretrained
from fewsight.export.backends.onnx_runtime import CpuBackend
from fewsight.export.graph_weights import read_weights, replace_weights
from fewsight.export.parity import relative_error, require_parity
from fewsight.export.pretrained import pretrained_graph
from fewsight.toolkit.encoders.loading import load_encoder
from fewsight.toolkit.errors import FewsightError

PIXELS = np.random.default_rng(1).integers(0, 256, (6, 32, 32, 3), np.uint8)


@pytest.fixture(params=["transformer", "convolutional"])
def name(request):
    return str(request.getfixturevalue(request.param))


@torch.no_grad()
def test_replaced_weights_give_what_torch_gives(name):
    encoder, graph = load_encoder(name), pretrained_graph(name, None).graph
    before = CpuBackend(graph).embed(PIXELS)
    for weight in encoder.parameters():
        weight.mul_(1 + 0.3 * torch.randn_like(weight))
    weights = {key: weight.numpy() for key, weight in encoder.named_parameters()}

    after = CpuBackend(replace_weights(graph, weights)).embed(PIXELS)

    assert set(weights) <= set(read_weights(graph))
    assert relative_error(before, after) > 0.05
    assert relative_error(encoder(torch.from_numpy(PIXELS)).numpy(), after) < 1e-4


def test_the_graph_is_valid_and_names_no_path(name):
    graph = pretrained_graph(name, None).graph

    onnx.checker.check_model(graph, full_check=True)
    assert b"site-packages" not in graph


def test_an_encoder_is_exported_once(name, monkeypatch):
    first = pretrained_graph(name, None)
    monkeypatch.delattr(pretrained, "_export")

    assert pretrained_graph(name, None) == first


def test_each_int8_variant_is_close_to_fp32_but_not_equal(name, tmp_path):
    (path := tmp_path / "graph.onnx").write_bytes(pretrained_graph(name, None).graph)
    exact = CpuBackend(path).embed(PIXELS)

    errors = [
        relative_error(exact, CpuBackend(cpu_int8.quantize(path, variant, PIXELS)).embed(PIXELS))
        for variant in cpu_int8.variants(path)
    ]

    # The quickest variant may overflow on a processor without VNNI; the other must not.
    assert min(errors) > 1e-5
    assert errors[-1] < 0.1


@pytest.mark.parametrize("wrong", [1.02, np.nan])
def test_a_graph_that_differs_from_torch_is_refused(wrong):
    with pytest.raises(FewsightError, match="differs from Torch"):
        require_parity(np.ones((2, 3)), np.full((2, 3), wrong))
