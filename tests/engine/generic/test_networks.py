"""Convolutional networks, in floats and in 8 bits, against ONNX Runtime."""

import re
from collections import Counter
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import pytest
from graphs import Hearth, floats, ints, model, node, npy_name, onnxruntime_outputs
from onnx import helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from random_networks import Network

SIZES = [(2, 19, 23), (1, 4, 70)]


def operators(hearth, source, *flags):
    flags = flags or ("--check",)
    summary = hearth.command("hearth-convert", hearth.save(source), *flags).stdout
    listed = ", ".join(re.findall(r"parts?: (.*)", summary))
    return Counter({name: int(count) for count, name in re.findall(r"(\d+) (\w+)", listed)})


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-30)


def quantize_static(hearth, source, feeds, **settings):
    class Reader(quantization.CalibrationDataReader):
        left = iter(feeds)

        def get_next(self):
            return next(self.left, None)

    path = hearth.fresh() / "int8.onnx"
    quantization.quantize_static(typed(source), path, Reader(), **settings)
    return onnx.load(path)


def typed(source):
    """ONNX Runtime's quantizer needs the types of the outputs."""
    for port in source.graph.output:
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return source


def assert_each_node_matches(hearth, source, package, feed, *flags):
    """A sum near a tie may round either way, and that difference would grow through a network. So
    ONNX Runtime computes each 8-bit value from the 8-bit values that Hearth made before it."""
    dumped = hearth.run(package, feed, *flags, into="--dump")
    cut = onnx.ModelProto.FromString(source.SerializeToString())
    del cut.graph.value_info[:]
    ours = {port.name: dumped[npy_name(port.name)[:-4]] for port in cut.graph.output}
    given = dict(feed)
    for each in cut.graph.node:
        each.input[:] = [f"{x} given" if f"{x} given" in given else x for x in each.input]
        for name in each.output:
            value = dumped.get(npy_name(name)[:-4])
            if value is None or value.itemsize > 1:
                continue
            if name not in ours:
                cut.graph.output.append(helper.make_empty_tensor_value_info(name))
            ours[name] = given[f"{name} given"] = value
            kind = helper.np_dtype_to_tensor_dtype(value.dtype)
            shape = [None] * value.ndim
            cut.graph.input.append(helper.make_tensor_value_info(f"{name} given", kind, shape))
    differing = total = 0
    for name, expected in onnxruntime_outputs(cut, given).items():
        assert ours[name].dtype == expected.dtype
        if expected.itemsize > 1:
            assert relative_error(ours[name], expected) < 1e-5, name
            continue
        np.testing.assert_allclose(np.int32(ours[name]), expected, atol=1, err_msg=name)
        differing += np.count_nonzero(ours[name] != expected)
        total += expected.size
    # Only averages and linear resizing meet many ties.
    assert differing <= 0.02 * total and total > 0
    for name, value in hearth.run(package, feed, *flags).items():
        np.testing.assert_array_equal(value, dumped[name])


@pytest.mark.parametrize("seed", range(60))
def test_random_float_networks_and_each_of_their_values(hearth, seed):
    network = Network(seed)
    package = hearth.convert(network.model())
    every_value = network.model([name for each in network.nodes for name in each.output])
    for size, into in zip(SIZES, ["--output-dir", "--dump"], strict=True):
        feed = network.feed(*size)
        flags = ["--threads", 1 + seed % 3] + ["--kernel-set", "portable"] * (seed % 4 == 0)
        ours = hearth.run(package, feed, *flags, into=into)
        expected = onnxruntime_outputs(every_value if into == "--dump" else network.model(), feed)
        for name, value in expected.items():
            assert relative_error(ours[name], value) < 2e-5, name


@pytest.mark.parametrize("seed", range(100, 164))
def test_random_quantized_networks(hearth, seed):
    network = Network(seed)
    feeds = [network.feed(*size) for size in SIZES]
    form = [QuantFormat.QDQ, QuantFormat.QOperator][seed % 2]
    activations = [QuantType.QUInt8, QuantType.QInt8][seed // 2 % 2]
    weights = activations if seed // 4 % 2 else QuantType.QInt8
    source = quantize_static(
        hearth,
        network.model(),
        [network.feed(*SIZES[0]) for _ in range(2)],
        quant_format=form,
        activation_type=activations,
        weight_type=weights,
        per_channel=bool(seed // 8 % 2),
        # ONNX Runtime's own integer kernels saturate on a CPU without VNNI.
        reduce_range=form == QuantFormat.QOperator,
        extra_options={"ActivationSymmetric": seed % 7 == 0, "AddQDQPairToWeight": seed % 5 == 0},
    )
    package = hearth.fresh() / "model.hearth"
    found = operators(hearth, source, "-o", package)
    assert found["IntegerConv"] == sum(each.op_type == "Conv" for each in network.nodes)
    assert_each_node_matches(hearth, source, package, feeds[0], "--threads", 1 + seed % 3)
    assert_each_node_matches(hearth, source, package, feeds[1], "--kernel-set", "portable")


def blocks(channels=48):
    """A stem, an inverted residual, a residual block and a classifier."""
    weights = {
        "stem": floats(channels, 3, 3, 3) / 5,
        "depthwise": floats(channels, 1, 5, 5) / 5,
        "pointwise": floats(channels, channels, 1, 1) / 7,
        "wide": floats(channels, channels, 3, 3) / 20,
        "classes": floats(500, channels) / 7,
        "bias": floats(channels),
        "variance": 1 + floats(channels) ** 2,
    }
    nodes = [
        node("Conv", "x stem bias", "a", strides=[2, 2], name="stem"),
        node("HardSwish", "a", "b"),
        node("Conv", "b depthwise", "c", group=channels, pads=[2] * 4, name="depthwise"),
        node("Relu", "c", "d"),
        node("Conv", "d pointwise", "e", name="pointwise"),
        node("Add", "e b", "f"),
        node("MaxPool", "f", "g", kernel_shape=[2, 2]),
        node("Conv", "g wide", "h", pads=[1] * 4, name="wide"),
        node("Add", "g h", "i"),
        node("Relu", "i", "j"),
        node("GlobalAveragePool", "j", "k"),
        node("Flatten", "k", "l"),
        node("Gemm", "l classes", transB=1, name="classes"),
    ]
    return nodes, weights, [{"x": floats(1, 3, 20, 24, seed=seed)} for seed in range(4)]


def small_quantized_network():
    """For the fuzzers to start from."""
    nodes, weights, feeds = blocks(channels=4)
    with TemporaryDirectory() as folder:
        return quantize_static(Hearth(None, folder), model(nodes, feeds[0], weights), feeds)


LAYOUT = {"ChannelsLast": 1, "ChannelsFirst": 1, "MaxPool": 1, "AveragePool": 1, "Flatten": 1}


def test_the_layout_changes_once_and_all_else_joins_the_convolutions(hearth):
    nodes, weights, feeds = blocks()
    nodes[4].output[0] = "raw"
    nodes.insert(5, node("BatchNormalization", "raw variance bias bias variance", "e"))
    source = model(nodes, feeds[0], weights, open_axes=(0, 2, 3))
    assert operators(hearth, source) == LAYOUT | {"Conv2d": 4, "Dense": 1}
    hearth.assert_matches_onnxruntime(source, feeds[0], {"x": floats(0, 3, 9, 9)})


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
def test_a_quantized_file_stays_integer_and_keeps_its_size(hearth, form, activations):
    nodes, weights, feeds = blocks(channels=160)
    source = model(nodes, feeds[0], weights)
    source = quantize_static(hearth, source, feeds, quant_format=form, activation_type=activations)
    package = hearth.fresh() / "model.hearth"
    ends = {"QuantizeLinear": 1, "DequantizeLinear": 1}
    products = {"IntegerConv": 4, "IntegerDense": 1}
    assert operators(hearth, source, "-o", package) == LAYOUT | ends | products
    assert package.stat().st_size < 1.15 * source.ByteSize()
    report = hearth.report(source)
    assert (report["integer_products"], report["float_nodes"]) == (5, [])


@pytest.mark.parametrize("weight_type", [QuantType.QUInt8, QuantType.QInt8])
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantized_file(hearth, weight_type, per_channel):
    nodes, weights, feeds = blocks(channels=160)
    path = hearth.fresh() / "dynamic.onnx"
    source = typed(model(nodes, feeds[0], weights))
    settings = {"weight_type": weight_type, "per_channel": per_channel, "reduce_range": True}
    quantization.quantize_dynamic(source, path, **settings)
    package = path.with_suffix(".hearth")
    found = operators(hearth, path, "-o", package)
    assert (found["IntegerConv"], found["IntegerDense"], found["ChannelsLast"]) == (4, 1, 1)
    assert not found.keys() & {"Cast", "Add", "Relu", "HardSwish"}
    assert package.stat().st_size < 1.15 * path.stat().st_size
    assert_each_node_matches(hearth, onnx.load(path), package, feeds[0])


def test_integer_sums_are_exact_beyond_a_floats_digits(hearth):
    x = np.full((3, 2001), 255, np.uint8)
    weights = {"w": np.random.default_rng(0).integers(200, 256, (2001, 70)).astype(np.uint8)}
    weights |= {"x_zero": np.uint8(2), "w_zero": np.arange(70, dtype=np.uint8)}
    source = model([node("MatMulInteger", "x w x_zero w_zero")], {"x": x}, weights)
    assert operators(hearth, source) == {"IntegerDense": 1}
    expected = (np.int64(x) - 2) @ (np.int64(weights["w"]) - weights["w_zero"])
    np.testing.assert_array_equal(hearth.run(hearth.convert(source), {"x": x})["y"], expected)


@pytest.mark.parametrize("are_constants", [False, True])
@pytest.mark.parametrize("kind", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("op", "operands", "settings"),
    [
        ("QLinearSoftmax", "x s z fine lowest", {"opset": 13}),
        ("QLinearSoftmax", "x s - fine lowest", {"opset": 13, "axis": 0}),
        ("QLinearSoftmax", "x s z fine lowest", {"opset": 11, "axis": 0}),
        ("QLinearWhere", "which x s z w fine z t z", {}),
        ("QGemm", "x s z w fine z - t z", {"transB": 1}),
    ],
)
def test_qlinear_operators(hearth, op, operands, settings, kind, are_constants):
    random = np.random.default_rng(0)
    values = {name: random.integers(0, 60, (3, 5)).astype(kind) for name in "xw"}
    values |= {"s": np.float32(0.037), "t": np.float32(0.0191), "fine": np.float32(1 / 256)}
    values |= {"z": kind(20), "lowest": kind(np.iinfo(kind).min), "which": floats(3, 5) > 0}
    values = {name: np.asarray(values[name]) for name in operands.split() if name != "-"}
    feed = {name: values.pop(name) for name in (["x"] if are_constants else list(values))}
    nodes = [node(f"com.microsoft.{op}", operands, **settings)]
    hearth.assert_matches_onnxruntime(model(nodes, feed, values), feed)


def rounded(name, scale, zero):
    """The nodes and constants that make `name` from `name`_float."""
    settings = f"{name}_scale {name}_zero"
    nodes = [node("QuantizeLinear", f"{name}_float {settings}", f"{name}_codes")]
    nodes += [node("DequantizeLinear", f"{name}_codes {settings}", name)]
    return nodes, {f"{name}_scale": np.float32(scale), f"{name}_zero": zero}


def test_tf2onnxs_form_needs_no_change_of_layout(hearth):
    """Signed inputs and outputs, channels last, and weights in TensorFlow's order."""
    random = np.random.default_rng(0)
    middle, constants = rounded("middle", 0.02, np.int8(-128))
    constants |= {
        "w": random.integers(-127, 128, (3, 3, 5, 8)).astype(np.int8),
        "w_scale": np.float32(random.uniform(0.001, 0.002, 8)),
        "d": random.integers(-127, 128, (1, 3, 3, 8)).astype(np.int8),
        "d_shape": ints(3, 3, 8, 1),
        "scale": np.float32(0.03),
        "zero": np.int8(5),
        "pads": ints(0, 0, 0, 0, 0, 1, 1, 0),
    }
    first, last = {"perm": [0, 3, 1, 2]}, {"perm": [0, 2, 3, 1]}
    nodes = [
        node("DequantizeLinear", "x scale zero", "a"),
        node("Transpose", "a", "b", **first),
        node("DequantizeLinear", "w w_scale", "hwio", axis=3),
        node("Transpose", "hwio", "oihw", perm=[3, 2, 0, 1]),
        node("Conv", "b oihw", "c"),
        node("Transpose", "c", "e", **last),
        node("Relu", "e", "middle_float"),
        *middle,
        node("Transpose", "middle", "f", **first),
        node("DequantizeLinear", "d d_scale", "flat", axis=3),
        node("Reshape", "flat d_shape", "hwoi"),
        node("Transpose", "hwoi", "depthwise", perm=[2, 3, 0, 1]),
        node("Conv", "f depthwise", "g", group=8, strides=[2, 2], auto_pad="SAME_UPPER"),
        node("Transpose", "g", "h", **last),
        node("QuantizeLinear", "h scale zero"),
    ]
    feed = {"x": random.integers(-128, 128, (2, 12, 11, 5)).astype(np.int8)}
    source = model(nodes, feed, constants | {"d_scale": constants["w_scale"]})
    found = operators(hearth, source)
    assert found["IntegerConv"] == 2 and found.keys() == {"IntegerConv", "Table"}
    assert_each_node_matches(hearth, source, hearth.convert(source), feed)


def test_quantized_weights_on_the_left_keep_their_size(hearth):
    feed = {"x": floats(256, 4)}
    source = model([node("MatMul", "w x")], feed, {"w": floats(256, 256)})
    source = quantize_static(hearth, source, [feed])
    package = hearth.convert(source)
    assert package.stat().st_size < 1.15 * source.ByteSize()
    assert_each_node_matches(hearth, source, package, feed)


def test_quantized_convolutions_along_one_axis_and_transposed_ones_keep_their_size(hearth):
    weights = {"w": floats(200, 40, 9) / 19, "up": floats(200, 100, 4) / 14}
    nodes = [node("Conv", "x w", "a", pads=[8, 0], strides=[2]), node("Relu", "a", "b")]
    nodes += [node("AveragePool", "b", "c", kernel_shape=[3])]
    nodes += [node("ConvTranspose", "c up", strides=[2])]
    feeds = [{"x": floats(2, 40, 30, seed=seed)} for seed in range(2)]
    source = quantize_static(hearth, model(nodes, feeds[0], weights), feeds, per_channel=True)
    package = hearth.fresh() / "model.hearth"
    assert operators(hearth, source, "-o", package)["IntegerConv"] == 1
    assert package.stat().st_size < 1.15 * source.ByteSize()
    assert_each_node_matches(hearth, source, package, feeds[0])


@pytest.mark.parametrize("quantizes", [False, True])
def test_an_addend_may_broadcast_either_way_on_other_sizes(hearth, quantizes):
    weights = {"w": floats(20, 20, 1, 1) / 4, "v": floats(20, 20, 1, 1, seed=1) / 4}
    nodes = [node("Conv", "x w", "a"), node("Conv", "z v", "b")]
    nodes += [node("Add", "a b", "c"), node("Relu", "c")]
    large, small = floats(2, 20, 5, 6), floats(1, 20, 1, 6)
    source = model(nodes, {"x": large, "z": large}, weights, open_axes=(0, 2))
    for dimension in source.graph.input[1].type.tensor_type.shape.dim[::2]:
        dimension.dim_param += " of z"
    feeds = [{"x": large, "z": small}, {"x": small, "z": large}]
    if quantizes:
        source = quantize_static(hearth, source, feeds[:1])
        for feed in feeds:
            assert_each_node_matches(hearth, source, hearth.convert(source), feed)
    else:
        hearth.assert_matches_onnxruntime(source, *feeds)
    assert not operators(hearth, source).keys() & {"Add", "Combine"}


def test_a_network_that_magnifies_its_own_rounding_converts_with_a_warning(hearth):
    """Each layer takes a sine of high frequency, which turns one step into a full swing."""
    nodes, constants = [node("Identity", "x", "v0_float")], {"fast": np.float32(90)}
    for layer in range(8):
        for name, scale in (f"v{layer}", 1 / 127), (f"sum{layer}", 1 / 254):
            more = rounded(name, scale, np.uint8(128))
            nodes, constants = nodes + more[0], constants | more[1]
        # Sums are whole or half steps, so that half of them are ties.
        constants[f"w{layer}"] = np.random.default_rng(layer).integers(-1, 2, (8, 8, 3, 3), np.int8)
        nodes[-2:-2] = [
            node("DequantizeLinear", f"w{layer} quarter", f"weights{layer}"),
            node("Conv", f"v{layer} weights{layer}", f"sum{layer}_float", pads=[1] * 4),
        ]
        nodes += [node("Mul", f"sum{layer} fast", f"angle{layer}")]
        nodes += [node("Sin", f"angle{layer}", f"v{layer + 1}_float")]
    constants["quarter"] = np.float32(0.25)
    source = model(nodes, {"x": floats(1, 8, 9, 9)}, constants, "v8_float")
    flags = "-o", hearth.fresh() / "model.hearth"
    for more in (), ("--verify",):
        report = hearth.report(source, *flags, *more)
        assert report["verification"]["outputs"]["v8_float"]["relative_error"] > 0.25
        assert ["magnifies its own rounding" in warning for warning in report["warnings"]] == [True]
    hearth.report(source, *flags, "--tolerance", 0.1, status=1)


def test_shared_weights_are_stored_once(hearth):
    weights = {"w": floats(300, 300, 1, 1) / 17}
    nodes = [node("Conv", "x w", "a"), node("Relu", "a", "b"), node("Conv", "b w")]
    feed = {"x": floats(1, 300, 2, 2)}
    package = hearth.assert_matches_onnxruntime(model(nodes, feed, weights), feed)
    assert package.stat().st_size < 1.1 * weights["w"].nbytes


def test_a_picture_with_other_channels_is_refused(hearth):
    source = model([node("Conv", "x w")], {"x": floats(1, 3, 4, 4)}, {"w": floats(5, 3, 1, 1)})
    source.graph.input[0].type.tensor_type.ClearField("shape")
    package = hearth.convert(source)
    for shape, cause in [((1, 4, 4, 4), "takes 3 channels, not 4"), ((3, 4, 4), "takes 4 axes")]:
        assert cause in hearth.invoke(package, {"x": floats(*shape)}, status=1).stderr


def calibrate(hearth, source, feeds, *flags):
    folder = hearth.fresh()
    for index, feed in enumerate(feeds):
        (folder / f"samples/{index}").mkdir(parents=True)
        np.save(folder / f"samples/{index}/x.npy", feed["x"])
    package = folder / "model.hearth"
    flags += ("-o", package, "--quant", "q8", "--samples", folder / "samples")
    return package, hearth.report(source, *flags)


def worst_error(hearth, source, package, feeds):
    return max(
        relative_error(hearth.run(package, feed)[name], expected)
        for feed in feeds
        for name, expected in onnxruntime_outputs(source, feed).items()
    )


def test_samples_calibrate_a_float_network(hearth):
    nodes, weights, feeds = blocks(channels=160)
    source = model(nodes, feeds[0], weights)
    package, report = calibrate(hearth, source, feeds)
    assert report["calibration"] == {"samples": 4, "convolutions": 4, "kept_float": []}
    assert (report["integer_products"], report["float_nodes"]) == (5, ["make k"])
    assert package.stat().st_size < 0.3 * source.ByteSize()
    error = report["verification"]["outputs"]["y"]["relative_error"]
    assert error == pytest.approx(worst_error(hearth, source, package, feeds), rel=0.01)
    assert 1e-4 < worst_error(hearth, source, package, [{"x": floats(1, 3, 20, 24, seed=9)}]) < 0.05
    assert calibrate(hearth, source, feeds)[0].read_bytes() == package.read_bytes()
    assert "calibration" not in calibrate(hearth, source, feeds, "--calibrate", "none")[1]


def test_the_convolution_that_rounding_would_ruin_stays_float(hearth):
    nodes, weights, feeds = blocks()
    # One channel dwarfs the others at the input of "pointwise", which then undoes that.
    weights["depthwise"][0] *= 1000
    weights["pointwise"][:, 0] /= 1000
    source = model(nodes, feeds[0], weights)
    package, report = calibrate(hearth, source, feeds)
    assert report["calibration"]["kept_float"] == ["pointwise"]
    assert "pointwise" in report["float_nodes"] and "wide" not in report["float_nodes"]
    assert worst_error(hearth, source, package, feeds) < 0.05
    assert calibrate(hearth, source, feeds, "--tolerance", 5)[1]["calibration"]["kept_float"] == []


@pytest.mark.parametrize("seed", range(200, 216))
def test_random_networks_calibrate_within_the_tolerance(hearth, seed):
    network = Network(seed)
    feeds = [network.feed(*size) for size in SIZES]
    package, report = calibrate(hearth, network.model(), feeds)
    assert len(report["calibration"]["kept_float"]) < report["calibration"]["convolutions"]
    assert worst_error(hearth, network.model(), package, feeds) < 0.1
