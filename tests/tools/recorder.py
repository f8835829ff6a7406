"""Stands in for the daemon, to show exactly what a client sends, and to answer as a test says."""

import os
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import numpy as np
from harness import private_daemon
from ipc.python_client import installed

FINISH = {"finish": {"reason": "STOP", "audio_seconds": 1}, "last": True}
MODEL = {"takes_pictures": True, "has_chat_template": True, "transcribes": True}
MODEL |= {"sample_rate": 16000, "voices": ["first", "af_alloy"], "languages": ["en"]}


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        wire, received, files = installed().wire, bytearray(), []
        with suppress(ConnectionError):
            while (read := socket.recv_fds(self.request, 1 << 16, 1))[0]:
                received += read[0]
                files += read[1]
                while len(received) >= 4 and len(received) >= (
                    end := 4 + wire.LENGTH.unpack_from(received)[0]
                ):
                    request = wire.Request.FromString(bytes(received[4:end]))
                    del received[:end]
                    for event in self.server.answer(request, files):
                        self.request.sendall(wire.frame(wire.Event(id=request.id, **event)))


class Recorder(socketserver.ThreadingUnixStreamServer):
    def __init__(self, daemon):
        super().__init__(str(daemon.socket), Handler)
        self.daemon = daemon  # For its commands. It is never started.
        self.models = [MODEL | {"name": "m", "tasks": ["generate", "transcribe", "speak"]}]
        self.events = [FINISH]  # The answer to any task.
        self.task = None  # The body of the latest one.
        self.input = b""  # The audio or text that followed it.

    def answer(self, request, files):
        kind = request.WhichOneof("body")
        body = getattr(request, kind)
        if kind in ("hello", "show_model", "list_models", "cancel"):
            replies = {"hello": {"hello": {"version": 2}}, "show_model": {"model": self.models[0]}}
            return [replies.get(kind, {"models": {"models": self.models}}) | {"last": True}]
        if kind in ("audio", "text"):
            self.input += body.pcm if kind == "audio" else body.text
            return self.events if body.last else [{"progress": {"taken_bytes": len(self.input)}}]
        self.task, self.input = body, b""
        for message in request.generate.chat.messages:
            for picture in message.pictures:
                if picture.HasField("offset"):
                    picture.rgb = os.pread(
                        files[0], 3 * picture.width * picture.height, picture.offset
                    )
        while files:
            os.close(files.pop())
        return [] if kind == "transcribe" or request.speak.more else self.events

    @property
    def message(self):
        return self.task.chat.messages[-1]

    @property
    def pixels(self):
        """Of each picture in the last message."""
        pictures = self.message.pictures
        return [np.frombuffer(p.rgb, np.uint8).reshape(p.height, p.width, 3) for p in pictures]


@contextmanager
def recording(build_dir):
    installed()
    with private_daemon(build_dir) as daemon, Recorder(daemon) as recorder:
        threading.Thread(target=recorder.serve_forever, args=[0.01]).start()
        try:
            yield recorder
        finally:
            recorder.shutdown()
