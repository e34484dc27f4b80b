"""The graphs that a device derives from the canonical one, by name, and their cache."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING

from ...toolkit.common.errors import UsageError
from ...toolkit.common.files import cache_path, cached
from ..graph.session import onnx_runtime_version
from .reference_probes import ReferenceProbes

if TYPE_CHECKING:
    from .int8_cpu import Ranges, Weights

REVISION = 9  # raise when the same model would be converted or judged differently

FP32, FP16 = "fp32", "fp16"
SYMMETRIC = "int8 (symmetric)"
BY_TOKEN, WEIGHTS = "int8 (by token)", "int8 (weights)"
STATIC, STATIC_7BIT = "int8 (static)", "int8 (static, 7-bit weights)"
STATIC_UNSIGNED = "int8 (static, unsigned weights)"
DYNAMIC, BLOCKWISE = "int8 (dynamic)", "int8 (blockwise)"
DYNAMIC_LATER = "int8 (dynamic, later blocks)"
STATICS: dict[str, Weights] = {STATIC: "signed", STATIC_7BIT: "7-bit", STATIC_UNSIGNED: "unsigned"}
CALIBRATED = (SYMMETRIC, *STATICS)


FallbackOrder = tuple[str, ...]  # variants, of which the first that agrees with FP32 is taken


def gpu_fallback_orders(precision: str) -> list[FallbackOrder]:
    if precision == "auto":
        return [(FP16, FP32)]
    return [(precision,)] if precision in (FP16, FP32) else []


def is_convolutional(probes: ReferenceProbes) -> bool:
    import onnx

    graph = onnx.load(probes.graph()).graph
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.initializer}
    in_convolutions = sum(sizes.get(n.input[1], 0) for n in graph.node if n.op_type == "Conv")
    return 2 * in_convolutions > sum(sizes.values())


def graph_size(probes: ReferenceProbes) -> int:
    """Return the canonical graph's bytes. They are cached, since asking for it reads all of it."""
    path = cache_path("verdicts", ["size", probes.graph_key], ".json")
    return int(cached(path, lambda: b"%d" % probes.graph().stat().st_size).read_bytes())


def variant_key(probes: ReferenceProbes, variant: str) -> list[object]:
    ranges = probes.calibration_key if variant in CALIBRATED else None
    maker = None if variant in (BY_TOKEN, WEIGHTS) else onnx_runtime_version()
    return [REVISION, maker, probes.graph_key, variant, ranges]


def variant_path(probes: ReferenceProbes, variant: str) -> Path:
    if variant == FP32:
        return probes.graph()
    return cached(_place(probes, variant), lambda: derive(probes, variant))


def forget_variant(probes: ReferenceProbes, variant: str) -> None:
    _place(probes, variant).unlink(missing_ok=True)


def derive(probes: ReferenceProbes, variant: str, any_batch: bool = False) -> bytes:
    from . import int8_cpu
    from .fp16 import to_half
    from .int8_openvino import quantize_for_openvino
    from .int8_symmetric import quantize_symmetrically

    if variant in CALIBRATED and not len(probes.calibration):
        raise UsageError(
            "INT8 needs typical pictures, and this model has none.", "Give --pictures."
        )
    if variant in STATICS:
        return int8_cpu.quantize_statically(probes.graph(), probes.calibration, STATICS[variant])
    if variant == BLOCKWISE:
        return int8_cpu.quantize_products(probes.graph(), "block", any_batch)
    if variant in (DYNAMIC, DYNAMIC_LATER):
        is_siglip = "siglip" in probes.encoder_spec.architecture
        ranges: Ranges = "token" if is_siglip else "tensor"
        exact = 0.25 if variant == DYNAMIC_LATER else 0
        return int8_cpu.quantize_products(probes.graph(), ranges, any_batch, exact)
    if variant in (BY_TOKEN, WEIGHTS):
        return quantize_for_openvino(probes.graph(), variant == BY_TOKEN)
    graph = probes.graph().read_bytes()
    if variant == SYMMETRIC:
        return quantize_symmetrically(graph, probes.calibration)
    return to_half(graph) if variant == FP16 else graph


def _place(probes: ReferenceProbes, variant: str) -> Path:
    return cache_path("graphs", variant_key(probes, variant), ".onnx")
