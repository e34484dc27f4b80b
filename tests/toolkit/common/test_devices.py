import pytest
import torch

from fewsight.toolkit.common.devices import choose_device
from fewsight.toolkit.common.errors import FewsightError


def test_a_gpu_that_torch_has_no_kernels_for_is_passed_over_unless_named(monkeypatch, caplog):
    def refuse(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nand more")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", refuse)

    assert choose_device("auto").type == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(FewsightError, match="no kernel image"):
        choose_device("cuda")
