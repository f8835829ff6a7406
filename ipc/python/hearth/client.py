"""The blocking client."""

import os
import socket
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Unpack

from . import translate, wire
from .values import (
    Answer,
    Conversation,
    Embeddings,
    HearthError,
    Input,
    Message,
    Model,
    Options,
    Priority,
    Segment,
    SpeechOptions,
    Transcript,
)


class _AudioSender:
    """Sends from a thread: reading a recorder blocks, and segments must come meanwhile."""

    def __init__(self, pcm: Any) -> None:
        try:
            self._chunks = iter([memoryview(pcm)])
        except TypeError:
            self._chunks = iter(pcm)
        self._changed = threading.Condition()
        self._taken = 0.0
        self.waits_for_audio = False
        self.failure: Exception | None = None

    def allow(self, taken: float) -> None:
        with self._changed:
            self._taken = max(self._taken, taken)
            self._changed.notify()

    @contextmanager
    def sending(self, connection: socket.socket) -> Iterator[None]:
        # The thread may outlive the request, so it closes a descriptor of its own.
        threading.Thread(target=self._run, args=[connection.dup()], daemon=True).start()
        try:
            yield
        finally:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            self.allow(float("inf"))

    def _frames(self, connection: socket.socket) -> Iterator[tuple[bytes, int]]:
        self.waits_for_audio = True
        try:
            for chunk in self._chunks:
                self.waits_for_audio = False
                yield from translate.audio_frames(chunk)
                self.waits_for_audio = True
        except Exception as error:
            self.failure = error
            connection.shutdown(socket.SHUT_RDWR)
        self.waits_for_audio = False
        yield translate.end_of_audio(), 0

    def _run(self, connection: socket.socket) -> None:
        sent = 0
        # The reading side reports a lost connection.
        with connection, suppress(OSError):
            for data, size in self._frames(connection):
                sent += size
                with self._changed:
                    while sent > self._taken + wire.AUDIO_AHEAD_BYTES:
                        self._changed.wait()
                connection.sendall(data, socket.MSG_NOSIGNAL)


class Client:
    """Each request has a connection of its own, so any thread may use a client, and a restart of
    the daemon fails only the requests that are open. Closing an iterator cancels its request.

    `timeout` is the longest wait for each event, in seconds.
    """

    def __init__(
        self, socket_path: str | os.PathLike[str] | None = None, timeout: float | None = None
    ) -> None:
        self._socket_path, self._timeout = socket_path, timeout

    @contextmanager
    def _open(self, request: Any, descriptors: Sequence[int] = ()) -> Iterator[socket.socket]:
        data = wire.frame(request)
        with wire.connect(self._socket_path, self._timeout) as connection:
            try:
                # The daemon may have refused the connection, and then says why.
                with suppress(ConnectionError):
                    connection.sendall(wire.hello(), socket.MSG_NOSIGNAL)
                    sent = socket.send_fds(connection, [data], descriptors) if descriptors else 0
                    connection.sendall(data[sent:], socket.MSG_NOSIGNAL)
                yield connection
            except TimeoutError:
                raise wire.timed_out(self._timeout) from None
            except ConnectionError:
                raise wire.lost() from None

    @staticmethod
    def _receive(
        connection: socket.socket, request: Any, sender: _AudioSender | None = None
    ) -> Iterator[Any]:
        reader = wire.EventReader(request)
        while True:
            while (event := reader.next()) is None:
                try:
                    reader.feed(connection.recv(1 << 16))
                except TimeoutError:
                    if sender is None or not sender.waits_for_audio:
                        raise
            yield event
            if event.last:
                return

    def _ask(self, request: Any, descriptors: Sequence[int] = ()) -> list[Any]:
        with self._open(request, descriptors) as connection:
            return list(map(translate.whole, self._receive(connection, request)))

    def stream(
        self, model: str, input: Input, **options: Unpack[Options]
    ) -> Generator[Answer, None, None]:
        request = translate.generate(model, input, options)
        with self._open(request) as connection:
            yield from map(translate.piece, self._receive(connection, request))

    def generate(self, model: str, input: Input, **options: Unpack[Options]) -> Answer:
        answer = Answer()
        for piece in self.stream(model, input, **options):
            answer.add(piece)
        return answer

    def tokenize(self, model: str, input: Input, **options: Unpack[Options]) -> list[int]:
        """Of text or a chat, as `generate` would give them to the model."""
        return list(self._ask(translate.tokenize(model, input, options))[-1].output.tokens)

    def embed(
        self, model: str, texts: Sequence[str], priority: Priority = "normal", truncate: bool = True
    ) -> Embeddings:
        return translate.embeddings(self._ask(translate.embed(model, texts, priority, truncate)))

    def stream_segments(
        self, model: str, pcm: bytes | Iterable[bytes], **options: Unpack[SpeechOptions]
    ) -> Generator[Segment, None, None]:
        """`pcm` is interleaved samples without a header, whole or as they are recorded."""
        sender, request = _AudioSender(pcm), translate.transcribe(model, options)
        try:
            with (
                self._open(request) as connection,
                sender.sending(connection),
            ):
                for event in self._receive(connection, request, sender):
                    sender.allow(event.progress.taken_bytes)
                    if translate.whole(event).HasField("output"):
                        yield translate.segment(event)
        except HearthError:
            if sender.failure is not None:
                raise sender.failure from None
            raise

    def transcribe(
        self, model: str, pcm: bytes | Iterable[bytes], **options: Unpack[SpeechOptions]
    ) -> Transcript:
        return Transcript(list(self.stream_segments(model, pcm, **options)))

    def models(self) -> list[Model]:
        found = self._ask(translate.request(list_models={}))[-1].models.models
        return [translate.as_value(Model, each) for each in found]

    def add_model(self, name: str, path: str | os.PathLike[str]) -> Model:
        with open(path, "rb") as package:
            events = self._ask(translate.request(add_model={"name": name}), [package.fileno()])
        return translate.as_value(Model, events[-1].model)

    def remove_model(self, name: str) -> None:
        self._ask(translate.request(remove_model={"name": name}))

    def conversations(self) -> list[Conversation]:
        found = self._ask(translate.request(list_conversations={}))[-1].conversations.conversations
        return [translate.as_value(Conversation, each) for each in found]

    def messages(self, model: str, id: str) -> list[Message]:
        """Of a conversation, less those that were dropped from its context."""
        events = self._ask(translate.request(show_conversation={"model": model, "id": id}))
        return translate.messages(events[-1].conversations.conversations[0])

    def fork_conversation(self, model: str, id: str, new_id: str) -> None:
        name = {"model": model, "id": id}
        self._ask(translate.request(fork_conversation={"name": name, "new_id": new_id}))

    def rewind_conversation(self, model: str, id: str, turns: int = -1) -> None:
        """Keeps the first `turns`, or if that is negative, takes back that many."""
        name = {"model": model, "id": id}
        self._ask(translate.request(rewind_conversation={"name": name, "turns": turns}))

    def delete_conversation(self, model: str, id: str) -> None:
        self._ask(translate.request(delete_conversation={"model": model, "id": id}))

    def forget(self, uid: int | None = None) -> None:
        """Erases this user's conversations and cached prompts. Root may name another user."""
        self._ask(translate.request(forget={"uid": uid}))
