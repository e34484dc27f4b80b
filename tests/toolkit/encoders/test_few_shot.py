import argparse
from pathlib import Path

import numpy as np
import pytest
import torch

from fewsight.toolkit.common.errors import FewsightError
from fewsight.toolkit.encoders.few_shot import DropBlock, preprocessing
from fewsight.toolkit.encoders.foreign import import_checkpoint
from fewsight.toolkit.encoders.loading import untrained_encoder

PIXELS = torch.randint(256, (2, 16, 16, 3), dtype=torch.uint8)


@pytest.fixture(scope="module")
def resnet():
    return untrained_encoder("resnet12", preprocessing(16))


def test_resnet12_has_the_published_shape(resnet):
    widths = [(3, 64), (64, 160), (160, 320), (320, 640)]
    weights = sum(10 * i * o + 18 * o * o + 8 * o for i, o in widths)

    assert sum(weight.numel() for weight in resnet.parameters()) == weights == 12_424_320
    assert (resnet.spec.dimension, resnet.block_count) == (640, 4)


def test_drop_block_drops_squares_and_keeps_the_mean():
    torch.manual_seed(0)
    maps = torch.ones(50, 40, 5, 5)

    dropped = DropBlock()(maps)

    assert (dropped.amax(dim=(2, 3)) == dropped.amin(dim=(2, 3))).all()
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.03)
    assert dropped.mean() == pytest.approx(1, abs=1e-3)
    assert torch.equal(DropBlock().eval()(maps), maps)


@pytest.mark.parametrize(
    ("wrapper", "rename"),
    [
        ("params", lambda key: f"encoder.{key}"),
        ("cls_params", lambda key: "feature." + key.replace(".0.", ".", 1)),
        ("model", lambda key: key),
    ],
    ids=["FEAT", "TANE", "RFS"],
)
def test_foreign_layouts_give_the_same_encoder(resnet, tmp_path, wrapper, rename):
    state = {rename(key): value for key, value in resnet.network.state_dict().items()}
    extras = {"opt": argparse.Namespace(lr=0.05), "best": np.float64(0.6)}
    torch.save({wrapper: state | {"fc.weight": torch.ones(1)}, **extras}, tmp_path / "a.pth")

    assert torch.equal(import_checkpoint(tmp_path / "a.pth", 16)(PIXELS), resnet(PIXELS))
    from_bgr = import_checkpoint(tmp_path / "a.pth", 16, bgr=True)
    torch.testing.assert_close(from_bgr(PIXELS.flip(3)), resnet(PIXELS), atol=1e-4, rtol=1e-4)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"params": Trap()}, tmp_path / "a.pth")

    with pytest.raises(FewsightError, match="is not loaded"):
        import_checkpoint(tmp_path / "a.pth", 16)
    assert not (tmp_path / "ran").exists()


def test_another_network_is_refused(tmp_path):
    torch.save({"model": {"layer1.0.conv1.weight": torch.ones(64, 64, 3, 3)}}, tmp_path / "a.pth")

    with pytest.raises(FewsightError, match="no ResNet-12"):
        import_checkpoint(tmp_path / "a.pth", 16)
