import ctypes
from types import SimpleNamespace

import pytest

from fewsight.export.engines import gpu
from fewsight.toolkit.common.errors import FewsightError, UnavailableError


@pytest.mark.parametrize(("code", "is_fault"), [(100, False), (801, True)])
def test_a_driver_that_does_not_start_is_told_from_no_gpu(monkeypatch, caplog, code, is_fault):
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(cuInit=lambda _: code))
    monkeypatch.setattr(gpu, "gpu_name", gpu.gpu_name.__wrapped__)

    assert gpu.gpu_name() is None
    assert (f"CUDA error {code}" in caplog.text and "render" in caplog.text) == is_fault
    with pytest.raises(FewsightError) as refusal:
        gpu.require_gpu()
    assert isinstance(refusal.value, UnavailableError) != is_fault
