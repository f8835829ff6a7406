"""The protocol by hand, from docs/protocol.md, for what libhearth would never send."""

import os
import socket
import struct

from harness import PATIENCE_SECONDS

# Field numbers of Request, then of Event, then values of Error.Code.
HELLO, CANCEL, GET_STATUS, ADD_MODEL, TOKENIZE, GENERATE, RUN = 2, 3, 4, 5, 9, 10, 11
LIST_MODELS, REMOVE_MODEL, TRANSCRIBE, AUDIO, FORGET, BACK_UP = 6, 8, 18, 19, 23, 24
SHOW_CONVERSATION, EMBED = 14, 20
ID, LAST, HELLO_REPLY, ERROR, STATUS, OUTPUT, FINISH, TENSOR = 1, 2, 3, 4, 5, 8, 9, 10
INTERACTIVE, NORMAL, BACKGROUND = 1, 2, 3
DEADLINE_MS = 100
PERMISSION_DENIED, UNSUPPORTED, RESOURCE_EXHAUSTED, PROTOCOL = 5, 7, 9, 12


def varint(number):
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])


def encode(fields):
    """`fields` maps a field number to an integer, text, bytes or another such dictionary."""
    message = b""
    for number, value in fields.items():
        if isinstance(value, int):
            message += varint(number << 3) + varint(value)
            continue
        data = encode(value) if isinstance(value, dict) else value
        data = data.encode() if isinstance(data, str) else data
        message += varint(number << 3 | 2) + varint(len(data)) + data
    return message


def decode(message):
    """Maps each field number to an integer or to bytes."""
    at = 0

    def take_varint():
        nonlocal at
        byte = message[at]
        at += 1
        return byte if byte < 0x80 else byte & 0x7F | take_varint() << 7

    fields = {}
    while at < len(message):
        number, kind = divmod(take_varint(), 8)
        if kind == 0:
            fields[number] = take_varint()
        else:
            size = take_varint() if kind == 2 else {1: 8, 5: 4}[kind]
            fields[number] = message[at : at + size]
            at += size
    return fields


def frame(fields):
    message = encode(fields)
    return struct.pack("<I", len(message)) + message


def error_of(event):
    error = decode(event[ERROR])
    return error[1], error[2].decode()


class Connection:
    def __init__(self, daemon, greet=True):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE_SECONDS)
        self.socket.connect(str(daemon.socket))
        self.reader = self.socket.makefile("rb")
        if greet:
            self.send(1, HELLO, {1: 1})
            assert HELLO_REPLY in self.receive()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reader.close()
        self.socket.close()

    def send(self, request_id, kind, body, file=None, deadline_ms=None):
        deadline = {} if deadline_ms is None else {DEADLINE_MS: deadline_ms}
        data = frame({ID: request_id, kind: body} | deadline)
        if file is not None:
            data = data[socket.send_fds(self.socket, [data[:1]], [file]) :]
        self.socket.sendall(data)

    def receive_bytes(self):
        (size,) = struct.unpack("<I", self.reader.read(4))
        return self.reader.read(size)

    def receive(self):
        return decode(self.receive_bytes())

    def receive_last(self, request_id):
        while True:
            event = self.receive()
            if event.get(ID) == request_id and event.get(LAST):
                return event

    def receive_ends(self, count):
        """The last events of so many requests, by id."""
        ends = {}
        while len(ends) < count:
            if (event := self.receive()).get(LAST):
                ends[event[ID]] = event
        return ends


def connect_as(daemon, uid, **options):
    """Only for root, and not while another thread connects."""
    os.seteuid(uid)
    try:
        return Connection(daemon, **options)
    finally:
        os.seteuid(0)
