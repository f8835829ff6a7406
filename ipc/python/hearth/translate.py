"""Converts the clients' arguments to protobuf requests, and the daemon's events to values."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any, TypeVar

from . import wire
from .values import (
    Answer,
    Embeddings,
    Finish,
    HearthError,
    Input,
    Logprob,
    Message,
    Options,
    Priority,
    Segment,
    SpeechOptions,
    ToolCall,
)

SAMPLING = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")
AUDIO_PIECE_BYTES = wire.AUDIO_AHEAD_BYTES // 4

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


def _message(message: Any) -> dict[str, Any]:
    if not isinstance(message.get("content") or "", str):
        raise TypeError("a message's content is a string")
    sent = {**message, "tool_calls": [_call(call) for call in message.get("tool_calls") or ()]}
    if reasoning := sent.pop("reasoning_content", None):
        sent["reasoning"] = reasoning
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


def embed(model: str, texts: Sequence[str], priority: Priority, truncate: bool) -> Any:
    """Builds an Embed request."""
    if isinstance(texts, str):
        raise TypeError("texts is a list of strings")
    body = {"model": model, "texts": texts, "priority": _priority(priority), "truncate": truncate}
    return request(embed=body)


def transcribe(model: str, options: SpeechOptions) -> Any:
    """Builds a Transcribe request. The audio follows in `audio_frames`."""
    body = _checked(options, SpeechOptions)
    body["sample_type"] = body.get("sample_type", "int16").upper()
    return request(transcribe={"model": model, **body})


def audio_frames(pcm: bytes | memoryview) -> Iterator[tuple[bytes, int]]:
    """Splits audio into frames, and yields each with the number of audio bytes that it holds."""
    view = memoryview(pcm).cast("B")
    for start in range(0, len(view), AUDIO_PIECE_BYTES):
        piece = bytes(view[start : start + AUDIO_PIECE_BYTES])
        yield wire.frame(request(audio={"pcm": piece})), len(piece)


def end_of_audio() -> bytes:
    """Returns the frame that tells the daemon that no more audio will come."""
    return wire.frame(request(audio={"last": True}))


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
    times = event.output.segment
    return Segment(times.start_seconds, times.end_seconds, event.output.text, times.language)


def embeddings(events: Iterable[Any]) -> Embeddings:
    """Collects an Embed request's vectors, which arrive in any order, in the order of the texts."""
    found = sorted((e.embedding for e in events if e.HasField("embedding")), key=lambda e: e.index)
    vectors = Embeddings(list(each.values) for each in found)
    vectors.dropped_tokens = [each.dropped_tokens for each in found]
    return vectors
