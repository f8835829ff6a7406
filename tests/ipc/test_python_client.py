"""The Python client, as pip installs it."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from contextlib import aclosing, closing
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import tokenizers
from graphs import floats, model, node, onnxruntime_outputs
from ipc.python_client import copy_sources, install
from speech import clips
from tools.served_models import (
    CLIP,
    ENDLESS,
    QUESTION,
    SENTENCES,
    TOOLS,
    assert_heard,
    assert_similarities,
    cancels,
    daemon_with,
    wait_until_running,
)

ROOT = Path(__file__).parents[2]
TINY = ROOT / "tests/data/qwen3-genai-fp32"
PCM = clips.read(CLIP).tobytes()


@pytest.fixture(scope="module")
def daemon(build_dir, smollm_package, minilm_package, whisper):
    models = {"smol": smollm_package("q8"), "mini": minilm_package, "whisper": whisper("tiny")}
    with daemon_with(build_dir, **models) as daemon:
        yield daemon


@pytest.fixture
def client(connect, daemon):
    return connect(daemon.socket)


def test_models_and_exact_tokens(client, convert, fails):
    expected = json.loads((TINY / "expected.json").read_text())
    added = client.add_model("tiny", convert(TINY, "--quant", "f32"))
    assert added in client.models() and added.has_chat_template
    answer = client.generate("tiny", expected["prompt"], max_tokens=16, temperature=0)
    assert answer.tokens == expected["tokens"]
    assert (answer.finish.reason, answer.finish.prompt_tokens) == (
        "length",
        len(expected["prompt"]),
    )
    client.remove_model("tiny")
    with fails("not_found"):
        client.generate("tiny", "a")


def test_streaming(client, smollm_dir):
    pieces = list(client.stream("smol", QUESTION, temperature=0, stop="Paris", top_logprobs=2))
    assert "".join(piece.text for piece in pieces) == "The capital of France is "
    assert [piece.finish is None for piece in pieces] == [True] * (len(pieces) - 1) + [False]
    assert len(pieces) > 2
    (first, *_) = pieces[0].logprobs
    assert (first.text, len(first.top), first.top[0].logprob) == (b"The", 2, first.logprob)
    assert pieces[-1].finish.prompt_tokens == len(client.tokenize("smol", QUESTION))
    tokenizer = tokenizers.Tokenizer.from_file(str(smollm_dir / "tokenizer.json"))
    assert client.tokenize("smol", "Grüße, 世界") == tokenizer.encode("Grüße, 世界").ids


def test_structured_answers(client):
    schema = TOOLS[0]["function"]["parameters"]
    text = client.generate("smol", QUESTION, schema=schema, seed=1, priority="interactive").text
    jsonschema.validate(json.loads(text), schema)
    assert client.generate("smol", QUESTION, choices=["Rome", "Oslo"]).text in ("Rome", "Oslo")
    answer = client.generate("smol", QUESTION, tools=TOOLS, required_tool="weather", temperature=0)
    (call,) = answer.tool_calls
    assert (answer.finish.reason, call.name) == ("tool_calls", "weather")
    jsonschema.validate(call.arguments, schema)
    result = {"role": "tool", "content": "31 degrees", "tool_call_id": call.id}
    assert client.tokenize("smol", [*QUESTION, answer.message(), result], tools=TOOLS)


def test_conversations(client):
    def turns():
        return {each.id: each.turns for each in client.conversations()}

    options = {"conversation": "a", "temperature": 0, "max_tokens": 12}
    first = client.generate("smol", QUESTION, **options)
    assert client.messages("smol", "a") == [*QUESTION, {"role": "assistant", "content": first.text}]
    second = client.generate("smol", [{"role": "user", "content": "And of Italy?"}], **options)
    assert "Rome" in second.text
    client.fork_conversation("smol", "a", "b")
    client.rewind_conversation("smol", "a")
    assert turns() == {"a": 1, "b": 2}
    for name in "ab":
        client.delete_conversation("smol", name)
    assert turns() == {}


def test_embed(client):
    assert_similarities(client.embed("mini", SENTENCES))


def test_embed_says_what_it_cut(client, fails):
    texts = ["word " * 300, "word"]
    assert client.embed("mini", texts).dropped_tokens == [300 - 254, 0]
    with fails("context_overflow"):
        client.embed("mini", texts, truncate=False)


def test_a_model_lists_its_tasks(client):
    tasks = {each.name: each.tasks for each in client.models()}
    assert tasks == {"smol": ("generate",), "mini": ("embed",), "whisper": ("transcribe",)}
    assert "de" in client.model("whisper").languages


@pytest.mark.parametrize("rows", [0, 3, 1_500_000], ids=["empty", "in a frame", "past a frame"])
def test_graphs(client, hearth, fails, rows):
    nodes = [node("MatMul", "x w"), node("ArgMax", "x", "best", axis=1, keepdims=0)]
    weights = {"w": np.float32(np.arange(24).reshape(4, 6) % 3)}
    graph = model(nodes, {"x": floats(1, 4)}, weights, "y best", open_axes=[0])
    assert client.add_model("product", hearth.convert(graph)).tasks == ()
    # Neither contiguous nor little-endian.
    x = np.arange(rows * 4, dtype=">f4").reshape(4, rows).T
    outputs = client.run("product", {"x": x}, priority="background")
    expected = onnxruntime_outputs(graph, {"x": np.ascontiguousarray(x, np.float32)})
    assert list(outputs) == ["y", "best"]
    for name, values in expected.items():
        np.testing.assert_allclose(outputs[name], values, 1e-6, strict=True)
    with fails("invalid_argument"):
        client.run("product", {"z": x})
    with pytest.raises(TypeError, match="input x has the type"):
        client.run("product", {"x": ["text"]})
    client.remove_model("product")


def test_transcribe_more_than_may_be_sent_ahead(client):
    wide = np.repeat(clips.read(CLIP).astype(np.float32) / 32768, 8)
    assert wide.nbytes > 1 << 20
    assert_heard(
        client.transcribe("whisper", wide, channels=8, sample_type="float32", language="en").text
    )


def test_segments_come_while_the_recorder_waits(client):
    heard = threading.Event()

    def record():
        yield PCM
        yield bytes(4 * clips.RATE)
        heard.wait()

    try:
        segments = client.stream_segments("whisper", record(), live=True, language="en")
        first = next(segments)
    finally:
        heard.set()
    assert_heard("".join(each.text for each in (first, *segments)))


def test_the_recorders_failure_is_raised(client):
    def record():
        yield PCM[:1000]
        raise ConnectionResetError("the microphone")

    with pytest.raises(ConnectionResetError, match="the microphone"):
        client.transcribe("whisper", record())


def test_errors(client, fails):
    with fails("invalid_argument"):
        client.generate("smol", "a", temperature=-1)
    with fails("context_overflow"):
        client.generate("smol", [5] * 9000)
    with fails("resource_exhausted"):
        client.generate("smol", "a" * (5 << 20))
    with fails("not_found"):
        client.transcribe("other", bytes(4 << 20))
    with fails("bad_file"):
        client.add_model("bad", __file__)
    with pytest.raises(TypeError, match="max_token"):
        client.generate("smol", "a", max_token=1)
    with pytest.raises(TypeError, match="list"):
        client.embed("mini", "a")
    assert client.generate("smol", "a", deadline_ms=1, **ENDLESS).finish.reason == "deadline"


def test_a_silent_or_absent_daemon(connect, daemon, fails, monkeypatch):
    path = daemon.folder / "silent.sock"
    monkeypatch.setenv("HEARTH_SOCKET", str(path))
    client = connect(timeout=0.05)
    with fails("unavailable"):
        client.generate("smol", "a")
    with socket.create_server(str(path), family=socket.AF_UNIX), fails("timeout"):
        client.generate("smol", "a")
    path.unlink()


def test_closing_an_iterator_cancels(client, daemon):
    with cancels(daemon), closing(client.stream("smol", "a", **ENDLESS)) as pieces:
        next(pieces)


def test_cancelling_a_task_cancels_only_its_request(library, daemon):
    async def main():
        client = library.AsyncClient(daemon.socket)
        task = asyncio.create_task(client.generate("smol", "a", **ENDLESS))
        await asyncio.to_thread(wait_until_running, daemon)
        async with aclosing(
            client.stream("smol", "1, 2, 3,", max_tokens=5, temperature=0)
        ) as other:
            text = (await anext(other)).text
            task.cancel()
            assert text + "".join([piece.text async for piece in other]) == " 4, 5"
        with pytest.raises(asyncio.CancelledError):
            await task

    with cancels(daemon):
        asyncio.run(main())


def test_a_restart_fails_only_what_is_open(client, daemon, fails):
    pieces = client.stream("smol", "a", **ENDLESS)
    next(pieces)
    daemon.kill()
    daemon.start()
    with fails("unavailable"):
        list(pieces)
    assert client.generate("smol", "a", max_tokens=1).tokens


@pytest.mark.full
def test_installs_from_a_git_url(daemon, tmp_path):
    repository = copy_sources(tmp_path / "repository")
    git = ["git", "-C", repository, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for command in ("init -q", "add .", "commit -qm sources"):
        subprocess.run([*git, *command.split()], check=True)
    target = install(f"git+{repository.as_uri()}#subdirectory=ipc/python", tmp_path / "site")
    # Without the site's packages, it has only the dependencies that it declares.
    program = "import hearth; print(len(hearth.Client().embed('mini', ['a'])[0]))"
    environment = {"PYTHONPATH": str(target), "HEARTH_SOCKET": str(daemon.socket)}
    assert (
        subprocess.check_output([sys.executable, "-S", "-c", program], env=environment) == b"384\n"
    )
