"""The transport that both clients share: finding the daemon's socket, and framing messages."""

import os
import socket
import struct
import sys
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from .errors import HearthError

PROTOCOL_VERSION = 2
MAX_REQUEST_BYTES = 4 << 20
MAX_EVENT_BYTES = 32 << 20
AUDIO_AHEAD_BYTES = 1 << 20
# Leaves room in a frame for text, names and shapes.
MAX_INLINE_BYTES = MAX_REQUEST_BYTES // 2
HELLO_ID, REQUEST_ID = 1, 2
LENGTH = struct.Struct("<I")

_pool = descriptor_pool.DescriptorPool()
_protocol = files("hearth").joinpath("protocol.pb").read_bytes()
_pool.Add(descriptor_pb2.FileDescriptorSet.FromString(_protocol).file[0])
Request: Any = message_factory.GetMessageClass(_pool.FindMessageTypeByName("hearth.ipc.Request"))
Event: Any = message_factory.GetMessageClass(_pool.FindMessageTypeByName("hearth.ipc.Event"))


def candidates(requested: str | os.PathLike[str] | None) -> list[str]:
    """Returns the sockets to try, in the same order as libhearth."""
    if named := requested or os.environ.get("HEARTH_SOCKET"):
        return [os.fspath(named)]
    state = os.environ.get("XDG_STATE_HOME", "")
    state = state if state.startswith("/") else os.path.expanduser("~/.local/state")
    folders = [os.environ.get("XDG_RUNTIME_DIR", ""), state, "/run"]
    return [f"{folder}/hearth/hearth.sock" for folder in folders if folder.startswith("/")]


def connect(requested: str | os.PathLike[str] | None, timeout: float | None) -> socket.socket:
    """Connects to the first socket that accepts. Raises HearthError if none does."""
    attempts, denied = [], False
    for path in candidates(requested):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(timeout)
        try:
            connection.connect(path)
            return connection
        except OSError as error:
            connection.close()
            denied = isinstance(error, PermissionError)
            attempts.append(f"{path} ({error.strerror or error})")
    message = f"cannot connect to the daemon at {' or '.join(attempts)}"
    if denied:
        raise HearthError("permission_denied", message)
    raise HearthError("unavailable", f"{message}; is hearthd running?")


def frame(request: Any) -> bytes:
    """Serializes a request with its length. Raises HearthError if it is too large."""
    data: bytes = request.SerializeToString()
    if len(data) > MAX_REQUEST_BYTES:
        message = f"the request has {len(data)} bytes, and the limit is {MAX_REQUEST_BYTES}"
        raise HearthError("resource_exhausted", message)
    return LENGTH.pack(len(data)) + data


def _messages_of(request: Any) -> list[Any]:
    return [*request.generate.chat.messages, *request.tokenize.chat.messages]


@contextmanager
def framed(request: Any) -> Iterator[tuple[bytes, list[int]]]:
    """Yields a request's frame, and the descriptors to send with it.

    Tensors or pixels that are too large for a frame are moved to a file in memory.
    """
    parts = [(tensor, "data") for tensor in request.run.inputs]
    parts += [(each, "rgb") for message in _messages_of(request) for each in message.pictures]
    if sum(len(getattr(*part)) for part in parts) <= MAX_INLINE_BYTES:
        yield frame(request), []
        return
    with open(os.memfd_create("hearth-inputs"), "wb") as file:
        for holder, field in parts:
            data, holder.offset = getattr(holder, field), file.tell()
            file.write(data)
        file.flush()
        yield frame(request), [file.fileno()]


def begin(connection: socket.socket, data: bytes, descriptors: list[int]) -> bytes:
    """Sends the hello, and the first byte of a frame with its descriptors. Returns the rest.

    A new connection has room for that much, so this never waits.
    """
    # The daemon may have refused the connection, and then says why.
    with suppress(ConnectionError):
        connection.sendall(hello(), socket.MSG_NOSIGNAL)
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", descriptors))]
        connection.sendmsg([data[:1]], rights if descriptors else [], socket.MSG_NOSIGNAL)
    return data[1:]


def hello() -> bytes:
    """Returns a connection's first frame, which names the app after the running script."""
    app = Path(sys.argv[0]).stem.encode(errors="replace").decode() if sys.argv else ""
    return frame(Request(id=HELLO_ID, hello={"version": PROTOCOL_VERSION, "app": app}))


def name_of(message: Any, field: str) -> Any:
    """Returns the name of an enum field's value, in lower case."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return values[getattr(message, field)].name.lower()


def lost() -> HearthError:
    """Returns the error for a connection that closed before the request ended."""
    return HearthError("unavailable", "the daemon closed the connection")


def timed_out(seconds: float | None) -> HearthError:
    """Returns the error for a wait that exceeded the client's timeout."""
    return HearthError("timeout", f"the daemon did not answer within {seconds} s")


def _version_needed_for(request: Any) -> int:
    """Returns the oldest protocol version whose daemons ignore no field of this request."""
    chats = (request.generate.chat, request.tokenize.chat)
    is_new = (
        any(each.reasoning or each.pictures for each in _messages_of(request))
        or any(chat.continue_last for chat in chats)
        or any(map(request.generate.HasField, ("pattern", "reasoning_budget")))
        or not request.embed.truncate
        or request.embed.HasField("prompt_name")
        or request.transcribe.words
        or request.WhichOneof("body") in ("rerank", "speak")
    )
    return 2 if is_new else 1


class EventReader:
    """Parses a connection's incoming bytes into the events of its one request."""

    def __init__(self, request: Any) -> None:
        self._needed_version = _version_needed_for(request)
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        """Adds received bytes. Empty `data` means that the connection closed, and raises."""
        if not data:
            raise lost()
        self._buffer += data

    def next(self) -> Any:
        """Returns the request's next event, or None if no whole event has arrived yet.

        Raises HearthError for an Error event, and for a daemon that is too old for the request.
        """
        while len(self._buffer) >= LENGTH.size:
            end = LENGTH.size + LENGTH.unpack_from(self._buffer)[0]
            if end > LENGTH.size + MAX_EVENT_BYTES:
                raise HearthError("protocol", "the socket does not speak Hearth's protocol")
            if len(self._buffer) < end:
                break
            event = Event.FromString(bytes(self._buffer[LENGTH.size : end]))
            del self._buffer[:end]
            if event.HasField("error"):
                raise HearthError(name_of(event.error, "code"), event.error.message)
            if event.id == HELLO_ID and event.hello.version < self._needed_version:
                raise HearthError("protocol", "the daemon is too old; upgrade hearthd")
            if event.id == REQUEST_ID:
                return event
        return None
