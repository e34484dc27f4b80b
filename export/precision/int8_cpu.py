"""INT8 graphs for ONNX Runtime on a CPU, each for one picture at a time."""

from __future__ import annotations

import math
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from ...toolkit.common.arrays import Floats, Pixels
from ...toolkit.common.errors import FewsightError
from ...toolkit.common.files import scratch_folder
from ..graph.comparison import FP32_TOLERANCE, relative_error
from ..graph.fusion import CONTRIB, Graph, absorb_affine, fuse_attention
from ..graph.session import INPUT, CpuSession, open_session, quiet_options
from ..graph.simplify import simplified

_PRODUCTS_A_BLOCK = 4
# Without VNNI, a pair of products can overflow. This much headroom gave the least error there.
_LARGEST_BY_COLUMN = 100

# Without VNNI, sums of signed weights can overflow. Seven bits cannot, but are coarse; unsigned
# weights cannot either, but are slower.
Weights = Literal["signed", "7-bit", "unsigned"]
# The values of a product's input that share one range: all, a token's, or a block of a token's.
Ranges = Literal["tensor", "token", "block"]


def quantize_statically(graph: Path, pictures: Pixels, weights: Weights) -> bytes:
    """Quantise a convolutional network. `pictures` give the activations' ranges."""
    with scratch_folder() as scratch:
        folded, quantized = Path(scratch, "folded.onnx"), Path(scratch, "int8.onnx")
        _fold_constants(graph, folded)
        _round_kernels(folded, 64 if weights == "7-bit" else 127)
        _quantize_statically(folded, quantized, pictures, weights == "7-bit")
        return _unsigned(quantized) if weights == "unsigned" else quantized.read_bytes()


def quantize_products(graph: Path, ranges: Ranges, any_batch: bool, exact: float = 0) -> bytes:
    """Quantise a transformer's weights. Its activations are quantised as they come.

    The first block stays FP32, or the first share `exact` of them. On plain backgrounds their
    tokens differ by less than a step of INT8: quantising them all takes DINOv2's cosine to FP32 on
    handwriting from 0.99 to 0.87.
    """
    if any_batch:
        model = simplified(graph.read_bytes())
    else:
        with scratch_folder() as scratch:
            _fold_constants(graph, folded := Path(scratch, "folded.onnx"), weights_apart=True)
            model = onnx.load(_with_fused_attention(folded))
    model = _quantize_products(model, ranges, exact)  # This frees the FP32 weights.
    return bytes(model.SerializeToString())


def _fold_constants(graph: Path, folded: Path, weights_apart: bool = False) -> None:
    """Fold batch normalisation, transposed weights and shape arithmetic away."""
    options = quiet_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_free_dimension_override_by_name("batch", 1)
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.optimized_model_filepath = str(folded)
    if weights_apart:  # Then the nodes can be changed without the weights in memory.
        setting = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(setting, "weights.bin")
    # That fusion would turn the products into Gemm.
    open_session(graph, options, "CPUExecutionProvider", disabled_optimizers=["MatMulAddFusion"])


def _round_kernels(graph: Path, largest: int) -> None:
    """Put the convolutions' weights on the steps that ONNX Runtime's quantiser will give them."""
    model = onnx.load(graph)
    names = {node.input[1] for node in model.graph.node if node.op_type == "Conv"}
    for tensor in (tensor for tensor in model.graph.initializer if tensor.name in names):
        values = numpy_helper.to_array(tensor)
        kernels = values.reshape(*values.shape[:2], -1)  # outputs x inputs x places
        scales = weight_scales(values.reshape(len(values), -1), 1, largest)[:, None, None]
        rounded = (round_keeping_sums(kernels / scales) * scales).reshape(values.shape)
        tensor.CopyFrom(numpy_helper.from_array(rounded, tensor.name))
    onnx.save(model, graph)


def round_keeping_sums(values: Floats) -> Floats:
    """Round each value up or down, so that each sum along the last axis is rounded to the nearest.

    Neighbouring pixels are alike, so a kernel's errors then cancel. That halves ResNet-18's error.
    """
    floors = np.floor(values + np.float32(1e-4))  # The largest is a whole number, but for rounding.
    rests = values - floors
    ranks = (-rests).argsort().argsort()
    rounded: Floats = floors + (ranks < rests.sum(axis=-1, keepdims=True).round())
    return rounded


def _quantize_statically(source: Path, target: Path, pictures: Pixels, seven_bits: bool) -> None:
    from onnxruntime import quantization

    feeds = ({INPUT: picture[None]} for picture in pictures)
    quantization.quant_pre_process(source, source, skip_optimization=True, skip_symbolic_shape=True)
    quantization.quantize_static(
        source,
        target,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
        per_channel=True,
        reduce_range=seven_bits,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )


def _unsigned(quantized: Path) -> bytes:
    """Shift weights and zero points alike. Asked for unsigned weights, the library clips biases."""
    model = onnx.load(quantized)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            shifted = (numpy_helper.to_array(tensor).astype(np.int16) + 128).astype(np.uint8)
            tensor.CopyFrom(numpy_helper.from_array(shifted, tensor.name))
    return bytes(model.SerializeToString())


def _with_fused_attention(folded: Path) -> Path:
    """Return a fused graph beside `folded`, or `folded` if fusing would change its results."""
    plain = onnx.load(folded, load_external_data=False)
    fused = folded.with_stem("fused")
    fused.write_bytes(fuse_attention(plain).SerializeToString())
    sides = [side.dim_value for side in plain.graph.input[0].type.tensor_type.shape.dim[1:]]
    noise = np.random.default_rng(0).integers(0, 256, (1, *sides), np.uint8)
    with suppress(FewsightError):
        expected, found = (CpuSession(path).embed(noise) for path in (folded, fused))
        if relative_error(expected, found) <= FP32_TOLERANCE:
            return fused
    return folded


def _quantize_products(model: onnx.ModelProto, ranges: Ranges, exact: float) -> onnx.ModelProto:
    """Turn each product with a weight matrix into one that quantises its input as it runs."""
    graph = Graph(model)
    matrices = {name for name, values in graph.weights.items() if values.ndim == 2}
    products = [n for n in graph.nodes if n.op_type == "MatMul" and n.input[1] in matrices]
    exact_blocks = max(1, int(exact * len(products) / _PRODUCTS_A_BLOCK))
    blockwise = ranges == "block"
    for node in products[exact_blocks * _PRODUCTS_A_BLOCK :]:
        block = math.gcd(len(graph.weights[node.input[1]]), 128)
        if blockwise and block < 16:
            continue
        matrix, bias = absorb_affine(graph, node)
        node.domain = CONTRIB
        values, scales = _by_block(node, matrix, block) if blockwise else _by_column(node, matrix)
        names = [f"{node.output[0]}.{part}" for part in ("weight", "scale", "bias")]
        graph.weights |= {names[0]: values, names[1]: scales}
        node.input[1:] = names[:2]
        if bias is not None:
            graph.weights[names[2]] = bias
        if ranges == "token":
            _scale_by_token(graph, node, None if bias is None else names[2])
        elif bias is not None:
            node.input.extend([""] * (2 if blockwise else 1) + names[2:])  # past the zero points
    return graph.model()


def _scale_by_token(graph: Graph, product: onnx.NodeProto, bias: str | None) -> None:
    """Divide each token by its largest value before the product, and multiply it back after.

    A few of SigLIP's tokens are a hundred times as large as the rest, which one range would erase.
    """
    source, result = product.input[0], product.output[0]
    sizes, largest, scale, scaled, small, unbiased = (
        f"{result}.{part}" for part in ("sizes", "largest", "range", "scaled", "small", "unbiased")
    )
    graph.weights |= {"last_axis": np.array([-1], np.int64), "tiny": np.array(1e-12, np.float32)}
    product.input[0] = scaled
    product.output[0] = small
    place = next(index for index, node in enumerate(graph.nodes) if node is product)
    graph.nodes[place : place + 1] = [
        helper.make_node("Abs", [source], [sizes]),
        helper.make_node("ReduceMax", [sizes, "last_axis"], [largest]),
        helper.make_node("Add", [largest, "tiny"], [scale]),
        helper.make_node("Div", [source, scale], [scaled]),
        product,
        helper.make_node("Mul", [small, scale], [unbiased if bias else result]),
        *([helper.make_node("Add", [unbiased, bias], [result])] if bias else []),
    ]


def _by_column(node: onnx.NodeProto, matrix: Floats) -> tuple[Any, Floats]:
    """Quantise with one range for each weight column, and one for the whole input."""
    node.op_type = "DynamicQuantizeMatMul"
    scales = weight_scales(matrix, 0, _LARGEST_BY_COLUMN)
    return np.round(matrix / scales).astype(np.int8), scales


def _by_block(node: onnx.NodeProto, matrix: Floats, block: int) -> tuple[Any, Floats]:
    """Quantise weights and input by blocks, so that an outlier coarsens only its own."""
    node.op_type = "MatMulNBits"
    inputs, outputs = matrix.shape
    settings = {"K": inputs, "N": outputs, "bits": 8, "block_size": block, "accuracy_level": 4}
    node.attribute.extend(helper.make_attribute(*item) for item in settings.items())
    blocks = matrix.T.reshape(outputs, -1, block)
    scales = weight_scales(blocks, 2, 127)
    return (np.round(blocks / scales[..., None]) + 128).astype(np.uint8), scales


def weight_scales(weights: Floats, axis: int, largest: int) -> Floats:
    """Return the steps with which the largest weight along `axis` becomes the number `largest`."""
    scales: Floats = np.maximum(np.abs(weights).max(axis=axis), np.float32(1e-12)) / largest
    return scales
