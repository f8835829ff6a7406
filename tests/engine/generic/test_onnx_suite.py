"""ONNX's own node tests: Debian's files, and the cases that the onnx package generates."""

import os
import re
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from graphs import Hearth, npy_name
from onnx import TensorProto, helper, numpy_helper

DEBIAN = Path("/usr/share/libonnx-testdata/data/node")
DOCS = Path(__file__).parents[3] / "docs/operators.md"
LISTED = {
    name: int(since) for name, since in re.findall(r"^\| `(\S+)` \| (\d+) ", DOCS.read_text(), re.M)
}

TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16, 21, 22}
NEWEST_PROMISED_OPSET = 29


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def is_promised(model, inputs):
    """Whether the docs say that it runs."""
    opset = max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=0)
    ports = [*model.graph.input, *model.graph.output]
    if opset > NEWEST_PROMISED_OPSET or any(
        p.type.tensor_type.elem_type not in TYPES for p in ports
    ):
        return False
    for node in all_nodes(model.graph):
        trains = any(a.name == "training_mode" and a.i for a in node.attribute)
        trains |= node.op_type == "Dropout" and len(node.input) == 3 and bool(inputs[2])
        if node.op_type == "LinearAttention" and len(node.output) == 3:
            return False
        if node.domain or LISTED.get(node.op_type, opset + 1) > opset or trains:
            return False
    return True


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def for_numpy(array):
    """In a type that a .npy file can name."""
    if array.dtype.name in ("int4", "uint4"):
        return array.astype(np.int8)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def assert_close(actual, expected, port):
    kind = port.type.tensor_type.elem_type
    if kind == TensorProto.BFLOAT16 and expected.dtype == np.uint16:
        expected = expected.view(helper.tensor_dtype_to_np_dtype(kind))
    expected = for_numpy(expected)
    assert actual.dtype == expected.dtype or kind in (TensorProto.UINT4,)
    if expected.dtype.kind != "f":
        return np.testing.assert_array_equal(actual, expected)
    # The suite's own tolerance, and for half floats two of their steps: its answers were rounded
    # to those at each stage, and Hearth's only at the end.
    rtol = {TensorProto.FLOAT16: 2 * 2**-10, TensorProto.BFLOAT16: 2 * 2**-7}.get(kind, 1e-3)
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=rtol, atol=1e-7)


def defined_elements(model, inputs, expected):
    """The specification leaves random draws open, and casts of floats that are out of range."""
    operators = {node.op_type for node in model.graph.node}
    if "RandomUniformLike" in operators:
        return np.zeros(expected.shape, bool)
    if (
        operators <= {"Cast", "CastLike"}
        and "int4" in expected.dtype.name
        and inputs[0].dtype.kind == "f"
    ):
        limits = ml_dtypes.iinfo(expected.dtype)
        return (limits.min <= inputs[0]) & (inputs[0] <= limits.max)
    return np.ones(expected.shape, bool)


def outcome(hearth, model, load):
    """True for a pass, False for a refusal that the docs allow."""
    package, out = hearth.folder / "model.hearth", hearth.folder / "out"
    done = hearth.command("hearth-convert", hearth.save(model), "-o", package, status=None)
    tensors = all(
        p.type.tensor_type.elem_type in TYPES for p in [*model.graph.input, *model.graph.output]
    )
    inputs, outputs = load() if tensors else ([], [])
    if done.returncode == 0:
        assert tensors
        feed = {p.name: for_numpy(x) for p, x in zip(model.graph.input, inputs, strict=True)}
        done = hearth.invoke(package, feed, "--output-dir", out, "--threads", 1, status=None)
    if done.returncode == 1:
        assert done.stderr.strip() and not is_promised(model, inputs), done.stderr
        return False
    for port, expected in zip(model.graph.output, outputs, strict=True):
        actual = np.load(out / npy_name(port.name))
        defined = defined_elements(model, inputs, expected)
        assert actual.shape == expected.shape
        assert_close(actual[defined], expected[defined], port)
    return True


def count_passes(cases, build_dir, tmp_path):
    def attempt(case):
        name, model, load = case
        folder = tmp_path / name
        folder.mkdir()
        try:
            return outcome(Hearth(build_dir / "bin", folder), model, load)
        except AssertionError as error:
            return f"{name}: {' '.join(str(error).split())[:300]}"
        finally:
            shutil.rmtree(folder)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(attempt, cases))
    failures = [result for result in results if isinstance(result, str)]
    print(f"{results.count(True)} of {len(results)} pass")
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    return results.count(True)


def test_debians_cases(build_dir, tmp_path):
    def case(folder):
        def load():
            files = (
                sorted(folder.glob(f"test_data_set_0/{side}_*.pb")) for side in ("input", "output")
            )
            return [[as_array(onnx.load_tensor(file)) for file in side] for side in files]

        return folder.name, onnx.load(folder / "model.onnx"), load

    assert count_passes(map(case, sorted(DEBIAN.iterdir())), build_dir, tmp_path) >= 765


def test_the_cases_of_later_opsets(build_dir, tmp_path):
    from onnx.backend.test.case.node import collect_testcases

    def case(test):
        def load():
            inputs, outputs = ([as_array(value) for value in side] for side in test.data_sets[0])
            if test.name in ("test_dft_inverse", "test_dft_inverse_opset19"):
                # The suite transforms these in float32, which leaves 2e-7 where the answer is 0.
                exact = np.fft.ifft(np.float64(inputs[0]) @ [1, 1j], axis=1)
                outputs = [np.float32(np.stack([exact.real, exact.imag], -1))]
            return inputs, outputs

        return test.name, test.model, load

    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases(None)
    assert count_passes(map(case, tests), build_dir, tmp_path) >= 1700


def test_the_docs_list_what_the_code_has(hearth):
    assert hearth.command("hearth-convert", "--list-operators").stdout in DOCS.read_text()
