"""hearth run, and custom operators in it."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from decoders import decoder, onnxruntime_logits
from graphs import floats, ints, model, node

CUSTOM = Path(__file__).parents[3] / "engine/ops/custom"
X = floats(3, 4)


@pytest.fixture
def negate(hearth):
    return hearth.convert(
        model([node("Neg", "x", "a/y"), node("Abs", "x", "z")], {"x": X}, outputs="a/y z")
    )


@pytest.mark.parametrize(
    "x", [np.asfortranarray(X), X.astype(">f4"), X.astype(np.float64)], ids=["F", ">", "f8"]
)
def test_files_as_numpy_saves_them(x, negate, hearth):
    assert (hearth.run(negate, {"x": x})["a_y"] == -X).all()


def test_bad_inputs_are_named(negate, hearth):
    for inputs, cause in [
        ({}, "input x is missing; the graph takes x (float32 [3, 4])"),
        ({"x": X, "w": X}, "the graph has no input w"),
        ({"x": X.T}, "input x: the graph takes float32 [3, 4], not float32 [4, 3]"),
        ({"x": np.array(["a"])}, "not plain numbers"),
    ]:
        assert cause in hearth.invoke(negate, inputs, status=1).stderr
    path = hearth.folder / "x.npy"
    np.save(path, X)
    whole = path.read_bytes()
    for size in range(0, len(whole), 9):
        path.write_bytes(whole[:size])
        assert str(path) in hearth.invoke(negate, {}, "--input", f"x={path}", status=1).stderr
    hearth.invoke(negate, {}, "--input", path, status=2)


def test_integers_are_converted_only_if_nothing_is_lost(hearth):
    package = hearth.convert(model([node("Neg", "x")], {"x": np.int32([1])}))
    assert hearth.run(package, {"x": np.float64([7])})["y"] == -7
    for x in (ints(1 << 31), np.float32([0.5])):
        assert "cannot hold" in hearth.invoke(package, {"x": x}, status=1).stderr


def test_comparing(negate, hearth):
    raw, npy = hearth.folder / "expected.bin", hearth.folder / "expected.npy"
    expected = -X
    expected[2, 1] += 0.5
    expected.tofile(raw)
    np.save(npy, abs(X))
    done = hearth.invoke(negate, {"x": X}, "--compare", raw, status=1)
    assert f"the worst element, at [2, 1], is {-X[2, 1]:.9g}" in done.stdout
    assert "1 of the 12 elements of a/y" in done.stderr
    hearth.invoke(negate, {"x": X}, "--compare", raw, "--atol", 0.51, "--compare", f"z={npy}")
    hearth.invoke(negate, {"x": X}, "--compare", raw, "--rtol", 0.51 / abs(expected[2, 1]))
    hearth.invoke(negate, {"x": X * np.nan}, "--compare", raw, "--atol", 1e9, status=1)
    np.save(npy, X.T)
    assert "shape [4, 3]" in hearth.invoke(negate, {"x": X}, "--compare", npy, status=1).stderr
    expected[:2].tofile(raw)
    assert "48 bytes, not 32" in hearth.invoke(negate, {"x": X}, "--compare", raw, status=1).stderr


def test_integers_are_compared_exactly(hearth):
    inputs, path = {"x": ints(151_643)}, hearth.folder / "expected.npy"
    package = hearth.convert(model([node("Abs", "x")], inputs))
    np.save(path, ints(151_645))
    hearth.invoke(package, inputs, "--compare", path, status=1)
    hearth.invoke(package, inputs, "--compare", path, "--atol", 2)


def test_names_stay_inside_the_folder_and_apart(hearth):
    nodes = [node("Neg", "x", "../y"), node("Abs", "x", ".._y")]
    outputs = hearth.run(hearth.convert(model(nodes, {"x": X}, outputs="../y .._y")), {"x": X})
    assert outputs.keys() == {".._y", ".._y.2"}


def test_a_fused_decoder_gives_logits(hearth):
    source, tokens = decoder(), np.random.default_rng(0).integers(0, 101, (2, 150))
    logits = hearth.run(hearth.convert(source, "--quant", "f32"), {"input_ids": tokens})["logits"]
    for row, ids in zip(logits, tokens, strict=True):
        np.testing.assert_allclose(row, onnxruntime_logits(source, ids), 1e-4, 1e-4)


def test_the_example_custom_operator(hearth, build_dir):
    ops = ("--ops", build_dir / "lib/libhearth_example_ops.so")
    source = model([node("com.example.Snake", "x", "s", alpha=3.0), node("Neg", "s")], {"x": X})
    assert (
        "no custom library defines com.example.Snake"
        in hearth.report(source, status=1)["problems"][0]["reason"]
    )
    package = hearth.convert(source, *ops, "--verify")
    y = hearth.run(package, {"x": X}, *ops)["y"]
    np.testing.assert_allclose(-y, X + np.sin(3 * X) ** 2 / 3, atol=1e-6)
    assert "com.example.Snake" in hearth.invoke(package, {"x": X}, status=1).stderr
    assert "whose name is taken" in hearth.invoke(package, {"x": X}, *ops, *ops, status=1).stderr
    wrong = model([node("com.example.Snake", "x")], {"x": ints(1)})
    assert (
        hearth.report(wrong, *ops, status=1)["problems"][0]["reason"]
        == "it takes one tensor of floats"
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("{HEARTH_OPS_VERSION", "{99"), "version 99 of the operator interface"),
        (("* hearth_operators", "* other"), "lacks hearth_operators()"),
        (("call, 0, input", "call, 5, input"), "makes output 5"),
    ],
)
def test_a_faulty_library_is_named(change, cause, hearth):
    library = hearth.folder / "ops.so"
    code = (CUSTOM / "example.c").read_text().replace(*change)
    command = ["cc", "-shared", "-fPIC", "-I", CUSTOM, "-xc", "-", "-lm", "-o", library]
    subprocess.run(command, input=code, text=True, check=True)
    source = model([node("com.example.Snake", "x")], {"x": X})
    assert cause in hearth.report(source, "--ops", library, status=1)["problems"][0]["reason"]
