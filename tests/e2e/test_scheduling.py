"""Requests that compete: their order, their ends, and what the status says of them."""

import json
import os
import re
import signal

import pytest
from harness import ENDLESS_PROMPT, answer_of, finish, ids, wait_until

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
