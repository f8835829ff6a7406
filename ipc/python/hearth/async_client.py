"""The client for asyncio."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any, Unpack

from . import tensors, translate, wire
from .client import Client
from .values import (
    Answer,
    Conversation,
    Embeddings,
    Input,
    Message,
    Model,
    Options,
    Priority,
    Scores,
    Segment,
    Sound,
    SpeechOptions,
    Transcript,
    VoiceOptions,
)


class _InputSender:
    """Sends audio or text from its own task, never further ahead than the protocol allows."""

    def __init__(self, request: Any, source: Iterable[Any] | AsyncIterable[Any]) -> None:
        self._request, self._source = request, source
        self._sent = self._taken = 0
        self._changed = asyncio.Event()
        self.waits_for_input = False

    def allow(self, taken: int) -> None:
        self._taken = max(self._taken, taken)
        self._changed.set()

    async def _send(self, writer: asyncio.StreamWriter, chunk: Any) -> None:
        self.waits_for_input = False
        for data, size in translate.input_frames(self._request, chunk):
            self._sent += size
            while self._sent > self._taken + wire.AUDIO_AHEAD_BYTES:
                self._changed.clear()
                await self._changed.wait()
            writer.write(data)
        self.waits_for_input = True

    async def run(self, writer: asyncio.StreamWriter) -> None:
        try:
            if isinstance(self._source, AsyncIterable):
                self.waits_for_input = True
                async for chunk in self._source:
                    await self._send(writer, chunk)
            else:
                for chunk in self._source:
                    await self._send(writer, chunk)
        except Exception:
            writer.transport.abort()
            raise
        self.waits_for_input = False
        writer.write(translate.end_of_input(self._request))


class AsyncClient:
    """A client of the daemon for asyncio, with the arguments, methods and errors of `Client`.

    Cancelling a task, or closing an iterator, cancels its request. The exceptions are the methods
    that manage models and conversations: they run the blocking client on a thread, and finish even
    if their task is cancelled.
    """

    def __init__(
        self, socket_path: str | os.PathLike[str] | None = None, timeout: float | None = None
    ) -> None:
        self._socket_path, self._timeout = socket_path, timeout
        # For the requests that are rare and cannot be cancelled halfway.
        self._blocking = Client(socket_path, timeout)

    async def _read(self, source: asyncio.StreamReader, sender: _InputSender | None) -> bytes:
        while True:
            try:
                async with asyncio.timeout(self._timeout):
                    return await source.read(1 << 16)
            except ConnectionError:
                return b""
            except TimeoutError:
                if sender is None or not sender.waits_for_input:
                    raise wire.timed_out(self._timeout) from None

    async def _events(
        self, request: Any, sender: _InputSender | None = None
    ) -> AsyncGenerator[Any, None]:
        with wire.framed(request) as (data, descriptors):
            connection = wire.connect(self._socket_path, 0)
            unsent = wire.begin(connection, data, descriptors)
        source, writer = await asyncio.open_unix_connection(sock=connection)
        writer.write(unsent)
        sending = asyncio.create_task(sender.run(writer)) if sender else None
        reader = wire.EventReader(request)
        try:
            while True:
                while (event := reader.next()) is None:
                    reader.feed(await self._read(source, sender))
                if sender:
                    sender.allow(event.progress.taken_bytes)
                yield event
                if event.last:
                    return
        finally:
            writer.transport.abort()
            if sending is not None and not sending.cancel():
                with suppress(asyncio.CancelledError):
                    sending.result()

    async def _ask(self, request: Any) -> list[Any]:
        events = [event async for event in self._events(request)]
        return list(map(translate.whole, events))

    async def stream(
        self, model: str, input: Input, **options: Unpack[Options]
    ) -> AsyncGenerator[Answer, None]:
        """Yields an answer in pieces as they arrive. See `Client.stream`."""
        async with aclosing(self._events(translate.generate(model, input, options))) as events:
            async for event in events:
                yield translate.piece(event)

    async def generate(self, model: str, input: Input, **options: Unpack[Options]) -> Answer:
        """Returns a complete answer. See `Client.generate`."""
        answer = Answer()
        async for piece in self.stream(model, input, **options):
            answer.add(piece)
        return answer

    async def tokenize(self, model: str, input: Input, **options: Unpack[Options]) -> list[int]:
        """Returns the token ids of raw text or a chat. See `Client.tokenize`."""
        return list((await self._ask(translate.tokenize(model, input, options)))[-1].output.tokens)

    async def embed(
        self,
        model: str,
        texts: Sequence[str],
        priority: Priority = "normal",
        truncate: bool = True,
        prompt_name: str | None = None,
    ) -> Embeddings:
        """Returns an embedding vector for each text. See `Client.embed`."""
        request = translate.embed(model, texts, priority, truncate, prompt_name)
        return translate.embeddings(await self._ask(request))

    async def rerank(
        self,
        model: str,
        query: str,
        documents: Sequence[str],
        priority: Priority = "normal",
        truncate: bool = True,
    ) -> Scores:
        """Returns how well each document answers the query. See `Client.rerank`."""
        request = translate.rerank(model, query, documents, priority, truncate)
        return translate.scores(await self._ask(request))

    async def run(
        self, model: str, inputs: Mapping[str, Any], priority: Priority = "normal"
    ) -> dict[str, Any]:
        """Runs a graph on tensors. See `Client.run`."""
        return tensors.from_outputs(await self._ask(translate.run(model, inputs, priority)))

    async def stream_sound(
        self,
        model: str,
        text: str | Iterable[str] | AsyncIterable[str],
        **options: Unpack[VoiceOptions],
    ) -> AsyncGenerator[Sound, None]:
        """Yields speech in pieces, as soon as it is made. See `Client.stream_sound`.

        Text that is still being generated must be an asynchronous iterable.
        """
        request = translate.speak(model, options)
        sender = _InputSender(request, [text] if isinstance(text, str) else text)
        async with aclosing(self._events(request, sender)) as events:
            async for event in events:
                if translate.whole(event).HasField("sound"):
                    yield translate.as_value(Sound, event.sound)

    async def speak(
        self,
        model: str,
        text: str | Iterable[str] | AsyncIterable[str],
        **options: Unpack[VoiceOptions],
    ) -> Sound:
        """Returns all of the speech. See `Client.speak`."""
        sounds = [each async for each in self.stream_sound(model, text, **options)]
        first = sounds[0] if sounds else await self.model(model)
        return translate.joined(sounds, first.sample_rate)

    async def stream_segments(
        self, model: str, pcm: bytes | AsyncIterable[bytes], **options: Unpack[SpeechOptions]
    ) -> AsyncGenerator[Segment, None]:
        """Yields each segment of speech as soon as it is final. See `Client.stream_segments`.

        A recorder that is passed as `pcm` must be an asynchronous iterable.
        """
        request = translate.transcribe(model, options)
        sender = _InputSender(request, pcm if isinstance(pcm, AsyncIterable) else [pcm])
        async with aclosing(self._events(request, sender)) as events:
            async for event in events:
                if translate.whole(event).HasField("output"):
                    yield translate.segment(event)

    async def transcribe(
        self, model: str, pcm: bytes | AsyncIterable[bytes], **options: Unpack[SpeechOptions]
    ) -> Transcript:
        """Transcribes all of the audio. See `Client.transcribe`."""
        return Transcript([each async for each in self.stream_segments(model, pcm, **options)])

    async def models(self) -> list[Model]:
        """Returns the models that the caller may use. See `Client.models`."""
        return await asyncio.to_thread(self._blocking.models)

    async def model(self, name: str) -> Model:
        """Describes one model. See `Client.model`."""
        return await asyncio.to_thread(self._blocking.model, name)

    async def add_model(self, name: str, path: str | os.PathLike[str]) -> Model:
        """Adds a package as the newest version of `name`. See `Client.add_model`."""
        return await asyncio.to_thread(self._blocking.add_model, name, path)

    async def remove_model(self, name: str) -> None:
        """Deletes every version of a model. See `Client.remove_model`."""
        await asyncio.to_thread(self._blocking.remove_model, name)

    async def conversations(self) -> list[Conversation]:
        """Returns the caller's conversations. See `Client.conversations`."""
        return await asyncio.to_thread(self._blocking.conversations)

    async def messages(self, model: str, id: str) -> list[Message]:
        """Returns the messages in a conversation's context. See `Client.messages`."""
        return await asyncio.to_thread(self._blocking.messages, model, id)

    async def fork_conversation(self, model: str, id: str, new_id: str) -> None:
        """Copies a conversation's finished turns. See `Client.fork_conversation`."""
        await asyncio.to_thread(self._blocking.fork_conversation, model, id, new_id)

    async def rewind_conversation(self, model: str, id: str, turns: int = -1) -> None:
        """Erases the latest turns of a conversation. See `Client.rewind_conversation`."""
        await asyncio.to_thread(self._blocking.rewind_conversation, model, id, turns)

    async def delete_conversation(self, model: str, id: str) -> None:
        """Erases a conversation. See `Client.delete_conversation`."""
        await asyncio.to_thread(self._blocking.delete_conversation, model, id)

    async def forget(self, uid: int | None = None) -> None:
        """Erases all of a user's conversations and cached prompts. See `Client.forget`."""
        await asyncio.to_thread(self._blocking.forget, uid)
