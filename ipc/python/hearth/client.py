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
    """Sends audio from its own thread, so that segments can arrive while a recorder blocks."""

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
        """Notes how many bytes the daemon has consumed, which lets the thread send more."""
        with self._changed:
            self._taken = max(self._taken, taken)
            self._changed.notify()

    @contextmanager
    def sending(self, connection: socket.socket) -> Iterator[None]:
        # The thread may outlive the request, so it closes a descriptor of its own.
        """Starts the sending thread, and shuts the connection down when the block ends."""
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
    """A blocking client of the daemon.

    Each request opens its own connection. So any thread may use a client, there is nothing to
    close, and a restart of the daemon fails only the requests that are open.

    Every method raises `HearthError` if the daemon refuses the request or cannot be reached. A
    `model` argument is a name from `models()`, or one of its configured aliases.

    Args:
        socket_path: The daemon's socket. By default, the one that HEARTH_SOCKET names, or else that
            of the user's daemon, or else the system's.
        timeout: The longest wait for each event from the daemon, in seconds, or None for no limit.
            When it passes, the request is cancelled and fails with the code "timeout". To limit a
            whole answer instead, use the option `deadline_ms`.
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
        """Generates an answer, and yields it in pieces as they arrive.

        The arguments and errors are those of `generate`, but nothing is sent or raised until the
        iteration starts. Closing the iterator cancels the request.

        Yields:
            An `Answer` with what is new since the previous piece. The last piece has only `finish`.
        """
        request = translate.generate(model, input, options)
        with self._open(request) as connection:
            yield from map(translate.piece, self._receive(connection, request))

    def generate(self, model: str, input: Input, **options: Unpack[Options]) -> Answer:
        """Generates an answer, and returns it once it is complete.

        Args:
            model: The name of a language model.
            input: A list of chat messages, raw text to continue without the chat template, or a
                list of token ids. With the option `conversation`, only the new input.
            **options: See `Options`.

        Returns:
            The whole `Answer`. Reaching `max_tokens` or the deadline is not an error, so check
                `finish.reason` to see whether the answer was cut short.

        Raises:
            HearthError: For example "not_found" for an unknown model, "context_overflow" for a
                prompt that is too long, or "invalid_argument" for a bad option value.
            TypeError: An option is unknown, or a chat's option is given without messages.
        """
        answer = Answer()
        for piece in self.stream(model, input, **options):
            answer.add(piece)
        return answer

    def tokenize(self, model: str, input: Input, **options: Unpack[Options]) -> list[int]:
        """Returns the token ids that `generate` would give the model for raw text or a chat.

        Only the options that describe a chat, such as `tools`, have an effect. The earlier turns of
        a conversation are not included.
        """
        return list(self._ask(translate.tokenize(model, input, options))[-1].output.tokens)

    def embed(
        self, model: str, texts: Sequence[str], priority: Priority = "normal", truncate: bool = True
    ) -> Embeddings:
        """Returns an embedding vector for each text, in the order of `texts`.

        Args:
            model: The name of an embedding model.
            texts: A list of strings. A single string raises TypeError.
            priority: How urgent the request is.
            truncate: Whether to cut a text that is too long for the model. If false, such a text
                fails the request with the code "context_overflow".
        """
        return translate.embeddings(self._ask(translate.embed(model, texts, priority, truncate)))

    def stream_segments(
        self, model: str, pcm: bytes | Iterable[bytes], **options: Unpack[SpeechOptions]
    ) -> Generator[Segment, None, None]:
        """Transcribes speech, and yields each `Segment` as soon as it is final.

        Closing the iterator cancels the request.

        Args:
            model: The name of a speech model.
            pcm: Interleaved samples without a header: bytes, a contiguous NumPy array, or an
                iterable of either, such as a recorder. An iterable is read on another thread, and
                time spent waiting for it does not count towards the timeout. Any exception that it
                raises is raised here.
            **options: See `SpeechOptions`. They must describe the format of `pcm`.
        """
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
        """Transcribes all of the audio. The arguments are those of `stream_segments`."""
        return Transcript(list(self.stream_segments(model, pcm, **options)))

    def models(self) -> list[Model]:
        """Returns the models that the caller may use, sorted by name."""
        found = self._ask(translate.request(list_models={}))[-1].models.models
        return [translate.as_value(Model, each) for each in found]

    def add_model(self, name: str, path: str | os.PathLike[str]) -> Model:
        """Adds the package at `path` as the newest version of `name`, and describes it.

        This process opens the file, and the daemon copies and verifies it.

        Raises:
            HearthError: "permission_denied" unless the caller is root, the daemon's user or in its
                `admin_group`; "bad_file" if the file is not an intact package.
            OSError: The file cannot be opened.
        """
        with open(path, "rb") as package:
            events = self._ask(translate.request(add_model={"name": name}), [package.fileno()])
        return translate.as_value(Model, events[-1].model)

    def remove_model(self, name: str) -> None:
        """Deletes every version of a model, but not its conversations.

        It needs the same permission as `add_model`.
        """
        self._ask(translate.request(remove_model={"name": name}))

    def conversations(self) -> list[Conversation]:
        """Returns the caller's conversations with every model, sorted by model and id."""
        found = self._ask(translate.request(list_conversations={}))[-1].conversations.conversations
        return [translate.as_value(Conversation, each) for each in found]

    def messages(self, model: str, id: str) -> list[Message]:
        """Returns the messages of conversation `id`, except those dropped from its context.

        Like the other methods that name an existing conversation, this fails with the code
        "not_found" if the caller has no such conversation with the model.
        """
        events = self._ask(translate.request(show_conversation={"model": model, "id": id}))
        return translate.messages(events[-1].conversations.conversations[0])

    def fork_conversation(self, model: str, id: str, new_id: str) -> None:
        """Copies a conversation's finished turns to a new conversation, `new_id`.

        The two share their KV cache. Fails with the code "already_exists" if `new_id` is taken.
        """
        name = {"model": model, "id": id}
        self._ask(translate.request(fork_conversation={"name": name, "new_id": new_id}))

    def rewind_conversation(self, model: str, id: str, turns: int = -1) -> None:
        """Erases the latest turns of a conversation, by default only the last one.

        Args:
            turns: How many turns to keep or, if negative, how many to erase from the end. More than
                the conversation has fails with the code "invalid_argument".
        """
        name = {"model": model, "id": id}
        self._ask(translate.request(rewind_conversation={"name": name, "turns": turns}))

    def delete_conversation(self, model: str, id: str) -> None:
        """Erases a conversation's turns and their KV cache, from memory and from disk."""
        self._ask(translate.request(delete_conversation={"model": model, "id": id}))

    def forget(self, uid: int | None = None) -> None:
        """Cancels a user's generations, and erases all their conversations and cached prompts.

        Args:
            uid: The user, by default the caller. Only root may name another user.
        """
        self._ask(translate.request(forget={"uid": uid}))
