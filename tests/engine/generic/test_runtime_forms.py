"""What ONNX Runtime's optimizer and quantizer write in their own domain, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import floats, model, node


@pytest.mark.parametrize("kind", [np.uint8, np.int8, np.uint16, np.int16])
def test_its_own_quantize_and_dequantize(kind, hearth):
    nodes = [
        node("com.microsoft.QuantizeLinear", "x scale zero", "codes"),
        node("com.microsoft.DequantizeLinear", "codes scale zero", "rounded"),
        node("com.microsoft.DequantizeLinear", "w scales zeros", "weights", axis=0),
        node("Conv", "rounded weights"),
    ]
    weights = {"scale": np.float32(0.03), "zero": kind(100), "w": np.int8(floats(4, 3, 3, 3) * 30)}
    weights |= {"scales": np.float32([0.01, 0.02, 0.03, 0.04]), "zeros": np.zeros(4, np.int8)}
    inputs = {"x": floats(2, 3, 6, 6)}
    hearth.assert_matches_onnxruntime(model(nodes, inputs, weights, opset=17), inputs)


def optimized(source, hearth):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(hearth.fresh() / "model.onnx")
    onnxruntime.InferenceSession(source.SerializeToString(), options)
    return onnx.load(options.optimized_model_filepath)


ACTIVATIONS = [
    node("Relu", "h"),
    node("Tanh", "h"),
    node("LeakyRelu", "h", alpha=0.3),
    node("HardSigmoid", "h", alpha=0.1, beta=0.4),
]


@pytest.mark.parametrize(
    "last", [*ACTIVATIONS, node("Clip", "h low high")], ids=lambda n: n.op_type
)
def test_a_convolution_fused_with_its_activation(last, hearth):
    nodes = [node("Conv", "x w b", "h", strides=[2, 1], pads=[1, 0, 1, 0]), last]
    weights = {
        "w": floats(4, 3, 3, 3),
        "b": floats(4),
        "low": np.float32(-1),
        "high": np.float32(2),
    }
    inputs = {"x": floats(2, 3, 6, 6)}
    source = optimized(model(nodes, inputs, weights), hearth)
    assert [each.op_type for each in source.graph.node] == ["FusedConv"]
    hearth.assert_matches_onnxruntime(source, inputs)


def test_a_fused_convolution_adds_before_its_activation(hearth):
    fused = node("com.microsoft.FusedConv", "x w b z", activation="Relu")
    inputs = {"x": floats(2, 3, 6, 6), "z": floats(2, 4, 4, 4)}
    source = model([fused], inputs, {"w": floats(4, 3, 3, 3), "b": floats(4)})
    hearth.assert_matches_onnxruntime(source, inputs)


@pytest.mark.parametrize(
    "last", [*ACTIVATIONS, node("Selu", "h", alpha=1.2, gamma=0.7)], ids=lambda n: n.op_type
)
def test_a_product_fused_with_its_activation(last, hearth):
    """A BERT's pooler is one, with Tanh."""
    nodes = [node("Gemm", "x w b", "h", transB=1, alpha=0.5, beta=2.0), last]
    inputs = {"x": floats(2, 8)}
    source = optimized(model(nodes, inputs, {"w": floats(5, 8), "b": floats(5)}), hearth)
    assert [each.op_type for each in source.graph.node] == ["FusedGemm"]
    hearth.assert_matches_onnxruntime(source, inputs)
