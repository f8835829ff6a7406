"""Branches, functions, folding and fusion, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from decoders import decoder, onnxruntime_logits
from graphs import floats, ints, model, node, onnxruntime_outputs, subgraph
from onnx import AttributeProto, TensorProto, helper

X = {"x": floats(2, 3, 40)}


def branch(condition, outputs, yes, no):
    def graph(nodes):
        return subgraph(nodes, nodes[-1].output[0])

    return node("If", condition, outputs, then_branch=graph(yes), else_branch=graph(no))


def test_only_the_branch_that_is_taken_runs(hearth):
    inner = branch("b", "inner", [node("MatMul", "x w", "p")], [node("Gather", "x index", "q")])
    nodes = [branch("a", "r", [inner], [node("Neg", "x", "n")]), node("Relu", "r")]
    feeds = [
        X | {"a": np.array(a), "b": np.array(b), "index": ints(1 if a and not b else 99)}
        for a in (True, False)
        for b in (True, False)
    ]
    hearth.assert_matches_onnxruntime(model(nodes, feeds[0], {"w": floats(40, 5)}), *feeds)


def test_a_branch_on_a_shape_folds_only_if_the_shape_is_fixed(hearth):
    nodes = [
        node("Shape", "x", "size", end=1),
        node("Equal", "size one", "single"),
        branch("single", "y", [node("Squeeze", "x zero", "s")], [node("Identity", "x", "i")]),
    ]
    source = model(nodes, X, {"one": ints(1), "zero": ints(0)}, open_axes=[0])
    hearth.assert_matches_onnxruntime(source, X, {"x": floats(1, 3, 40)})
    report = hearth.report(source, "--input-shape", "x=2,3,40")
    assert [part["nodes"] for part in report["parts"]] == [["make i"]]


def referring(call, name, kind):
    call.attribute.append(AttributeProto(name=name, ref_attr_name="slope", type=kind))
    return call


def test_functions_nest_and_take_attributes_and_defaults(hearth):
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("local", 1)]
    leak = helper.make_function(
        "local",
        "Leak",
        ["a"],
        ["b"],
        [
            referring(node("LeakyRelu", "a", "t"), "alpha", AttributeProto.FLOAT),
            node("Add", "t a", "b"),
        ],
        opsets,
        attribute_protos=[helper.make_attribute("slope", 0.25)],
    )
    body = [
        node("local.Leak", "a", "t"),
        referring(node("local.Leak", "t", "b"), "slope", AttributeProto.FLOAT),
    ]
    twice = helper.make_function("local", "Twice", ["a"], ["b"], body, opsets, ["slope"])
    nodes = [node("local.Twice", "x", "t", slope=3.0), node("local.Leak", "t")]
    hearth.assert_matches_onnxruntime(model(nodes, X, functions=[leak, twice]), X)


@pytest.mark.parametrize(
    "callee", [lambda level: 0, lambda level: level + 1], ids=["endless", "doubling"]
)
def test_functions_past_the_limits_are_refused(callee, hearth):
    def function(level):
        body = [node(f"local.F{callee(level)}", *names) for names in (("a", "t"), ("t", "b"))]
        return helper.make_function("local", f"F{level}", ["a"], ["b"], body, [])

    source = model([node("local.F0", "x")], X, functions=[function(level) for level in range(40)])
    assert "passes a limit" in hearth.report(source, status=1)["problems"][0]["reason"]


def test_constants_fold_unless_they_would_grow_large(hearth):
    nodes = [
        node("Sin", "w", "s"),
        node("Transpose", "s", "t", perm=[1, 0]),
        node("MatMul", "x t", "p"),
        node("Expand", "one size", "large"),
        node("ReduceMean", "large", "mean", keepdims=0),
        node("Add", "p mean"),
    ]
    weights = {"w": floats(500, 40), "one": np.float32(1), "size": ints(3000, 3000)}
    source = model(nodes, X, weights)
    hearth.assert_matches_onnxruntime(source, X)
    report = hearth.report(source)
    assert [name for part in report["parts"] for name in part["nodes"]][:2] == [
        "make p",
        "make large",
    ]
    assert report["package_bytes"] < 100_000


def encoder_block(axis=-1):
    nodes = [
        node("MatMul", "x w", "product"),
        node("Add", "bias product", "h"),
        node("Div", "h root", "scaled"),
        node("Erf", "scaled", "erf"),
        node("Add", "erf one", "gate"),
        node("Mul", "h gate", "twice"),
        node("Mul", "twice half", "gelu"),
        node("ReduceMean", "gelu", "mean", axes=[axis]),
        node("Sub", "gelu mean", "deviation"),
        node("Pow", "deviation two", "square"),
        node("ReduceMean", "square", "variance", axes=[axis]),
        node("Add", "variance half", "padded"),
        node("Sqrt", "padded", "spread"),
        node("Div", "deviation spread", "unit"),
        node("Mul", "unit bias", "weighted"),
        node("Add", "weighted bias", "norm"),
        node("Sigmoid", "norm", "sigmoid"),
        node("Mul", "norm sigmoid"),
    ]
    numbers = {"root": 2**0.5, "one": 1, "half": 0.5, "two": 2}
    weights = {"w": floats(40, 24), "bias": floats(24)} | {
        k: np.float32(v) for k, v in numbers.items()
    }
    return model(nodes, X, weights, opset=13, open_axes=[0, 1])


@pytest.mark.parametrize(("axis", "parts"), [(-1, 1), (2, 1), (1, 3)])
def test_patterns_fuse_only_where_they_mean_the_same(axis, parts, hearth):
    source = encoder_block(axis)
    hearth.assert_matches_onnxruntime(source, X, {"x": floats(1, 130, 40)})
    assert len(hearth.report(source)["parts"]) == parts


def test_a_dump_has_the_nodes_that_were_fused_away(hearth):
    source = encoder_block()
    dumped = hearth.run(hearth.convert(source), X, into="--dump")
    source.graph.output.extend(
        helper.make_empty_tensor_value_info(each.output[0]) for each in source.graph.node[:-1]
    )
    expected = onnxruntime_outputs(source, X)
    assert dumped.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(dumped[name], value, 1e-4, 1e-4)


@pytest.mark.parametrize(("dtype", "step"), [(np.float16, 2**-11), (ml_dtypes.bfloat16, 2**-24)])
def test_half_floats_are_computed_in_float32(dtype, step, hearth):
    x, w = (floats(4, 40) * 200).astype(dtype), (floats(40, 5) * 200).astype(dtype)
    nodes = [node("MatMul", "x w", "p"), node("Div", "p big")]
    source = model(nodes, {"x": x}, {"w": w, "big": np.array(1024, dtype)})
    y = hearth.run(hearth.convert(source), {"x": x})["y"]
    np.testing.assert_allclose(y, x.astype(float) @ w.astype(float) / 1024, rtol=step, atol=1e-3)


@pytest.mark.parametrize(("quant", "bits"), [("f32", 24), ("q8", 8), ("q4", 8)])
def test_a_tied_table_is_stored_once(quant, bits, hearth):
    nodes = [
        node("Gather", "table ids", "h"),
        node("Transpose", "table", "head"),
        node("MatMul", "h head"),
    ]
    inputs = {"ids": ints(3, 999, -1)}
    source = model(nodes, inputs, {"table": floats(1000, 64)})
    package = hearth.convert(source, "--quant", quant)
    assert package.stat().st_size < 64_000 * (4.2 if quant == "f32" else 1.3)
    error = hearth.run(package, inputs)["y"] - onnxruntime_outputs(source, inputs)["y"]
    # 64 products of two normal values, each off by at most half a step of a range of ±4.
    assert np.abs(error).max() < 64 * 8 * 2**-bits


def test_a_decoder_that_cannot_be_lifted_runs_on_the_generic_path(hearth):
    source = decoder()
    first, second = (each for each in source.graph.node if each.op_type == "Sigmoid")
    first.op_type, second.op_type = "Softsign", "Mish"
    package = hearth.folder / "model.hearth"
    report = hearth.report(source, "-o", package, "--quant", "f32")
    assert (report["ok"], report["path"], report["supported_percent"]) == (True, "generic", 100)
    assert [(p["node"], p["stage"]) for p in report["problems"]] == [
        (first.name, "lift"),
        (second.name, "lift"),
    ]
    tokens = [5, 9, 1, 77]
    inputs = {
        "input_ids": ints(tokens),
        "attention_mask": ints([1] * 4),
        "position_ids": ints(range(4)),
    }
    for port in source.graph.input:
        if port.type.tensor_type.elem_type == TensorProto.FLOAT:
            heads, _, size = (axis.dim_value for axis in port.type.tensor_type.shape.dim[1:])
            inputs[port.name] = floats(1, heads, 0, size)
    inputs = {port.name: inputs[port.name] for port in source.graph.input}
    logits = hearth.run(package, inputs)["logits"][0]
    np.testing.assert_allclose(logits, onnxruntime_logits(source, tokens), 1e-4, 1e-4)


def test_a_rank_that_depends_on_the_input_is_not_trusted(hearth):
    nodes = [
        node("Squeeze", "x", "h"),
        node("Mul", "h h", "square"),
        node("ReduceMean", "square", "mean", axes=[1]),
        node("Add", "mean half", "padded"),
        node("Sqrt", "padded", "root"),
        node("Div", "h root"),
    ]
    feeds = [{"x": floats(batch, 8, 8)} for batch in (1, 2)]
    hearth.assert_matches_onnxruntime(
        model(nodes, feeds[0], {"half": np.float32(0.5)}, opset=13, open_axes=[0]), *feeds
    )


def test_a_cast_rounds_a_weight_of_any_size(hearth):
    nodes = [
        node("Cast", "w", "h", to=TensorProto.FLOAT16),
        node("Cast", "h", "f", to=TensorProto.FLOAT),
        node("Add", "x f"),
    ]
    w, inputs = floats(70_000) * 1000, {"x": np.zeros(1, np.float32)}
    assert (
        hearth.run(hearth.convert(model(nodes, inputs, {"w": w})), inputs)["y"]
        == w.astype(np.float16)
    ).all()
