"""optimum's exports after ONNX Runtime's quantizers, which make transformers.js's files."""

import numpy as np
import onnx
import pytest
from decoders import onnxruntime_logits
from exports import TOKENS, exported, lift
from graphs import floats, ints, model, node
from onnx import numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from test_logits import Q8_ERROR, relative_error


def in_bytes(source, hearth, **options):
    path = hearth.fresh() / "model.onnx"
    quantize_dynamic(hearth.save(source), path, **options)
    return onnx.load(path)


def in_nibbles(source, **options):
    quantizer = MatMulNBitsQuantizer(source, block_size=32, **options)
    quantizer.process()
    return quantizer.model.model


def with_weights_of(quantized, source):
    """The float graph, with the values that the other's bytes stand for."""
    arrays = {each.name: numpy_helper.to_array(each) for each in quantized.graph.initializer}
    for tensor in source.graph.initializer:
        if (codes := arrays.get(f"{tensor.name}_quantized")) is not None:
            centered = codes.astype(np.float32) - arrays[f"{tensor.name}_zero_point"]
            weights = centered * arrays[f"{tensor.name}_scale"]
            tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))
    return source


def assert_lifts(source, expected, hearth, logits_of):
    package, report = lift(hearth, source)
    assert (report["path"], report["problems"]) == ("fused", [])
    np.testing.assert_allclose(logits_of(package, TOKENS), expected, atol=1e-4, rtol=1e-4)
    assert (
        relative_error(logits_of(lift(hearth, source, quant="auto")[0], TOKENS), expected)
        < Q8_ERROR
    )
    return report


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("llama", {"weight_type": QuantType.QInt8}),
        ("qwen2", {"weight_type": QuantType.QUInt8}),
        ("qwen2", {"weight_type": QuantType.QInt8, "per_channel": True}),
        ("gpt2-without-past", {"weight_type": QuantType.QInt8, "reduce_range": True}),
        ("qwen3_moe", {"weight_type": QuantType.QInt8}),
    ],
    ids=str,
)
def test_an_int8_file_lifts_with_its_activations_unrounded(name, options, hearth, logits_of):
    source = in_bytes(exported(name), hearth, **options)
    assert any(each.op_type == "MatMulInteger" for each in source.graph.node)
    expected = onnxruntime_logits(with_weights_of(source, exported(name)), TOKENS)
    assert (
        "rounds its activations" in assert_lifts(source, expected, hearth, logits_of)["warnings"][0]
    )


@pytest.mark.parametrize("form", [QuantFormat.QOperator, QuantFormat.QDQ], ids=str)
@pytest.mark.parametrize("symmetric", [True, False])
def test_a_q4_file_lifts_and_keeps_its_integers(form, symmetric, hearth, logits_of):
    source = in_nibbles(exported("qwen2"), is_symmetric=symmetric, quant_format=form)
    assert_lifts(source, onnxruntime_logits(source, TOKENS), hearth, logits_of)
    assert (
        hearth.report(source)["package_bytes"] < hearth.report(exported("qwen2"))["package_bytes"]
    )


def test_a_q4f16_file_lifts(hearth, logits_of):
    source = in_nibbles(exported("llama"), is_symmetric=True)
    expected = onnxruntime_logits(source, TOKENS)
    package, report = lift(hearth, convert_float_to_float16(source, keep_io_types=True))
    assert report["path"] == "fused"
    # Its frequencies are off by 2^-11, and positions reach 90.
    assert relative_error(logits_of(package, TOKENS), expected) < 90 * 2**-11


def test_an_int8_graph_that_does_not_generate_rounds_as_it_says(hearth):
    inputs = {"ids": ints(3, 1, 4, 1, 5)[None]}
    nodes = [node("Gather", "table ids", "x"), node("MatMul", "x weights")]
    source = model(
        nodes, inputs, {"table": floats(50, 32), "weights": floats(32, 16)}, open_axes=[1]
    )
    # With all 8 bits, ONNX Runtime's sums of two products may saturate.
    hearth.assert_matches_onnxruntime(in_bytes(source, hearth, reduce_range=True), inputs)


def test_a_deep_int8_graph_is_not_refused_for_its_own_rounding(hearth):
    nodes, weights = [], {"epsilon": np.float32(1e-5)}
    for layer in range(40):
        x, own = f"x{layer}", f"n{layer}"
        weights[f"w{layer}"] = floats(64, 64, seed=layer)
        nodes += [
            node("Mul", f"{x} {x}", f"{own}a"),
            node("ReduceMean", f"{own}a", f"{own}b", axes=[-1]),
            node("Add", f"{own}b epsilon", f"{own}c"),
            node("Sqrt", f"{own}c", f"{own}d"),
            node("Div", f"{x} {own}d", f"{own}e"),
            node("MatMul", f"{own}e w{layer}", f"{own}f"),
            node("Tanh", f"{own}f", f"x{layer + 1}"),
        ]
    source = in_bytes(model(nodes, {"x0": floats(200, 64)}, weights, "x40", opset=17), hearth)
    report = hearth.report(source, "-o", hearth.folder / "model.hearth")
    assert report["verification"]["outputs"]["x40"]["relative_error"] < 1e-3
