"""Clients that send the wrong thing, or stop reading, harm only themselves."""

import os
import socket
import struct
from contextlib import ExitStack

import pytest
import wire
from harness import ENDLESS_PROMPT, wait_until
from wire import Connection, error_of

ENDLESS = {1: "smol", 2: ENDLESS_PROMPT}


@pytest.mark.parametrize(
    ("greet", "data", "cause"),
    [
        (False, b"GET / HTTP/1.1\r\n\r\n", "larger than the limit"),
        (False, wire.frame({wire.ID: 1, wire.GET_STATUS: {}}), "must be Hello"),
        (False, wire.frame({wire.ID: 1, wire.HELLO: {1: 0}}), "too old"),
        (True, struct.pack("<I", (4 << 20) + 1), "limit of 4194304 bytes"),
        (True, struct.pack("<I", 3) + b"\xff\xff\xff", "does not hold a Request"),
        (True, wire.frame({wire.GET_STATUS: {}}), "no id"),
        (True, 2 * wire.frame({wire.ID: 7, wire.GET_STATUS: {}}), "already in use"),
    ],
)
def test_a_bad_frame_closes_its_connection_with_the_cause(smol, greet, data, cause):
    with Connection(smol, greet) as connection:
        connection.socket.sendall(data)
        code, message = error_of(connection.receive())
        assert code == wire.PROTOCOL and cause in message
        assert connection.reader.read() == b""
    assert smol.status()["pid"] == smol.process.pid


def test_a_newer_client_is_told_the_version_and_what_is_unknown(smol):
    with Connection(smol, greet=False) as connection:
        connection.send(1, wire.HELLO, {1: 99})
        assert wire.decode(connection.receive()[wire.HELLO_REPLY]) == {1: 2}
        connection.send(2, 500, {})
        assert error_of(connection.receive())[0] == wire.UNSUPPORTED
        connection.send(3, wire.ADD_MODEL, {1: "name"})
        assert "no descriptor" in error_of(connection.receive())[1]
        connection.send(4, wire.GET_STATUS, {})
        assert wire.STATUS in connection.receive()


def test_stray_descriptors_and_half_frames_leak_nothing(daemon):
    def open_descriptors():
        return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))

    with Connection(daemon):
        before = open_descriptors()
    with Connection(daemon) as connection, daemon.log_path.open() as file:
        for byte in struct.pack("<I", 100)[:3]:
            socket.send_fds(connection.socket, [bytes([byte])], [file.fileno()])
        assert "descriptors" in error_of(connection.receive())[1]
    with Connection(daemon) as connection:
        connection.socket.sendall(struct.pack("<I", 100) + b"half")
    wait_until(lambda: open_descriptors() < before)


def test_open_requests_are_limited(smol):
    with Connection(smol) as connection:
        frames = [wire.frame({wire.ID: n, wire.GENERATE: ENDLESS}) for n in range(1, 66)]
        connection.socket.sendall(b"".join(frames))
        code, message = error_of(connection.receive_last(65))
        assert code == wire.RESOURCE_EXHAUSTED and "64" in message
    wait_until(lambda: smol.status()["active_requests"] == 0)


def test_connections_are_limited(daemon):
    with ExitStack() as connections:
        for _ in range(128):
            connections.enter_context(Connection(daemon))
        assert "at most 128 connections" in daemon.refusal("status")
    assert daemon.status()


def test_a_client_that_stops_reading_pauses_only_itself(smol):
    with Connection(smol) as connection:
        connection.send(1, wire.GENERATE, ENDLESS)
        assert wire.OUTPUT in connection.receive()
        # The ids of this text are more than the socket holds.
        connection.send(2, wire.TOKENIZE, {1: "smol", 2: " the" * 400_000})
        wait_until(lambda: smol.status()["paused_requests"] == 1)
        assert "Paris" in smol.generate("smol", "The capital of France is", 4)["text"]

        assert wire.OUTPUT in connection.receive_last(2)
        assert wire.OUTPUT in connection.receive()
        connection.send(1, wire.CANCEL, {})
        cancelled = 3
        assert wire.decode(connection.receive_last(1)[wire.FINISH])[1] == cancelled
