"""Symmetric INT8 in standard operators, with ranges from pictures, for TensorRT and exports."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import helper

from ...toolkit.common.arrays import Floats, Pixels
from ..graph.session import CpuSession
from ..graph.simplify import rebuilt, simplified, weights_of

_KEPT_SHARE = 0.9999  # of a tensor's values; one outlier should not coarsen all the others


def quantize_symmetrically(graph: bytes, pictures: Pixels) -> bytes:
    """Quantise as TensorRT needs, with zero points of 0. `pictures` give the ranges."""
    model = simplified(graph)
    weights = weights_of(model)
    products = [
        node
        for node in model.graph.node
        if node.op_type in ("Conv", "MatMul") and node.input[1] in weights
    ]
    ranges = _ranges(model, {node.input[0] for node in products}, pictures)
    outputs = {node.output[0] for node in products}
    nodes: list[onnx.NodeProto] = []

    def through_int8(name: str, reach: Floats, axis: int = 0) -> str:
        if (scale := f"{name}.scale") not in weights:
            weights[scale] = np.asarray(np.maximum(reach, 1e-8) / 127, np.float32)
            weights[zero := f"{name}.zero"] = np.zeros(np.shape(reach), np.int8)
            for kind, source, target in (
                ("QuantizeLinear", name, f"{name}.int8"),
                ("DequantizeLinear", f"{name}.int8", f"{name}.rounded"),
            ):
                inputs = [source, scale, zero]
                nodes.append(helper.make_node(kind, inputs, [target], target, axis=axis))
        return f"{name}.rounded"

    for node in model.graph.node:
        if node.output[0] in outputs:
            kernel = weights[node.input[1]]
            axis = 0 if node.op_type == "Conv" else kernel.ndim - 1
            reach = np.abs(np.moveaxis(kernel, axis, 0)).reshape(kernel.shape[axis], -1).max(axis=1)
            node.input[0] = through_int8(node.input[0], ranges[node.input[0]])
            node.input[1] = through_int8(node.input[1], reach, axis)
        elif node.op_type == "Add" and outputs.intersection(node.input):
            # With its shortcut in INT8 too, TensorRT fuses a residual sum into the convolution.
            node.input[:] = [through_int8(n, ranges[n]) if n in ranges else n for n in node.input]
        nodes.append(node)
    return bytes(rebuilt(model, nodes, weights).SerializeToString())


def _ranges(model: onnx.ModelProto, names: set[str], pictures: Pixels) -> dict[str, Floats]:
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    exposed.graph.output.extend(map(helper.make_empty_tensor_value_info, sorted(names)))
    backend = CpuSession(exposed.SerializeToString())
    ranges: dict[str, Floats] = {name: np.zeros(()) for name in names}
    for picture in pictures:
        found = backend.outputs(picture[None])
        for name in names:
            ranges[name] = np.maximum(ranges[name], np.quantile(np.abs(found[name]), _KEPT_SHARE))
    return ranges
