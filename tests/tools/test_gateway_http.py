"""The gateway as an HTTP server: its framing, limits, access, log and metrics."""

import http.client
import json
import re
import socket
from contextlib import ExitStack, closing
from pathlib import Path

import openai
import pytest
from gateways import CHAT, serving
from harness import PATIENCE_SECONDS
from served_models import QUESTION

BODY = json.dumps({"model": "thinker", "messages": QUESTION}).encode()
POST = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\n"


def connect(gateway):
    return socket.create_connection(("127.0.0.1", gateway.port), PATIENCE_SECONDS)


def response_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    response.body = response.read()
    return response


def content_of(response):
    return json.loads(response.body)["choices"][0]["message"]["content"]


def test_one_connection_takes_whole_chunked_and_streamed_requests(small_gateway):
    streamed = BODY[:-1] + b', "stream": true}'
    with closing(http.client.HTTPConnection("127.0.0.1", small_gateway.port)) as connection:
        ports = set()
        for body in (BODY, iter([BODY[:7], BODY[7:]]), streamed, b"{", BODY):
            connection.request("POST", CHAT, body)
            ports.add(connection.sock.getsockname())
            assert (b"warm." in connection.getresponse().read()) == (body != b"{")
        assert len(ports) == 1


def test_requests_sent_without_waiting_are_answered_in_order(small_gateway):
    request = POST + b"Content-Length: %d\r\n\r\n" % len(BODY) + BODY
    last = b"HEAD /api/version HTTP/1.0\r\nHost: localhost\r\n\r\n"
    with connect(small_gateway) as connection:
        connection.sendall(2 * request + last)
        replies = connection.makefile("rb").read()
    assert (replies.count(b" 200 OK"), replies.count(b"It is warm.")) == (3, 2)
    assert replies.endswith(b"\r\n\r\n")


def test_a_client_that_waits_before_its_body_is_told_to_go_on(small_gateway):
    with connect(small_gateway) as connection:
        connection.sendall(POST + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(BODY))
        assert connection.recv(99) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(BODY)
        assert content_of(response_on(connection)) == "It is warm."


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (POST + b"X: " + b"a" * 100_000, 431),
        (POST + b"X: a\r\n" * 10_000, 431),
        (POST + b"Content-Length: 34000000\r\n\r\n", 413),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n2100000\r\n" + b"a" * (33 << 20), 413),
        (POST + b"Transfer-Encoding: chunked\r\n\r\nxyz\r\n", 400),
        (POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
        (POST + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
    ],
    ids=range(8),
)
def test_a_request_is_refused_before_its_end(small_gateway, sent, status):
    with connect(small_gateway) as connection:
        connection.sendall(sent)
        response = response_on(connection)
    assert (response.status, response.will_close) == (status, True)


def test_idle_and_slow_connections_hold_no_thread(small_gateway):
    def threads():
        return len(list(Path(f"/proc/{small_gateway.process.pid}/task").iterdir()))

    before = threads()
    with ExitStack() as stack:
        for start in 200 * [b"", POST, POST + b"Content-Length: 9\r\n\r\n{"]:
            stack.enter_context(connect(small_gateway)).sendall(start)
        assert content_of(small_gateway.ask("POST", CHAT, BODY)) == "It is warm."
        assert threads() == before


def test_refused_connections_that_stay_open_lock_nobody_out(small_gateway):
    with ExitStack() as stack:
        for _ in range(520):
            connection = stack.enter_context(connect(small_gateway))
            connection.sendall(POST + b"Content-Length: 34000000\r\n\r\n")
            assert connection.recv(12) == b"HTTP/1.1 413"
        assert small_gateway.ask("GET", "/health").status == 200


@pytest.mark.full
def test_headers_that_never_end_are_cut_off(small_gateway):
    with connect(small_gateway) as connection:
        connection.sendall(POST)
        assert connection.recv(99) == b""


def test_the_key_is_checked_before_the_body_is_read(small_daemon):
    small_daemon.env["HEARTH_API_KEY"] = "k%41z"
    with serving(small_daemon) as gateway, connect(gateway) as connection:
        connection.sendall(POST + b"Content-Length: 1000\r\n\r\n")
        assert response_on(connection).status == 401
        for header in ({"Authorization": "Bearer k%41z"}, {"X-Api-Key": "k%41z"}):
            assert gateway.ask("GET", "/metrics", **header).status == 200
        assert gateway.ask("GET", "/metrics").status == 401
        assert gateway.ask("GET", "/health").status == 200


def test_health_follows_the_daemon(small_daemon, small_gateway):
    assert json.loads(small_gateway.ask("GET", "/health").body) == {"status": "ok"}
    small_daemon.stop()
    small_gateway.refusal(503, "GET", "/health")


def test_the_log_and_the_metrics_count_requests_without_their_text(small_gateway):
    usage = small_gateway.chat(model="thinker").usage
    small_gateway.refusal(404, "POST", CHAT, {"model": "France", "messages": QUESTION})
    small_gateway.refusal(404, "GET", "/France")
    log = [small_gateway.process.stderr.readline().decode() for _ in range(3)]
    used = f'model="thinker" prompt_tokens={usage.prompt_tokens} generated_tokens=6'
    assert re.fullmatch(rf"hearth gateway: 127.0.0.1 {CHAT} 200 \d+ ms {used}\n", log[0])
    metrics = small_gateway.ask("GET", "/metrics").body.decode()
    assert "France" not in metrics + "".join(log)
    values = dict(line.split() for line in metrics.splitlines() if not line.startswith("#"))
    assert values[f'hearth_gateway_request_seconds_count{{route="{CHAT}",status="404"}}'] == "1"
    assert values["hearth_gateway_generated_tokens_total"] == "6"
    assert values["hearth_gateway_prompt_tokens_total"] == str(usage.prompt_tokens)


def test_host_and_origin(small_daemon):
    page = "http://localhost:3000"
    with serving(small_daemon, "--allow-origin", page) as gateway:
        for host in ("localhost", "LOCALHOST:80", "127.0.0.1:1", "[::1]:8080"):
            assert gateway.ask("GET", "/v1/models", Host=host).status == 200
        for host in ("", "a.example", "localhost.a.example", "127.0.0.1.a.example:80"):
            assert "Host" in gateway.refusal(403, "GET", "/v1/models", Host=host)["message"]
        for origin in ("null", "http://a.example", page + "0"):
            for method in ("POST", "OPTIONS"):
                assert "Origin" in gateway.refusal(403, method, CHAT, Origin=origin)["message"]
        for method, status in (("OPTIONS", 204), ("GET", 200)):
            allowed = gateway.ask(method, "/v1/models", Origin=page)
            assert (allowed.status, allowed.headers["Access-Control-Allow-Origin"]) == (
                status,
                page,
            )


def test_a_key(small_daemon, tmp_path):
    # An address for documentation, which no machine has: nothing could listen there.
    assert "need a key" in small_daemon.refusal("gateway", "--listen", "192.0.2.1:0")
    key_file = tmp_path / "key"
    key_file.write_text("\n")
    assert "holds no key" in small_daemon.refusal(
        "gateway", "--listen", "127.0.0.1:0", "--api-key-file", key_file
    )
    key_file.write_text("sesame\n")
    with serving(small_daemon, "--api-key-file", key_file) as gateway:
        assert gateway.client.with_options(api_key="sesame").models.retrieve("tiny").id == "tiny"
        for wrong in ("sesam", "sesamesesame", "Sesame"):
            with pytest.raises(openai.AuthenticationError):
                gateway.client.with_options(api_key=wrong).models.list()
        assert gateway.refusal(401, "GET", "/v1/models")["code"] == "invalid_api_key"
        named = gateway.ask("GET", "/v1/models", Host="a.example", Authorization="Bearer sesame")
        assert named.status == 200
    small_daemon.env["HEARTH_API_KEY"] = "sesame"
    with serving(small_daemon) as gateway:
        gateway.refusal(401, "GET", "/v1/models")


def test_a_bad_or_taken_address(small_daemon):
    for address in ("8080", "localhost:", "localhost:65536", "localhost:99999999999"):
        small_daemon.run("gateway", "--listen", address, status=2)
    with serving(small_daemon) as gateway:
        assert "in use" in small_daemon.refusal("gateway", "--listen", f"127.0.0.1:{gateway.port}")
