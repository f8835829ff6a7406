"""Converts the clients' arguments to protobuf requests, and the daemon's events to values."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeVar

from . import tensors, wire
from .errors import HearthError
from .pictures import Picture
from .values import (
    Answer,
    Embeddings,
    Finish,
    Input,
    Logprob,
    Message,
    Model,
    Options,
    Priority,
    Scores,
    Segment,
    Sound,
    SpeechOptions,
    ToolCall,
    VoiceOptions,
    Word,
)

SAMPLING = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")
PIECE_BYTES = wire.AUDIO_AHEAD_BYTES // 4

Value = TypeVar("Value")


def request(**body: Any) -> Any:
    """Builds a Request. Every request has its own connection, so all can use the same id."""
    return wire.Request(id=wire.REQUEST_ID, **body)


def _priority(name: str) -> str:
    return f"PRIORITY_{name.upper()}"


def _checked(options: Any, known: Any) -> dict[str, Any]:
    """Returns the options that are not None. Raises TypeError for any that `known` lacks."""
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"unknown options: {', '.join(sorted(unknown))}")
    given = {key: value for key, value in options.items() if value is not None}
    if "priority" in given:
        given["priority"] = _priority(given["priority"])
    return given


def _call(call: Any) -> dict[str, str]:
    if not isinstance(call, ToolCall):
        raise TypeError("tool_calls is a list of ToolCall")
    arguments = json.dumps(call.arguments, ensure_ascii=False)
    return {"id": call.id, "name": call.name, "arguments_json": arguments}


def _picture(picture: Any, content: str) -> dict[str, Any]:
    if not isinstance(picture, Picture):
        raise TypeError("pictures is a list of Picture; Picture.open reads a file or a PIL image")
    rgb, size = memoryview(picture.rgb), f"{picture.width} by {picture.height}"
    if min(picture.width, picture.height) < 1 or rgb.nbytes != 3 * picture.width * picture.height:
        problem = f"a picture of {size} pixels has {rgb.nbytes} bytes, but needs 3 for each pixel"
        raise HearthError("invalid_argument", problem)
    if rgb.ndim == 3 and rgb.shape != (picture.height, picture.width, 3):
        problem = f"a picture of {size} pixels has the shape {rgb.shape}, not (height, width, 3)"
        raise HearthError("invalid_argument", problem)
    if not 0 <= picture.position <= len(content):
        problem = f"a picture's position, {picture.position}, is outside its message's content"
        raise HearthError("invalid_argument", problem)
    position = len(content[: picture.position].encode())
    return vars(picture) | {"rgb": rgb.tobytes(), "position": position}


def _message(message: Any) -> dict[str, Any]:
    if not isinstance(message.get("content") or "", str):
        raise TypeError("a message's content is a string")
    sent = {**message, "tool_calls": [_call(call) for call in message.get("tool_calls") or ()]}
    if reasoning := sent.pop("reasoning_content", None):
        sent["reasoning"] = reasoning
    pictures = [_picture(each, sent.get("content") or "") for each in sent.get("pictures") or ()]
    sent["pictures"] = sorted(pictures, key=lambda each: each["position"])
    return sent


def _input(given: Input, options: dict[str, Any]) -> dict[str, Any]:
    """Returns the request's input field, and moves the chat's options from `options` into it."""
    chat: dict[str, Any] = {
        field: json.dumps(options.pop(key))
        for key, field in (("tools", "tools_json"), ("template_variables", "variables_json"))
        if key in options
    }
    if "continue_last" in options:
        chat["continue_last"] = options.pop("continue_last")
    if "required_tool" in options:
        chat |= {"required_tool": options.pop("required_tool"), "tool_choice": "REQUIRED"}
    if "tool_choice" in options:
        if options["tool_choice"] not in ("auto", "none", "required"):
            raise TypeError('tool_choice is "auto", "none" or "required"; required_tool names one')
        chat["tool_choice"] = options.pop("tool_choice").upper()
    if not isinstance(given, str) and all(isinstance(each, dict) for each in given):
        return {"chat": {**chat, "messages": [_message(each) for each in given]}}
    if chat:
        raise TypeError("tools, continue_last and template variables need a list of messages")
    return {"text": given} if isinstance(given, str) else {"tokens": {"ids": given}}


def generate(model: str, given: Input, options: Options) -> Any:
    """Builds a Generate request."""
    body = _checked(options, Options)
    deadline = body.pop("deadline_ms", None)
    body["sampling"] = {key: body.pop(key) for key in SAMPLING if key in body}
    if isinstance(body.get("stop"), str):
        body["stop"] = [body["stop"]]
    if "schema" in body:
        body["json_schema"] = json.dumps(body.pop("schema"))
    source = _input(given, body)
    return request(generate={"model": model, **source, **body}, deadline_ms=deadline)


def tokenize(model: str, given: Input, options: Options) -> Any:
    """Builds a Tokenize request."""
    return request(tokenize={"model": model, **_input(given, _checked(options, Options))})


def _texts(texts: Sequence[str], name: str) -> Sequence[str]:
    if isinstance(texts, str):
        raise TypeError(f"{name} is a list of strings")
    return texts


def embed(
    model: str, texts: Sequence[str], priority: Priority, truncate: bool, prompt_name: str | None
) -> Any:
    """Builds an Embed request."""
    options = {"priority": _priority(priority), "truncate": truncate, "prompt_name": prompt_name}
    return request(embed={"model": model, "texts": _texts(texts, "texts"), **options})


def rerank(
    model: str, query: str, documents: Sequence[str], priority: Priority, truncate: bool
) -> Any:
    """Builds a Rerank request."""
    body = {"model": model, "query": query, "documents": _texts(documents, "documents")}
    return request(rerank={**body, "priority": _priority(priority), "truncate": truncate})


def run(model: str, inputs: Mapping[str, Any], priority: Priority) -> Any:
    """Builds a Run request."""
    given = [tensors.to_input(name, array) for name, array in inputs.items()]
    return request(run={"model": model, "inputs": given, "priority": _priority(priority)})


def transcribe(model: str, options: SpeechOptions) -> Any:
    """Builds a Transcribe request. The audio follows in `input_frames`."""
    body = _checked(options, SpeechOptions)
    body["sample_type"] = body.get("sample_type", "int16").upper()
    return request(transcribe={"model": model, **body})


def speak(model: str, options: VoiceOptions) -> Any:
    """Builds a Speak request. The text follows in `input_frames`."""
    return request(speak={"model": model, "more": True, **_checked(options, VoiceOptions)})


def input_frames(opened: Any, chunk: Any) -> Iterator[tuple[bytes, int]]:
    """Splits more of a request's audio or text into frames. Yields each with its input's size."""
    if opened.HasField("speak"):
        if not isinstance(chunk, str):
            raise TypeError("the text to speak is a string, or an iterable of strings")
        chunk = chunk.encode()
    view = memoryview(chunk).cast("B")
    for start in range(0, len(view), PIECE_BYTES):
        piece = bytes(view[start : start + PIECE_BYTES])
        body = {"text": {"text": piece}} if opened.HasField("speak") else {"audio": {"pcm": piece}}
        yield wire.frame(request(**body)), len(piece)


def end_of_input(opened: Any) -> bytes:
    """Returns the frame that tells the daemon that no more audio or text will come."""
    return wire.frame(request(**{"text" if opened.HasField("speak") else "audio": {"last": True}}))


def as_value(kind: type[Value], message: Any, **others: Any) -> Value:
    """Builds the dataclass `kind` from the fields of the same names in `message` or `others`."""
    names = (each.name for each in fields(kind))  # type: ignore[arg-type]
    return kind(**{name: getattr(message, name) for name in names} | others)


def _logprobs(messages: Iterable[Any]) -> list[Logprob]:
    return [as_value(Logprob, each, top=_logprobs(each.top)) for each in messages]


def _calls(holder: Any) -> list[ToolCall]:
    return [
        ToolCall(each.id, each.name, json.loads(each.arguments_json)) for each in holder.tool_calls
    ]


def describe(model: Any) -> Model:
    """Converts a ModelInfo."""
    lists = ("tasks", "prompt_names", "languages", "voices")
    return as_value(Model, model, **{name: tuple(getattr(model, name)) for name in lists})


def _stored_picture(picture: Any, content: str) -> Picture:
    position = len(content.encode()[: picture.position].decode())
    return as_value(Picture, picture, position=position, max_tiles=picture.max_tiles or None)


def messages(conversation: Any) -> list[Message]:
    """Converts a Conversation's messages to the form that `generate` takes."""
    found = []
    for each in conversation.messages:
        message = Message(role=each.role, content=each.content)
        if each.tool_calls:
            message["tool_calls"] = _calls(each)
        if each.tool_call_id:
            message["tool_call_id"] = each.tool_call_id
        if each.reasoning:
            message["reasoning_content"] = each.reasoning
        if each.pictures:
            message["pictures"] = [_stored_picture(one, each.content) for one in each.pictures]
        found.append(message)
    return found


def whole(event: Any) -> Any:
    """Returns the event, or raises HearthError if it says that the request was cancelled.

    This is for results that have no `finish` in which to report that they are incomplete.
    """
    if wire.name_of(event.finish, "reason") == "cancelled":
        raise HearthError("unavailable", "the daemon ended the request early")
    return event


def piece(event: Any) -> Answer:
    """Converts an event of a Generate request to a piece of an answer."""
    if event.HasField("finish"):
        return Answer(
            finish=as_value(Finish, event.finish, reason=wire.name_of(event.finish, "reason"))
        )
    output = event.output
    calls = _calls(output)
    return Answer(
        output.text, output.reasoning, list(output.tokens), calls, _logprobs(output.logprobs)
    )


def segment(event: Any) -> Segment:
    """Converts an Output event of a Transcribe request to a segment."""
    heard = event.output.segment
    words = (Word(e.start_seconds, e.end_seconds, e.text, e.probability) for e in heard.words)
    return Segment(
        heard.start_seconds,
        heard.end_seconds,
        event.output.text,
        heard.language,
        heard.mean_logprob,
        heard.no_speech_probability,
        tuple(words),
    )


def joined(sounds: Sequence[Sound], sample_rate: int) -> Sound:
    """Joins the pieces of a Speak request's sound."""
    text = " ".join(each.text.strip() for each in sounds if each.text)
    return Sound(b"".join(each.pcm for each in sounds), sample_rate, text)


def _in_order(events: Iterable[Any], field: str) -> list[Any]:
    found = (getattr(event, field) for event in events if event.HasField(field))
    return sorted(found, key=lambda each: each.index)


def embeddings(events: Iterable[Any]) -> Embeddings:
    """Collects an Embed request's vectors, which arrive in any order, in the order of the texts."""
    found = _in_order(events, "embedding")
    vectors = Embeddings(list(each.values) for each in found)
    vectors.dropped_tokens = [each.dropped_tokens for each in found]
    return vectors


def scores(events: Iterable[Any]) -> Scores:
    """Collects a Rerank request's scores in the order of the documents."""
    found = _in_order(events, "score")
    values = Scores(each.value for each in found)
    values.dropped_tokens = [each.dropped_tokens for each in found]
    return values
