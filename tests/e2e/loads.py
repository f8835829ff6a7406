"""Requests that are within every limit on counts and sizes, and costly beside the scheduler."""

import json
import math
import os
import re
import struct
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import tiny_models
import wire
from graphs import floats, model, node
from harness import ids

MIB = 1 << 20
LARGEST_FRAME = 4 * MIB

# Of 8 kB, and its grammar takes some MiB.
FLOATS_SCHEMA = json.dumps(
    {
        "type": "object",
        "properties": {
            f"f{i}": {"type": "number", "minimum": -1.234567 - i, "maximum": 9876.54321 + i * 7.7}
            for i in range(100)
        },
    }
)

# On three planes of 300 by 300, it takes seconds.
LONG_POOL = node("MaxPool", "x", kernel_shape=[255, 255], pads=[127] * 4)


def on_planes(*nodes, weights=None):
    return model(nodes, {"x": floats(1, 1, 4, 4)}, weights, open_axes=[1, 2, 3])


@contextmanager
def input_file(shape):
    """A file of zeros, and the input "x" of a Run that is in it."""
    file = os.memfd_create("x")
    try:
        os.ftruncate(file, 4 * math.prod(shape))
        yield file, {1: "x", 2: 1, 3: b"".join(map(wire.varint, shape)), 5: 0}
    finally:
        os.close(file)


def send_run(connection, request_id, name, shape, priority=wire.NORMAL, **options):
    with input_file(shape) as (file, x):
        connection.send(request_id, wire.RUN, {1: name, 2: x, 3: priority}, file, **options)


def send_half_a_frame(connection):
    """All but the last byte of the largest request to tokenize."""
    data = wire.frame({wire.ID: 2, wire.TOKENIZE: {1: "tiny", 2: bytes(LARGEST_FRAME - 32)}})
    connection.socket.sendall(data[:-1])
    return data[-1:]


def forget_peak(daemon):
    Path(f"/proc/{daemon.process.pid}/clear_refs").write_text("5")


def peak_bytes(daemon):
    """Of private memory and packages: all that was resident, less the program and its libraries."""
    maps = Path(f"/proc/{daemon.process.pid}/smaps").read_text()
    files = re.findall(
        r"^\S+ \S+ \S+ \S+ \d+ +(/.*)\n(?s:.*?)^Rss: +(\d+)(?s:.*?)^Anonymous: +(\d+)", maps, re.M
    )
    program = sum(int(rss) - int(own) for path, rss, own in files if ".hearth" not in path)
    return (daemon.kilobytes("VmHWM") - program) * 1024


class Loads:
    """Each of `actions` takes a random generator. The daemon needs the models "wide" and "tiny"."""

    def __init__(self, daemon, hearth):
        self.daemon = daemon
        weights = {"w": np.eye(2048, dtype=np.float32)}
        for name, source in [
            ("pool", on_planes(LONG_POOL)),
            ("product", on_planes(node("MatMul", "x w"), weights=weights)),
            ("sine", on_planes(node("Sin", "x"))),
            ("mumbler", tiny_models.listener(hearth.fresh(), True)),
        ]:
            daemon.run("add", name, hearth.convert(source))
        self.actions = [
            *(self.schemas, self.hung_frames, self.unended_audio, self.camera_frames),
            *(self.unread_runs, self.large_product, self.long_node, self.long_prompt),
            *(self.large_texts, self.silence, self.many_empty_messages),
        ]

    def complete(self, connection, count):
        for event in connection.receive_ends(count).values():
            assert wire.ERROR not in event, wire.error_of(event)

    def schemas(self, rng):
        with wire.Connection(self.daemon) as connection:
            for number in range(6):
                request = {1: "tiny", 2: str(rng.random()), 7: 1, 13: FLOATS_SCHEMA}
                connection.send(2 + number, wire.GENERATE, request)
            self.complete(connection, 6)

    def hang(self, rng, count, begin):
        """Clients that give up, whether or not the daemon has read them by then."""
        with ExitStack() as stack:
            for _ in range(count):
                connection = stack.enter_context(wire.Connection(self.daemon))
                connection.socket.settimeout(0.2)
                with suppress(TimeoutError):
                    begin(connection)
            time.sleep(rng.uniform(0, 1))

    def hung_frames(self, rng):
        self.hang(rng, 4, send_half_a_frame)

    def unended_audio(self, rng):
        def begin(connection):
            connection.send(2, wire.TRANSCRIBE, {1: "mumbler"})
            connection.send(2, wire.AUDIO, {1: bytes(29 * 32000)})

        self.hang(rng, 4, begin)

    def unread_runs(self, rng):
        def begin(connection):
            for number in range(9):
                send_run(connection, 2 + number, "sine", [1, 3, 512, 1024])

        self.hang(rng, 1, begin)

    def silence(self, rng):
        with wire.Connection(self.daemon, greet=False) as connection:
            connection.socket.sendall(struct.pack("<I", LARGEST_FRAME))
            time.sleep(rng.uniform(0, 1))

    def camera_frames(self, rng):
        with wire.Connection(self.daemon) as connection:
            for number in range(4):
                send_run(connection, 2 + number, "sine", [1, 3, 512, 1024], rng.randint(1, 3))
            self.complete(connection, 4)

    def large_product(self, rng):
        with wire.Connection(self.daemon) as connection:
            send_run(connection, 2, "product", [1, 1, rng.randint(1, 4000), 2048])
            self.complete(connection, 1)

    def long_node(self, rng):
        with wire.Connection(self.daemon) as connection:
            deadline = rng.randint(1, 500)
            send_run(connection, 2, "pool", [1, 3, 900, 900], wire.BACKGROUND, deadline_ms=deadline)
            assert wire.FINISH in connection.receive_last(2)

    def long_prompt(self, rng):
        flags = [f"--conversation={rng.random()}"][: rng.randrange(2)]
        self.daemon.generate("wide", ids(rng.randrange(1 << 20), rng.randint(100, 1200)), 2, *flags)
        for flag in flags:
            self.daemon.run("conversation", "delete", "wide", flag.partition("=")[2])

    def large_texts(self, rng):
        with wire.Connection(self.daemon) as connection:
            for number in range(3):
                request = {1: "tiny", 2: "a b " * 100_000, 10: wire.BACKGROUND}
                connection.send(2 + number, wire.GENERATE, request)
            assert all(wire.ERROR in event for event in connection.receive_ends(3).values())

    def many_empty_messages(self, rng):
        with wire.Connection(self.daemon) as connection:
            connection.send(2, wire.GENERATE, {1: "tiny", 4: wire.encode({1: b""}) * 2_000_000})
            assert wire.error_of(connection.receive_last(2))[0] == wire.RESOURCE_EXHAUSTED
