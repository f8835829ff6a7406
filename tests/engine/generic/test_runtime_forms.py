"""What ONNX Runtime's optimizer and quantizer write in their own domain, against ONNX Runtime."""

import numpy as np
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
