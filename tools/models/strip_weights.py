#!/usr/bin/env python3
"""Keep a checkpoint's graph without the weights.

    strip_weights.py CHECKPOINT_FOLDER OUT.onnx [--graph FILE]    needs tests/requirements-full.txt

Without a graph, it exports one with onnxruntime-genai.
Each initializer that equals one of the checkpoint's tensors, or its transpose, is replaced by a
reference to that tensor's name. `hearth-convert OUT.onnx --weights model.safetensors` then needs
neither PyTorch nor the exporter. The rest, such as the rotary tables, stays in the file.
"""

import argparse
import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors.torch import load_file


def export(checkpoint: Path) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        places = ["-i", str(checkpoint), "-o", f"{folder}/out", "-c", f"{folder}/cache"]
        # A fused QKV matrix would equal no tensor of the checkpoint.
        options = ["-p", "fp32", "-e", "cpu", "--extra_options", "disable_qkv_fusion=true"]
        subprocess.run(builder + places + options, check=True)
        return onnx.load(f"{folder}/out/model.onnx")


def fingerprint(array: NDArray[np.float32]) -> tuple[tuple[int, ...], bytes]:
    return array.shape, hashlib.sha256(array.tobytes()).digest()


def reference(name: str, shape: tuple[int, ...]) -> onnx.TensorProto:
    tensor = onnx.TensorProto(name=name, dims=shape, data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=f"#{name}")
    return tensor


def strip(graph: onnx.GraphProto, checkpoint: Path) -> None:
    tensors = load_file(checkpoint / "model.safetensors")
    names = {fingerprint(tensor.float().numpy()): name for name, tensor in tensors.items()}
    initializers: dict[str, onnx.TensorProto] = {}
    links = []
    for tensor in graph.initializer:
        array = numpy_helper.to_array(tensor)
        for op, stored in (("Identity", array), ("Transpose", array.T)):
            if name := names.get(fingerprint(stored)):
                initializers[name] = reference(name, stored.shape)
                if name != tensor.name:
                    links.append(helper.make_node(op, [name], [tensor.name]))
                break
        else:
            initializers[tensor.name] = numpy_helper.from_array(array, tensor.name)
    nodes = [*links, *graph.node]
    del graph.node[:], graph.initializer[:], graph.value_info[:]
    graph.node.extend(nodes)
    graph.initializer.extend(initializers.values())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--graph", type=Path)
    args = parser.parse_args()
    model = onnx.load(args.graph) if args.graph else export(args.checkpoint)
    strip(model.graph, args.checkpoint)
    args.out.write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main()
