"""The decoders of make_exports.py and make_hybrids.py, and ways to change and convert them."""

import lzma
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

FOLDER = Path(__file__).parents[1] / "data/exports"
HYBRIDS = FOLDER.with_name("hybrids")
# Past the sliding windows, and across three KV pages.
TOKENS = np.random.default_rng(4).integers(0, 96, 90).tolist()


def exported(name, folder=FOLDER):
    return onnx.ModelProto.FromString(lzma.decompress((folder / f"{name}.onnx.xz").read_bytes()))


def lift(hearth, source, context=128, quant="f32"):
    path = hearth.save(source)
    path.with_name("config.json").write_text(f'{{"max_position_embeddings": {context}}}')
    package = path.with_suffix(".hearth")
    return package, hearth.report(path, "-o", package, "--quant", quant, "--verify")


def insert_after(source, op, nodes, **weights):
    """`nodes` take the first such node's output as "before", and give "after" in its place."""
    target = next(each for each in source.graph.node if each.op_type == op)
    nodes[-1].output[0], target.output[0] = target.output[0], "before"
    source.graph.node.extend(nodes)
    source.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(w), n) for n, w in weights.items()
    )
    return source
