"""What outlives the daemon: finished turns always, and their KV if it is sound."""

import json
import os
import random
import threading

import pytest
from harness import WIDE_PAGE_BYTES, ids, wait_until

PROMPT = ids(0, 2000)
SAMPLED = ("--temperature=1", "--seed=1")


def pages(daemon):
    return {path: path.stat().st_ino for path in (daemon.state / "kv").glob("*")}


def go_on(daemon, name="a"):
    return daemon.generate("wide", [5, 6], 20, f"--conversation={name}", *SAMPLED)


@pytest.fixture
def restarted(start_wide):
    """Gives a stopped daemon with the conversation "a", and how that went on without a stop."""
    daemon = start_wide()
    daemon.generate("wide", PROMPT, 1, "--conversation=a")
    daemon.run("conversation", "fork", "wide", "a", "b")
    daemon.kill()
    expected = go_on(daemon.start(), "b")
    assert expected["cached_tokens"] == 0
    daemon.stop()
    return daemon, expected["tokens"]


@pytest.mark.unsanitized
def test_a_conversation_goes_on_identically_from_its_saved_kv(restarted):
    daemon, expected = restarted
    answer = go_on(daemon.start())
    # The last page on disk has the fork's later tokens in it.
    assert (answer["cached_tokens"], answer["tokens"]) == (2000 // 32 * 32, expected)


def flip_a_byte(path):
    with path.open("r+b") as file:
        byte = os.pread(file.fileno(), 1, 999)
        os.pwrite(file.fileno(), bytes([byte[0] ^ 1]), 999)


@pytest.mark.unsanitized
@pytest.mark.parametrize("spoil", [flip_a_byte, os.unlink, lambda path: os.truncate(path, 100)])
def test_a_bad_page_costs_a_recompute(spoil, restarted):
    daemon, expected = restarted
    daemon.start()
    spoil(sorted(pages(daemon), key=lambda path: -path.stat().st_mtime_ns)[40])
    answer = go_on(daemon)
    assert (answer["cached_tokens"], answer["tokens"]) == (40 * 32, expected)


@pytest.mark.parametrize("config", ["kv_type = 'q8'", "kernel_set = 'portable'"])
def test_pages_of_other_settings_are_not_used(config, start_wide):
    daemon = start_wide()
    daemon.generate("wide", ids(0, 100), 1, "--conversation=a")
    best = daemon.status()["kernel_set"]
    daemon.stop()
    same = best in config
    assert go_on(daemon.start(config=config))["cached_tokens"] == (100 if same else 0)


def test_idleness_writes_only_new_pages_and_no_prompt_that_came_once(start_wide):
    daemon = start_wide(config="snapshot_idle_seconds = 0")
    daemon.generate("wide", ids(1, 100), 1)
    daemon.generate("wide", ids(0, 96), 1, "--conversation=a")
    wait_until(lambda: len(pages(daemon)) == 3)
    first = pages(daemon)
    go_on(daemon)
    wait_until(lambda: daemon.status()["snapshot_bytes"] > 4 * WIDE_PAGE_BYTES)
    assert first.items() < pages(daemon).items() and len(pages(daemon)) == 4
    daemon.kill()
    assert go_on(daemon.start())["cached_tokens"] == 96 + 1 + 2 + 19


def test_pages_that_were_deleted_are_written_again(start_wide):
    daemon = start_wide(config="snapshot_idle_seconds = 0")
    daemon.generate("wide", ids(0, 96), 1, "--conversation=a")
    wait_until(lambda: daemon.status()["snapshot_bytes"] > 3 * WIDE_PAGE_BYTES)
    for page in pages(daemon):
        page.unlink()
    go_on(daemon)
    daemon.stop()
    assert go_on(daemon.start())["cached_tokens"] == 96 + 1 + 2 + 19


def test_a_prefix_that_came_twice_outlives_a_stop_within_the_quota(start_wide):
    config = f"snapshot_quota = {4 * WIDE_PAGE_BYTES}"
    daemon = start_wide(config=config)
    daemon.generate("wide", ids(0, 200), 1)
    first = daemon.generate("wide", ids(0, 200), 8, *SAMPLED)
    daemon.stop()
    assert sum(path.stat().st_size for path in pages(daemon)) <= 4 * WIDE_PAGE_BYTES
    again = daemon.start(config=config).generate("wide", ids(0, 200), 8, *SAMPLED)
    assert (again["cached_tokens"], again["tokens"]) == (3 * 32, first["tokens"])


def test_no_finished_turn_is_lost_to_sigkill(start_wide):
    config = "snapshot_idle_seconds = 0"
    daemon = start_wide(config=config)
    moments, prompt, finished = random.Random(1), ids(0, 3), []
    for _ in range(25):
        killer = threading.Timer(moments.uniform(0, 0.1), daemon.process.kill)
        killer.start()
        while True:
            client = daemon.spawn_generate("wide", prompt, 2, "--conversation=a", *SAMPLED)
            output, _ = client.communicate()
            if client.returncode != 0:
                break
            finished.append(json.loads(output))
        killer.join()
        daemon.kill()
        daemon.start(config=config)
        stored = daemon.json("conversation", "list")["conversations"]
        turns = stored[0]["turns"] if stored else 0
        # A turn may be stored and not yet reported.
        assert turns - len(finished) in (0, 1)
        if turns > len(finished):
            daemon.run("conversation", "rewind", "wide", "a")

    tokens = [token for answer in finished for token in prompt + answer["tokens"]]
    last = go_on(daemon)
    assert finished and last["prompt_tokens"] == len(tokens) + 2
    daemon.kill()
    cold = daemon.start(config="snapshot_quota = 0").generate("wide", [*tokens, 5, 6], 20, *SAMPLED)
    assert (cold["cached_tokens"], cold["tokens"]) == (0, last["tokens"])
