"""Requests that compete: their order, their ends, and what the status says of them."""

import json
import os
import re
import signal

import numpy as np
import pytest
import wire
from graphs import floats, node, onnxruntime_outputs
from harness import ENDLESS_PROMPT, answer_of, finish, ids, wait_until
from loads import FLOATS_SCHEMA, LONG_POOL, input_file, on_planes, send_run

LONG_PROMPT = [100 + token % 1000 for token in range(8000)]


@pytest.mark.parametrize("budget", ["1GiB", "24MiB"])
def test_eight_clients_get_what_each_gets_alone(budget, start_wide):
    daemon = start_wide("--memory-budget", budget, config="log_level = 'debug'")

    def spawn(number):
        priority = ("interactive", "normal", "normal", "background")[number % 4]
        flags = ("--temperature=1", f"--seed={number}", f"--priority={priority}")
        # Some share a prefix, and some are conversations, whose KV goes to disk to make room.
        flags += (f"--conversation={number}",) if number % 2 else ()
        return daemon.spawn_generate("wide", ids(number % 3, 70) + ids(number, 40), 400, *flags)

    together = [answer_of(client)["tokens"] for client in [spawn(number) for number in range(8)]]
    assert [len(tokens) for tokens in together] == [400] * 8
    assert budget != "1GiB" or "gives up its memory" not in daemon.log()
    for number in range(1, 8, 2):
        daemon.run("conversation", "delete", "wide", str(number))
    daemon.kill()
    daemon.start(config="snapshot_quota = 0")
    assert [answer_of(spawn(number))["tokens"] for number in range(8)] == together


@pytest.mark.parametrize("priority", ["background", "normal"])
def test_a_long_prefill_holds_up_neither_a_request_nor_the_status_nor_its_cancel(priority, smol):
    long = smol.spawn_generate("smol", LONG_PROMPT, 1, f"--priority={priority}")
    wait_until(lambda: smol.status()["active_requests"] == 1)
    assert "Paris" in smol.generate("smol", "The capital of France is", 4)["text"]
    assert smol.status()["active_requests"] == 1
    long.send_signal(signal.SIGINT)
    answer = answer_of(long)
    assert (answer["finish_reason"], answer["tokens"]) == ("cancelled", [])


def test_a_deadline_ends_a_request_wherever_it_is(smol):
    def ends(prompt, *flags):
        answer = smol.generate("smol", prompt, 8000, *flags)
        assert answer["finish_reason"] == "deadline"
        return len(answer["tokens"])

    assert ends(LONG_PROMPT[::-1], "--deadline-ms=100") == 0
    assert ends(ENDLESS_PROMPT, "--deadline-ms=1500") < 8000
    first = smol.spawn_endless("smol", "--conversation=busy")
    assert ends("next", "--deadline-ms=100", "--conversation=busy") == 0
    first.send_signal(signal.SIGINT)
    finish(first)
    assert smol.generate("smol", "Hi", 2, "--deadline-ms=100000")["finish_reason"] == "length"


@pytest.mark.parametrize(
    "nodes, shape",
    [
        ([LONG_POOL], [1, 3, 4000, 4000]),
        ([node("AveragePool", "x", kernel_shape=[1, 1 << 20])], [1, 1, 1, 1 << 23]),
        ([node("Conv", "x x", pads=[1000] * 4)], [1, 1, 2000, 2000]),
        ([node("LRN", "x", size=1 << 20)], [1, 1 << 20, 1, 4]),
        ([node("Cast", "x", "i", to=7), node("MatMul", "i i")], [1, 1, 3000, 3000]),
    ],
    ids=["MaxPool", "one row", "Conv", "LRN", "MatMul"],
)
def test_a_long_node_yields_and_can_be_cancelled(nodes, shape, daemon, hearth):
    daemon.run("add", "slow", hearth.convert(on_planes(*nodes)))
    with wire.Connection(daemon) as connection:
        send_run(connection, 2, "slow", shape)
        wait_until(lambda: daemon.status()["tensor_bytes"] > 0)
        for _ in range(5):
            assert len(daemon.generate("tiny", [1, 2], 3)["tokens"]) == 3
        connection.send(2, wire.CANCEL, {})
        assert wire.FINISH in connection.receive()
        send_run(connection, 3, "slow", shape)
        wait_until(lambda: daemon.status()["active_requests"] == 1)
        daemon.process.terminate()
        wait_until(lambda: "stopping" in daemon.log())
        daemon.stop()


def test_a_node_that_yields_gives_what_onnxruntime_gives(daemon, hearth):
    source = on_planes(node("MaxPool", "x", kernel_shape=[90, 90], pads=[45] * 4))
    x = floats(1, 2, 200, 200)
    daemon.run("add", "pool", hearth.convert(source))
    with wire.Connection(daemon) as connection, input_file(x.shape) as (file, tensor):
        os.pwrite(file, x.tobytes(), 0)
        for request_id in (2, 3):
            connection.send(request_id, wire.RUN, {1: "pool", 2: tensor}, file)
        pieces = [
            event for event in [connection.receive() for _ in range(4)] if wire.TENSOR in event
        ]
    expected = onnxruntime_outputs(source, {"x": x})["y"].ravel()
    for piece in pieces:
        assert np.array_equal(
            np.frombuffer(wire.decode(piece[wire.TENSOR])[4], np.float32), expected
        )
    assert len(pieces) == 2


def test_an_urgent_request_and_a_deadline_pass_their_users_backlog_of_tokenizing(daemon):
    with wire.Connection(daemon) as connection:
        slow = {1: "tiny", 2: "a b " * 250_000, 10: wire.BACKGROUND}
        for number in range(40):
            connection.send(10 + number, wire.GENERATE, slow)
        connection.send(2, wire.GENERATE, slow, deadline_ms=1)
        connection.send(3, wire.GENERATE, {1: "tiny", 2: "a", 7: 1, 10: wire.INTERACTIVE})
        ends = connection.receive_ends(42)
    assert wire.FINISH in ends[2] and wire.FINISH in ends[3]
    assert list(ends)[-1] == 49


def test_an_urgent_request_ends_before_most_of_a_backlog_that_was_read_already(daemon):
    # Small requests are read at once, so these wait for their grammars and not in the socket.
    slow = {1: "tiny", 2: "a", 7: 1, 10: wire.BACKGROUND, 13: FLOATS_SCHEMA}
    with wire.Connection(daemon) as connection:
        for number in range(12):
            connection.send(10 + number, wire.GENERATE, slow)
        connection.send(2, wire.GENERATE, slow, deadline_ms=1)
        connection.send(3, wire.GENERATE, {1: "tiny", 2: "a", 7: 1, 10: wire.INTERACTIVE})
        ends = connection.receive_ends(14)
    assert all(wire.FINISH in event for event in ends.values())
    assert {2, 3} < set(list(ends)[:8])


def test_the_status_counts_by_app(daemon):
    daemon.generate("tiny", ids(0, 40), 3)
    daemon.generate("tiny", ids(0, 40), 5)
    status = daemon.status()
    (app,) = status["apps"]
    assert (app["uid"], app["name"], app["finished_requests"]) == (os.geteuid(), "hearth", 2)
    assert (app["prompt_tokens"], app["cached_tokens"], app["generated_tokens"]) == (80, 39, 8)
    assert app["prefill_seconds"] > 0 and app["decode_seconds"] > 0
    assert status["model_bytes"] == daemon.json("show", "tiny")["file_bytes"]
    assert re.search(r"hearth +0 +0 +0 +2 .* 49%", daemon.run("status")[0])

    lines = daemon.run("status", "--prometheus")[0].splitlines()
    assert f'hearth_cached_tokens_total{{uid="{os.geteuid()}",app="hearth"}} 39' in lines
    assert {"# TYPE hearth_requests_total counter", 'hearth_model_loaded{model="tiny"} 1'} < {
        *lines
    }

    watcher = daemon.spawn("status", "--watch", "--json")
    assert [json.loads(watcher.stdout.readline())["pid"] for _ in range(2)] == [status["pid"]] * 2
    watcher.terminate()
    finish(watcher, status=-signal.SIGTERM)
