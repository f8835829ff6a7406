"""Attention and shape arithmetic as exporters write them, against ONNX Runtime."""

import json

import numpy as np
import pytest
from graphs import floats, ints, model, node, onnxruntime_outputs
from onnx import TensorProto

LOWEST = np.finfo(np.float32).min
CONSTANTS = {"zero": np.array(0), "one": np.array(1), "first": ints(0), "rest": ints(-1)}
CONSTANTS |= {"nothing": np.float32(0), "root": np.float32(0.6), "size": ints(8)}


def heads(x, name, layer, order=(0, 2, 1, 3)):
    """As TorchScript writes a projection: it asks again for the sizes each time."""
    return [
        node("MatMul", f"{x} w_{name}", f"{name}{layer}"),
        node("Shape", f"{name}{layer}", f"{name}{layer}_shape"),
        node("Gather", f"{name}{layer}_shape zero", f"{name}{layer}_b"),
        node("Gather", f"{name}{layer}_shape one", f"{name}{layer}_s"),
        node("Unsqueeze", f"{name}{layer}_b first", f"{name}{layer}_bs"),
        node("Unsqueeze", f"{name}{layer}_s first", f"{name}{layer}_ss"),
        node("Concat", f"{name}{layer}_bs {name}{layer}_ss rest size", f"{name}{layer}_to", axis=0),
        node("Reshape", f"{name}{layer} {name}{layer}_to", f"{name}{layer}_split"),
        node("Transpose", f"{name}{layer}_split", f"{name}{layer}_heads", perm=order),
    ]


def keys_between_reshapes(x, layer):
    """As torch.export writes them."""
    k = f"k{layer}"
    return [
        *heads(x, "k", layer),
        node("Shape", f"{k}_heads", f"{k}_outer", end=2),
        node("Shape", f"{k}_heads", f"{k}_keys", start=2, end=3),
        node("Concat", f"rest {k}_keys size", f"{k}_flat_to", axis=0),
        node("Reshape", f"{k}_heads {k}_flat_to", f"{k}_flat"),
        node("Transpose", f"{k}_flat", f"{k}_swapped", perm=[0, 2, 1]),
        node("Concat", f"{k}_outer size {k}_keys", f"{k}_back_to", axis=0),
        node("Reshape", f"{k}_swapped {k}_back_to", f"{k}_back"),
    ]


def encoder(guarded):
    nodes, x = [], "x"
    for n in range(3):
        nodes += heads(x, "q", n) + heads(x, "v", n)
        if guarded:
            nodes += keys_between_reshapes(x, n)
            nodes += [
                node("Mul", f"q{n}_heads root", f"scaled_q{n}"),
                node("Mul", f"root k{n}_back", f"scaled_k{n}"),
                node("MatMul", f"scaled_q{n} scaled_k{n}", f"scores{n}"),
                node("Add", f"scores{n} mask", f"masked{n}"),
                node("Softmax", f"masked{n}", f"shares{n}"),
                node("IsNaN", f"shares{n}", f"blind{n}"),
                node("Where", f"blind{n} nothing shares{n}", f"weights{n}"),
            ]
        else:
            nodes += heads(x, "k", n, (0, 2, 3, 1))
            nodes += [
                node("MatMul", f"q{n}_heads k{n}_heads", f"product{n}"),
                node("Div", f"product{n} root", f"scores{n}"),
                node("Add", f"mask scores{n}", f"masked{n}"),
                node("Softmax", f"masked{n}", f"weights{n}", axis=3),
            ]
        nodes += [
            node("MatMul", f"weights{n} v{n}_heads", f"mixed{n}"),
            node("Transpose", f"mixed{n}", f"joined{n}", perm=[0, 2, 1, 3]),
            node("Shape", x, f"shape{n}"),
            node("Reshape", f"joined{n} shape{n}", f"out{n}"),
            node("Add", f"out{n} {x}", f"x{n}"),
        ]
        x = f"x{n}"
    weights = {f"w_{name}": floats(24, 24, seed=seed) / 9 for seed, name in enumerate("qkv")}
    inputs = {"x": floats(2, 5, 24), "mask": floats(2, 1, 1, 5)}
    source = model([*nodes, node("Identity", x)], inputs, CONSTANTS | weights)
    for port, axes in zip(source.graph.input, [(0, 1), (0, 2, 3)], strict=True):
        for axis in axes:
            port.type.tensor_type.shape.dim[axis].dim_param = f"{port.name}{axis}"
    return source


def masks(tokens, hidden):
    """Padding at either end, holes, a whole span or row that is hidden, and any biases."""
    places = np.arange(tokens)
    visible = [
        places < np.array([[tokens], [tokens // 3 + 1]]),
        places >= np.array([[tokens - 1], [2]]),
        (places % 3 == 0)[None],
        ((places < 2) | (places > 520))[None],
        np.array([[True], [False]]) & (places >= 0),
    ]
    yield from (np.where(each, 0, hidden).astype(np.float32)[:, None, None] for each in visible)
    yield np.where(places[:, None] >= places, 0, hidden).astype(np.float32)[None, None]
    yield floats(1, 1, tokens, tokens)
    yield floats(2, 1, tokens, 1)


def operators_run(hearth, package):
    done = hearth.command("hearth", "bench", package, "--graph", "main", "--profile", "--json")
    return set(json.loads(done.stdout)["ms_by_operator"])


@pytest.mark.parametrize("hidden", [-np.inf, LOWEST, -10000])
@pytest.mark.parametrize("guarded", [False, True])
def test_masked_attention_at_any_length(guarded, hidden, hearth):
    source = encoder(guarded)
    feeds = [
        {"x": floats(2, tokens, 24), "mask": mask}
        for tokens in (1, 7, 530)
        for mask in masks(tokens, hidden)
    ]
    # Beside -10,000, a float holds a score only to 1e-3.
    hearth.assert_matches_onnxruntime(source, *feeds, tolerance=5e-3 if hidden == -1e4 else 1e-4)


@pytest.mark.parametrize("guarded", [False, True])
def test_no_scores_or_transposes_are_stored(guarded, hearth):
    operators = operators_run(hearth, hearth.convert(encoder(guarded)))
    assert "hearth.Attention" in operators
    assert not operators & {"Softmax", "Transpose", "MatMul", "Where"}


def test_a_dump_has_the_scores_and_every_size(hearth):
    inputs = {"x": floats(2, 7, 24), "mask": next(masks(7, LOWEST))}
    source = encoder(guarded=True)
    dump = hearth.run(hearth.convert(source), inputs, into="--dump")
    names = ["scores2", "weights2", "k2_back", "v2_to"]
    for name in names:
        source.graph.output.add().name = name
    expected = onnxruntime_outputs(source, inputs)
    for name in names:
        np.testing.assert_allclose(dump[name], expected[name], 1e-4, 1e-4)


@pytest.mark.parametrize(
    "shapes",
    [
        [(9, 8), (8, 40), (40, 5)],
        [(3, 9, 8), (3, 8, 40), (3, 40, 24)],
        [(2, 3, 9, 8), (2, 1, 8, 40), (2, 1, 40, 8)],
        [(2, 2, 3, 9, 8), (2, 2, 3, 8, 4), (2, 2, 3, 4, 8)],
        [(3, 9, 8), (3, 8, 0), (3, 0, 8)],
    ],
)
def test_attention_of_any_rank_and_with_shared_keys(shapes, hearth):
    inputs = {name: floats(*shape) for name, shape in zip("qkv", shapes, strict=True)}
    nodes = [node("MatMul", "q k", "s"), node("Softmax", "s", "p"), node("MatMul", "p v", "o")]
    nodes += [node("Transpose", "o", perm=list(range(len(shapes[0])))[::-1])]
    hearth.assert_matches_onnxruntime(model(nodes, inputs), inputs)


def test_a_bias_for_each_head(hearth):
    inputs = {name: floats(2, 3, 70, 8, seed=seed) for seed, name in enumerate("qkv")}
    inputs["bias"] = floats(3, 70, 70)
    nodes = [node("Transpose", "k", "kt", perm=[0, 1, 3, 2]), node("MatMul", "q kt", "s")]
    nodes += [node("Add", "s bias", "t"), node("Softmax", "t", "p"), node("MatMul", "p v")]
    hearth.assert_matches_onnxruntime(model(nodes, inputs), inputs)


def test_sizes_that_only_look_equal_stay_apart(hearth):
    """Both inputs name their axes alike, but a sum may broadcast one, and a zero copies a size."""
    nodes = [
        node("Add", "a b", "sum"),
        node("Shape", "a", "a_shape"),
        node("Shape", "b", "b_shape"),
        node("Shape", "sum", "sum_shape"),
        node("Shape", "e", "none", end=1),
        node("Concat", "none rest", "to", axis=0),
        node("Reshape", "b to", "shaped"),
        node("Shape", "shaped", "shaped_shape", end=1),
        node("Concat", "a_shape b_shape sum_shape shaped_shape", axis=0),
    ]
    inputs = {"a": floats(1, 4), "b": floats(6, 1), "e": floats(0, 1)}
    source = model(nodes, inputs, CONSTANTS, open_axes=[0, 1])
    hearth.assert_matches_onnxruntime(source, inputs, inputs | {"e": floats(3, 1)})


@pytest.mark.parametrize("quantized", [False, True])
def test_an_optimized_berts_attention(quantized, hearth):
    inputs = {"x": floats(2, 9, 32), "lengths": np.int32([9, 4])}
    weights = {"w": floats(32, 96) / 6, "b": floats(96)}
    nodes = [node("com.microsoft.Attention", "x w b lengths", num_heads=4)]
    if quantized:
        weights |= {"w": np.int8(weights["w"] * 100), "scale": np.float32(0.01), "z": np.int8(0)}
        nodes = [
            node("DynamicQuantizeLinear", "x", "codes step zero"),
            node("com.microsoft.QAttention", "codes w b step scale lengths zero z", num_heads=4),
        ]
    hearth.assert_matches_onnxruntime(model(nodes, inputs, weights, open_axes=[0, 1]), inputs)


def test_a_quantized_berts_embeddings(hearth):
    ids = np.int32([[5, 1, 9, 0], [2, 2, 7, 3]])
    inputs = {"ids": ids, "kinds": ids % 2, "mask": np.int32([[1, 1, 0, 0], [1] * 4])}
    shapes = {"w": (10, 16), "p": (6, 16), "s": (2, 16), "g": (16,), "b": (16,)}
    weights = {}
    for n, (name, shape) in enumerate(shapes.items()):
        weights[name] = np.uint8(floats(*shape, seed=n) * 30 + 128)
        weights |= {f"{name}_scale": np.float32(0.01 + n / 99), f"{name}_zero": np.uint8(120 + n)}
    operands = ["ids", "kinds", *shapes, "mask"]
    operands += [f"{name}_{part}" for part in ("scale", "zero") for name in shapes]
    layer = node("com.microsoft.QEmbedLayerNormalization", " ".join(operands), "y lengths")
    hearth.assert_matches_onnxruntime(model([layer], inputs, weights, "y lengths"), inputs)


def picture_with_a_mask():
    """As DETR takes them, after DINOv2's patches of 14."""
    nodes = [
        node("Conv", "x w", "patches", strides=[14, 14]),
        node("MaxPool", "patches", "pooled", kernel_shape=[8, 8], strides=[8, 8]),
        node("Cast", "mask", "shown", to=TensorProto.FLOAT),
        node("Mul", "x shown", "z"),
    ]
    inputs = {"x": floats(1, 3, 112, 140), "mask": np.ones((1, 1, 112, 140), np.int64)}
    source = model(nodes, inputs, {"w": floats(8, 3, 14, 14)}, "pooled z", open_axes=range(4))
    source.graph.input[1].type.tensor_type.shape.dim[1].dim_value = 1
    return source


def recording():
    """As wav2vec2 takes one."""
    nodes = [node("Unsqueeze", "x second", "h0")]
    nodes += [node("Conv", f"h{n} w", f"h{n + 1}", strides=[5]) for n in range(4)]
    weights = {"second": ints(1), "w": floats(1, 1, 10)}
    return model(nodes, {"x": floats(1, 4000)}, weights, "h4", open_axes=[0, 1])


def halvings(first, x):
    """Five convolutions without padding, which leave nothing of 32 by 32."""
    nodes = [node("Conv", f"h{n} w", f"h{n + 1}", strides=[2, 2]) for n in range(5)]
    weights = {"w": floats(3, 3, 3, 3), "pads": ints(0, 0, 0, 0, 0, 0, 1, 1), "k": np.float32(2)}
    nodes = [node("Mul", "k x", "scaled"), first, *nodes]
    return model(nodes, {"x": x}, weights, "h5", open_axes=range(4))


def picture_with_its_colours_last():
    return halvings(node("Transpose", "scaled", "h0", perm=[0, 3, 1, 2]), floats(1, 99, 99, 3))


def padded_picture():
    return halvings(node("Pad", "scaled pads", "h0"), floats(1, 3, 99, 99))


def recording_for_a_spectrogram():
    weights = {"step": np.array(160), "window": floats(400)}
    nodes = [node("STFT", "x step window")]
    return model(nodes, {"x": floats(1, 4000, 1)}, weights, open_axes=range(3))


@pytest.mark.parametrize(
    "make",
    [
        picture_with_a_mask,
        picture_with_its_colours_last,
        padded_picture,
        recording,
        recording_for_a_spectrogram,
    ],
)
def test_guessed_sizes_fit_the_first_convolution(make, hearth):
    report = hearth.report(make(), "-o", hearth.fresh() / "model.hearth", "--verify")
    assert report["warnings"] == []


@pytest.mark.parametrize("quant", ["f32", "q8"])
def test_threads_that_share_a_products_rows_change_no_bit(quant, hearth):
    weights = {"w": floats(256, 272) / 16, "b": floats(272)}
    nodes = [node("MatMul", "x w", "product"), node("Add", "product b")]
    source = model(nodes, {"x": floats(1, 256)}, weights, open_axes=[0])
    package = hearth.convert(source, "--quant", quant)
    for rows in (95, 145, 257, 700):
        inputs = {"x": floats(rows, 256)}
        first, *others = (hearth.run(package, inputs, "--threads", n)["y"] for n in (1, 2, 3, 16))
        # Eight bits leave about a hundredth of each output's deviation, which is one.
        tolerance = 1e-4 if quant == "f32" else 0.1
        np.testing.assert_allclose(first, onnxruntime_outputs(source, inputs)["y"], 0, tolerance)
        assert all(np.array_equal(first, other) for other in others)
