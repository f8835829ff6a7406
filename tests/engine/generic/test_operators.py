"""What ONNX's suite leaves out, against ONNX Runtime: its operators, weights and larger sizes."""

import numpy as np
import pytest
from graphs import floats, ints, model, node

RANDOM = np.random.default_rng(0)


def codes(*shape, dtype=np.uint8):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def case(op, *operands, outputs="y", opset=20, **attributes):
    return op, operands, outputs, opset, attributes


def rotary_tables(positions, pairs):
    angles = floats(positions, pairs)
    return np.cos(angles), np.sin(angles)


MASK = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], np.int32)
LENGTHS = np.array([5, 2, 3], np.int32)
CASES = [
    case("MatMul", floats(3, 101, 130), floats(130, 70)),
    case("MatMul", floats(2, 1, 70, 33), floats(3, 33, 200)),
    case("MatMul", floats(40), floats(40, 17)),
    case("MatMul", floats(0, 4), floats(4, 3)),
    case("Gemm", floats(5, 40), floats(20, 40), floats(1, 20), transB=1),
    case("Gemm", floats(40, 5), floats(40, 20), floats(5, 1), transA=1, alpha=0.5, beta=2.0),
    case("MatMulInteger", codes(3, 700), codes(700, 5), np.uint8(3), codes(5)),
    case("Einsum", floats(2, 3, 4, 5), floats(2, 6, 5), floats(6), equation="b...d,bkd,k->...b"),
    case("Conv", floats(2, 5, 23, 19), floats(70, 5, 3, 4), floats(70), pads=[1, 2, 0, 1]),
    case("Conv", floats(1, 3, 30, 30), floats(8, 3, 7, 7), strides=[2, 3], auto_pad="SAME_LOWER"),
    case("Conv", floats(1, 40, 300), floats(24, 40, 3), floats(24), dilations=[4], pads=[4, 4]),
    case("Conv", floats(1, 2, 5, 6, 7), floats(6, 2, 2, 3, 2), strides=[1, 2, 1]),
    case("Conv", floats(2, 6, 9, 9), floats(12, 1, 3, 3), floats(12), group=6, strides=[2, 2]),
    case("Conv", floats(2, 8, 9, 9), floats(16, 4, 3, 3), group=2, pads=[1, 1, 1, 1]),
    case("Conv", floats(2, 9, 3, 3), floats(20, 9, 3, 3)),
    case("ConvInteger", codes(1, 40, 6, 6), codes(3, 40, 3, 3), np.uint8(9), pads=[1, 1, 1, 1]),
    case(
        "ConvTranspose",
        floats(2, 6, 20),
        floats(6, 2, 8),
        floats(4),
        strides=[4],
        pads=[2, 2],
        group=2,
    ),
    case(
        "MaxPool",
        floats(2, 3, 11, 12),
        outputs="y at",
        kernel_shape=[3, 3],
        strides=[2, 2],
        ceil_mode=1,
    ),
    case(
        "AveragePool", floats(1, 2, 10, 9), kernel_shape=[3, 2], strides=[2, 3], pads=[1, 0, 1, 1]
    ),
    case("Resize", floats(1, 2, 7, 9), None, np.float32([1, 1, 2.5, 0.7]), mode="linear"),
    case(
        "Resize",
        floats(1, 2, 7, 9),
        None,
        None,
        ints(1, 2, 21, 15),
        nearest_mode="floor",
        coordinate_transformation_mode="asymmetric",
    ),
    case("Softmax", floats(3, 50, 7) * 30, axis=1),
    case("Transpose", floats(40, 30, 20), perm=[2, 0, 1]),
    case("Slice", floats(9, 8), ints(-2, 99), ints(-99, 0), ints(0, 1), ints(-3, -2)),
    case("InstanceNormalization", floats(2, 3, 50), floats(3), floats(3, seed=1)),
    case(
        "LSTM",
        *(floats(5, 3, 4), floats(2, 24, 4), floats(2, 24, 6), floats(2, 48), LENGTHS),
        *(floats(2, 3, 6), floats(2, 3, 6, seed=1), floats(2, 18)),
        outputs="y h c",
        hidden_size=6,
        direction="bidirectional",
    ),
    *(
        case(
            "GRU",
            *(floats(5, 3, 4), floats(1, 18, 4), floats(1, 18, 6), floats(1, 36), LENGTHS),
            outputs="y h",
            hidden_size=6,
            direction="reverse",
            linear_before_reset=order,
        )
        for order in (0, 1)
    ),
    case("SimplifiedLayerNormalization", floats(2, 3, 20), floats(20), epsilon=0.1),
    case(
        "com.microsoft.SkipLayerNormalization",
        *(floats(2, 3, 20, seed=seed) for seed in range(2)),
        *(floats(20, seed=seed) for seed in range(3)),
        outputs="y - - sum",
    ),
    case("com.microsoft.BiasGelu", floats(2, 3, 20), floats(20)),
    case("com.microsoft.FastGelu", floats(2, 3, 20), floats(20)),
    case("com.microsoft.QuickGelu", floats(2, 3, 20)),
    case(
        "com.microsoft.FusedMatMul", floats(2, 4, 3), floats(2, 5, 4), transA=1, transB=1, alpha=0.3
    ),
    case(
        "com.microsoft.RotaryEmbedding",
        floats(2, 3, 32),
        ints(4),
        *rotary_tables(9, 4),
        interleaved=1,
    ),
    case("com.microsoft.Attention", floats(2, 5, 8), floats(8, 24), floats(24), MASK, num_heads=2),
    case(
        "com.microsoft.Attention",
        floats(2, 5, 8),
        floats(8, 24),
        floats(24),
        1 - MASK,
        num_heads=2,
        mask_filter_value=-1.0,
        unidirectional=1,
    ),
    case("Resize", floats(1, 1, 5, 5), np.float32([1, 1, 0.6, 1.5]), opset=10),
    case("MatMul", floats(2, 3) ** 2, np.float32([[1], [-np.inf], [0]])),
    case(
        "com.microsoft.MultiHeadAttention",
        *(floats(2, 5, 8, seed=seed) for seed in range(3)),
        *(floats(24), MASK, floats(2, 2, 5, 5)),
        num_heads=2,
    ),
    case(
        "com.microsoft.MultiHeadAttention",
        *(floats(2, 1, 8, seed=seed) for seed in range(3)),
        *(None, None, None, floats(2, 2, 3, 4), floats(2, 2, 3, 4, seed=1)),
        outputs="y k v",
        num_heads=2,
        unidirectional=1,
    ),
    case(
        "com.microsoft.GroupQueryAttention",
        *(floats(1, 2, 64), floats(1, 2, 32), floats(1, 2, 32, seed=1)),
        *(floats(1, 2, 4, 16), floats(1, 2, 4, 16, seed=1), np.int32([5]), np.int32(6)),
        *rotary_tables(9, 8),
        outputs="y k v",
        num_heads=4,
        kv_num_heads=2,
        do_rotary=1,
        local_window_size=3,
    ),
    case(
        "com.microsoft.MatMulNBits",
        *(floats(3, 40), codes(20, 3, 8), floats(20, 3), codes(20, 2), None, floats(20)),
        K=40,
        N=20,
        bits=4,
        block_size=16,
    ),
    case(
        "com.microsoft.GatherBlockQuantized",
        *(codes(9, 32), ints(8, 0, -1), floats(9, 2), codes(9, 1)),
        block_size=32,
    ),
]


@pytest.mark.parametrize("constant", [False, True], ids=["inputs", "weights"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_matches_onnxruntime(case, constant, hearth):
    op, operands, outputs, opset, attributes = case
    given = {f"x{i}": np.asarray(x) for i, x in enumerate(operands) if x is not None}
    names = " ".join("-" if x is None else f"x{i}" for i, x in enumerate(operands))
    varying = "x1" if "Gather" in op else "x0"
    inputs = {varying: given.pop(varying)} if constant else given
    nodes = [node(op, names, outputs, **attributes)]
    source = model(nodes, inputs, given if constant else {}, outputs.replace("-", ""), opset)
    hearth.assert_matches_onnxruntime(source, inputs, flags=["--quant", "f32"])


def test_an_exported_resize_aligns_corners_as_onnxruntime_does(hearth):
    resize = node(
        "Resize", "x - scales", mode="linear", coordinate_transformation_mode="align_corners"
    )
    inputs = {"x": floats(1, 2, 7, 9)}
    source = model([resize], inputs, {"scales": np.float32([1, 1, 0.5, 1.5])}, opset=13)
    hearth.assert_matches_onnxruntime(source, inputs)


def test_random_numbers_follow_their_distribution_and_repeat(hearth):
    nodes = [
        node("RandomNormalLike", "x", mean=3.0, scale=2.0),
        node("RandomUniformLike", "x", "u", high=4.0),
    ]
    inputs = {"x": floats(100, 100)}
    package = hearth.convert(model(nodes, inputs, outputs="y u"))
    first, second = hearth.run(package, inputs), hearth.run(package, inputs)
    # Five standard errors of 10,000 draws.
    assert first["y"].mean() == pytest.approx(3, abs=0.1)
    assert first["y"].std() == pytest.approx(2, abs=0.1)
    assert first["u"].mean() == pytest.approx(2, abs=0.06)
    assert 0 <= first["u"].min() < first["u"].max() < 4
    assert (first["y"] == second["y"]).all()


@pytest.mark.parametrize(
    ("op", "operand", "cause"),
    [
        ("Gather", ints(7), "index 7 is outside an axis of 2"),
        ("Reshape", ints(4, -1), "[2, 3] does not fit the shape [4, -1]"),
        ("Expand", ints(1 << 36, 2, 3), "does not fit: the memory limit is"),
        ("Tile", ints(1 << 40, 1 << 40), "do not fit"),
        ("Div", ints(0), "divides an integer by zero"),
    ],
)
def test_bad_operands_name_the_node(op, operand, cause, hearth):
    inputs = {"x": np.ones((2, 3), np.int64), "operand": operand}
    package = hearth.convert(model([node(op, "x operand")], inputs))
    message = hearth.invoke(package, inputs, status=1).stderr
    assert f"node make y ({op}): " in message
    assert cause in message


@pytest.mark.parametrize("length", [1, 2, 7, 60, 97, 400, 1009])
def test_fourier_transforms_of_any_length(length, hearth):
    nodes = [
        node("DFT", "x", "spectrum", onesided=1),
        node("DFT", "spectrum length", "back", onesided=1, inverse=1),
        node("DFT", "z", "inverse", inverse=1),
    ]
    inputs = {"x": floats(3, length, 1), "z": floats(3, length, 2)}
    source = model(nodes, inputs, {"length": np.array(length)}, "spectrum back inverse")
    outputs = hearth.run(hearth.convert(source), inputs)
    expected = np.fft.rfft(np.float64(inputs["x"][..., 0]))
    np.testing.assert_allclose(outputs["spectrum"] @ [1, 1j], expected, 1e-6, 1e-6)
    np.testing.assert_allclose(outputs["back"], inputs["x"], 1e-5, 1e-6)
    expected = np.fft.ifft(np.float64(inputs["z"]) @ [1, 1j])
    np.testing.assert_allclose(outputs["inverse"] @ [1, 1j], expected, 1e-6, 1e-6)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_sampling_far_outside_a_picture(mode, padding, hearth):
    nodes = [
        node("GridSample", "x grid", name, mode=mode, padding_mode=padding, align_corners=aligned)
        for aligned, name in enumerate(["y", "aligned"])
    ]
    inputs = {"x": floats(2, 3, 5, 8), "grid": 3 * floats(2, 13, 11, 2)}
    hearth.assert_matches_onnxruntime(model(nodes, inputs, outputs="y aligned"), inputs)


def test_suppression_with_tied_scores_and_with_no_boxes(hearth):
    inputs = {"boxes": np.round(9 * floats(2, 300, 4)), "scores": np.round(floats(2, 3, 300), 1)}
    weights = {"most": ints(2**62), "iou": np.float32([0.25]), "least": np.float32([0.5])}
    nodes = [node("NonMaxSuppression", "boxes scores most iou least")]
    none = inputs | {"scores": inputs["scores"] - 9}
    hearth.assert_matches_onnxruntime(model(nodes, inputs, weights), inputs, none)


def test_each_direction_has_its_own_activations(hearth):
    names = ["HardSigmoid", "Relu", "Elu", "Sigmoid", "LeakyRelu", "Affine"]
    settings = {"activation_alpha": [0.25, 0.7, 0.2, 0.8], "activation_beta": [0.4, 0.1]}
    layer = node(
        "LSTM", "x w r", hidden_size=3, direction="bidirectional", activations=names, **settings
    )
    inputs, weights = {"x": floats(6, 2, 5)}, {"w": floats(2, 12, 5), "r": floats(2, 12, 3) / 3}
    hearth.assert_matches_onnxruntime(model([layer], inputs, weights), inputs)


@pytest.mark.parametrize(
    "operands", ["ids kinds w p s g b mask", "ids - w p - g b", "ids kinds w p s g b mask places"]
)
def test_an_optimized_berts_embeddings(operands, hearth):
    ids = np.int32([[5, 1, 9, 0], [2, 2, 7, 3]])
    inputs = {"ids": ids, "kinds": ids % 2, "mask": np.int32([[1, 1, 0, 0], [1] * 4])}
    inputs["places"] = ids % 6
    weights = {"w": floats(10, 16), "p": floats(6, 16), "s": floats(2, 16)}
    weights |= {"g": floats(16), "b": floats(16, seed=1)}
    layer = node("com.microsoft.EmbedLayerNormalization", operands, "y lengths sum", epsilon=0.1)
    source = model([layer], inputs, weights, "y lengths sum", open_axes=[0, 1])
    hearth.assert_matches_onnxruntime(source, inputs)
