"""The types that requests take and return."""

import os
import wave
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Literal, NotRequired, TypedDict

from .pictures import Picture

Priority = Literal["interactive", "normal", "background"]


@dataclass(frozen=True)
class ToolCall:
    """A model's request to call a tool.

    Attributes:
        id: Identifies the call. Send the result in a "tool" message with this `tool_call_id`.
        name: The tool's name.
        arguments: The arguments, parsed from JSON. They fit the tool's parameters, unless the tool
            is neither strict nor required and Hearth cannot enforce its schema.
    """

    id: str
    name: str
    arguments: dict[str, Any]


class Message(TypedDict):
    """One message of a chat.

    Attributes:
        role: "system", "developer" (the same as "system"), "user", "assistant" or "tool".
        content: The message's text.
        tool_calls: For an assistant message: the calls that it made.
        tool_call_id: For a tool message: the id of the call that it answers.
        reasoning_content: For an assistant message: its reasoning. The chat template decides
            whether the model sees it.
        pictures: For a model that takes pictures. They come before the text, unless they have a
            `position`.
    """

    role: str
    content: str
    tool_calls: NotRequired[Sequence[ToolCall]]
    tool_call_id: NotRequired[str]
    reasoning_content: NotRequired[str]
    pictures: NotRequired[Sequence[Picture]]


# Raw text, token ids, or a chat.
Input = str | Sequence[int] | Sequence[Message]


class Options(TypedDict, total=False):
    """The keyword options of `generate` and `stream`.

    An option that is left out, or None, takes the model's default.

    Attributes:
        max_tokens: The most tokens to generate.
        stop: A string, or several, before which the answer ends.
        temperature: How random the sampling is. 0 always picks the likeliest token.
        top_k: Sample only from this many of the likeliest tokens.
        top_p: Sample only from the likeliest tokens that together have this probability.
        min_p: Leave out tokens with less than this fraction of the likeliest token's probability.
        repetition_penalty: Above 1, discourages tokens that have already appeared.
        presence_penalty: Penalizes each token that is already in the answer, from -2 to 2.
        frequency_penalty: Penalizes each token by how often it is in the answer, from -2 to 2.
        logit_bias: For each token id, a value from -100 to 100 to add to its logit.
        top_logprobs: Return each token's log probability, with this many (0 to 20) of the likeliest
            tokens.
        seed: The seed for sampling. By default it is random.
        schema: A JSON Schema that the answer must fit. `{}` allows any JSON.
        choices: The answer must be one of these strings. Cannot be combined with `schema`.
        pattern: A regular expression that the whole answer must match. Cannot be combined with
            `schema` or `choices`.
        reasoning_budget: The most tokens of reasoning, after which the model must answer.
        continue_last: The last message is the assistant's, and the answer goes on from its text.
        tools: The functions that the model may call, in OpenAI's format.
        tool_choice: Whether the model may ("auto", the default), must not ("none") or must
            ("required") call a tool.
        required_tool: The name of the tool that the model must call.
        template_variables: Additional variables for the chat template.
        conversation: The id of a conversation, which is created if it does not exist. The daemon
            appends the input and the answer to it.
        drop_oldest_turns: When the context is full, drop the oldest turns instead of failing.
        speculate: False turns speculative decoding off. The answer is the same either way.
        priority: How urgent the request is. The default is "normal".
        deadline_ms: End the answer this long after the daemon receives the request, keeping what
            has been generated.
    """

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
    schema: Mapping[str, Any]
    choices: Sequence[str]
    pattern: str
    reasoning_budget: int
    continue_last: bool
    tools: Sequence[Mapping[str, Any]]
    tool_choice: Literal["auto", "none", "required"]
    required_tool: str
    template_variables: Mapping[str, Any]
    conversation: str
    drop_oldest_turns: bool
    speculate: bool
    priority: Priority
    deadline_ms: int


class SpeechOptions(TypedDict, total=False):
    """The keyword options of `transcribe` and `stream_segments`.

    Attributes:
        sample_rate: Samples a second in each channel. The default is 16,000.
        channels: The number of interleaved channels. The default is 1.
        sample_type: "int16" (the default), or "float32" with values from -1 to 1.
        language: A code such as "en", or "auto" to detect the language. The default is the model's
            own default, or else "auto".
        translate: Translate the speech into English.
        prompt: Text that the model treats as preceding each 30 seconds of audio. Use it to show how
            names and terms should be spelled.
        timestamps: True by default. If false, a clip of up to 30 seconds is one segment.
        live: Transcribe at each pause in the speech, instead of waiting for 30 seconds of audio.
        words: Give each segment's words, with their times.
        priority: How urgent the request is. The default is "normal".
    """

    sample_rate: int
    channels: int
    sample_type: Literal["int16", "float32"]
    language: str
    translate: bool
    prompt: str
    timestamps: bool
    live: bool
    words: bool
    priority: Priority


class VoiceOptions(TypedDict, total=False):
    """The keyword options of `speak` and `stream_sound`.

    Attributes:
        voice: One of the model's `voices`. The default is the first.
        speed: From 0.25 to 4. The default is 1.
        seed: The seed for the voice's random variation. By default it is random.
        priority: How urgent the request is. The default is "normal".
    """

    voice: str
    speed: float
    seed: int
    priority: Priority


@dataclass(frozen=True)
class Logprob:
    """A token's log probability, before any bias, penalty, temperature or constraint.

    Attributes:
        token: The token's id.
        text: The token's bytes, which may be only part of a UTF-8 character.
        logprob: The natural logarithm of its probability.
        top: The likeliest tokens at this position, as many as `top_logprobs` asked for.
    """

    token: int
    text: bytes
    logprob: float
    top: list["Logprob"]


@dataclass(frozen=True)
class Finish:
    """Why an answer ended, and what it cost.

    Attributes:
        reason: "stop" for an end token or a stop string, "tool_calls" for the same after a tool
            call, "length" for `max_tokens` or a full context, "deadline" or "cancelled".
        prompt_tokens: The length of the whole prompt, including a conversation's earlier turns.
        cached_tokens: The prompt tokens whose KV was cached, and so not computed again.
        generated_tokens: The length of the answer.
        first_token_ms: The time from the request's arrival to its first token, or 0 without one.
        decode_tokens_per_second: The speed after the first token, or 0 without further tokens.
        seed: The seed that was used. Passing it with the same request repeats the answer.
        dropped_turns: The turns that `drop_oldest_turns` removed from this request's prompt.
        dropped_tokens: The tokens of those turns.
        draft_guesses: The guesses of the model's draft model that were checked.
        draft_hits: Those of them that were right.
        encoded_tiles: The tiles of pictures that were not cached, and so had to be encoded.
    """

    reason: Literal["stop", "length", "cancelled", "deadline", "tool_calls"]
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int
    first_token_ms: float
    decode_tokens_per_second: float
    seed: int
    dropped_turns: int
    dropped_tokens: int
    draft_guesses: int = 0
    draft_hits: int = 0
    encoded_tiles: int = 0


@dataclass
class Answer:
    """A whole answer from `generate`, or a piece of one from `stream`.

    Attributes:
        text: The answer's text, without reasoning or tool calls.
        reasoning: The reasoning that the model wrote before it answered, if any.
        tokens: The ids of the generated tokens, including any end token.
        tool_calls: The tools that the model asks to call. A call is never split between pieces.
        logprobs: One for each token, if `top_logprobs` was given.
        finish: Set on a whole answer and on the last piece, and None on other pieces.
    """

    text: str = ""
    reasoning: str = ""
    tokens: list[int] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)
    finish: Finish | None = None

    def add(self, piece: "Answer") -> None:
        """Appends the next piece of a stream to this answer."""
        self.text += piece.text
        self.reasoning += piece.reasoning
        self.tokens += piece.tokens
        self.tool_calls += piece.tool_calls
        self.logprobs += piece.logprobs
        self.finish = piece.finish

    def message(self) -> Message:
        """Returns the answer as an assistant message, to append to a chat's history."""
        message = Message(role="assistant", content=self.text, tool_calls=self.tool_calls)
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        return message


class Embeddings(list[list[float]]):
    """A list with one vector for each text.

    Attributes:
        dropped_tokens: For each text, how many tokens were cut because it was too long.
    """

    dropped_tokens: list[int]


class Scores(list[float]):
    """A list with one score for each document. A higher score means more relevant.

    Attributes:
        dropped_tokens: For each document, how many tokens were cut from it and the query.
    """

    dropped_tokens: list[int]


@dataclass(frozen=True)
class Sound:
    """All of the speech from `speak`, or a piece of it from `stream_sound`.

    Attributes:
        pcm: One channel of 16-bit little-endian samples.
        sample_rate: Samples a second.
        text: What is said. In a stream, a sentence's first piece has all of its text.
    """

    pcm: bytes = field(repr=False)
    sample_rate: int
    text: str

    @property
    def seconds(self) -> float:
        """How long the sound lasts."""
        return len(self.pcm) / 2 / self.sample_rate

    def save(self, file: str | os.PathLike[str] | IO[bytes]) -> None:
        """Writes a WAV file."""
        with wave.open(os.fspath(file) if isinstance(file, os.PathLike) else file, "wb") as wav:
            wav.setparams((1, 2, self.sample_rate, len(self.pcm) // 2, "NONE", ""))
            wav.writeframes(self.pcm)


@dataclass(frozen=True)
class Word:
    """A transcribed word.

    Attributes:
        start: Where it begins, in seconds from the start of the audio.
        end: Where it ends, in seconds from the start of the audio.
        text: The word, with any space before it. A segment's words add up to its text.
        probability: How sure the model is of it, from 0 to 1.
    """

    start: float
    end: float
    text: str
    probability: float


@dataclass(frozen=True)
class Segment:
    """A stretch of transcribed speech.

    Attributes:
        start: Where it begins, in seconds from the start of the audio.
        end: Where it ends, in seconds from the start of the audio.
        text: What was said.
        language: The code of the spoken language, such as "en".
        mean_logprob: The mean log probability of its tokens. Below about -1, the model guessed.
        no_speech_probability: How likely the model finds it that nothing was said.
        words: Its words, if the option `words` asked for them.
    """

    start: float
    end: float
    text: str
    language: str
    mean_logprob: float = 0
    no_speech_probability: float = 0
    words: tuple[Word, ...] = ()


@dataclass(frozen=True)
class Transcript:
    """A whole transcription.

    Attributes:
        segments: The segments, in the order in which they were spoken.
    """

    segments: list[Segment]

    @property
    def text(self) -> str:
        """The segments' text joined together, without white space at either end."""
        return "".join(segment.text for segment in self.segments).strip()


@dataclass(frozen=True)
class Model:
    """A model that the daemon serves.

    Attributes:
        name: The name that requests use.
        version: Counts from 1. It is 0 for a model in the daemon's read-only `model_dir`.
        content_hash: Identifies the package's contents.
        quantization: How the weights are stored, such as "q8".
        file_bytes: The size of the package.
        parameters: The number of weights.
        context_length: The most tokens in a prompt with its answer, or in one text to embed.
        has_chat_template: Whether the model accepts a list of messages.
        transcribes: Whether it is a speech model.
        embedding_width: The length of its vectors, or 0 unless it is an embedding model.
        base: For an adapter, the name of its base. Otherwise empty.
        tasks: Any of "generate", "embed", "rerank", "transcribe" and "speak".
        why_no_task: If it has no task, and so only runs on tensors, this may give the reason.
        takes_pictures: Whether a chat's messages may have pictures.
        prompt_names: The prompts that `embed` can put before a text.
        languages: The codes of the languages that it transcribes or speaks.
        voices: The voices that it speaks with. The first is the default.
        sample_rate: Of the sound that it speaks, or 0.
    """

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
    base: str = ""
    tasks: tuple[str, ...] = ()
    why_no_task: str = ""
    takes_pictures: bool = False
    prompt_names: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()
    voices: tuple[str, ...] = ()
    sample_rate: int = 0


@dataclass(frozen=True)
class Conversation:
    """A summary of a stored conversation. `Client.messages` returns its text.

    Attributes:
        model: The name of its model.
        id: The name that was given as the option `conversation`.
        turns: How many turns it has, including those dropped from the context.
        context_tokens: How many tokens are in its context.
        updated_unix_seconds: When it last changed.
    """

    model: str
    id: str
    turns: int
    context_tokens: int
    updated_unix_seconds: int
