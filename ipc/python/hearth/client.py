"""The blocking client."""

import os
import socket
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, Unpack

from . import tensors, translate, wire
from .errors import HearthError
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
    """Sends audio or text from its own thread, so that events can arrive while a source blocks."""

    def __init__(self, request: Any, source: Any) -> None:
        self._request = request
        try:
            self._chunks = iter([memoryview(source)])
        except TypeError:
            self._chunks = iter(source)
        self._changed = threading.Condition()
        self._taken = 0.0
        self.waits_for_input = False
        self.failure: Exception | None = None

    def allow(self, taken: float) -> None:
        """Notes how many bytes the daemon has consumed, which lets the thread send more."""
        with self._changed:
            self._taken = max(self._taken, taken)
            self._changed.notify()

    @contextmanager
    def sending(self, connection: socket.socket) -> Iterator[None]:
        """Starts the sending thread, and shuts the connection down when the block ends."""
        # The thread may outlive the request, so it closes a descriptor of its own.
        threading.Thread(target=self._run, args=[connection.dup()], daemon=True).start()
        try:
            yield
        finally:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            self.allow(float("inf"))

    def _frames(self, connection: socket.socket) -> Iterator[tuple[bytes, int]]:
        self.waits_for_input = True
        try:
            for chunk in self._chunks:
                self.waits_for_input = False
                yield from translate.input_frames(self._request, chunk)
                self.waits_for_input = True
        except Exception as error:
            self.failure = error
            connection.shutdown(socket.SHUT_RDWR)
        self.waits_for_input = False
        yield translate.end_of_input(self._request), 0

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
        with wire.framed(request) as (data, bulk):
            connection = wire.connect(self._socket_path, self._timeout)
            unsent = wire.begin(connection, data, [*descriptors, *bulk])
        with connection:
            try:
                # The daemon may have refused the connection, and then says why.
                with suppress(ConnectionError):
                    connection.sendall(unsent, socket.MSG_NOSIGNAL)
                yield connection
            except TimeoutError:
                raise wire.timed_out(self._timeout) from None
            except ConnectionError:
                raise wire.lost() from None

    @staticmethod
    def _receive(
        connection: socket.socket, request: Any, sender: _InputSender | None = None
    ) -> Iterator[Any]:
        reader = wire.EventReader(request)
        while True:
            while (event := reader.next()) is None:
                try:
                    reader.feed(connection.recv(1 << 16))
                except TimeoutError:
                    if sender is None or not sender.waits_for_input:
                        raise
            yield event
            if event.last:
                return

    def _ask(self, request: Any, descriptors: Sequence[int] = ()) -> list[Any]:
        with self._open(request, descriptors) as connection:
            return list(map(translate.whole, self._receive(connection, request)))

    def _converse(self, request: Any, source: Any) -> Generator[Any, None, None]:
        """Yields the events of a request whose audio or text follows it, from `source`."""
        sender = _InputSender(request, source)
        try:
            with self._open(request) as connection, sender.sending(connection):
                for event in self._receive(connection, request, sender):
                    sender.allow(event.progress.taken_bytes)
                    yield translate.whole(event)
        except HearthError:
            if sender.failure is not None:
                raise sender.failure from None
            raise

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
        self,
        model: str,
        texts: Sequence[str],
        priority: Priority = "normal",
        truncate: bool = True,
        prompt_name: str | None = None,
    ) -> Embeddings:
        """Returns an embedding vector for each text, in the order of `texts`.

        Args:
            model: The name of an embedding model.
            texts: A list of strings. A single string raises TypeError.
            priority: How urgent the request is.
            truncate: Whether to cut a text that is too long for the model. If false, such a text
                fails the request with the code "context_overflow".
            prompt_name: The model's prompt to put before each text: "query", "document" or one of
                its `prompt_names`. By default, the model's default prompt, if it has one.
        """
        request = translate.embed(model, texts, priority, truncate, prompt_name)
        return translate.embeddings(self._ask(request))

    def rerank(
        self,
        model: str,
        query: str,
        documents: Sequence[str],
        priority: Priority = "normal",
        truncate: bool = True,
    ) -> Scores:
        """Returns how well each document answers the query, in the order of `documents`.

        `model` names a reranker. The other arguments are those of `embed`.
        """
        return translate.scores(
            self._ask(translate.rerank(model, query, documents, priority, truncate))
        )

    def run(
        self, model: str, inputs: Mapping[str, Any], priority: Priority = "normal"
    ) -> dict[str, Any]:
        """Runs a graph on tensors, and returns its outputs by name. This needs NumPy.

        Args:
            inputs: An array for each of the graph's inputs. The daemon converts one if the graph
                takes another float type, or an integer type that can hold the values.

        Returns:
            NumPy arrays, in the graph's order. An output of bfloat16 is widened to float32.
        """
        return tensors.from_outputs(self._ask(translate.run(model, inputs, priority)))

    def stream_sound(
        self, model: str, text: str | Iterable[str], **options: Unpack[VoiceOptions]
    ) -> Generator[Sound, None, None]:
        """Speaks, and yields the `Sound` of each sentence, in pieces, as soon as it is made.

        Closing the iterator cancels the request.

        Args:
            model: The name of a voice model.
            text: A string, or an iterable of strings that may be split anywhere, such as an answer
                that is still being generated. It is read as `stream_segments` reads a recorder.
            **options: See `VoiceOptions`.
        """
        source = [text] if isinstance(text, str) else text
        with closing(self._converse(translate.speak(model, options), source)) as events:
            yield from (translate.as_value(Sound, e.sound) for e in events if e.HasField("sound"))

    def speak(
        self, model: str, text: str | Iterable[str], **options: Unpack[VoiceOptions]
    ) -> Sound:
        """Returns all of the speech. The arguments are those of `stream_sound`."""
        sounds = list(self.stream_sound(model, text, **options))
        return translate.joined(sounds, (sounds[0] if sounds else self.model(model)).sample_rate)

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
        with closing(self._converse(translate.transcribe(model, options), pcm)) as events:
            yield from (translate.segment(event) for event in events if event.HasField("output"))

    def transcribe(
        self, model: str, pcm: bytes | Iterable[bytes], **options: Unpack[SpeechOptions]
    ) -> Transcript:
        """Transcribes all of the audio. The arguments are those of `stream_segments`."""
        return Transcript(list(self.stream_segments(model, pcm, **options)))

    def models(self) -> list[Model]:
        """Returns the models that the caller may use, sorted by name."""
        found = self._ask(translate.request(list_models={}))[-1].models.models
        return list(map(translate.describe, found))

    def model(self, name: str) -> Model:
        """Describes one model."""
        return translate.describe(self._ask(translate.request(show_model={"name": name}))[-1].model)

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
        return translate.describe(events[-1].model)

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
