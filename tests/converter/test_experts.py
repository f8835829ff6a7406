"""Mixtures of experts: MoE and QMoE nodes, and optimum's unrolled loop."""

import numpy as np
import pytest
from decoders import decoder, onnxruntime_logits, pack
from exports import TOKENS, exported, insert_after, lift
from graphs import floats, model, node, onnxruntime_outputs
from onnx import numpy_helper

EXPERTS, HIDDEN, INNER = 6, 64, 96
# More rows than one pass takes.
INPUTS = {"x": floats(2, 70, HIDDEN), "router": floats(140, EXPERTS)}
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
CLAMPED = SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}


def layer(number, rows, columns):
    return {
        f"w{number}": floats(EXPERTS, rows, columns, seed=number) / columns**0.5,
        f"b{number}": floats(EXPERTS, rows, seed=number),
    }


def mixture(weights, inputs=None, op="MoE", **attributes):
    names = f"x router {inputs or ' '.join(weights)}"
    return model([node(f"com.microsoft.{op}", names, k=2, **attributes)], INPUTS, weights)


def quantized(bits, block=0, zeros=False, **attributes):
    random, weights = np.random.default_rng(5), {}
    for number, rows, columns in ((1, 2 * INNER, HIDDEN), (2, HIDDEN, INNER)):
        groups = (EXPERTS, rows, columns // block) if block else (EXPERTS, rows)
        weights[f"w{number}"] = pack(random.integers(0, 1 << bits, (EXPERTS, rows, columns)), bits)
        weights[f"s{number}"] = random.uniform(0.2, 0.5, groups).astype(np.float32) / (1 << bits)
        weights[f"b{number}"] = floats(EXPERTS, rows)
        if zeros:
            weights[f"z{number}"] = pack(random.integers(0, 1 << bits, groups), bits)
    inputs = "w1 s1 b1 w2 s2 b2 - - - " + ("z1 z2" if zeros else "- -")
    if attributes.pop("weighted", False):
        weights["shares"] = np.abs(floats(140, EXPERTS, seed=1))
        inputs += " - shares"
    attributes |= {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    return mixture(weights, inputs, "QMoE", **CLAMPED | attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"activation_type": "silu", "normalize_routing_weights": 1},
        {"activation_type": "gelu"},
        SWIGLU,
        CLAMPED,
    ],
    ids=str,
)
def test_moe_matches_onnxruntime(attributes, hearth):
    rows = INNER * (2 if "swiglu_fusion" in attributes else 1)
    weights = layer(1, rows, HIDDEN) | layer(2, HIDDEN, INNER)
    hearth.assert_matches_onnxruntime(mixture(weights, **attributes), INPUTS, flags=["--verify"])


@pytest.mark.parametrize(
    "options",
    [
        {"bits": 4},
        {"bits": 8},
        {"bits": 4, "zeros": True},
        {"bits": 4, "block": 32},
        {"bits": 4, "block": 32, "zeros": True},
        {"bits": 4, "weighted": True},
    ],
    ids=str,
)
def test_qmoe_matches_onnxruntime_and_keeps_its_integers(options, hearth):
    source = quantized(**options)
    wide = hearth.assert_matches_onnxruntime(source, INPUTS, flags=["--quant", "f32"])
    report = hearth.report(source, "-o", hearth.fresh() / "kept.hearth", "--verify")
    assert report["package_bytes"] < wide.stat().st_size * (options["bits"] + 5) / 32
    # Two products in a row round their inputs to 8 bits: see test_logits.py.
    assert report["verification"]["outputs"]["y"]["relative_error"] < 2.4 / 127 / 12**0.5 * 3**0.5


def test_qmoe_is_moe_on_the_weights_that_it_stands_for(hearth):
    """ONNX Runtime's own rounds its input for these blocks, and always normalizes."""
    source = quantized(8, block=16, zeros=True, normalize_routing_weights=0)
    given = {each.name: numpy_helper.to_array(each) for each in source.graph.initializer}
    weights = {}
    for number in "12":
        scales, zeros = (np.repeat(given[kind + number], 16, -1) for kind in "sz")
        weights["w" + number] = (given["w" + number].astype(np.float32) - zeros) * scales
        weights["b" + number] = given["b" + number]
    wide = mixture(weights, **CLAMPED | {"normalize_routing_weights": 0})
    actual = hearth.run(hearth.convert(source, "--quant", "f32"), INPUTS)["y"]
    np.testing.assert_allclose(actual, onnxruntime_outputs(wide, INPUTS)["y"], 1e-4, 1e-4)


def test_separate_and_concatenated_gates_equal_interleaved_ones(hearth):
    """On the CPU, ONNX Runtime runs only interleaved ones."""
    both, down = layer(1, 2 * INNER, HIDDEN), layer(2, HIDDEN, INNER)
    package = hearth.assert_matches_onnxruntime(mixture(both | down, **SWIGLU), INPUTS)
    gate = {name: x[:, 0::2] for name, x in both.items()}
    up = {name.replace("1", "3"): x[:, 1::2] for name, x in both.items()}
    joined = {name: np.concatenate([x[:, 0::2], x[:, 1::2]], 1) for name, x in both.items()}
    for source in (
        mixture(gate | down | up, activation_type="silu", normalize_routing_weights=1),
        mixture(joined | down, **SWIGLU | {"swiglu_fusion": 2}),
    ):
        np.testing.assert_array_equal(
            hearth.run(hearth.convert(source), INPUTS)["y"], hearth.run(package, INPUTS)["y"]
        )


@pytest.mark.parametrize(
    ("attributes", "provider", "cause"),
    [
        ({"use_sparse_mixer": 1}, "cpu", "use_sparse_mixer"),
        ({"quant_type": "fp4"}, "cpu", "fp4"),
        ({}, "cuda", "packed for CUDA"),
    ],
)
def test_what_a_qmoe_cannot_do_is_named_once(attributes, provider, cause, hearth):
    path = hearth.save(quantized(4, **attributes))
    session = f'{{"session_options": {{"provider_options": [{{"{provider}": {{}}}}]}}}}'
    path.with_name("genai_config.json").write_text(f'{{"model": {{"decoder": {session}}}}}')
    (problem,) = hearth.report(path, status=1)["problems"]
    assert (problem["node"], problem["op_type"]) == ("make y", "QMoE")
    assert cause in problem["reason"]


def test_a_decoder_with_moe_nodes_lifts(hearth, logits_of):
    source = decoder(experts=5, sinks="learned")
    package, report = lift(hearth, source)
    assert (report["path"], report["problems"]) == ("fused", [])
    expected = onnxruntime_logits(source, TOKENS)
    np.testing.assert_allclose(logits_of(package, TOKENS), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("quant", ["q8", "f32"])
def test_bits_depend_on_neither_chunks_threads_nor_batch_mates(quant, hearth, logits_of):
    package = hearth.convert(decoder(experts=5), "--quant", quant)
    runs = {
        logits_of(package, TOKENS, "--step-rows", rows, "--threads", threads, *mates).tobytes()
        for rows, threads, mates in [(64, 1, []), (1, 2, []), (7, 3, ["--streams", 3])]
    }
    assert len(runs) == 1


def test_an_unrolled_loop_becomes_one_operator(hearth):
    assert (
        "2 Experts"
        in hearth.command("hearth-convert", hearth.save(exported("qwen3_moe")), "--check").stdout
    )


def test_a_loop_that_is_no_weighted_sum_runs_as_it_is_written(hearth, logits_of):
    source = insert_after(
        exported("qwen3_moe"), "ScatterElements", [node("Neg", "before", "after")]
    )
    package, report = lift(hearth, source)
    assert (report["path"], report["generates"]) == ("generic", True)
    actual = logits_of(package, TOKENS[:20], "--step-rows", 1)
    np.testing.assert_allclose(actual, onnxruntime_logits(source, TOKENS[:20]), 1e-4, 1e-4)
