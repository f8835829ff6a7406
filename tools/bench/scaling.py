#!/usr/bin/env python3
"""CPU time and peak memory of jobs at their usual size, and at ten times it.

    scaling.py [--rounds 3] [WORD...]

A ratio near 10, or below it, means that the cost grows no faster than the job. Words pick the jobs
whose titles have them. The models are the tests' tiny ones, so that arithmetic hides nothing. It
needs onnx and the Python client: pip install onnx ./ipc/python
"""

import argparse
import ctypes
import json
import lzma
import random
import re
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import hearth
import numpy as np
import onnx
from onnx import helper, numpy_helper
from service import BIN, LETTER

DATA = Path(__file__).resolve().parents[2] / "tests/data"
WIDTH = 8

# A child's peak counts what its parent held, so a small process starts it.
LAUNCHER = """import os, sys
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
sys.exit(status != 0)"""


class Cost(NamedTuple):
    seconds: float
    kilobytes: int


# Each takes a size and an empty folder.
Job = Callable[[int, Path], Cost]
Source = Callable[[int, Path], Path]


def cost_of(program: str, *arguments: str | Path) -> Cost:
    command = [sys.executable, "-ISc", LAUNCHER, str(BIN / program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    seconds, kilobytes = done.stdout.split()[-2:]
    return Cost(float(seconds), int(kilobytes))


def save_graph(nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto], folder: Path) -> Path:
    """From "x" to the last node's output."""
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, WIDTH])
    y = helper.make_empty_tensor_value_info(nodes[-1].output[0])
    graph = helper.make_graph(nodes, "graph", [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def dense(name: str, source: str) -> list[onnx.NodeProto]:
    return [
        helper.make_node("MatMul", [source, f"w{name}"], [f"p{name}"]),
        helper.make_node("Add", [f"p{name}", source], [f"s{name}"]),
        helper.make_node("Tanh", [f"s{name}"], [name]),
    ]


def matrices(count: int) -> list[onnx.TensorProto]:
    values = np.random.default_rng(0).standard_normal((count, WIDTH, WIDTH), np.float32)
    return [numpy_helper.from_array(each, f"w{at}") for at, each in enumerate(values)]


def chain(size: int, folder: Path) -> Path:
    nodes = [n for at in range(size // 3) for n in dense(str(at), str(at - 1) if at else "x")]
    return save_graph(nodes, matrices(size // 3), folder)


def wide(size: int, folder: Path) -> Path:
    """Every branch reads the input, and lives until the last node."""
    names = [str(at) for at in range(size // 3)]
    nodes = [node for name in names for node in dense(name, "x")]
    nodes.append(helper.make_node("Concat", names, ["y"], axis=0))
    return save_graph(nodes, matrices(len(names)), folder)


def beside_safetensors(size: int, folder: Path) -> Path:
    """A chain of `size` products, whose weights are in a file of their own."""
    path = chain(3 * size, folder)
    model, header, data = onnx.load(path), {}, bytearray()
    for weight in model.graph.initializer:
        offsets = [len(data), len(data) + len(weight.raw_data)]
        header[weight.name] = {"dtype": "F32", "shape": [WIDTH] * 2, "data_offsets": offsets}
        data += weight.raw_data
        model.graph.input.append(
            helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        )
    del model.graph.initializer[:]
    onnx.save(model, path)
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def decoder(layers: int, folder: Path) -> Path:
    """PyTorch's export of a Llama, with its second layer repeated."""
    model = onnx.load_from_string(lzma.decompress((DATA / "exports/llama.onnx.xz").read_bytes()))
    graph, residual = model.graph, "/model/layers.{}/Add_1_output_0".format
    second = [node for node in graph.node if "layers.1/" in node.name]
    reads = {name for node in second for name in node.input}
    weights = [weight for weight in graph.initializer if weight.name in reads and weight.dims]
    own = {weight.name for weight in weights}
    for node in graph.node:
        node.input[:] = [residual(layers - 1) if n == residual(1) else n for n in node.input]

    def renamed(name: str, layer: int) -> str:
        if name == residual(0):
            return residual(layer - 1)
        if name in own:
            return f"{name}.{layer}"
        return re.sub(r"(layers|values|present)\.1\b", rf"\1.{layer}", name)

    for layer in range(2, layers):
        for target, parts in (
            (graph.node, second),
            (graph.initializer, weights),
            (graph.input, [port for port in graph.input if ".1." in port.name]),
            (graph.output, [port for port in graph.output if ".1." in port.name]),
        ):
            for part in parts:
                target.append(part)
                target[-1].name = renamed(part.name, layer)
        for node in graph.node[-len(second) :]:
            node.input[:] = [renamed(name, layer) for name in node.input]
            node.output[:] = [renamed(name, layer) for name in node.output]
    onnx.save(model, folder / "model.onnx")
    (folder / "config.json").write_text('{"max_position_embeddings": 8192}')
    return folder / "model.onnx"


def convert(source: Source, size: int, folder: Path) -> Cost:
    path = source(size, folder)
    weights = [word for file in folder.glob("*.safetensors") for word in ("--weights", str(file))]
    return cost_of("hearth-convert", path, *weights, "-o", folder / "model.hearth")


def run(source: Source, size: int, folder: Path) -> Cost:
    convert(source, size, folder)
    np.save(folder / "x.npy", np.ones((1, WIDTH), np.float32))
    flags = ["--input", f"x={folder}/x.npy", "--threads", "1"]
    return cost_of("hearth-run", folder / "model.hearth", *flags)


def tiny_chat_model(_: int, __: Path) -> Path:
    return DATA / "qwen3-genai-fp32"


@contextmanager
def daemon(folder: Path) -> Iterator[tuple[hearth.Client, int]]:
    # One thread, as idle ones spin.
    command = [str(BIN / "hearthd"), "--config", "/dev/null", "--threads", "1"]
    command += ["--socket", str(folder / "socket"), "--state-dir", str(folder / "state")]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while not (folder / "socket").exists() and process.poll() is None:
                time.sleep(0.05)
            yield hearth.Client(folder / "socket"), process.pid
        finally:
            process.terminate()


def served(
    work: Callable[[hearth.Client, int], object], source: Source = tiny_chat_model, layers: int = 2
) -> Job:
    """The daemon's cost, from when the model is loaded."""

    def job(size: int, folder: Path) -> Cost:
        convert(source, layers, folder)
        with daemon(folder) as (client, pid):
            client.add_model("m", folder / "model.hearth")
            client.generate("m", [5], max_tokens=1)
            clock = ctypes.c_int()
            ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
            start = time.clock_gettime(clock.value)
            work(client, size)
            seconds = time.clock_gettime(clock.value) - start
            status = Path(f"/proc/{pid}/status").read_text()
            return Cost(seconds, int(status.partition("VmHWM:")[2].split()[0]))

    return job


def ids(seed: int, count: int) -> list[int]:
    return random.Random(seed).choices(range(3, 96), k=count)


def tokenize(text: str, client: hearth.Client, size: int) -> None:
    client.tokenize("m", text * (size // len(text)))


def prefill(client: hearth.Client, size: int) -> None:
    client.generate("m", ids(0, size), max_tokens=1)


def long_chat(client: hearth.Client, size: int) -> None:
    roles = ("assistant", "user")
    chat: list[hearth.Message] = [{"role": roles[at % 2], "content": "Hi"} for at in range(size)]
    client.generate("m", chat, max_tokens=1, drop_oldest_turns=True)


def conversations(client: hearth.Client, size: int) -> None:
    for at in range(size):
        client.generate("m", ids(at, 40), max_tokens=2, conversation=str(at))


def turns(client: hearth.Client, size: int) -> None:
    for at in range(size):
        turn: list[hearth.Message] = [{"role": "user", "content": f"Question {at}"}]
        client.generate("m", turn, max_tokens=4, conversation="c", drop_oldest_turns=True)


def clients(client: hearth.Client, size: int) -> None:
    with ThreadPoolExecutor(size) as pool:
        list(pool.map(lambda at: client.generate("m", ids(at, 64), max_tokens=128), range(size)))


JOBS: list[tuple[str, int, Job]] = [
    ("Converting a chain: nodes", 3000, partial(convert, chain)),
    ("Converting a wide graph: nodes", 3000, partial(convert, wide)),
    ("Converting a decoder: layers of 227 nodes", 13, partial(convert, decoder)),
    ("Converting with safetensors: tensors", 2000, partial(convert, beside_safetensors)),
    ("Loading and running a chain: nodes", 3000, partial(run, chain)),
    ("Loading and running a wide graph: nodes", 3000, partial(run, wide)),
    ("Tokenizing prose: bytes", 300_000, served(partial(tokenize, LETTER))),
    ("Tokenizing one word: bytes", 300_000, served(partial(tokenize, "the"))),
    ("A prompt, whose attention is quadratic: tokens", 400, served(prefill, decoder)),
    ("A chat request: messages", 1600, served(long_chat)),
    ("Conversations", 400, served(conversations)),
    ("A conversation: turns", 100, served(turns)),
    ("Clients at once", 12, served(clients, decoder)),
]


def least(job: Job, size: int, rounds: int) -> Cost:
    costs = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            costs.append(job(size, Path(folder)))
    return min(costs)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("| Job | Sizes | CPU, ms | Ratio | Peak, MiB | Ratio |\n|---|---|---|---|---|---|")
    for title, size, job in JOBS:
        if args.words and not any(word in title for word in args.words):
            continue
        small, large = (least(job, each, args.rounds) for each in (size, 10 * size))
        cells = [title, f"{size:,} and {10 * size:,}"]
        for before, after, unit in zip(small, large, (1e-3, 1024), strict=True):
            cells += [f"{before / unit:,.0f} and {after / unit:,.0f}", f"{after / before:.1f}"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
