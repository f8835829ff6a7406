"""Loop, Scan and sequences, against ONNX Runtime."""

import numpy as np
import pytest
from graphs import floats, ints, model, node, subgraph
from onnx import TensorProto, helper

YES, NO = np.array(True), np.array(False)
KINDS = {"i": TensorProto.INT64, "go": TensorProto.BOOL, "more": TensorProto.BOOL}


def body(nodes, inputs, outputs, weights=None, shapes=None):
    """A name that starts with "list" is a sequence. Digits at a name's end tell scopes apart."""

    def port(name):
        if name.startswith("list"):
            return helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None)
        kind = KINDS.get(name.rstrip("0123456789"), TensorProto.FLOAT)
        shape = (shapes or {}).get(name, None if kind == TensorProto.FLOAT else [])
        return helper.make_tensor_value_info(name, kind, shape)

    graph = subgraph(nodes, "", [port(name) for name in inputs.split()], weights)
    graph.output.extend(port(name) for name in outputs.split())
    return graph


def recurrence():
    """Reads the rows of x, which is outside it, until its trip count or its condition ends it."""
    nodes = [
        node("Gather", "x i", "row"),
        node("MatMul", "h w", "product"),
        node("Add", "product row", "sum"),
        node("Tanh", "sum", "next"),
        node("Identity", "next", "each"),
        node("Less", "i last", "more"),
    ]
    step = body(nodes, "i go h", "more next each", {"w": floats(8, 8) / 3}, {"each": [2, 8]})
    inputs = {"x": floats(6, 2, 8), "first": floats(2, 8), "n": np.array(6), "start": YES}
    inputs["last"] = np.array(9)
    nodes = [node("Loop", "n start first", "y all", body=step), node("Neg", "x", "after")]
    return model(nodes, inputs, outputs="y all after"), inputs


def test_a_loop_ends_by_its_count_or_its_condition(hearth):
    source, inputs = recurrence()
    changes = [{}, {"n": np.array(1)}, {"n": np.array(0)}, {"start": NO}, {"last": np.array(2)}]
    hearth.assert_matches_onnxruntime(source, *(inputs | change for change in changes))


def test_a_dump_numbers_the_iterations(hearth):
    source, inputs = recurrence()
    dump = hearth.run(hearth.convert(source), inputs, into="--dump")
    np.testing.assert_array_equal(dump["next.6"], dump["y"])
    np.testing.assert_array_equal(dump["row"], inputs["x"][0])


def test_a_loop_that_never_runs_does_not_fail_in_its_body(hearth):
    nodes = [
        node("Gather", "x zero", "row"),
        node("Add", "h row", "next"),
        node("Identity", "go", "more"),
    ]
    step = body(nodes, "i go h", "more next", {"zero": np.array(0)})
    inputs = {"x": floats(3, 4), "n": np.array(2)}
    source = model(
        [node("Loop", "n yes first", body=step)],
        inputs,
        {"first": floats(4), "yes": YES},
        open_axes=[0],
    )
    hearth.assert_matches_onnxruntime(source, inputs, {"x": floats(0, 4), "n": np.array(0)})


def test_nested_loops_and_branches_with_a_growing_state(hearth):
    then = subgraph([node("Concat", "g outer", "longer", axis=0)], "longer")
    otherwise = subgraph([node("Mul", "g scale", "scaled")], "scaled")
    inner = [
        node("Mod", "i2 two", "rest"),
        node("Cast", "rest", "odd", to=TensorProto.BOOL),
        node("If", "odd", "g_next", then_branch=then, else_branch=otherwise),
        node("Identity", "go2", "more2"),
    ]
    inner = body(inner, "i2 go2 g", "more2 g_next", {"two": np.array(2)})
    outer = [
        node("ReduceSum", "h", "outer"),
        node("Loop", "i go h", "next", body=inner),
        node("Identity", "go", "more"),
    ]
    inputs = {"x": floats(3), "n": np.array(5)}
    nodes = [
        node("ReduceMax", "x", "scale"),
        node("Loop", "n yes x", "h1", body=body(outer, "i go h", "more next")),
        node("Neg", "h1"),
    ]
    source = model(nodes, inputs, {"yes": YES})
    hearth.assert_matches_onnxruntime(source, inputs)
    assert hearth.report(source)["warnings"] == []


def test_a_loop_on_constants_alone_runs_every_iteration(hearth):
    step = body([node("Add", "h h", "next"), node("Identity", "go", "more")], "i go h", "more next")
    nodes = [node("Loop", "n - first", "h1", body=step), node("Add", "h1 x")]
    inputs = {"x": floats(3)}
    source = model(nodes, inputs, {"n": np.array(4), "first": floats(3, seed=1)})
    hearth.assert_matches_onnxruntime(source, inputs)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scan_input_axes": [1, -3], "scan_input_directions": [1, 0]},
        {"scan_output_axes": [-1, 1], "scan_output_directions": [0, 1]},
    ],
)
def test_a_scan_follows_its_axes_and_directions(settings, hearth):
    nodes = [
        node("Mul", "h a", "kept"),
        node("Add", "kept b", "next"),
        node("Neg", "next", "first_out"),
        node("Sub", "a b", "second_out"),
    ]
    step = body(nodes, "h a b", "next first_out second_out")
    inputs = {"h0": floats(4, 3), "x": floats(4, 4, 3), "z": floats(4, 4, 3, seed=1)}
    scan = node("Scan", "h0 x z", "y u v", body=step, num_scan_inputs=2, **settings)
    hearth.assert_matches_onnxruntime(model([scan], inputs, outputs="y u v"), inputs)


def test_scanned_inputs_must_be_equally_long(hearth):
    step = body([node("Add", "a b", "sum")], "a b", "sum")
    inputs = {"x": floats(4, 3), "z": floats(4, 3)}
    source = model([node("Scan", "x z", body=step, num_scan_inputs=2)], inputs, open_axes=[0])
    refusal = hearth.invoke(hearth.convert(source), inputs | {"z": floats(5, 3)}, status=1)
    assert "4 and 5 steps" in refusal.stderr


def filled_list():
    """As TorchScript exports `for row in x.unbind(): out.append(f(row))`."""
    nodes = [
        node("SequenceAt", "list_rows i", "row"),
        node("Relu", "row", "item"),
        node("SequenceInsert", "list_in item", "list_out"),
        node("Identity", "go", "more"),
    ]
    nodes = [
        node("SplitToSequence", "x", "list_rows", axis=1, keepdims=0),
        node("SequenceLength", "list_rows", "n"),
        node("SequenceEmpty", "", "list_empty"),
        node("Loop", "n yes list_empty", "list", body=body(nodes, "i go list_in", "more list_out")),
        node("ConcatFromSequence", "list", "y", axis=-1, new_axis=1),
        node("ConcatFromSequence", "list", "z", axis=1),
    ]
    inputs = {"x": floats(2, 5, 3)}
    return model(nodes, inputs, {"yes": YES}, "y z", open_axes=[1]), inputs


def test_a_list_that_a_loop_fills(hearth):
    source, inputs = filled_list()
    hearth.assert_matches_onnxruntime(source, inputs, {"x": floats(2, 700, 3)})


def test_sequences_that_share_a_beginning_stay_apart(hearth):
    nodes = [
        node("SplitToSequence", "x sizes", "parts"),
        node("SplitToSequence", "x two", "pairs"),
        node("SequenceConstruct", "x a", "both"),
        node("SequenceInsert", "parts a", "with_a"),
        node("SequenceInsert", "parts b", "with_b"),
        node("SequenceInsert", "with_a b back", "middle"),
        node("SequenceErase", "with_b back", "fewer"),
        node("SequenceErase", "pairs", "shorter"),
    ]
    names = ["parts", "both", "with_a", "with_b", "middle", "fewer", "shorter"]
    nodes += [node("ConcatFromSequence", name, f"{name}_out", axis=0) for name in names]
    inputs = {"x": floats(5), "a": floats(2), "b": floats(3)}
    weights = {"sizes": ints(1, 0, 4), "two": np.array(2), "back": np.array(-2)}
    source = model(nodes, inputs, weights, " ".join(f"{name}_out" for name in names))
    hearth.assert_matches_onnxruntime(source, inputs)


def test_a_sequence_is_refused_where_a_tensor_belongs(hearth):
    inputs = {"x": floats(3)}
    source = model([node("SequenceConstruct", "x", "list"), node("Shape", "list")], inputs)
    assert "cannot be a sequence" in hearth.report(source, status=1)["problems"][0]["reason"]
    source = model([node("SequenceConstruct", "x", "list"), node("SequenceAt", "list n")], inputs)
    source.graph.input.append(helper.make_tensor_value_info("n", TensorProto.INT64, []))
    refusal = hearth.invoke(hearth.convert(source), inputs | {"n": np.array(1)}, status=1)
    assert "position 1 is outside a sequence of 1" in refusal.stderr


def test_an_endless_loop_stops_at_the_limit(hearth):
    step = body([], "i go h", "go h")
    inputs = {"x": floats(3), "n": np.array(2**62)}
    source = model([node("Loop", "n - x", body=step)], inputs)
    refusal = hearth.invoke(hearth.convert(source), inputs, status=1)
    assert "1048576 iterations" in refusal.stderr


@pytest.mark.parametrize("second_reads", ["f", "a"])
def test_loops_before_the_nodes_that_their_bodies_read(second_reads, hearth):
    """ONNX Runtime's quantizer sorts nodes by their explicit inputs alone."""

    def loop(op, outer, output):
        nodes = [node(op, f"h {outer}", "next"), node("Identity", "go", "more")]
        return node("Loop", "n yes x", output, body=body(nodes, "i go h", "more next"))

    nodes = [loop("Add", "e", "a"), loop("Mul", second_reads, "b")]
    nodes += [node("Sigmoid", "x", "f"), node("Tanh", "x", "e"), node("Sum", "a b f")]
    inputs = {"x": floats(2, 4), "n": np.array(3)}
    hearth.assert_matches_onnxruntime(model(nodes, inputs, {"yes": YES}), inputs)


def test_a_body_that_declares_its_number_and_condition_as_vectors(hearth):
    nodes = [node("Neg", "i", "i2"), node("Identity", "go", "more"), node("Not", "go", "go2")]
    shapes = dict.fromkeys(["i", "i2", "go", "go2", "more"], (1,))
    step = body(nodes, "i go", "more i2 go2", shapes=shapes)
    inputs = {"n": ints(3), "start": np.array([True])}
    source = model([node("Loop", "n start", "y z", body=step)], inputs, outputs="y z")
    hearth.assert_matches_onnxruntime(source, inputs)
