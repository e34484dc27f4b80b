"""For each engine: whether this device has it, which variants it runs, and how one is loaded."""

from __future__ import annotations

import platform
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from ...toolkit.common.errors import FewsightError, UnavailableError
from ..graph.session import onnx_runtime_version
from ..precision import variants
from ..precision.reference_probes import ReferenceProbes
from ..precision.variants import FP16, FP32, FallbackOrder, gpu_fallback_orders
from . import gpu, open_vino
from .gpu_batch import largest_gpu_batch
from .interface import Backend, EngineProvider
from .onnx_runtime import CpuBackend, CudaBackend, require_cuda_provider
from .open_vino import OpenVinoBackend, openvino_library
from .tensorrt.provider import TensorRt


class _OnnxProvider:
    def __init__(self, probes: ReferenceProbes, hardware: str, release: str) -> None:
        self._probes = probes
        self.device = [platform.node(), hardware, release]

    def file(self, variant: str) -> Path:
        return variants.variant_path(self._probes, variant)

    def forget(self, variant: str) -> None:
        variants.forget_variant(self._probes, variant)


class Cpu(_OnnxProvider):
    name = "cpu"

    def __init__(self, probes: ReferenceProbes, is_always_busy: bool = False) -> None:
        super().__init__(probes, platform.machine(), onnx_runtime_version())
        self._is_always_busy = is_always_busy

    def fallback_orders(self, precision: str) -> list[FallbackOrder]:
        int8: FallbackOrder = (variants.DYNAMIC, variants.DYNAMIC_LATER, variants.BLOCKWISE)
        if variants.is_convolutional(self._probes):
            int8 = tuple(variants.STATICS)
        return _cpu_fallback_orders(precision, int8)

    def load(self, variant: str) -> Backend:
        return CpuBackend(self.file(variant), self._is_always_busy)


class OpenVino(_OnnxProvider):
    name = "openvino"

    def __init__(self, probes: ReferenceProbes, is_always_busy: bool = False) -> None:
        super().__init__(probes, platform.machine(), openvino_library().__version__)
        self._is_always_busy = is_always_busy

    def fallback_orders(self, precision: str) -> list[FallbackOrder]:
        int8: FallbackOrder = (variants.WEIGHTS,)
        if open_vino.may_be_faster():  # Without VNNI, its sums can overflow.
            int8 = (variants.BY_TOKEN, *int8)
        if variants.is_convolutional(self._probes):
            int8 = (variants.STATIC,)
        return _cpu_fallback_orders(precision, int8)

    def load(self, variant: str) -> Backend:
        return OpenVinoBackend(self.file(variant), self._is_always_busy)


class Cuda(_OnnxProvider):
    name = "cuda"

    def __init__(self, probes: ReferenceProbes) -> None:
        super().__init__(probes, gpu.require_gpu(), onnx_runtime_version())
        require_cuda_provider()

    def fallback_orders(self, precision: str) -> list[FallbackOrder]:
        return gpu_fallback_orders(precision)

    def load(self, variant: str) -> Backend:
        return CudaBackend(self.file(variant), largest_gpu_batch(self._probes))


class Torch:
    name = "torch"

    def __init__(self, probes: ReferenceProbes) -> None:
        if find_spec("torch") is None:
            raise UnavailableError("Torch is not installed.", "Use --engine auto.")
        self._probes = probes
        self._gpu = gpu.gpu_name()
        self.device = [platform.node(), self._gpu or platform.machine(), version("torch")]

    def fallback_orders(self, precision: str) -> list[FallbackOrder]:
        if self._gpu:
            return gpu_fallback_orders(precision)
        return [(FP32,)] if precision in ("auto", FP32) else []

    def load(self, variant: str) -> Backend:
        import torch

        from ...toolkit.common.devices import choose_device
        from .pytorch import TorchBackend

        if self._gpu and not torch.cuda.is_available():
            raise UnavailableError("This Torch cannot use the GPU.", "Use --engine cpu.")
        device = choose_device("cuda" if self._gpu else "cpu")
        batch = largest_gpu_batch(self._probes) if self._gpu else 1
        try:
            return TorchBackend(self._probes.encoder(), device, variant == FP16, batch)
        except RuntimeError as error:
            raise FewsightError(f"Torch failed on {device}: {error}") from error

    def file(self, variant: str) -> Path:
        return self._probes.graph()

    def forget(self, variant: str) -> None:
        """Do nothing, since Torch caches nothing."""


def _cpu_fallback_orders(precision: str, int8: FallbackOrder) -> list[FallbackOrder]:
    exact: FallbackOrder = (FP32,)
    return {"auto": [exact, int8], FP32: [exact], "int8": [int8]}.get(precision, [])


def provider_of(
    engine: str, probes: ReferenceProbes, is_always_busy: bool = False
) -> EngineProvider:
    kinds: dict[str, Callable[[ReferenceProbes], EngineProvider]] = {
        "cpu": partial(Cpu, is_always_busy=is_always_busy),
        "openvino": partial(OpenVino, is_always_busy=is_always_busy),
        "tensorrt": TensorRt,
        "cuda": Cuda,
        "torch": Torch,
    }
    return kinds[engine](probes)
