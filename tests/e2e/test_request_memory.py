"""What requests hold before and beside the scheduler stays within the budget."""

import os
import random
import resource
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import loads
import numpy as np
import pytest
import tiny_models
import wire
from graphs import node
from harness import ids, wait_until
from loads import MIB, on_planes, send_run

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")

FRAME = [1, 3, 512, 1024]


@pytest.fixture
def start(unstarted, tiny_package):
    def with_budget(mebibytes):
        unstarted.share_programs().start(f"--memory-budget={mebibytes}MiB")
        unstarted.run("add", "tiny", tiny_package)
        return unstarted

    return with_budget


@pytest.mark.unsanitized
def test_queued_schemas_wait_for_their_grammars_and_none_is_refused(start):
    daemon = start(32)
    with wire.Connection(daemon) as connection:
        for number in range(64):
            request = {1: "tiny", 2: str(number), 7: 20, 13: loads.FLOATS_SCHEMA}
            connection.send(2 + number, wire.GENERATE, request)
        assert all(wire.FINISH in event for event in connection.receive_ends(64).values())
    assert loads.peak_bytes(daemon) < 32 * MIB * 1.1


@needs_root
@pytest.mark.unsanitized
def test_the_schemas_of_several_users_are_used_as_they_are_built(start):
    daemon = start(32)
    with ExitStack() as stack:
        users = [stack.enter_context(wire.connect_as(daemon, 4321 + n)) for n in range(5)]
        for user in users:
            user.send(2, wire.GENERATE, {1: "tiny", 2: "a", 7: 20, 13: loads.FLOATS_SCHEMA})
        assert all(wire.FINISH in user.receive_last(2) for user in users)
    assert loads.peak_bytes(daemon) < 32 * MIB * 1.1


@needs_root
def test_half_sent_frames_hold_only_their_users_share(start):
    daemon = start(96)
    with ExitStack() as stack:
        hung = [stack.enter_context(wire.Connection(daemon)) for _ in range(20)]
        rest = [loads.send_half_a_frame(connection) for connection in hung]
        assert round(daemon.status()["request_bytes"] / loads.LARGEST_FRAME) == 2
        code, message = wire.error_of(hung[-1].receive_last(2))
        assert code == wire.RESOURCE_EXHAUSTED and "open requests hold" in message
        assert message in daemon.log()
        # A frame that does not start with its id costs its connection, but only once it is sent.
        with wire.Connection(daemon) as nameless:
            nameless.socket.sendall(struct.pack("<I", loads.LARGEST_FRAME))
            nameless.socket.sendall(bytes(loads.LARGEST_FRAME))
            assert wire.error_of(nameless.receive())[0] == wire.RESOURCE_EXHAUSTED
        # The connection of a refused request goes on, and so do small requests and other users.
        hung[-1].socket.sendall(rest[-1])
        hung[-1].send(3, wire.TOKENIZE, {1: "tiny", 2: "a"})
        assert wire.OUTPUT in hung[-1].receive_last(3)
        with wire.connect_as(daemon, 4321) as other:
            other.send(2, wire.TOKENIZE, {1: "tiny", 2: "a " * MIB})
            assert wire.OUTPUT in other.receive_last(2)
    wait_until(lambda: daemon.status()["request_bytes"] < 1 << 15)


def test_a_transcription_past_the_share_waits_and_an_urgent_one_does_not(start, hearth):
    daemon = start(160)
    daemon.run("add", "w", hearth.convert(tiny_models.listener(hearth.fresh(), True)))
    with ExitStack() as stack:
        first, second, third, urgent, late = (
            stack.enter_context(wire.Connection(daemon)) for _ in range(5)
        )
        for connection in (first, second):
            connection.send(2, wire.TRANSCRIBE, {1: "w"})
        wait_until(lambda: daemon.status()["active_requests"] == 2)
        third.send(2, wire.TRANSCRIBE, {1: "w"})
        third.send(2, wire.AUDIO, {1: bytes(3200), 2: 1})
        late.send(2, wire.TRANSCRIBE, {1: "w"}, deadline_ms=100)
        assert wire.decode(late.receive_last(2)[wire.FINISH])[1] == 4
        assert daemon.status()["request_bytes"] < 11 * MIB
        first.send(2, wire.AUDIO, {2: 1})
        assert wire.FINISH in third.receive_last(2)
        first.receive_last(2)
        first.send(3, wire.TRANSCRIBE, {1: "w"})
        wait_until(lambda: daemon.status()["active_requests"] == 2)
        urgent.send(2, wire.TRANSCRIBE, {1: "w", 10: wire.INTERACTIVE})
        urgent.send(2, wire.AUDIO, {2: 1})
        assert wire.FINISH in urgent.receive_last(2)


def test_a_request_that_waits_does_not_hold_up_its_connections_audio(start, hearth):
    daemon = start(160)
    daemon.run("add", "w", hearth.convert(tiny_models.listener(hearth.fresh(), True)))
    with wire.Connection(daemon) as connection:
        for request_id in (2, 3, 4):
            connection.send(request_id, wire.TRANSCRIBE, {1: "w"})
        for request_id in (2, 3, 4):
            connection.send(request_id, wire.AUDIO, {1: bytes(3200), 2: 1})
        ends = connection.receive_ends(3)
    assert wire.FINISH in ends[2] and wire.FINISH in ends[3]
    assert "another connection" in wire.error_of(ends[4])[1]


def test_half_sent_audio_is_charged_after_its_transcription_has_ended(start):
    daemon = start(32)
    begin = wire.frame({wire.ID: 2, wire.TRANSCRIBE: {1: "absent"}})
    audio = wire.frame({wire.ID: 2, wire.AUDIO: {1: bytes(MIB)}})
    with wire.Connection(daemon) as connection:
        connection.socket.sendall(begin + audio[:-1])
        assert wire.ERROR in connection.receive_last(2)
        wait_until(lambda: MIB < daemon.status()["request_bytes"] < 2 * MIB)


def test_a_text_that_cannot_be_tokenized_within_the_budget_is_refused(start):
    with wire.Connection(start(32)) as connection:
        connection.send(2, wire.TOKENIZE, {1: "tiny", 2: "a" * MIB})
        assert "memory budget" in wire.error_of(connection.receive_last(2))[1]


@pytest.mark.unsanitized
def test_tokenizing_a_large_text_waits_for_a_more_urgent_graph(start, hearth):
    daemon = start(64)
    daemon.run("add", "pool", hearth.convert(on_planes(loads.LONG_POOL)))
    with wire.Connection(daemon) as connection:
        send_run(connection, 2, "pool", [1, 1, 2000, 2000], wire.INTERACTIVE)
        wait_until(lambda: daemon.status()["tensor_bytes"] > 40 * MIB)
        connection.send(3, wire.TOKENIZE, {1: "tiny", 2: "a" * (3 * MIB // 2)})
        wait_until(lambda: daemon.status()["queued_requests"] == 1)
        assert daemon.status()["paused_requests"] == 0
        connection.send(2, wire.CANCEL, {})
        ends = connection.receive_ends(2)
    assert list(ends) == [2, 3] and wire.OUTPUT in ends[3]
    assert loads.peak_bytes(daemon) < 64 * MIB * 1.1


@pytest.mark.unsanitized
def test_a_frame_that_parses_to_fifty_times_its_size_is_refused(start):
    daemon = start(32)
    with wire.Connection(daemon) as connection:
        connection.send(2, wire.GENERATE, {1: "tiny", 4: wire.encode({1: b""}) * 2_000_000})
        assert "takes more than" in wire.error_of(connection.receive_last(2))[1]
    assert loads.peak_bytes(daemon) < 32 * MIB


def test_a_graph_is_refused_if_its_tensors_do_not_fit_beside_its_weights(start, hearth):
    daemon = start(32)
    weights = {"w": np.eye(2048, dtype=np.float32)}
    package = hearth.convert(on_planes(node("MatMul", "x w"), weights=weights), "--quant", "f32")
    daemon.run("add", "g", package)
    with wire.Connection(daemon) as connection:
        send_run(connection, 2, "g", [1, 1, 1000, 2048])
        assert wire.error_of(connection.receive_last(2))[0] == wire.RESOURCE_EXHAUSTED
        send_run(connection, 3, "g", [1, 1, 100, 2048])
        assert wire.ERROR not in connection.receive_last(3)


def test_whether_a_graph_fits_does_not_depend_on_earlier_runs(start, hearth):
    daemon = start(64)
    daemon.run("add", "one", hearth.convert(on_planes(node("ReduceMax", "x"))))
    nodes = node("Sin", "x", "a"), node("Cos", "x", "b"), node("Concat", "a b x", axis=1)
    daemon.run("add", "six", hearth.convert(on_planes(*nodes)))
    with wire.Connection(daemon) as connection:
        # The first leaves a block of 18 MiB, and the second needs six times 9.
        for request_id, name, planes in [(2, "one", 18), (3, "six", 9)]:
            send_run(connection, request_id, name, [1, planes, 512, 512])
            assert wire.ERROR not in connection.receive_last(request_id)


@needs_root
def test_runs_that_fit_alone_are_queued_even_behind_a_hung_app(start, hearth):
    daemon = start(64)
    daemon.run("add", "g", hearth.convert(on_planes(node("Sin", "x"))))
    with wire.connect_as(daemon, 4321) as hung, wire.Connection(daemon) as camera:
        for number in range(9):
            send_run(hung, 2 + number, "g", FRAME)
        wait_until(lambda: daemon.status()["paused_requests"] > 0)
        with ThreadPoolExecutor(1) as pool:
            ends = pool.submit(camera.receive_ends, 16)
            for number in range(16):
                send_run(camera, 2 + number, "g", FRAME, wire.INTERACTIVE)
            assert not any(wire.ERROR in event for event in ends.result().values())


def test_a_hung_connection_is_closed_once_it_holds_up_its_users_others(start, hearth):
    daemon = start(160)
    tile = on_planes(node("Tile", "x n"), weights={"n": np.int64([1, 1, 1024, 1024])})
    daemon.run("add", "large", hearth.convert(tile))
    with wire.Connection(daemon) as hung:
        x = {1: "x", 2: 1, 3: bytes([1] * 4), 4: bytes(4)}
        runs = [wire.frame({wire.ID: 2 + n, wire.RUN: {1: "large", 2: x}}) for n in range(30)]
        hung.socket.sendall(b"".join(runs))
        wait_until(lambda: daemon.status()["paused_requests"] > 0)
        assert daemon.generate("tiny", [5], 1)["tokens"]
        assert "has read nothing" in daemon.log()


def add_ballast(client, size):
    """A turn of the conversation "a", with a field that takes no room in the context."""
    message = {"role": "user", "content": "a", "tool_call_id": "x" * size}
    client.generate("tiny", [message], max_tokens=1, conversation="a")


@pytest.mark.unsanitized
def test_a_history_counts_as_the_request_does(start, library):
    daemon = start(96)
    client = library.Client(daemon.socket)
    with pytest.raises(library.HearthError, match="preparing the request needs"):
        for _ in range(40):
            add_ballast(client, MIB // 2)
    assert daemon.json("conversation", "show", "tiny", "a")["turns"] > 4
    assert loads.peak_bytes(daemon) < 96 * MIB
    client.rewind_conversation("tiny", "a", 3)
    add_ballast(client, 1)


def test_unread_answers_stay_within_the_share(start, library):
    daemon = start(32)
    add_ballast(library.Client(daemon.socket), 60_000)
    show = {1: "tiny", 2: "a"}
    frames = [wire.frame({wire.ID: 2 + n, wire.SHOW_CONVERSATION: show}) for n in range(60)]
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(wire.Connection(daemon)).socket.sendall(b"".join(frames))
        wait_until(lambda: "unread answers" in daemon.log())
        wait_until(lambda: daemon.status()["request_bytes"] < 10 * MIB)
        assert daemon.generate("tiny", [5], 1)["tokens"]


def test_a_paused_run_whose_file_has_changed_fails(start, hearth):
    daemon = start(24)
    daemon.run("add", "g", hearth.convert(on_planes(node("Sin", "x"))))
    with wire.Connection(daemon) as slow, wire.Connection(daemon) as other:
        with loads.input_file([1, 2, 1024, 1024]) as (file, x):
            slow.send(2, wire.RUN, {1: "g", 2: x}, file)
            wait_until(lambda: daemon.status()["paused_requests"] == 1)
            os.pwrite(file, b"new", 0)
        send_run(other, 2, "g", [1, 2, 1024, 1024])
        assert wire.ERROR not in other.receive_last(2)
        assert "file changed" in wire.error_of(slow.receive_last(2))[1]


@pytest.mark.unsanitized
def test_a_failed_allocation_evicts_and_tries_again(start_wide):
    daemon = start_wide("--memory-budget=1GiB")
    expected = daemon.generate("wide", ids(0, 200), 2)["tokens"]
    limit = daemon.kilobytes("VmData") * 1024 + 24 * MIB
    resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (limit, limit))
    for seed in range(1, 30):
        daemon.generate("wide", ids(seed, 200), 2)
    answer = daemon.generate("wide", ids(0, 200), 2)
    assert (answer["tokens"], answer["cached_tokens"]) == (expected, 0)


@pytest.mark.unsanitized
def test_a_graphs_stack_and_generated_code_evict_too(start_wide, hearth):
    daemon = start_wide("--memory-budget=1GiB")
    daemon.run("add", "g", hearth.convert(on_planes(node("MatMul", "x x"))))
    daemon.generate("wide", ids(0, 1500), 1)
    with wire.Connection(daemon) as connection:
        limit = daemon.kilobytes("VmData") * 1024 + MIB
        resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (limit, limit))
        send_run(connection, 2, "g", [1, 1, 64, 64])
        assert wire.ERROR not in connection.receive_last(2)


@pytest.mark.unsanitized
def test_a_first_product_without_room_for_its_code_fails_only_itself(start, hearth):
    daemon = start(1024)
    daemon.run("add", "g", hearth.convert(on_planes(node("MatMul", "x x"))))
    with wire.Connection(daemon) as connection:
        # The heap's reserve is mapped already, and the run's stack takes 2 MiB.
        limit = daemon.kilobytes("VmData") * 1024 + 4 * MIB
        resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (limit, resource.RLIM_INFINITY))
        send_run(connection, 2, "g", [1, 1, 64, 64])
        assert "out of memory" in wire.error_of(connection.receive_last(2))[1]
        resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
        send_run(connection, 3, "g", [1, 1, 64, 64])
        assert wire.ERROR not in connection.receive_last(3)


@pytest.mark.unsanitized
@pytest.mark.parametrize("seconds", [6, pytest.param(60, marks=pytest.mark.full)])
def test_a_mix_of_every_load_stays_within_the_budget(seconds, start, hearth, wide_package):
    daemon = start(160)
    daemon.run("add", "wide", wide_package)
    actions = loads.Loads(daemon, hearth).actions
    end = time.monotonic() + seconds

    def client(number):
        rng = random.Random(number)
        actions[number % len(actions)](rng)
        while time.monotonic() < end:
            rng.choice(actions)(rng)

    loads.forget_peak(daemon)
    # Idle KV fills the budget first, as on a device that has been up for a while.
    for seed in range(10):
        daemon.generate("wide", ids(seed, 1000), 1)
    with ThreadPoolExecutor(2 * len(actions)) as pool:
        list(pool.map(client, range(2 * len(actions))))
    peak = loads.peak_bytes(daemon) / MIB
    print(f"{peak:.0f} MiB at the peak")
    assert 160 * 0.8 < peak < 160 * 1.1


def test_a_refusal_puts_none_of_the_clients_text_into_the_log(start, hearth):
    daemon = start(32)
    daemon.run("add", "g", hearth.convert(on_planes(node("Sin", "x"))))
    with wire.Connection(daemon) as connection, loads.input_file([1, 64, 512, 512]) as (file, x):
        connection.send(2, wire.RUN, {1: "g", 2: x | {1: "secret" * 1000}}, file)
        assert wire.error_of(connection.receive_last(2))[0] == wire.RESOURCE_EXHAUSTED
    assert "does not fit" in daemon.log() and "secret" not in daemon.log()
