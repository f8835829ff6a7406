"""What requests take and give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict

Priority = Literal["interactive", "normal", "background"]


class HearthError(Exception):
    """`code` is the protocol's, such as "not_found", or "timeout"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


class Message(TypedDict):
    role: str
    content: str
    tool_calls: NotRequired[Sequence[ToolCall]]
    tool_call_id: NotRequired[str]
    reasoning_content: NotRequired[str]


# Raw text, token ids, or a chat.
Input = str | Sequence[int] | Sequence[Message]


class Options(TypedDict, total=False):
    """What is left out takes the model's default."""

    max_tokens: int
    stop: str | Sequence[str]
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float]
    top_logprobs: int
    seed: int
    schema: Mapping[str, Any]  # {} takes any JSON.
    choices: Sequence[str]
    tools: Sequence[Mapping[str, Any]]  # In OpenAI's form.
    tool_choice: Literal["auto", "none", "required"]
    required_tool: str
    template_variables: Mapping[str, Any]
    conversation: str
    drop_oldest_turns: bool
    speculate: bool
    priority: Priority
    deadline_ms: int


class SpeechOptions(TypedDict, total=False):
    sample_rate: int  # 16,000 by default.
    channels: int
    sample_type: Literal["int16", "float32"]
    language: str
    translate: bool
    prompt: str
    timestamps: bool
    live: bool
    priority: Priority


@dataclass(frozen=True)
class Logprob:
    token: int
    text: bytes
    logprob: float
    top: list["Logprob"]


@dataclass(frozen=True)
class Finish:
    reason: Literal["stop", "length", "cancelled", "deadline", "tool_calls"]
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int
    first_token_ms: float
    decode_tokens_per_second: float
    seed: int
    dropped_turns: int
    dropped_tokens: int


@dataclass
class Answer:
    """A whole answer, or a piece of one. Only the last piece has a finish."""

    text: str = ""
    reasoning: str = ""
    tokens: list[int] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)
    finish: Finish | None = None

    def add(self, piece: "Answer") -> None:
        self.text += piece.text
        self.reasoning += piece.reasoning
        self.tokens += piece.tokens
        self.tool_calls += piece.tool_calls
        self.logprobs += piece.logprobs
        self.finish = piece.finish

    def message(self) -> Message:
        """For the history of the next turn."""
        message = Message(role="assistant", content=self.text, tool_calls=self.tool_calls)
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        return message


class Embeddings(list[list[float]]):
    """A vector for each text. `dropped_tokens` has, for each, how many were cut from it."""

    dropped_tokens: list[int]


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    text: str
    language: str


@dataclass(frozen=True)
class Transcript:
    segments: list[Segment]

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()


@dataclass(frozen=True)
class Model:
    name: str
    version: int
    content_hash: str
    quantization: str
    file_bytes: int
    parameters: int
    context_length: int
    has_chat_template: bool
    transcribes: bool
    embedding_width: int


@dataclass(frozen=True)
class Conversation:
    model: str
    id: str
    turns: int
    context_tokens: int
    updated_unix_seconds: int
