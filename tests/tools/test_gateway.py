"""hearth gateway, through OpenAI's own client and through plain HTTP."""

import base64
import json
import math
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import jsonschema
import numpy as np
import openai
import pydantic
import pytest
import tokenizers
from gateways import CHAT, serving, validated
from harness import DATA
from served_models import (
    CLIP,
    ENDLESS,
    QUESTION,
    SENTENCES,
    TOOLS,
    assert_heard,
    assert_similarities,
    cancels,
    wait_until_running,
)
from speech import clips

# The client calls the older routes deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

BRIEFLY = [{"role": "developer", "content": "Be brief."}, *QUESTION]
COUNTING = {"model": "smol", "prompt": "1, 2, 3, 4,", "temperature": 0}


@pytest.fixture(scope="module")
def client(gateway):
    return gateway.client


@pytest.fixture(scope="module")
def tokenizer(smollm_dir):
    return tokenizers.Tokenizer.from_file(str(smollm_dir / "tokenizer.json"))


def test_models(client):
    listed = {model.id: model for model in client.models.list()}
    assert listed.keys() == {"smol", "org/mini é", "whisper", "caller", "thinker"}
    for name, model in listed.items():
        assert client.models.retrieve(name) == openai.types.Model.model_validate(model.to_dict())


def test_chat_plain_and_streamed(gateway, tokenizer):
    whole = validated(gateway.chat(BRIEFLY))
    (choice,) = whole.choices
    assert "Paris" in choice.message.content
    assert (choice.message.role, choice.finish_reason) == ("assistant", "stop")
    rendered = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n"
    rendered += QUESTION[0]["content"] + "<|im_end|>\n<|im_start|>assistant\n"
    assert whole.usage.prompt_tokens == len(tokenizer.encode(rendered).ids)
    assert whole.usage.completion_tokens == len(tokenizer.encode(choice.message.content).ids) + 1

    *chunks, last = gateway.chat(BRIEFLY, stream=True, stream_options={"include_usage": True})
    pieces = [validated(chunk).choices[0] for chunk in chunks]
    assert pieces[0].delta.role == "assistant"
    assert "".join(piece.delta.content or "" for piece in pieces) == choice.message.content
    assert [piece.finish_reason for piece in pieces] == [None] * (len(pieces) - 1) + ["stop"]
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)


def test_content_parts_stop_and_length(gateway):
    parts = [{"role": "user", "content": [{"type": "text", "text": QUESTION[0]["content"]}]}]
    text = gateway.chat().choices[0].message.content
    (stopped,) = gateway.chat(parts, stop="Paris").choices
    assert (stopped.message.content, stopped.finish_reason) == (text.split("Paris")[0], "stop")
    short = gateway.chat(max_completion_tokens=2)
    assert (short.choices[0].finish_reason, short.usage.completion_tokens) == ("length", 2)


def test_roles_are_known_in_any_case_or_refused(gateway):
    def prompt_tokens(role):
        return gateway.chat(
            [{**BRIEFLY[0], "role": role}, *QUESTION], max_tokens=1
        ).usage.prompt_tokens

    assert prompt_tokens("System") == prompt_tokens("system")
    for role in ("human", "function"):
        with pytest.raises(openai.BadRequestError, match=f"the role '{role}' is unknown"):
            prompt_tokens(role)


def test_a_refusal_is_an_assistants_text_and_an_old_function_call_is_refused(gateway):
    def prompt_tokens(**answer):
        messages = [*QUESTION, {"role": "assistant", **answer}, *QUESTION]
        return gateway.chat(messages, max_tokens=1).usage.prompt_tokens

    text = "I cannot say."
    assert prompt_tokens(refusal=text) == prompt_tokens(content=text)
    assert prompt_tokens(content=[{"type": "refusal", "refusal": text}]) == prompt_tokens(
        content=text
    )
    with pytest.raises(openai.BadRequestError, match="function_call"):
        prompt_tokens(function_call={"name": "lamp", "arguments": "{}"})


def test_reasoning_content_reaches_the_template(small_daemon, convert, tmp_path):
    folder = shutil.copytree(DATA / "qwen3-genai-fp32", tmp_path / "model")
    template = "{% for m in messages %}{{ m.reasoning_content }}{{ m.content }}{% endfor %}"
    (folder / "chat_template.jinja").write_text(template)
    small_daemon.run("add", "m", convert(folder))
    expected = small_daemon.json("tokenize", "m", stdin="Let me see.Yes.")["tokens"]
    with serving(small_daemon) as gateway:
        for key in ("reasoning_content", "reasoning"):
            messages = [{"role": "assistant", "content": "Yes.", key: "Let me see."}]
            assert gateway.chat(messages, model="m").usage.prompt_tokens == len(expected)


def test_logprobs_and_bias(gateway, tokenizer):
    (choice,) = gateway.chat(BRIEFLY, logprobs=True, top_logprobs=3).choices
    tokens = choice.logprobs.content
    assert (choice.finish_reason, tokens[-1].token) == ("stop", "")
    assert b"".join(bytes(each.bytes) for each in tokens).decode() == choice.message.content
    for each in tokens:
        assert len(each.top_logprobs) == 3
        assert (each.top_logprobs[0].token, each.top_logprobs[0].logprob) == (
            each.token,
            each.logprob,
        )
        assert sum(math.exp(other.logprob) for other in each.top_logprobs) <= 1.001
    biased = gateway.chat(max_tokens=2, logit_bias={tokenizer.token_to_id("cat"): 100})
    assert biased.choices[0].message.content == "catcat"


def test_a_tool_call_and_its_result(gateway):
    messages = [{"role": "user", "content": "What is the weather in Rome?"}]
    (choice,) = gateway.chat(messages, tools=TOOLS, tool_choice="required", max_tokens=64).choices
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in TOOLS}
    jsonschema.validate(json.loads(call.function.arguments), schemas[call.function.name])

    messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": "31 degrees"}]
    messages.append({"role": "user", "content": "So how many degrees is it?"})
    # Left to itself, so small a model repeats the call.
    schema = {"properties": {"degrees": {"type": "integer"}}, "required": ["degrees"]}
    form = {"type": "json_schema", "json_schema": {"name": "heat", "schema": schema}}
    (answer,) = gateway.chat(
        messages, tools=TOOLS, tool_choice="none", response_format=form
    ).choices
    assert answer.message.tool_calls is None
    assert json.loads(answer.message.content) == {"degrees": 31}


def test_a_named_tool_streamed(client):
    named = {"type": "function", "function": {"name": "lamp"}}
    options = {"model": "smol", "temperature": 0, "max_tokens": 64}
    with client.chat.completions.stream(
        messages=QUESTION, tools=TOOLS, tool_choice=named, **options
    ) as stream:
        (choice,) = stream.get_final_completion().choices
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "lamp")
    assert json.loads(call.function.arguments) in ({"on": True}, {"on": False})


def test_json_object(gateway):
    messages = [{"role": "user", "content": 'Repeat this JSON: {"city": "Paris"}'}]
    answer = gateway.chat(messages, response_format={"type": "json_object"}, max_tokens=64)
    assert isinstance(json.loads(answer.choices[0].message.content), dict)


def test_json_schema_from_pydantic(client):
    class Place(pydantic.BaseModel):
        city: Literal["Paris", "Rome"]
        coastal: bool | None

    class Answer(pydantic.BaseModel):
        places: list[Place] = pydantic.Field(min_length=1, max_length=1)

    answer = client.chat.completions.parse(
        model="smol", messages=QUESTION, response_format=Answer, temperature=0, max_tokens=100
    )
    assert answer.choices[0].message.parsed.places[0].city == "Paris"


def test_completions(client, tokenizer):
    whole = validated(client.completions.create(**COUNTING, logprobs=1, echo=False, suffix=""))
    (choice,) = whole.choices
    assert choice.text.startswith(" 5, 6, 7,")
    assert (choice.finish_reason, whole.usage.completion_tokens) == ("length", 16)
    assert choice.logprobs.tokens == [
        choice.text[at : at + 1] for at in choice.logprobs.text_offset
    ]
    ids = tokenizer.encode(COUNTING["prompt"]).ids
    chunks = client.completions.create(**COUNTING | {"prompt": ids}, stream=True, stop=["7", "9"])
    assert "".join(chunk.choices[0].text for chunk in chunks) == " 5, 6, "


def test_several_prompts_and_choices(client):
    answer = client.completions.create(
        **COUNTING | {"prompt": ["1, 2, 3,", "4, 5, 6,"]}, n=2, max_tokens=2
    )
    assert [(each.index, each.text) for each in answer.choices] == list(
        enumerate([" 4", " 4", " 7", " 7"])
    )
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (16, 8)

    def sampled():
        answer = client.completions.create(
            model="smol", prompt="My", n=2, max_tokens=6, seed=1, temperature=1.5
        )
        return [each.text for each in answer.choices]

    first = sampled()
    assert first == sampled() and first[0] != first[1]


def test_the_choices_of_a_greedy_model_differ(client):
    answer = client.completions.create(model="smol", prompt="My", n=3, max_tokens=8, seed=1)
    assert len({each.text for each in answer.choices}) == 3


def test_other_servers_fields(gateway, tokenizer):
    def chat(messages=QUESTION, **fields):
        return gateway.chat(messages, extra_body=fields)

    assert chat(max_tokens=-1, top_k=-1.0, priority=0).choices[0].finish_reason == "stop"
    assert re.fullmatch(
        r"\d{3}-[a-z]", chat(guided_regex=r"\d{3}-[a-z]").choices[0].message.content
    )
    begun = [*BRIEFLY, {"role": "assistant", "content": "It is, of course,"}]
    continued = chat(begun, continue_final_message=True, add_generation_prompt=False)
    assert continued.choices[0].message.content.startswith(" Paris")
    added = len(tokenizer.encode(begun[-1]["content"]).ids)
    assert continued.usage.prompt_tokens == chat(BRIEFLY).usage.prompt_tokens + added


def test_several_choices_do_not_put_their_prompt_on_the_disk(small_daemon):
    with serving(small_daemon) as gateway:
        gateway.client.completions.create(model="tiny", prompt=list(range(3, 103)), n=3)
    small_daemon.stop()
    assert list(small_daemon.state.glob("kv/*")) == []


def test_embeddings(client):
    def embed(texts, **options):
        return client.embeddings.create(model="org/mini é", input=texts, **options)

    batch = validated(embed(SENTENCES, encoding_format="float"))
    vectors = [each.embedding for each in batch.data]
    assert_similarities(vectors)
    assert [each.index for each in batch.data] == [0, 1, 2]
    # Left to itself, the client asks for base64 and decodes it.
    assert [each.embedding for each in embed(SENTENCES).data] == vectors
    one = embed(SENTENCES[0], encoding_format="base64")
    assert one.usage.prompt_tokens == 8
    decoded = np.frombuffer(base64.b64decode(one.data[0].embedding), "<f4")
    np.testing.assert_allclose(decoded, vectors[0], atol=1e-5)
    short = embed(SENTENCES[0], dimensions=10).data[0].embedding
    np.testing.assert_allclose(short, decoded[:10] / np.linalg.norm(decoded[:10]), atol=1e-5)
    with pytest.raises(openai.BadRequestError, match="token ids.*check_embedding_ctx_length=False"):
        embed([[1, 2]])


def test_a_text_too_long_to_embed_is_refused_unless_cutting_is_asked_for(client, daemon):
    def embed(texts, **options):
        return client.embeddings.create(model="org/mini é", input=texts, extra_body=options)

    # The model takes 256 tokens, of which two stand around the text.
    texts = ["word " * 254, "word " * 300]
    assert embed(texts[0]).usage.prompt_tokens == 256
    with pytest.raises(openai.BadRequestError, match="text 2") as refusal:
        embed(texts)
    assert refusal.value.code == "context_length_exceeded"
    for option in ({"truncate": True}, {"truncate_prompt_tokens": -1}):
        cut = embed(texts, **option).to_dict()["data"]
        assert [each.get("dropped_tokens") for each in cut] == [None, 46]
    for empty in ("", ["word", ""]):
        with pytest.raises(openai.BadRequestError, match="empty"):
            embed(empty)

    command, lines = ("embed", "org/mini é"), "\n".join(texts)
    assert daemon.json(*command, stdin=lines)["dropped_tokens_by_text"] == [0, 46]
    assert "46 tokens from text 2" in daemon.run(*command, stdin=lines)[1]
    assert "text 2" in daemon.refusal(*command, "--no-truncate", stdin=lines)


def transcribe(client, **options):
    return client.audio.transcriptions.create(
        **{"model": "whisper", "file": CLIP, "language": "en"} | options
    )


@pytest.mark.parametrize(
    ("kind", "start"),
    [
        ("text", ""),
        ("srt", r"1\n[\d:]{8},\d{3} --> .*\n"),
        ("vtt", r"WEBVTT\n\n[\d:]{8}\.\d{3} --> .*\n"),
    ],
)
def test_transcription_as_text(client, kind, start):
    text = transcribe(client, response_format=kind)
    assert_heard(text[re.match(start, text).end() :])


def test_transcription_as_json(client):
    flac = ("clip.flac", clips.sox(CLIP, "-r", 44100, "-c", 2, "-t", "flac", "-"))
    assert_heard(transcribe(client, file=flac).text)
    verbose = transcribe(
        client,
        response_format="verbose_json",
        language=openai.omit,
        timestamp_granularities=["segment"],
    )
    assert validated(verbose).language == "en"
    assert -1 < verbose.segments[0].avg_logprob < 0 <= verbose.segments[0].no_speech_prob < 0.5
    assert verbose.duration == pytest.approx(len(clips.read(CLIP)) / clips.RATE, abs=0.01)
    assert 0 <= verbose.segments[0].start < verbose.segments[-1].end <= verbose.duration
    assert_heard(" ".join(segment.text for segment in verbose.segments))


def test_transcription_streamed_and_translation(client):
    *deltas, done = transcribe(client, stream=True)
    assert "".join(each.delta for each in deltas) == done.text
    assert_heard(done.text)
    assert_heard(client.audio.translations.create(model="whisper", file=CLIP).text)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"file": ("a.wav", b"no audio at all")}, "the file"),
        ({"model": "smol"}, "no speech model"),
        ({"language": "xx"}, "xx"),
        ({"response_format": "diarized_json"}, "response_format"),
        ({"timestamp_granularities": ["letter"]}, "segment and word"),
        ({"timestamp_granularities": ["word"]}, "needs verbose_json"),
    ],
)
def test_refused_transcriptions(client, options, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        transcribe(client, **options)


@pytest.mark.parametrize("stream", [False, True])
def test_errors_are_the_clients_exceptions(gateway, stream):
    with pytest.raises(openai.NotFoundError) as missing:
        gateway.chat(model="other", stream=stream)
    assert (missing.value.code, missing.value.type) == ("model_not_found", "invalid_request_error")
    with pytest.raises(openai.BadRequestError) as long:
        gateway.chat([{"role": "user", "content": "1" * 9000}], stream=stream)
    assert long.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model": None}, "model is missing"),
        ({"model": "whisper"}, "it can transcribe"),
        ({"messages": []}, "messages"),
        ({"messages": [3]}, "role"),
        ({"messages": [{"role": "user", "content": [{"type": "file"}]}]}, "parts of text"),
        ({"temperature": "hot"}, "temperature"),
        ({"temperature": -1}, "temperature"),
        ({"temperature": 1e300}, "temperature"),
        ({"temperature": 50}, "from 0 to 2"),
        ({"modalities": ["text", "audio"]}, "modalities"),
        ({"top_logprobs": 2}, "needs logprobs"),
        ({"logit_bias": [1]}, "logit_bias"),
        ({"min_tokens": 3}, "min_tokens"),
        ({"priority": "urgent"}, "priority"),
        ({"continue_final_message": True}, "assistant"),
        ({"max_tokens": 1 << 40}, "max_tokens"),
        ({"n": 0}, "n must"),
        ({"stop": [1]}, "stop"),
        ({"logit_bias": {"cat": 1}}, "logit_bias"),
        ({"functions": [{"name": "old"}]}, "not implemented"),
        ({"tools": [{}]}, "tool 1"),
        ({"tool_choice": "required"}, "no tool"),
        (
            {
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"schema": {"contains": {}}},
                }
            },
            "contains",
        ),
    ],
)
def test_bad_fields(gateway, fields, cause):
    body = {"model": "smol", "messages": QUESTION, "max_tokens": 1} | fields
    assert cause in gateway.refusal(400, "POST", CHAT, body)["message"]


def test_bad_requests(gateway):
    for body in (b"", b"{", b"[]", b'{"model": "\xff"}', b"[" * 100_000):
        gateway.refusal(400, "POST", CHAT, body)
    for megabytes in (4, 64):
        body = {"model": "smol", "prompt": "a" * (megabytes << 20)}
        assert "limit" in gateway.refusal(413, "POST", "/v1/completions", body)["message"]
    form = {"Content-Type": "multipart/form-data; boundary=a"}
    gateway.refusal(400, "POST", "/v1/audio/transcriptions", b"--a\r\nno form", **form)
    gateway.refusal(400, "POST", "/v1/audio/transcriptions", {})
    gateway.refusal(415, "POST", CHAT, b"x", **{"Content-Encoding": "gzip"})
    gateway.refusal(404, "POST", "/v1/images/generations", {})
    gateway.refusal(405, "DELETE", "/v1/models/smol")
    gateway.refusal(414, "GET", "/v1/models/" + "a" * 5000)


def test_a_stream_as_curl_asks_for_it(gateway):
    body = COUNTING | {"stream": True, "max_tokens": 2, "user": "a" * 10_000}
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept-Encoding": "gzip, br"}
    response = gateway.ask("POST", "/v1/completions", body, **headers)
    assert response.headers["Content-Type"] == "text/event-stream"
    assert re.fullmatch(rb"(data: \{.*\}\n\n)+data: \[DONE\]\n\n", response.body)


def test_more_callers_than_threads(client):
    with ThreadPoolExecutor(48) as pool:
        assert {model.id for model in pool.map(client.models.retrieve, ["smol"] * 96)} == {"smol"}


@pytest.mark.parametrize("stream", [False, True])
def test_a_closed_connection_cancels(gateway, daemon, stream):
    with (
        cancels(daemon),
        gateway.send("POST", "/v1/completions", COUNTING | ENDLESS | {"stream": stream}),
    ):
        wait_until_running(daemon)


def test_the_clients_closed_stream_cancels(gateway, daemon):
    with cancels(daemon), gateway.chat(stream=True, **ENDLESS) as stream:
        next(stream)


def test_it_outlives_the_daemon(gateway, daemon):
    with gateway.chat(stream=True, **ENDLESS) as stream:
        next(stream)
        daemon.kill()
        try:
            with pytest.raises(openai.APIError, match="closed the connection"):
                list(stream)
            with pytest.raises(openai.InternalServerError) as down:
                gateway.chat()
        finally:
            daemon.start()
    assert down.value.status_code == 503
    assert "Paris" in gateway.chat().choices[0].message.content
