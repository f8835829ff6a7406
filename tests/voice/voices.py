"""Small voices to convert, and Speak requests by hand."""

import json
import struct
from dataclasses import dataclass, field

import numpy as np
import onnx
import wire
from graphs import ints, model, node

SPEAK, TEXT, PROGRESS, SOUND = 27, 28, 12, 18
INVALID_ARGUMENT = 2
STOP, CANCELLED, DEADLINE = 1, 3, 4
LOUDEST = 32767


def save_echo(folder, config, speakers=1):
    """A graph with Piper's inputs. Its samples are full scale, the speaker, the length, the scales
    in hundredths, and the ids."""
    inputs = {"input": ints([1, 2]), "input_lengths": ints(2), "scales": np.ones(3, np.float32)}
    weights = {"phonemes": np.arange(256, dtype=np.float32), "flat": ints(-1), "rows": ints(1, -1)}
    weights |= {"speakers": np.arange(speakers, dtype=np.float32), "hundred": np.float32(100)}
    weights |= {"loudest": np.float32([LOUDEST]), "half": np.float32(0.5)}
    (inputs if speakers > 1 else weights)["sid"] = ints(0)
    nodes = [
        node("Gather", "phonemes input", "found"),
        node("Reshape", "found flat", "ids"),
        node("Gather", "speakers sid", "speaker"),
        node("Cast", "input_lengths", "length", to=onnx.TensorProto.FLOAT),
        node("Mul", "scales hundred", "percent"),
        node("Concat", "speaker length percent ids", "values", axis=0),
        node("Add", "values half", "rounded"),
        node("Concat", "loudest rounded", "all", axis=0),
        node("Reshape", "all rows", "output"),
    ]
    onnx.save(model(nodes, inputs, weights, "output", open_axes=(1,)), folder / "echo.onnx")
    (folder / "echo.onnx.json").write_text(json.dumps(config))
    return folder / "echo.onnx"


@dataclass
class Speech:
    texts: list = field(default_factory=list)
    sentences: list = field(default_factory=list)  # The samples of each.
    rates: set = field(default_factory=set)
    last: dict = None

    def take(self, event):
        if SOUND in event:
            sound = wire.decode(event[SOUND])
            if 3 in sound:
                self.texts.append(sound[3].decode())
                self.sentences.append(np.zeros(0, np.int16))
            self.sentences[-1] = np.append(self.sentences[-1], np.frombuffer(sound[1], np.int16))
            self.rates.add(sound[2])
        if event.get(wire.LAST):
            self.last = event

    def receive(self, connection, until=lambda speech: False):
        while self.last is None and not until(self):
            self.take(connection.receive())
        return self

    @property
    def finish(self):
        assert wire.FINISH in self.last, self.error
        return wire.decode(self.last[wire.FINISH])

    @property
    def error(self):
        return wire.error_of(self.last)

    @property
    def samples(self):
        assert self.finish[1] == STOP
        return np.concatenate([np.zeros(0, np.int16), *self.sentences])

    @property
    def ids(self):
        """From the echo."""
        assert self.finish[1] == STOP
        return [samples[6:].tolist() for samples in self.sentences]


def request(name, text, more=False, voice=None, speed=None, seed=None, priority=None):
    fields = {1: name, 2: text, 3: int(more), 4: voice, 6: seed, 7: priority}
    message = wire.encode({number: value for number, value in fields.items() if value is not None})
    return message + (b"" if speed is None else bytes([5 << 3 | 5]) + struct.pack("<f", speed))


def speak(daemon, name, text, **options):
    """`text` may be a list of pieces, which are sent one by one."""
    with wire.Connection(daemon) as connection:
        streams = isinstance(text, list)
        connection.send(2, SPEAK, request(name, "" if streams else text, streams, **options))
        if streams:
            for piece in text:
                connection.send(2, TEXT, {1: piece})
            connection.send(2, TEXT, {2: 1})
        return Speech().receive(connection)
