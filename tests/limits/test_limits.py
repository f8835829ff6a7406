"""At a limit of docs/limits.md the work is done, and just past it the refusal names it.

The programs run under a cap on memory and CPU time. Templates' limits are in test_jinja.py, and
those for each user in tests/e2e.
"""

import json
import os
import resource
import shutil
import struct
import subprocess
from contextlib import ExitStack

import numpy as np
import onnx
import pytest
import wire
from graphs import floats, ints, model, node, subgraph
from harness import DATA, private_daemon
from onnx import helper
from wire import Connection, encode

# A sanitizer maps terabytes.
pytestmark = pytest.mark.unsanitized

TINY = DATA / "qwen3-genai-fp32"
X = {"x": floats(1, 1, 2)}


def cap():
    # Each CPU gets a thread, whose stack counts as memory.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def complaint(*command):
    """Empty if the command succeeds."""
    done = subprocess.run(command, input="", capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout + done.stderr if done.returncode else ""


def assert_edge(attempt, limit, cause):
    assert attempt(limit) == ""
    assert cause in attempt(limit + 1)


@pytest.fixture(scope="module")
def capped(build_dir, convert):
    with private_daemon(build_dir) as daemon:
        config = daemon.folder / "hearthd.toml"
        config.write_text("max_connections_per_uid = 1000")
        daemon.launch(daemon.command("--config", config), preexec_fn=cap)
        daemon.run("add", "m", convert(TINY, "--quant", "q8"))
        yield daemon


def nested(depth, key="a"):
    return f'{{"{key}":' * (depth - 1) + "{}" + "}" * (depth - 1)


def keys(count):
    return json.dumps({f"k{at}": {} for at in range(count)})


def generate(fields, more=b""):
    """For one token. `fields` has the numbers of Generate's."""
    return encode({1: "m", 7: 1} | fields) + more


def chat(fields, messages=1, role="user"):
    # Dropping turns, a chat of any length fits.
    return generate({4: encode({1: {1: role, 2: "a"}}) * messages + encode(fields), 12: 1})


def schema(text):
    return generate({2: "a", 13: text})


def tools(name="f", size=0):
    """Tokenize takes them, as they would not fit the context."""
    text = json.dumps([{"type": "function", "function": {"name": name}}]).ljust(size)
    return {1: "m", 3: {1: {1: "user", 2: "a"}, 3: text}}


GENERATIONS = {
    "context": (256, lambda n: generate({3: {1: b"\x05" * n}}), "context holds 256"),
    "messages": (16384, lambda n: chat({}, messages=n), "16384 messages"),
    "conversation": (128, lambda n: generate({2: "a", 9: "c" * n}), "128 bytes"),
    "variables": (256, lambda n: chat({2: keys(n)}), "the limit is 256"),
    "variables' depth": (63, lambda n: chat({2: nested(n)}), "64 levels"),
    "stop strings": (64, lambda n: generate({2: "a"}, encode({8: "s"}) * n), "the limit is 64"),
    "stop string": (1024, lambda n: generate({2: "a", 8: "s" * n}), "1 to 1024"),
    "schema": (256 << 10, lambda n: schema("{}".ljust(n)), "limit of 262144 bytes"),
    "schema's depth": (64, lambda n: schema(nested(n, "items")), "64 levels"),
    "schema's keys": (4096, lambda n: schema(f'{{"properties": {keys(n)}}}'), "4096 keys"),
    "choices": (256 << 10, lambda n: generate({2: "a", 14: "c" * n}), "limit of 262144 bytes"),
}
TOKENIZATIONS = {
    "tool's name": (64, lambda n: tools(name="f" * n), "up to 64 letters"),
    "tools": (256 << 10, lambda n: tools(size=n), "limit of 262144 bytes"),
}


def refusal(daemon, kind, body):
    """Empty if the request succeeds."""
    with Connection(daemon) as connection:
        connection.send(2, kind, body)
        if kind == wire.TRANSCRIBE:
            connection.send(2, wire.AUDIO, {2: 1})
        last = connection.receive_last(2)
    return wire.error_of(last)[1] if wire.ERROR in last else ""


@pytest.mark.parametrize("name", GENERATIONS | TOKENIZATIONS)
def test_a_request(capped, name):
    limit, body, cause = (GENERATIONS | TOKENIZATIONS)[name]
    kind = wire.GENERATE if name in GENERATIONS else wire.TOKENIZE
    assert_edge(lambda size: refusal(capped, kind, body(size)), limit, cause)


def test_a_role(capped):
    for size, cause in [(128, "unknown to the model's chat template"), (129, "128 bytes")]:
        assert cause in refusal(capped, wire.GENERATE, chat({}, role="r" * size))


def test_a_frame_full_of_text_is_read_and_does_not_fit_the_context(capped):
    def body(size):
        return generate({2: "a" * size})

    size = 4 << 20
    size -= len(encode({wire.ID: 2, wire.GENERATE: body(size)})) - size
    assert "context holds 256" in refusal(capped, wire.GENERATE, body(size))


def test_a_schemas_rules(capped):
    ranges = [{"type": "number", "minimum": 1 / at, "maximum": at**40.5} for at in range(2, 2000)]
    body = schema(json.dumps({"anyOf": ranges}))
    assert "limit of 262144 rules" in refusal(capped, wire.GENERATE, body)


def test_audio(capped, whisper):
    capped.run("add", "w", whisper("tiny"))
    for limit, fields, cause in (
        (384_000, lambda n: {2: n}, "384000"),
        (32, lambda n: {3: n}, "32"),
        (64 << 10, lambda n: {7: "a" * n}, "limit of 65536 bytes"),
    ):
        assert refusal(capped, wire.TRANSCRIBE, {1: "w"} | fields(limit)) == ""
        assert cause in refusal(capped, wire.TRANSCRIBE, {1: "w"} | fields(limit + 1))


def test_connections_of_all_users(build_dir):
    with private_daemon(build_dir) as daemon, ExitStack() as connections:
        daemon.start(config="max_connections_per_uid = 1000")
        for _ in range(512 + (16 if os.geteuid() == 0 else 0)):
            connections.enter_context(Connection(daemon))
        assert "limit of 512 connections" in daemon.refusal("status")


def test_the_configuration(build_dir, tmp_path):
    def attempt(size):
        (tmp_path / "config").write_text("unknown = 1\n".ljust(size, "#"))
        with private_daemon(build_dir) as daemon:
            return complaint(*daemon.command("--config", tmp_path / "config"))

    assert "unknown" in attempt(32 << 10)
    assert "limit of 32768 bytes" in attempt((32 << 10) + 1)
    with private_daemon(build_dir) as daemon:
        assert "limit of 32768 bytes" in complaint(*daemon.command("--config", "/dev/zero"))


@pytest.mark.parametrize(
    "ignored", ["[" + "{}," * 1_000_000 + "{}]", keys(200_000)], ids=["objects", "keys"]
)
def test_a_full_message_file_is_read_in_linear_time(capped, tmp_path, ignored):
    def attempt(size):
        path = tmp_path / "messages.json"
        path.write_text(f'[{{"role": "user", "content": "a", "more": {ignored}}}]'.ljust(size))
        command = [capped.bin_dir / "hearth", "--socket", capped.socket, "chat", "m"]
        return complaint(*command, "--max-tokens=1", "--messages", path)

    assert_edge(attempt, 4 << 20, "limit of 4194304 bytes")


def calls(depth, body=None, count=1):
    """`count` calls in a row, each through `depth` functions."""

    def function(level):
        nodes = [node(f"local.F{level + 1}", "x")]
        last = body or [node("Relu", "x")]
        return helper.make_function(
            "local", f"F{level}", ["x"], ["y"], last if level == depth else nodes, []
        )

    names = ["x", *map(str, range(1, count)), "y"]
    nodes = [node("local.F1", *names[at : at + 2]) for at in range(count)]
    return model(nodes, X, functions=[function(level + 1) for level in range(depth)])


def branches(depth):
    """As bytes, since Python's protobuf has a limit of its own."""
    plain = subgraph([node("Relu", "x")], "y")
    graph = plain.SerializeToString()
    for _ in range(depth):
        then = helper.make_attribute("then_branch", onnx.GraphProto()).SerializeToString()
        choice = node("If", "c", else_branch=plain).SerializeToString()
        nodes = encode({1: choice + encode({5: then + encode({6: graph})})})
        graph = subgraph([], "y").SerializeToString() + nodes
    return model([], X | {"c": np.array(True)}).SerializeToString() + encode({7: nodes})


def expanded(*shape):
    return model([node("Expand", "x shape")], {"x": floats(1)}, {"shape": ints(*shape)})


def pooled(stride):
    return model([node("MaxPool", "x", kernel_shape=[1], strides=[stride])], X)


def einsum(length):
    """A product of scalars has a comma for each."""
    return model([node("Einsum", "x " * (length + 1), equation="," * length)], {"x": floats()})


def of_rank(rank, as_weight=False):
    w = {"w": floats(*[1] * rank)}
    return model([node("Relu", "w")], *(({}, w) if as_weight else (w,)))


GRAPHS = {
    "functions": (64, calls, "64 levels"),
    "branches": (32, branches, "over 30 deep"),
    "rank of an input": (16, of_rank, "the limit is 16"),
    "rank of a weight": (16, lambda n: of_rank(n, as_weight=True), "the limit is 16"),
    "rank of a result": (16, lambda n: expanded(*[1] * n), "the limit is 16"),
    "elements": (1 << 40, expanded, "2^40 elements"),
    "stride": (1 << 20, pooled, "1048576"),
    "equation": (1024, einsum, "longer than 1024"),
}


@pytest.fixture
def check(build_dir, tmp_path):
    def run(source, *flags):
        if not isinstance(source, os.PathLike):
            data = source if isinstance(source, bytes) else source.SerializeToString()
            (source := tmp_path / "model.onnx").write_bytes(data)
        return complaint(build_dir / "bin/hearth-convert", source, "--check", *flags)

    return run


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph(check, name):
    limit, source, cause = GRAPHS[name]
    assert_edge(lambda size: check(source(size)), limit, cause)


def test_what_functions_multiply(check):
    thousand = [node("Relu", "x", str(at)) for at in range(999)] + [node("Relu", "x")]
    assert "500000 nodes" in check(calls(1, thousand, count=500))
    mebibyte = [node("Relu", "x", note="a" * (1 << 20))]
    assert "536870912 bytes" in check(calls(1, mebibyte, count=513))


def test_folding_stops_growing_and_refuses_nothing(check, tmp_path):
    """Each node stays within what one may add. Folded, they would take 4 GiB."""
    names = [str(at) for at in range(1024)]
    nodes = [node("Expand", "one shape", name) for name in names]
    weights = {"one": floats(1), "shape": ints(1 << 20)}
    source = model([*nodes, node("Sum", " ".join(["x", *names]))], {"x": floats(1)}, weights)
    assert check(source, "--report", tmp_path / "report") == ""
    folded = json.loads((tmp_path / "report").read_text())["package_bytes"] // (4 << 20)
    assert folded == 64


def test_a_safetensors_header(check, tmp_path):
    source, path = model([node("Relu", "x")], X), tmp_path / "model.safetensors"
    empty = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
    header = {f"unused{at}": empty for at in range(100_000)}
    text = json.dumps(header | {"x": empty | {"shape": [1, 1, 2], "data_offsets": [0, 8]}}).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + bytes(8))
    assert check(source, "--weights", path) == ""
    path.write_bytes(struct.pack("<Q", 100_000_001) + b"{")
    os.truncate(path, 1 << 27)
    assert "limit of 100000000 bytes" in check(source, "--weights", path)


def normalizer(steps):
    return {"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}] * steps}}


def groups(depth):
    pattern = {"Regex": "(" * depth + "a" + ")" * depth}
    return {"normalizer": {"type": "Replace", "pattern": pattern, "content": "a"}}


def word_pieces(longest):
    settings = {"continuing_subword_prefix": "##", "max_input_chars_per_word": longest}
    return {"model": {"type": "WordPiece", "vocab": {"?": 3}, "unk_token": "?", **settings}}


MODEL_FILES = {
    "depth": ("genai_config.json", 64, lambda n: json.loads(nested(n)), "64 levels"),
    "tokenizer's depth": ("tokenizer.json", 64, lambda n: json.loads(nested(n)), "64 levels"),
    "steps": ("tokenizer.json", 32, normalizer, "the limit is 32"),
    "pattern": ("tokenizer.json", 32, groups, "the limit is 32"),
    "word": ("tokenizer.json", 512, word_pieces, "the limit is 512"),
}


@pytest.mark.parametrize("name", MODEL_FILES)
def test_a_models_file(check, tmp_path, name):
    file, limit, fields, cause = MODEL_FILES[name]
    folder = shutil.copytree(TINY, tmp_path / "model")

    def attempt(size):
        (folder / file).write_text(json.dumps(json.loads((TINY / file).read_text()) | fields(size)))
        return check(folder)

    assert_edge(attempt, limit, cause)
    if name == "word":
        assert all("not a whole number" in attempt(size) for size in (1e37, 2.5, -1))
