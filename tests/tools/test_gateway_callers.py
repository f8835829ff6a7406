"""The gateway is no way round the socket."""

import json
import os
import shutil
import socket
import subprocess

import pytest
from gateways import serving
from harness import DATA, NOBODY, PATIENCE_SECONDS, ids, private_daemon

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")

GATEWAY, ALICE, BOB = (
    {"user": uid, "group": uid, "extra_groups": []} for uid in (4320, 4321, 4322)
)
TRUST = f"trusted_gateways = [{GATEWAY['user']}]\n"


@pytest.fixture
def start(build_dir, convert):
    with private_daemon(build_dir) as daemon:
        shutil.copy(daemon.bin_dir / "hearth-gateway", daemon.folder)
        daemon.share_programs()

        def with_config(config=""):
            package = convert(DATA / "qwen3-genai-fp32", "--quant", "q8")
            daemon.start(config=config).run("add", "tiny", package)
            return daemon

        yield with_config


def complete(gateway, user, *flags, host="127.0.0.1"):
    """Gives the status and the body."""
    body = json.dumps({"model": "tiny", "prompt": ids(0, 40), "max_tokens": 1})
    url = f"http://{host}:{gateway.port}/v1/completions"
    command = ["curl", "-qs", "--noproxy", "*", "-w", "\n%{http_code}", "-d", body, *flags, url]
    output = subprocess.check_output(command, text=True, timeout=PATIENCE_SECONDS, **user)
    answer, status = output.rsplit("\n", 1)
    return int(status), json.loads(answer)


def cached(gateway, user, *flags):
    status, answer = complete(gateway, user, *flags)
    assert status == 200, answer
    return answer["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_without_a_key_it_serves_only_its_own_user_and_root(start):
    with serving(start(), **GATEWAY) as gateway:
        assert complete(gateway, GATEWAY)[0] == complete(gateway, {})[0] == 200
        status, answer = complete(gateway, ALICE)
        assert status == 403 and "only its own user and root" in answer["error"]["message"]


def test_roots_own_gateway_is_not_trusted_unasked(start):
    with serving(start()) as gateway:
        assert complete(gateway, ALICE)[0] == 403


def test_a_key_lets_any_user_in(start):
    daemon = start()
    daemon.env["HEARTH_API_KEY"] = "sesame"
    with serving(daemon, **GATEWAY) as gateway:
        assert complete(gateway, ALICE)[0] == 401
        assert complete(gateway, ALICE, "-H", "Authorization: Bearer sesame")[0] == 200


def test_a_trusted_gateway_keeps_its_callers_apart(start):
    daemon = start(TRUST)
    with serving(daemon, **GATEWAY) as gateway:
        assert [cached(gateway, user) for user in ({}, ALICE, BOB, GATEWAY, ALICE)] == [0] * 4 + [
            39
        ]
    assert sorted(app["uid"] for app in daemon.status()["apps"]) == [0, 4320, 4321, 4322]
    assert daemon.generate("tiny", ids(0, 40), 1, **BOB)["cached_tokens"] == 39


def test_access_lists_hold_through_a_trusted_gateway(start):
    listed = f"[access]\ntiny = [{GATEWAY['user']}, {ALICE['user']}, '@{NOBODY['group']}']"
    with serving(start(TRUST + listed), **GATEWAY) as gateway:
        assert complete(gateway, ALICE)[0] == complete(gateway, NOBODY)[0] == 200
        status, answer = complete(gateway, BOB)
        assert status == 403 and "uid 4322 is not on the access list" in answer["error"]["message"]


def test_a_caller_with_a_socket_of_the_other_family_is_known_too(start):
    """Java reaches 127.0.0.1 through an IPv6 socket."""
    daemon = start(TRUST)
    with serving(daemon, **GATEWAY) as gateway:
        assert (
            complete(gateway, ALICE, "-H", "Host: localhost", host="[::ffff:127.0.0.1]")[0] == 200
        )
    assert [app["uid"] for app in daemon.status()["apps"]] == [ALICE["user"]]


def test_a_caller_who_closes_at_once_does_not_pass_for_root(start):
    daemon = start(TRUST)
    body = json.dumps({"model": "tiny", "prompt": "Hi", "max_tokens": 1})
    request = f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    with serving(daemon, **GATEWAY) as gateway:
        for _ in range(20):
            os.seteuid(ALICE["user"])
            try:
                connection = socket.socket()
            finally:
                os.seteuid(0)
            with connection:
                connection.connect(("127.0.0.1", gateway.port))
                connection.sendall(f"{request}\r\n\r\n{body}".encode())
        assert cached(gateway, ALICE) == 0
    assert {app["uid"] for app in daemon.status()["apps"]} == {ALICE["user"]}
