"""Ollama's routes, through its own client, which validates each reply."""

import json

import ollama
import pytest
from served_models import CALLS, HISTORY, QUESTION, SENTENCES, TOOLS, assert_similarities


@pytest.fixture
def client(gateway):
    return ollama.Client(gateway.url)


@pytest.fixture
def small_client(small_gateway):
    return ollama.Client(small_gateway.url)


def test_models(client, gateway):
    listed = {model.model: model for model in client.list().models}
    assert listed["smol"].details.parameter_size == "135M"
    assert client.show("smol:latest").capabilities == ["completion", "tools"]
    assert client.show("org/mini é").modelinfo["hearth.embedding_length"] == 384
    client.generate("thinker", "Hi")
    assert "thinker" in [model.model for model in client.ps().models]
    assert json.loads(gateway.ask("GET", "/api/version").body)["version"].count(".") == 2
    assert gateway.ask("HEAD", "/").status == 200


def test_embeddings(client):
    assert_similarities(client.embed("org/mini é", SENTENCES).embeddings)
    assert_similarities([client.embeddings("org/mini é", text).embedding for text in SENTENCES])
    assert client.embed("org/mini é", "word " * 300).prompt_eval_count == 256
    with pytest.raises(ollama.ResponseError, match="text 1"):
        client.embed("org/mini é", "word " * 300, truncate=False)


def test_options_and_formats(client):
    options = {"temperature": 0, "num_predict": 4, "num_ctx": 2048}
    counted = client.generate("smol", "1, 2, 3,", raw=True, options=options)
    assert (counted.response, counted.done_reason, counted.eval_count) == (" 4, ", "length", 4)
    assert client.generate("smol", "1, 2, 3,", raw=True, options={"stop": [","]}).response == " 4"
    schema = {"properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
    answer = client.chat("smol", QUESTION, format=schema, options={"temperature": 0})
    assert json.loads(answer.message.content) == {"city": "Paris"}
    answer = client.generate("smol", 'Repeat this JSON: {"city": "Paris"}', format="json")
    assert isinstance(json.loads(answer.response), dict)


def test_thinking_whole_and_streamed(small_client):
    whole = small_client.generate("thinker", "Hi", think=True)
    assert (whole.thinking, whole.response, whole.done_reason) == (
        "Let me see.",
        "It is warm.",
        "stop",
    )
    lines = list(small_client.chat("thinker", QUESTION, stream=True))
    assert "".join(line.message.thinking or "" for line in lines) == whole.thinking
    assert "".join(line.message.content for line in lines) == whole.response
    assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True]
    without = small_client.generate("thinker", "Hi", think=False, options={"num_predict": 1})
    assert without.prompt_eval_count > whole.prompt_eval_count
    assert small_client.generate("thinker").done_reason == "load"


def test_a_tool_loop(small_client, small_gateway):
    def calls_of(message):
        return [(call.function.name, call.function.arguments) for call in message.tool_calls or []]

    first = small_client.chat("caller", HISTORY[:2], tools=TOOLS).message
    assert calls_of(first) == CALLS
    lines = small_client.chat("caller", QUESTION, tools=TOOLS, stream=True)
    assert [call for line in lines for call in calls_of(line.message)] == CALLS
    results = [{"role": "tool", "tool_name": name, "content": "done"} for name, _ in CALLS]
    second = small_client.chat("caller", [*HISTORY[:2], first, *results], tools=TOOLS)
    expected = small_gateway.chat(HISTORY, model="caller", tools=TOOLS).usage.prompt_tokens
    assert second.prompt_eval_count == expected


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model": "other"}, "other.*404"),
        ({"options": {"mirostat": 2}}, "mirostat"),
        ({"options": {"temprature": 0.5}}, "temprature"),
        ({"options": {"repeat_penalty": 1.1, "repeat_last_n": 64}}, "repeat_last_n may only be -1"),
        ({"suffix": "end"}, "suffix"),
        ({"images": [b"a picture"]}, "images"),
        ({"raw": True, "system": "Be brief."}, "system"),
    ],
)
def test_refusals(small_client, fields, cause):
    with pytest.raises(ollama.ResponseError, match=cause):
        small_client.generate(**{"model": "thinker", "prompt": "Hi"} | fields)
