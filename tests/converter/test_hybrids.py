"""Hybrid decoders from the exporters of 2026 (make_hybrids.py), against ONNX Runtime."""

import numpy as np
import pytest
from decoders import stepwise_logits
from exports import HYBRIDS, TOKENS, exported, lift
from graphs import floats, ints, model, node, onnxruntime_outputs
from onnx.reference import ReferenceEvaluator

NAMES = sorted(path.name.removesuffix(".onnx.xz") for path in HYBRIDS.iterdir())
# Their recurrences are spelled out: in chunks by a tracer, or for a single token.
UNROLLED = {"falconh1-hf", "jamba-mobius", "qwen35-hf"}
WITHOUT_STATE = {"deepseek3-hf", "deepseek3-mobius", "gemma4-hf", "qwen3-genaifp16"}


@pytest.mark.parametrize("name", NAMES)
def test_an_export_matches_onnxruntime(name, hearth, logits_of):
    source = exported(name, HYBRIDS)
    package, report = lift(hearth, source)
    assert report["path"] == ("generic" if name in UNROLLED else "fused"), report["problems"]
    assert (report["generates"], report["context_length"]) == (True, 128)
    assert (report["state_bytes"] == 0) == (name in WITHOUT_STATE)
    actual = logits_of(package, TOKENS, "--step-rows", 1 if name in UNROLLED else 37)
    np.testing.assert_allclose(actual, stepwise_logits(source, TOKENS), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "name",
    ["deepseek3-hf", "deepseek3-mobius", "granite4h-mobius", "lfm2moe-genai", "qwen3next-mobius"],
)
def test_only_the_chosen_experts_are_computed(name, hearth):
    summary = hearth.command(
        "hearth-convert", hearth.save(exported(name, HYBRIDS)), "--check"
    ).stdout
    assert " Experts" in summary


@pytest.mark.parametrize("kernels", ["", "portable"])
@pytest.mark.parametrize("name", ["granite4h-mobius", "lfm2moe-genai", "qwen3next-mobius"])
def test_bits_depend_on_neither_chunks_threads_nor_batch_mates(name, kernels, hearth, logits_of):
    package = hearth.convert(exported(name, HYBRIDS), "--quant", "q4")
    runs = {
        logits_of(package, TOKENS, "--kernel-set", kernels, *flags).tobytes()
        for flags in [
            ["--step-rows", 90, "--threads", 1],
            ["--step-rows", 1, "--threads", 2],
            ["--step-rows", 2, "--streams", 4],
            ["--step-rows", 7, "--streams", 3, "--threads", 3],
        ]
    }
    assert len(runs) == 1


def one_recurrence(prefix, rule, heads, by_key):
    """A model with no attention: a convolution, and linear attention with keys of 8."""
    query_heads, value_heads = heads
    widths = {"q": 8 * query_heads, "k": 8 * min(heads), "v": 40 * value_heads}
    widths |= {"a": value_heads * (8 if by_key else 1), "b": value_heads}
    weights = {f"w{name}": floats(16, width, seed=ord(name)) / 8 for name, width in widths.items()}
    weights |= {"table": floats(96, 16), "taps": floats(16, 1, 3) / 2, "bias": floats(16)}
    weights |= {"head": floats(40 * max(heads), 96) / 8}
    gates = ("decay" if "gated" in rule else "-") + (" beta" if "delta" in rule else "")
    nodes = [
        node("Gather", "table input_ids", "x"),
        node("Transpose", "x", "channels", perm=[0, 2, 1]),
        node(
            f"{prefix}CausalConvWithState",
            "channels taps bias past_conv",
            "mixed conv",
            activation="silu",
        ),
        node("Transpose", "mixed", "h", perm=[0, 2, 1]),
        *(node("MatMul", f"h w{name}", name) for name in widths),
        node("Softplus", "a", "rate"),
        node("Neg", "rate", "decay"),
        node("Sigmoid", "b", "beta"),
        node(
            f"{prefix}LinearAttention",
            f"q k v past_state {gates}".removesuffix(" -"),
            "read state",
            q_num_heads=query_heads,
            kv_num_heads=value_heads,
            update_rule=rule,
        ),
        node("MatMul", "read head", "logits"),
    ]
    states = {"past_conv": (1, 16, 2), "past_state": (1, value_heads, 8, 40)}
    states = {name: np.zeros(shape, np.float32) for name, shape in states.items()}
    source = model(
        nodes,
        {"input_ids": ints(1, 2)[None]} | states,
        weights,
        "logits conv state",
        20 if prefix else 27,
    )
    source.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "length"
    return source, states


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(
    ("prefix", "heads", "by_key"),
    [("com.microsoft.", (2, 4), False), ("com.microsoft.", (2, 2), True), ("", (4, 2), True)],
)
def test_each_update_rule_is_lifted(rule, prefix, heads, by_key, hearth, logits_of):
    source, states = one_recurrence(prefix, rule, heads, by_key)
    package, report = lift(hearth, source)
    assert (report["path"], report["kv_bytes_per_token"]) == ("fused", 0)
    feed = states | {"input_ids": np.array([TOKENS])}
    if prefix:
        expected = onnxruntime_outputs(source, feed)["logits"]
    else:
        expected = ReferenceEvaluator(source).run(["logits"], feed)[0]
    actual = logits_of(package, TOKENS, "--step-rows", 7)
    np.testing.assert_allclose(actual, expected[0], atol=1e-4, rtol=1e-4)


def test_a_spelled_out_state_that_the_graph_changes_is_not_lifted(hearth):
    source = exported("lfm2moe-hf", HYBRIDS)
    name = next(port.name for port in source.graph.output if "conv_states" in port.name)
    next(each for each in source.graph.node if name in each.output).output[0] = "own"
    source.graph.node.append(node("Tanh", "own", name))
    assert "its next state" in lift(hearth, source)[1]["problems"][0]["reason"]


def test_a_state_that_the_graph_changes_on_its_way_is_not_lifted(hearth):
    source, _ = one_recurrence("com.microsoft.", "gated", (2, 2), False)
    next(each for each in source.graph.node if each.op_type == "LinearAttention").output[1] = "own"
    source.graph.node.append(node("Tanh", "own", "state"))
    assert lift(hearth, source)[1]["path"] == "generic"
