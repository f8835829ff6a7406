"""A request's priority reaches the daemon, from every route that computes."""

import copy
import socketserver
import struct
import threading

import pytest
import wire
from gateways import CHAT, serving
from served_models import QUESTION

# For each kind of request, the number of its priority's field.
PRIORITY_FIELDS = {wire.GENERATE: 10, wire.EMBED: 3}


class RecordingDaemon(socketserver.StreamRequestHandler):
    """Greets, notes each request's priority, and refuses the request."""

    def handle(self):
        while size := self.rfile.read(4):
            request = wire.decode(self.rfile.read(*struct.unpack("<I", size)))
            reply = {wire.ERROR: {1: wire.UNSUPPORTED, 2: "noted"}}
            if wire.HELLO in request:
                reply = {wire.HELLO_REPLY: request[wire.HELLO]}
            for kind in PRIORITY_FIELDS.keys() & request.keys():
                fields = wire.decode(request[kind])
                self.server.priorities.append(fields.get(PRIORITY_FIELDS[kind], wire.NORMAL))
            self.wfile.write(wire.frame({wire.ID: request[wire.ID], wire.LAST: 1} | reply))


@pytest.fixture
def recorded(small_daemon):
    stand_in = copy.copy(small_daemon)
    stand_in.socket = small_daemon.socket.with_name("recording")
    with socketserver.ThreadingUnixStreamServer(str(stand_in.socket), RecordingDaemon) as server:
        server.priorities = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with serving(stand_in) as gateway:
            yield gateway, server.priorities
        server.shutdown()


def test_the_header_goes_before_the_body(recorded):
    gateway, priorities = recorded
    routes = {
        CHAT: {"messages": QUESTION},
        "/v1/completions": {"prompt": "a"},
        "/v1/responses": {"input": "a"},
        "/v1/embeddings": {"input": "a"},
        "/v1/messages": {"messages": QUESTION, "max_tokens": 1},
        "/api/chat": {"messages": QUESTION},
        "/api/generate": {"prompt": "a", "raw": True},
        "/api/embed": {"input": "a"},
    }
    for path, fields in routes.items():
        priorities.clear()
        body = {"model": "any", **fields}
        background = body | {"priority": "background"}
        gateway.ask("POST", path, body)
        gateway.ask("POST", path, background)
        gateway.ask("POST", path, background, **{"X-Hearth-Priority": "Interactive"})
        assert priorities == [wire.NORMAL, wire.BACKGROUND, wire.INTERACTIVE], path
