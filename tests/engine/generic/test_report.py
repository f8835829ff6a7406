"""The compatibility report, and --verify."""

import json
from pathlib import Path

import numpy as np
import pytest
from decoders import decoder
from graphs import floats, ints, model, node, subgraph
from onnx import TensorProto, helper

TINY = Path(__file__).parents[2] / "data/qwen3-genai-fp32"
X = {"x": floats(2, 64)}


def test_every_problem_is_listed_at_once(hearth):
    hidden = subgraph([node("Det", "x", "d", name="in a branch")], "d")
    nodes = [
        node("com.acme.Fizz", "x", "a", name="first"),
        node("Relu", "a", "b"),
        node("Buzz", "b", "c", name="second\x1b[2J"),
        node("Softmax", "c", "e", name="third", temperature=2.0),
        node("MatMul", "x w", "f", name="fourth"),
        node(
            "If",
            "flag",
            "g",
            then_branch=hidden,
            else_branch=subgraph([node("Abs", "x", "h")], "h"),
        ),
        node("Sum", "e f g"),
        node("Unneeded", "x", "nothing"),
    ]
    source = model(nodes, X | {"flag": np.array(True)}, {"w": floats(3, 3)})
    report = hearth.report(source, status=1)
    assert (report["ok"], report["nodes"], report["supported_percent"]) == (False, 10, 50)
    assert [(p["node"], p["op_type"], p["stage"]) for p in report["problems"]] == [
        ("first", "Fizz", "operator"),
        ("second\x1b[2J", "Buzz", "operator"),
        ("third", "Softmax", "operator"),
        ("fourth", "MatMul", "shapes"),
        ("in a branch", "Det", "operator"),
    ]
    assert "its attribute temperature is not implemented" in report["problems"][2]["reason"]
    done = hearth.command("hearth-convert", hearth.save(source), "--check", status=1)
    assert "50% of 10 nodes" in done.stdout
    assert "node second\\x1b[2J (Buzz): the operator is not implemented" in done.stderr


@pytest.mark.parametrize(
    ("port", "cause"),
    [
        (helper.make_tensor_value_info("x", TensorProto.STRING, [1]), "input x is string"),
        (helper.make_tensor_sequence_value_info("x", TensorProto.FLOAT, [1]), "a sequence"),
    ],
)
def test_strings_and_sequences_are_refused(port, cause, hearth):
    source = model([node("Identity", "x")], X)
    source.graph.input[0].CopyFrom(port)
    assert cause in hearth.report(source, status=1)["problems"][0]["reason"]


def test_a_file_that_cannot_be_read_gives_a_report_too(hearth):
    done = hearth.command(
        "hearth-convert", hearth.folder / "absent.onnx", "--check", "--json", status=1
    )
    report = json.loads(done.stdout)
    assert (report["ok"], report["problems"][0]["stage"]) == (False, "import")


def test_parts_and_the_bytes_between_them(hearth):
    nodes = [node("MatMul", "x w", "a"), node("Cos", "a", "b"), node("MatMul", "b v")]
    source = model(nodes, X, {"w": floats(64, 10), "v": floats(10, 3)}, open_axes=[0])
    report = hearth.report(source, "--input-shape", "x=7,?")
    assert [(p["path"], p["nodes"], p["crossing_bytes"]) for p in report["parts"]] == [
        ("fused", ["make a"], 0),
        ("generic", ["make b"], 7 * 10 * 4),
        ("fused", ["make y"], 7 * 10 * 4),
    ]
    package = hearth.convert(source, "--input-shape", "x=7,64")
    assert report["package_bytes"] == package.stat().st_size
    assert (
        "takes float32 [7, 64], not float32 [2, 64]" in hearth.invoke(package, X, status=1).stderr
    )
    for shape, cause in [("x=7,65", "does not fit input x"), ("z=1", "no input of the graph")]:
        assert (
            cause
            in hearth.report(source, "--input-shape", shape, status=1)["problems"][0]["reason"]
        )
    hearth.command(
        "hearth-convert", hearth.save(source), "--check", "--input-shape", "x=a", status=2
    )


def test_a_check_needs_no_weights(hearth):
    whole = hearth.report(TINY)
    config = json.loads((TINY / "genai_config.json").read_text())["model"]["decoder"]
    halves = 2 * config["num_hidden_layers"] * config["num_key_value_heads"] * config["head_size"]
    assert (whole["path"], whole["kv_bytes_per_token"]) == ("fused", 2 * halves)
    assert whole["package_bytes"] == hearth.convert(TINY).stat().st_size
    bare = hearth.fresh()
    (bare / "model.onnx").write_bytes((TINY / "model.onnx").read_bytes())
    report = hearth.report(bare)
    assert (report["ok"], report["path"], report["supported_percent"]) == (True, "fused", 100)
    assert list(bare.iterdir()) == [bare / "model.onnx"]


@pytest.mark.parametrize("quant", ["f32", "q8", "q4"])
@pytest.mark.parametrize(
    "options",
    [{}, {"half": True, "bits": 4, "tied": True}, {"rotary": "contrib", "window": 5}],
    ids=str,
)
def test_a_fused_decoder_verifies(options, quant, hearth):
    package = hearth.folder / "model.hearth"
    report = hearth.report(decoder(**options), "-o", package, "--verify", "--quant", quant)
    assert report["path"] == "fused"
    verification = report["verification"]
    assert 0 < verification["outputs"]["logits"]["relative_error"] < verification["tolerance"]


def test_a_mismatch_names_the_first_node_that_diverges(hearth):
    # A fusion takes this factor for GELU's, though it is off by more than the remainder is large.
    nodes = [
        node("Div", "x root", "a"),
        node("Erf", "a", "b"),
        node("Add", "b one", "c"),
        node("Mul", "x c", "d"),
        node("Mul", "d half", "e"),
        node("Gelu", "x", "f"),
        node("Sub", "e f", name="culprit"),
    ]
    weights = {"root": 2**0.5, "one": 1, "half": 0.5000004}
    source = model(nodes, X, {name: np.float32(number) for name, number in weights.items()})
    package = hearth.folder / "model.hearth"
    package.write_text("old")
    report = hearth.report(source, "-o", package, status=1)
    assert [(p["node"], p["op_type"], p["stage"]) for p in report["problems"]] == [
        ("culprit", "Sub", "verify")
    ]
    assert package.read_text() == "old"
    report = hearth.report(TINY, "-o", package, "--verify", "--tolerance", "1e-6", status=1)
    assert report["problems"][0]["op_type"] == "Gather"


def test_samples_are_what_is_verified(hearth):
    source = model(
        [node("Gather", "table i", "h"), node("Neg", "h")], {"i": ints(0)}, {"table": floats(4, 2)}
    )
    samples, package = hearth.fresh(), hearth.folder / "model.hearth"
    flags = ("-o", package, "--verify", "--samples", samples)
    assert (
        "not a folder of .npy" in hearth.report(source, *flags, status=1)["problems"][0]["reason"]
    )
    for index in (1, 3):
        (samples / str(index)).mkdir()
        np.save(samples / str(index) / "i.npy", ints(index))
    assert hearth.report(source, *flags)["verification"]["samples"] == 2
    np.save(samples / "i.npy", ints(4))
    assert "index 4 is outside" in hearth.report(source, *flags, status=1)["problems"][0]["reason"]


def test_the_report_replaces_neither_the_model_nor_the_package(hearth):
    source, package = hearth.save(model([node("Neg", "x")], X)), hearth.folder / "model.hearth"
    for report in (source, package):
        assert (
            "would replace"
            in hearth.command(
                "hearth-convert", source, "-o", package, "--report", report, status=1
            ).stderr
        )
    hearth.run(package, X)
    hearth.convert(source)


def test_a_type_is_refused_behind_a_node_that_is_unknown(hearth):
    source = model([node("Buzz", "x", "a"), node("Cast", "a", to=TensorProto.STRING)], X)
    assert [p["op_type"] for p in hearth.report(source, status=1)["problems"]] == ["Buzz", "Cast"]


def test_a_fixed_axis_holds_for_every_input_that_names_it(hearth):
    source = model([node("Mul", "x z")], {"x": X["x"], "z": X["x"]}, open_axes=[0, 1])
    assert hearth.report(source, "--input-shape", "x=1,2")["inputs"]["z"] == "float32 [1, 2]"


def test_a_sample_that_gives_only_nan_verifies_nothing(hearth):
    source = model([node("Neg", "x", "a"), node("Log", "a")], X)
    report = hearth.report(source, "-o", hearth.folder / "model.hearth", "--verify", status=1)
    assert "no element of y is finite" in report["problems"][0]["reason"]
