"""Small ONNX graphs, and what ONNX Runtime and Hearth make of them."""

import json
import subprocess
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def node(op, inputs, outputs="y", **attributes):
    """Names have spaces between them, and "-" is one that is left out."""
    domain, _, op = op.rpartition(".")
    inputs, outputs = ([n.strip("-") for n in names.split()] for names in (inputs, outputs))
    name = attributes.pop("name", f"make {outputs[0]}")
    return helper.make_node(op, inputs, outputs, name, domain=domain, **attributes)


def subgraph(nodes, outputs, inputs=(), weights=None):
    ports = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    tensors = [numpy_helper.from_array(np.asarray(w), name) for name, w in (weights or {}).items()]
    return helper.make_graph(nodes, "graph", inputs, ports, tensors)


def model(nodes, inputs, weights=None, outputs="y", opset=20, open_axes=(), functions=()):
    """`inputs` has an example of each; `open_axes` of them may have any size."""
    ports = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(x.dtype),
            [f"axis{axis}" if axis in open_axes else size for axis, size in enumerate(x.shape)],
        )
        for name, x in inputs.items()
    ]
    domains = {each.domain for each in [*nodes, *functions]} - {""}
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in sorted(domains))]
    graph = subgraph(nodes, outputs, ports, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)


def onnxruntime_outputs(source, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1  # DynamicQuantizeLSTM takes a range for each thread's rows.
    source = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
    session = onnxruntime.InferenceSession(source, options)
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def npy_name(value):
    return value.replace("/", "_") + ".npy"


class Hearth:
    """hearth-convert and hearth run, on files in `folder`."""

    def __init__(self, bin_dir, folder):
        self.bin_dir = bin_dir
        self.folder = folder

    def fresh(self):
        return Path(mkdtemp(" é", dir=self.folder))

    def save(self, source, **options):
        if not isinstance(source, onnx.ModelProto):
            return source
        path = self.fresh() / "model.onnx"
        onnx.save(onnx.ModelProto.FromString(source.SerializeToString()), path, **options)
        return path

    def command(self, program, *arguments, status=0):
        command = [self.bin_dir / program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode in ((0, 1) if status is None else (status,)), done.stderr
        return done

    def convert(self, source, *flags):
        package = self.fresh() / "model.hearth"
        self.command("hearth-convert", self.save(source), "-o", package, *flags)
        return package

    def report(self, source, *flags, status=0):
        """Of a check, or with `-o` among the flags, of a conversion."""
        path = self.fresh() / "report.json"
        flags = flags if "-o" in flags else ("--check", *flags)
        self.command("hearth-convert", self.save(source), "--report", path, *flags, status=status)
        return json.loads(path.read_text())

    def invoke(self, package, inputs, *flags, status=0):
        folder = self.fresh()
        for index, (name, x) in enumerate(inputs.items()):
            np.save(folder / f"{index}.npy", x)
            flags += ("--input", f"{name}={folder}/{index}.npy")
        return self.command("hearth", "run", package, *flags, status=status)

    def run(self, package, inputs, *flags, into="--output-dir"):
        """Gives the arrays by file name, less its extension."""
        folder = self.fresh() / "out"
        self.invoke(package, inputs, into, folder, *flags)
        return {path.stem: np.load(path) for path in folder.iterdir()}

    def assert_matches_onnxruntime(self, source, *feeds, flags=(), tolerance=1e-4):
        package = self.convert(source, *flags)
        for inputs in feeds:
            outputs = self.run(package, inputs)
            for name, expected in onnxruntime_outputs(source, inputs).items():
                actual = outputs[npy_name(name).removesuffix(".npy")]
                np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)
        return package
