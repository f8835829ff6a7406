"""Number formats, and the error that every conversion measures, against ONNX Runtime."""

import numpy as np
import pytest
from decoders import decoder, onnxruntime_logits, pack
from exports import TOKENS, exported
from graphs import floats, ints, model, node, onnxruntime_outputs
from onnx import helper, numpy_helper
from test_experts import INPUTS, quantized
from test_logits import Q4_ERROR, Q8_ERROR, relative_error

# What float16 rounds a kept scale by.
SCALE_ERROR = 2**-11
# Of one product, which rounds both sides: see test_logits.py.
PRODUCT_ERROR = 2 * 2.4 / 127 / 12**0.5


def converted(hearth, source, *flags):
    package = hearth.fresh() / "model.hearth"
    return package, hearth.report(source, "-o", package, *flags)


def nodes_of(source, op):
    return [each for each in source.graph.node if each.op_type == op]


def scale(source, name, factor, where=np.s_[...]):
    tensor = next(each for each in source.graph.initializer if each.name == name)
    array = numpy_helper.to_array(tensor).copy()
    array[where] *= factor
    tensor.CopyFrom(numpy_helper.from_array(array, name))
    return name


def weights_of(source, layer=0):
    """The names of a layer's Q, K, V, output, gate, up and down."""
    return [each.input[1] for each in nodes_of(source, "MatMul")[7 * layer : 7 * layer + 7]]


def logit_error(source, package, logits_of):
    return relative_error(logits_of(package, TOKENS), onnxruntime_logits(source, TOKENS))


def nbits(x, scales, bits=4, **attributes):
    codes = pack(np.random.default_rng(3).integers(0, 1 << bits, (48, 2, 32)), bits)
    attributes |= {"K": 64, "N": 48, "bits": bits, "block_size": 32}
    product = node("com.microsoft.MatMulNBits", "x codes scales", **attributes)
    return model([product], {"x": x}, {"codes": codes, "scales": np.float32(scales)})


def output_error(hearth, source, inputs, *flags, where=np.s_[...]):
    actual = hearth.run(hearth.convert(source, *flags), inputs)["y"]
    expected = onnxruntime_outputs(source, inputs)["y"]
    return relative_error(np.float64(actual[where]), np.float64(expected[where]))


@pytest.mark.parametrize("level", [0, 1, 2, 3])
def test_an_accuracy_level_keeps_the_activations_floats(level, hearth):
    x = floats(7, 64)
    x[:, 5] *= 1000
    source = nbits(x, np.abs(floats(48, 2)), accuracy_level=level)
    actual = hearth.run(hearth.convert(source), {"x": x})["y"]
    expected = onnxruntime_outputs(nbits(x, np.abs(floats(48, 2))), {"x": x})["y"]
    assert relative_error(actual, expected) < SCALE_ERROR


def test_an_accuracy_level_holds_on_the_fused_path_at_the_same_size(hearth, logits_of):
    rounding, precise = (decoder(bits=4, tied=True, zeros="packed") for _ in range(2))
    for level, source in ((4, rounding), (1, precise)):
        for each in nodes_of(source, "MatMulNBits"):
            each.attribute.append(helper.make_attribute("accuracy_level", level))
    package, report = converted(hearth, precise)
    assert report["path"] == "fused"
    assert report["package_bytes"] <= hearth.report(rounding)["package_bytes"] + 4096
    # Its scales are float16 already, so only the KV cache rounds.
    assert logit_error(precise, package, logits_of) < 2 * 2**-11
    assert logits_of(package, TOKENS, "--step-rows", 1).tobytes() == (
        logits_of(package, TOKENS).tobytes()
    )


def test_an_accuracy_level_holds_for_experts(hearth):
    assert output_error(hearth, quantized(4, block=32, accuracy_level=1), INPUTS) < 2 * SCALE_ERROR


@pytest.mark.parametrize("size", [1e-7, 2e-8, 1e-30, 1e6])
def test_kept_scales_neither_underflow_nor_overflow(size, hearth):
    inputs = {"x": floats(7, 64)}
    source = nbits(inputs["x"], (1 + np.abs(floats(48, 2))) * size, accuracy_level=1)
    assert output_error(hearth, source, inputs) < SCALE_ERROR
    assert converted(hearth, source)[1]["widened"] == []


def test_tiny_rows_and_blocks_keep_their_precision(hearth):
    weights, x = floats(64, 32), floats(7, 64)
    weights[:, 3] *= 1e-7
    source = model([node("MatMul", "x w")], {"x": x}, {"w": weights})
    assert output_error(hearth, source, {"x": x}, "--quant", "q8", where=np.s_[:, 3]) < 0.02

    weights = floats(64, 32)
    weights[32:] *= 1e-7
    x[:, 32:] *= 1e7
    source = model([node("MatMul", "x w")], {"x": x}, {"w": weights})
    assert output_error(hearth, source, {"x": x}, "--quant", "q8") < PRODUCT_ERROR


def test_a_tiny_row_of_a_table_keeps_its_precision(hearth):
    table, inputs = floats(500, 64), {"i": ints(9)}
    table[9] *= 1e-7
    source = model([node("Gather", "table i")], inputs, {"table": table})
    assert output_error(hearth, source, inputs, "--quant", "q8") < PRODUCT_ERROR


@pytest.mark.parametrize(("quant", "bound"), [("q8", Q8_ERROR), ("q4", Q4_ERROR)])
@pytest.mark.parametrize("factor", [1e-5, 1e-8, 1e6])
def test_values_of_any_size_survive_the_weights_and_the_cache(
    factor, quant, bound, hearth, logits_of
):
    source = decoder()
    _, _, values, out, *_ = weights_of(source)
    scale(source, values, factor)
    scale(source, out, 1 / factor)
    package, report = converted(hearth, source, "--quant", quant)
    assert logit_error(source, package, logits_of) < bound
    assert report["widened"] == [{"name": "KV cache", "from": "f16", "to": "f32"}]
    assert report["kv_bytes_per_token"] == 2 * hearth.report(source)["kv_bytes_per_token"]


@pytest.mark.parametrize("factor", [1e4, 1e5])
def test_keys_near_or_past_the_largest_half_get_a_wider_cache(factor, hearth, logits_of):
    source = decoder()
    queries, keys, *_ = weights_of(source, layer=1)
    scale(source, keys, factor)
    scale(source, queries, 1 / factor)
    package, report = converted(hearth, source)
    assert [each["name"] for each in report["widened"]] == ["KV cache"]
    assert logit_error(source, package, logits_of) < Q8_ERROR


def test_a_key_that_a_float16_cache_cannot_hold_gives_no_logits(hearth, logits_of):
    source = decoder()
    queries, keys, *_ = weights_of(source, layer=1)
    scale(source, keys, 1e5)
    scale(source, queries, 1e-5)
    logits = logits_of(hearth.convert(source), TOKENS, "--kv-type", "f16")
    assert np.isnan(logits).all()


def with_outlier(place, hidden=56, ffn=60):
    """One channel of the first feed-forward network's input is 1,000 times the others.

    By default, the matrices are too narrow to be rotated.
    """
    source = decoder(hidden=hidden, ffn=ffn)
    *_, gate, up, down = weights_of(source)
    if place == "norm":
        scale(source, nodes_of(source, "SkipSimplifiedLayerNormalization")[0].input[2], 1000, 5)
        return source, {scale(source, name, 1e-3, 5) for name in (gate, up)}
    scale(source, up, 1000, np.s_[:, 5])
    return source, {scale(source, down, 1e-3, 5)}


@pytest.mark.parametrize(("quant", "bound"), [("auto", Q8_ERROR), ("q4", Q4_ERROR)])
@pytest.mark.parametrize("place", ["norm", "product"])
def test_an_outlier_channel_widens_only_its_products(place, quant, bound, hearth, logits_of):
    source, at_fault = with_outlier(place)
    package, report = converted(hearth, source, "--quant", quant)
    assert logit_error(source, package, logits_of) < bound
    assert {each["name"] for each in report["widened"]} == at_fault
    assert report["verification"]["outputs"]["logits"]["relative_error"] < bound
    assert report["package_bytes"] == package.stat().st_size
    assert hearth.convert(source, "--quant", quant, "--verify").read_bytes() == package.read_bytes()


@pytest.mark.parametrize(
    ("flags", "bound"),
    [([], Q8_ERROR), (["--quant=q4"], Q4_ERROR), (["--quant=q4", "--calibrate=none"], Q4_ERROR)],
)
@pytest.mark.parametrize("place", ["norm", "product"])
def test_a_rotated_matrix_takes_an_outlier_channel_as_it_is(place, flags, bound, hearth, logits_of):
    source, _ = with_outlier(place, hidden=64, ffn=96)
    package, report = converted(hearth, source, *flags)
    assert logit_error(source, package, logits_of) < bound
    assert report["widened"] == []


@pytest.mark.parametrize("offset", [np.full(256, -100), np.r_[-1e9, np.zeros(255)]])
def test_an_offset_or_a_mask_in_the_output_hides_no_outlier(offset, hearth):
    gains, weights, inputs = np.ones(256, np.float32), floats(256, 256), {"x": floats(16, 256)}
    gains[::32] = 1000
    weights[::32] /= 1000
    nodes = [node("Mul", "x gains", "s"), node("MatMul", "s w", "l"), node("Add", "l offset")]
    constants = {"gains": gains, "w": weights / 16, "offset": np.float32(offset)}
    source = model(nodes, inputs, constants)
    actual = hearth.run(hearth.convert(source, "--quant", "q8"), inputs)["y"] - offset
    expected = onnxruntime_outputs(source, inputs)["y"] - offset
    assert relative_error(actual[:, 1:], expected[:, 1:]) < PRODUCT_ERROR


def test_a_ranking_of_near_scores_is_judged_only_by_verify(hearth):
    nodes = [node("MatMul", "x w", "l"), node("TopK", "l k", "y i"), node("Cast", "i", "f", to=1)]
    constants = {"w": floats(256, 512), "k": ints(100)}
    source = model(nodes, {"x": floats(8, 256)}, constants, outputs="y i f")
    _, report = converted(hearth, source, "--quant", "q8")
    assert report["widened"] == []
    assert report["verification"]["outputs"]["i"]["relative_error"] > 0.1
    assert converted(hearth, source, "--quant", "q8", "--verify")[1]["widened"] != []


def test_a_wider_tolerance_spares_the_widening(hearth):
    source, _ = with_outlier("norm")
    assert converted(hearth, source, "--tolerance", 2)[1]["widened"] == []


@pytest.mark.parametrize(("columns", "bound"), [(48, 1e-5), (64, PRODUCT_ERROR)])
def test_samples_show_an_outlier_that_only_the_inputs_have(columns, bound, hearth):
    x, weights, samples = floats(8, columns), floats(columns, 32), hearth.fresh()
    x[:, 5] *= 1000
    weights[5] /= 1000
    np.save(samples / "x.npy", x)
    source = model([node("MatMul", "x w")], {"x": x}, {"w": weights})
    assert output_error(hearth, source, {"x": x}, "--quant", "q8", "--samples", samples) < bound


def test_an_error_that_no_product_shows_alone_is_mended_too(hearth):
    # The products cancel but for a part that is far below the error of quantizing.
    w, inputs = floats(64, 32), {"x": floats(2, 64)}
    nodes = [node("MatMul", "x w", "a"), node("MatMul", "x near", "b"), node("Sub", "a b")]
    source = model(nodes, inputs, {"w": w, "near": w + floats(64, 32, seed=1) / 100})
    assert output_error(hearth, source, inputs, "--quant", "q8") < 1e-3


@pytest.mark.parametrize("quant", ["f32", "q8", "q4"])
@pytest.mark.parametrize("options", [{}, {"bits": 4, "tied": True}, {"experts": 4}], ids=str)
def test_every_conversion_measures_what_verify_does(options, quant, hearth):
    default, verified = (
        converted(hearth, decoder(**options), "--quant", quant, *flags)[1]
        for flags in ([], ["--verify"])
    )
    errors = [each["verification"]["outputs"]["logits"] for each in (default, verified)]
    assert errors[0] == pytest.approx(errors[1], rel=1e-3, abs=1e-5)
    assert default["verification"]["not_measured"] == []


def test_a_decoder_that_gives_only_its_last_logits_is_measured(hearth):
    source = exported("llama")
    head = nodes_of(source, "MatMul")[-1]
    source.graph.node.append(node("Slice", f"{head.input[0]} last end one", "kept"))
    head.input[0] = "kept"
    for name, number in {"last": -1, "end": 1 << 40, "one": 1}.items():
        source.graph.initializer.append(numpy_helper.from_array(ints(number), name))
    _, report = converted(hearth, source, "--quant", "f32")
    assert report["path"] == "fused"
    assert report["verification"]["outputs"]["logits"]["relative_error"] < 1e-5


def test_a_graph_that_cannot_run_on_made_up_inputs_converts_unmeasured(hearth):
    inputs = {"x": floats(2, 3), "shape": ints(3, 2)}
    source = model([node("Reshape", "x shape")], inputs)
    package, report = converted(hearth, source)
    assert "does not fit the shape" in report["verification"]["not_measured"][0]
    assert "not measured" in report["warnings"][0]
    assert hearth.run(package, inputs)["y"].shape == (3, 2)


@pytest.mark.unsanitized
@pytest.mark.parametrize("quant", ["q8", "q4"])
def test_the_real_model_needs_no_widening(quant, smollm_package):
    bits = {"q8": 8.5, "q4": 5}[quant]
    assert smollm_package(quant).stat().st_size < 134.6e6 * bits / 8 + 6e6


def test_hearth_run_gives_no_logits_that_are_not_numbers(hearth):
    source = decoder()
    for factor in (3e38, 1.5):  # Finite, until the graph triples it.
        scale(source, nodes_of(source, "Gather")[-1].input[0], factor, 100)
    package = hearth.convert(source, "--quant", "f32")
    errors = hearth.invoke(package, {"input_ids": np.array([[5, 100]])}, status=1).stderr
    assert "not numbers" in errors
