"""One budget for models, KV and all else: what is evicted, who is paused, and what is refused."""

import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import wire
from decoders import decoder
from harness import ENDLESS_PROMPT, HALVES, WIDE_PAGE_BYTES, answer_of, finish, ids, wait_until

pytestmark = pytest.mark.unsanitized

# It leaves "wide" about 25 pages.
SMALL = "--memory-budget=24MiB"


def test_200_distinct_long_prompts_stay_within_the_budget(start_wide, wide_package):
    budget = 48 << 20
    daemon = start_wide(f"--memory-budget={budget}")
    # The program's own pages are not counted, and verifying the package has set the peak so far.
    daemon.generate("wide", [5], 1)
    uncounted = daemon.kilobytes("RssFile") * 1024
    Path(f"/proc/{daemon.process.pid}/clear_refs").write_text("5")
    for first in range(0, 200, 20):
        clients = [
            daemon.spawn_generate(
                "wide", ids(seed, 500), 2, *[f"--conversation={seed}"][: seed % 10 == 0]
            )
            for seed in range(first, first + 20)
        ]
        assert all(len(answer_of(client)["tokens"]) == 2 for client in clients)
    peak = daemon.kilobytes("VmHWM") * 1024 - uncounted + wide_package.stat().st_size
    assert budget * 0.8 < peak < budget * 1.05


def test_cold_prefixes_go_before_conversations_and_those_go_to_disk(start_wide):
    daemon = start_wide(SMALL)
    daemon.generate("wide", ids(0, 200), 1, "--conversation=a")
    for seed in range(1, 6):
        daemon.generate("wide", ids(seed, 300), 1)
    assert daemon.status()["snapshot_bytes"] == 0
    assert daemon.generate("wide", ids(1, 300), 1)["cached_tokens"] == 0
    daemon.generate("wide", ids(6, 750), 1)
    assert daemon.status()["snapshot_bytes"] > 0
    assert daemon.generate("wide", [5], 1, "--conversation=a")["cached_tokens"] == 200


def test_an_idle_model_makes_room_for_another(start_wide, smollm_package):
    package = smollm_package("q8")
    daemon = start_wide(f"--memory-budget={package.stat().st_size + (24 << 20)}")
    daemon.run("add", "smol", package)
    daemon.generate("smol", "Hello", 1)
    daemon.generate("wide", ids(0, 10), 1)
    assert sorted(daemon.status()["loaded_models"]) == ["smol", "wide"]
    daemon.generate("wide", ids(1, 2000), 1)
    assert daemon.status()["loaded_models"] == ["wide"]
    assert "Paris" in daemon.generate("smol", "The capital of France is", 4)["text"]


def test_routed_experts_do_not_count(unstarted, hearth):
    package = hearth.convert(decoder(experts=256), "--quant", "f32")
    daemon = unstarted.start(SMALL)
    assert daemon.json("add", "moe", package)["file_bytes"] > 36 << 20
    daemon.generate("moe", [5], 1)
    assert daemon.status()["model_bytes"] < 1 << 20


def test_only_what_cannot_fit_alone_is_refused(start_wide, smollm_package):
    daemon = start_wide(SMALL)
    errors = daemon.refusal("generate", "wide", "--tokens", ",".join(map(str, ids(0, 2000))))
    room = int(re.search(r"2000 tokens.*memory budget.* (\d+)", errors)[1])
    answer = daemon.generate("wide", ids(0, room - 5), 100)
    assert (len(answer["tokens"]), answer["finish_reason"]) == (5, "length")
    daemon.run("add", "smol", smollm_package("q8"))
    assert "the model needs" in daemon.refusal("generate", "smol", "--prompt=Hi")


def test_a_user_is_held_to_their_own_limit(start_wide):
    daemon = start_wide(config=HALVES + f"max_kv_per_uid = {8 * WIDE_PAGE_BYTES}")
    clients = [daemon.spawn_generate("wide", ids(seed, 100), 100) for seed in range(4)]
    assert [len(answer_of(client)["tokens"]) for client in clients] == [100] * 4
    for count in (250, 20):
        daemon.generate("wide", ids(count, count), 1, f"--conversation={count}")
        assert daemon.status()["kv_bytes"] <= 8 * WIDE_PAGE_BYTES
    assert "max_kv_per_uid" in daemon.refusal("generate", "wide", "--tokens", ",".join(["5"] * 300))


@pytest.fixture
def cramped(unstarted, smollm_package):
    """The real model, with room for 20 pages of KV."""
    daemon = unstarted.start(config=HALVES + f"max_kv_per_uid = {20 * 32 * 23040}")
    daemon.run("add", "smol", smollm_package("q8"))
    return daemon


def test_a_stalled_request_gives_up_its_pages_and_goes_on_later(cramped):
    request = {1: "smol", 2: ENDLESS_PROMPT * 8, 7: 150, 11: 0}
    with wire.Connection(cramped) as connection:
        connection.send(1, wire.GENERATE, request)
        text = wire.decode(connection.receive()[wire.OUTPUT])[2]
        # The ids of this text are more than the socket holds.
        connection.send(2, wire.TOKENIZE, {1: "smol", 2: " the" * 400_000})
        wait_until(lambda: cramped.status()["paused_requests"] == 1)
        assert cramped.generate("smol", ids(0, 600), 1)["tokens"]
        assert sum(app["kv_bytes"] for app in cramped.status()["apps"]) == 0
        while wire.FINISH not in (event := connection.receive()):
            text += wire.decode(event[wire.OUTPUT])[2] if event[wire.ID] == 1 else b""
    assert text.decode() == cramped.generate("smol", request[2], 150)["text"]


def test_an_urgent_request_displaces_a_background_one_and_an_equal_waits(cramped):
    flags = ("--priority=background", "--no-speculation")
    slow = cramped.spawn_endless("smol", *flags)
    queued = cramped.spawn_generate("smol", ids(1, 620), 1, *flags)
    wait_until(lambda: cramped.status()["queued_requests"] == 1)
    assert cramped.generate("smol", ids(0, 620), 1, "--priority=interactive")["tokens"]
    for client in (queued, slow):
        assert client.poll() is None
        client.send_signal(signal.SIGINT)
        finish(client)


@pytest.mark.full
def test_a_background_request_gets_memory_though_more_urgent_ones_never_stop(cramped):
    def crowd(number):
        while not stop.is_set():
            cramped.generate("smol", ids(number, 620), 1)

    stop = threading.Event()
    with ThreadPoolExecutor(4) as pool:
        crowds = [pool.submit(crowd, number) for number in range(1, 5)]
        try:
            wait_until(lambda: cramped.status()["queued_requests"] >= 2)
            assert cramped.generate("smol", ids(0, 620), 1, "--priority=background")["tokens"]
        finally:
            stop.set()
        for each in crowds:
            each.result()


def test_memory_pressure_shrinks_it_kind_by_kind(unstarted, start_wide):
    pipe = unstarted.folder / "pressure"
    os.mkfifo(pipe)
    unstarted.env["MEMORY_PRESSURE_WATCH"] = str(pipe)
    daemon = start_wide(config=HALVES)
    daemon.generate("wide", ids(0, 64), 1, "--conversation=a")
    daemon.generate("wide", ids(1, 64), 1)
    for key, left in (("kv_bytes", 2 * WIDE_PAGE_BYTES), ("kv_bytes", 0), ("model_bytes", 0)):
        assert daemon.status()[key] > left
        pipe.write_text("!")
        wait_until(lambda: daemon.status()[key] == left)  # noqa: B023
    assert daemon.generate("wide", [5], 1, "--conversation=a")["cached_tokens"] == 64
