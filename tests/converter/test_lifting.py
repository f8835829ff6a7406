"""Decoders from optimum and the dynamo exporter (make_exports.py), against ONNX Runtime."""

import numpy as np
import pytest
from decoders import decoder, onnxruntime_logits
from exports import FOLDER, TOKENS, exported, insert_after, lift
from graphs import ints, node, subgraph
from onnx import TensorProto, helper, numpy_helper

NAMES = sorted({path.name.removesuffix(".onnx.xz") for path in FOLDER.iterdir()})


@pytest.mark.parametrize("name", NAMES)
def test_an_export_lifts_and_matches_onnxruntime(name, hearth, logits_of):
    source = exported(name)
    package, report = lift(hearth, source)
    assert (report["path"], report["problems"]) == ("fused", [])
    expected = onnxruntime_logits(source, TOKENS)
    for step_rows in (1, 37):
        actual = logits_of(package, TOKENS, "--step-rows", step_rows)
        np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-4)


def test_a_float16_export_lifts(hearth, logits_of):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    expected = onnxruntime_logits(exported("llama"), TOKENS)
    package, report = lift(hearth, convert_float_to_float16(exported("llama"), keep_io_types=True))
    assert report["path"] == "fused"
    # Its weights are exact in float16. Its frequencies are off by 2^-11, and positions reach 90.
    error = np.linalg.norm(logits_of(package, TOKENS) - expected) / np.linalg.norm(expected)
    assert error < 90 * 2**-11


@pytest.mark.parametrize("name", ["llama", "phi3"])
def test_a_rotary_embedding_in_halves_becomes_one_operator(name, hearth):
    summary = hearth.command("hearth-convert", hearth.save(exported(name)), "--check").stdout
    assert "4 Rotary" in summary
    assert "Pick" not in summary


def test_a_merged_decoder_lifts_its_cached_branch(hearth, logits_of):
    source = exported("gpt2")
    expected = onnxruntime_logits(source, TOKENS)
    graph = source.graph
    names = " ".join(port.name for port in graph.output)
    branches = {
        "then_branch": subgraph(list(graph.node), names),
        "else_branch": subgraph(list(exported("gpt2").graph.node), names),
    }
    merged = node("If", "use_cache_branch", names, **branches)
    del graph.node[:]
    graph.node.append(merged)
    graph.input.append(helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1]))
    package, report = lift(hearth, source)
    assert report["path"] == "fused"
    np.testing.assert_allclose(logits_of(package, TOKENS), expected, atol=1e-4, rtol=1e-4)


def test_the_context_ends_with_the_table_of_positions(hearth):
    _, report = lift(hearth, exported("gpt2"), context=1000)
    assert "the context is 128 tokens, not the 1000" in report["warnings"][0]


def test_positions_may_change_once_with_the_total_length(hearth, logits_of):
    switch = [
        node("Shape", "attention_mask", "total", start=1),
        node("Greater", "total limit", "long"),
        node("Neg", "before", "other"),
        node("Where", "long other before", "after"),
    ]
    source = insert_after(exported("llama"), "Cos", switch, limit=ints(77))
    package, report = lift(hearth, source)
    assert report["context_length"] == 128
    for tokens in (TOKENS[:77], TOKENS[:78]):
        expected = onnxruntime_logits(source, tokens)
        np.testing.assert_allclose(logits_of(package, tokens), expected, atol=1e-4, rtol=1e-4)


def test_the_context_ends_where_positions_depend_on_the_total_length(hearth):
    stretch = [
        node("Shape", "attention_mask", "total", start=1),
        node("Max", "total limit", "longest"),
        node("Cast", "longest", "divisor", to=TensorProto.FLOAT),
        node("Div", "before divisor", "after"),
    ]
    _, report = lift(hearth, insert_after(exported("llama"), "Cos", stretch, limit=ints(77)))
    assert "the context is 77 tokens" in report["warnings"][0]


def test_the_context_ends_where_a_move_starts_to_differ(hearth):
    switch = [
        node("Shape", "attention_mask", "total", start=1),
        node("Greater", "total limit", "long"),
        node("Where", "long backwards forwards", "order"),
        node("Gather", "before order", "after", axis=2),
    ]
    weights = {"limit": ints(50), "forwards": np.arange(40), "backwards": np.arange(40)[::-1]}
    _, report = lift(hearth, insert_after(exported("llama"), "Sigmoid", switch, **weights))
    assert "the context is 50 tokens" in report["warnings"][0]


def test_the_context_ends_where_positions_stop_counting(hearth):
    source = decoder(rotary="contrib")
    for each in source.graph.node:
        each.input[:] = ["capped" if name == "position_ids" else name for name in each.input]
    source.graph.node.append(node("Min", "position_ids limit", "capped"))
    source.graph.initializer.append(numpy_helper.from_array(np.int64(39), "limit"))
    assert "the context is 40 tokens" in lift(hearth, source)[1]["warnings"][0]


@pytest.mark.parametrize(("name", "path"), [("logits", "fused"), ("hidden", "generic")])
def test_only_logits_generate(name, path, hearth):
    source = exported("llama")
    source.graph.node.append(node("Slice", "logits zero three two", "classes"))
    for label, number in {"zero": 0, "three": 3, "two": 2}.items():
        source.graph.initializer.append(numpy_helper.from_array(ints(number), label))
    source.graph.output.insert(0, helper.make_empty_tensor_value_info("classes"))
    if name != "logits":
        del source.graph.output[1]
    assert lift(hearth, source)[1]["path"] == path


@pytest.mark.parametrize(
    ("op", "nodes", "weights", "reason"),
    [
        (
            "Sigmoid",
            [node("CumSum", "before one", "after")],
            {"one": np.int64(1)},
            "lacks the operator",
        ),
        ("Softmax", [node("Sqrt", "before", "after")], {}, "attention's weights"),
        (
            "Sigmoid",
            [node("Slice", "before minus least one minus", "after")],
            {"minus": ints(-1), "least": ints(-999), "one": ints(1)},
            "mixes the values of several tokens",
        ),
        ("LessOrEqual", [node("Or", "before yes", "after")], {"yes": True}, "it is not causal"),
    ],
    ids=["along tokens", "weights", "reversed tokens", "not causal"],
)
def test_what_would_be_wrong_on_rows_stays_generic(op, nodes, weights, reason, hearth):
    _, report = lift(hearth, insert_after(exported("llama"), op, nodes, **weights))
    assert report["path"] == "generic"
    assert reason in report["problems"][0]["reason"]


def with_odd_mask(nodes, **weights):
    """`nodes` give "odd": the places that are hidden although they are causal."""
    source = exported("llama")
    keys, queries = next(each for each in source.graph.node if each.op_type == "LessOrEqual").input
    nodes = [
        node("Identity", keys, "key"),
        node("Identity", queries, "query"),
        node("Shape", "attention_mask", "total", start=1),
        *nodes,
        node("Not", "odd", "usual"),
        node("And", "before usual", "after"),
    ]
    return insert_after(source, "LessOrEqual", nodes, **{n: ints(w) for n, w in weights.items()})


def hides_key(where, **weights):
    """One key is hidden where the node gives "there"."""
    nodes = [*where, node("Equal", "key hidden", "it"), node("And", "there it", "odd")]
    return with_odd_mask(nodes, hidden=7, **weights)


def is_at(name):
    return [node("Equal", f"{name} place", "there")]


@pytest.mark.parametrize(
    ("where", "weights"),
    [
        (is_at("query"), {"place": 40}),
        (is_at("query"), {"place": 2500}),
        (is_at("total"), {"place": 50}),
        (is_at("total"), {"place": 2500}),
        ([node("Sub", "query shift", "z"), *is_at("z")], {"shift": 1200, "place": 1300}),
        ([node("Div", "query part", "z"), *is_at("z")], {"part": 50, "place": 50}),
    ],
    ids=["early", "late", "early length", "late length", "sum", "quotient"],
)
def test_a_mask_that_differs_anywhere_is_not_lifted(where, weights, hearth):
    path = hearth.save(hides_key(where, **weights))
    path.with_name("config.json").write_text('{"max_position_embeddings": 3000}')
    report = hearth.report(path)
    assert report["path"] == "generic"
    assert "not a window" in report["problems"][0]["reason"]


@pytest.mark.parametrize("name", ["llama", "gemma2", "mistral"])
def test_an_exporters_mask_leaves_a_long_context_whole(name, hearth):
    path = hearth.save(exported(name))
    path.with_name("config.json").write_text('{"max_position_embeddings": 131072}')
    report = hearth.report(path)
    assert (report["path"], report["context_length"]) == ("fused", 131072)


def test_the_context_ends_where_attention_is_given_another_length(hearth):
    source = decoder()
    source.graph.node.append(node("Min", "before limit", "capped"))
    next(each for each in source.graph.node if each.op_type == "Sub").output[0] = "before"
    next(each for each in source.graph.node if each.op_type == "Cast").input[0] = "capped"
    source.graph.initializer.append(numpy_helper.from_array(np.int64(39), "limit"))
    assert hearth.report(source)["context_length"] == 40


@pytest.mark.parametrize("path", ["fused", "generic"])
def test_a_decoder_with_a_sliding_window_cache_generates(path, hearth, logits_of):
    source = decoder(window=5)
    if path == "generic":
        insert_after(source, "Sigmoid", [node("Softsign", "before", "after")])
    expected = onnxruntime_logits(source, TOKENS)
    first = next(each for each in source.graph.node if each.op_type == "GroupQueryAttention")
    first.attribute.append(helper.make_attribute("sliding_window_cache", 1))
    package, report = lift(hearth, source)
    assert report["path"] == path
    assert report["kv_bytes_per_token"] == 2 * 2 * 2 * 16 * 4
    actual = logits_of(package, TOKENS, "--step-rows", 1)
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-4)


def test_a_scale_of_zero_is_lifted_as_zero(hearth, logits_of):
    source, blind = (exported("qwen3-dynamo-23") for _ in range(2))
    for each, scale in zip((source, blind), (0.0, 1e-20), strict=True):
        for attention in (n for n in each.graph.node if n.op_type == "Attention"):
            next(a for a in attention.attribute if a.name == "scale").f = scale
    package, report = lift(hearth, source)
    assert report["path"] == "fused"
    expected = onnxruntime_logits(blind, TOKENS)
    np.testing.assert_allclose(logits_of(package, TOKENS), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", [TensorProto.UNDEFINED, TensorProto.FLOAT8E4M3FN])
def test_a_weight_of_an_unknown_type_is_the_only_cause_given(hearth, kind):
    source = decoder()
    [*_, norm] = (tensor for tensor in source.graph.initializer if tensor.dims == [64])
    norm.data_type = kind
    reasons = [problem["reason"] for problem in hearth.report(source, status=1)["problems"]]
    assert reasons
    assert all("[64] is not a tensor that Hearth takes" in reason for reason in reasons)
