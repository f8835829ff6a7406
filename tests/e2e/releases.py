"""What users of a release have stored and built, which every later version must take.

    PYTHONPATH=tests/converter:tests/speech:tests/support \\
        python tests/e2e/releases.py BUILD_DIR NAME

records this version as tests/data/releases/NAME. A release's folder is never changed afterwards.
"""

import json
import shutil
import struct
import subprocess
import sys
import tarfile
from pathlib import Path

import onnx
import tiny_models
import wire
from decoders import decoder
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from graphs import floats, model, node
from harness import DATA, private_daemon

# They depend on the time or on the caches.
VOLATILE = {"firstTokenMs", "decodeTokensPerSecond", "cachedTokens", "updatedUnixSeconds"}

CHAT = {"messages": [{"role": "user", "content": "Où ?"}]}
# One token, so that there is one Output.
ANSWER = {"model": "q8", "maxTokens": 1, "seed": 1, "logitBias": {"70": 100}}
REQUESTS = [
    {"hello": {"version": 1, "app": "recorded"}},
    {"listModels": {}},
    {"listConversations": {}},
    {"showConversation": {"model": "q8", "id": "chat"}},
    {"showConversation": {"model": "q8", "id": "raw"}},
    {"tokenize": {"model": "q8", "chat": CHAT}},
    {"generate": ANSWER | {"chat": CHAT, "conversation": "chat"}},
    {"generate": ANSWER | {"tokens": {"ids": [5, 6]}, "conversation": "raw"}},
    {"generate": ANSWER | {"text": "a", "choices": ["z"], "priority": "PRIORITY_BACKGROUND"}},
    {"forkConversation": {"name": {"model": "q8", "id": "chat"}, "newId": "fork"}},
    {"rewindConversation": {"name": {"model": "q8", "id": "fork"}}},
    {"deleteConversation": {"model": "q8", "id": "fork"}},
    {
        "run": {
            "model": "graph",
            "inputs": [{"name": "x", "type": 1, "shape": [1, 3], "data": "A" * 16}],
        }
    },
    *(
        {"checkModel": {"name": name}}
        for name in ("f32", "q8", "q4", "graph", "embedder", "listener")
    ),
    {"rollBackModel": {"name": "q4"}},
    {"checkRegistry": {}},
    {"removeModel": {"name": "q4"}},
    {"showModel": {"name": "q4"}},
]


def describe(proto):
    command = ["protoc", f"-I{proto.parent}", "-o/dev/stdout", proto.name]
    return descriptor_pb2.FileDescriptorSet.FromString(subprocess.check_output(command)).file[0]


def message_class(proto, name):
    pool = descriptor_pool.DescriptorPool()
    pool.Add(describe(proto))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"hearth.ipc.{name}"))


def exchange(daemon, proto, requests):
    """The events of each request, as a client built from `proto` reads them."""
    event_class = message_class(proto, "Event")

    def steady(fields):
        # An error's code is a promise, but its wording is not.
        return {key: value for key, value in fields.items() if key not in {*VOLATILE, "message"}}

    with wire.Connection(daemon, greet=False) as connection:
        for request in requests:
            connection.socket.sendall(struct.pack("<I", len(request)) + request)
            events = []
            while not events or not events[-1].get("last"):
                event = event_class.FromString(connection.receive_bytes())
                events.append(json.loads(json_format.MessageToJson(event), object_hook=steady))
            yield events


def symbols(build_dir):
    command = ["nm", "--dynamic", "--defined-only", "--just-symbols", "lib/libhearth.so.0"]
    return subprocess.check_output(command, cwd=build_dir, text=True).split()


def fill(daemon):
    def add_folder(name, folder, *flags):
        package = daemon.folder / "package"
        subprocess.check_output([daemon.bin_dir / "hearth-convert", folder, "-o", package, *flags])
        daemon.run("add", name, package)

    def add(name, source, *flags):
        onnx.save(source, folder / "model.onnx")
        add_folder(name, folder, *flags)

    for make in (tiny_models.embedder, tiny_models.listener):
        (daemon.folder / make.__name__).mkdir()
        add_folder(make.__name__, make(daemon.folder / make.__name__))
    folder = daemon.folder / "source"
    folder.mkdir()
    nodes = [node("MatMul", "x w", "h"), node("Add", "h b", "s"), node("Relu", "s")]
    add("graph", model(nodes, {"x": floats(1, 3)}, {"w": floats(3, 4), "b": floats(4)}))
    sizes = {"hidden": 32, "ffn": 32, "heads": 2, "kv_heads": 1}
    add("f32", decoder(**sizes, context=32, vocabulary=20, experts=2), "--quant=f32")
    add("q4", decoder(**sizes, context=32, bits=4, zeros="packed"))
    add("q4", decoder(**sizes, context=32), "--quant=q4")
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        shutil.copy(DATA / "qwen3-genai-fp32" / name, folder)
    add("q8", decoder(**sizes, context=256, vocabulary=512, tied=True))
    flags = ("--conversation=chat", "--system=Be brief.", "--choice=Ça va")
    daemon.run("chat", "q8", *flags, stdin="Hello\nAnd now?\n")
    daemon.generate("q8", "Once upon a time", 4, "--conversation=raw")


def record(build_dir, folder):
    folder.mkdir(parents=True)
    for name in ("hearth.proto", "client/hearth.h"):
        shutil.copy(DATA.parents[1] / "ipc" / name, folder / f"{Path(name).name}.txt")
    (folder / "symbols.txt").write_text("".join(f"{name}\n" for name in symbols(build_dir)))
    proto = folder / "hearth.proto.txt"
    request_class = message_class(proto, "Request")
    requests = [
        json_format.ParseDict(body, request_class(id=1)).SerializeToString() for body in REQUESTS
    ]
    with private_daemon(build_dir) as daemon:
        fill(daemon.start(config="snapshot_quota = 0"))
        daemon.stop()
        with tarfile.open(folder / "state.tar.xz", "w:xz") as archive:
            archive.add(daemon.state, "state")
        pairs = zip(requests, exchange(daemon.start(), proto, requests), strict=True)
        lines = (json.dumps({"request": sent.hex(), "events": events}) for sent, events in pairs)
        (folder / "exchange.jsonl").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    record(Path(sys.argv[1]), DATA / "releases" / sys.argv[2])
