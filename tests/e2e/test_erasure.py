"""Deleted means gone, and a prompt that came once never reaches the disk."""

import os
import signal

import numpy as np
import pytest
import wire
from decoders import decoder
from exports import lift
from harness import NOBODY, WIDE_PAGE_BYTES, Typist, answer_of, ids, private_daemon, wait_until
from test_generic_decoders import CASES

SECRET = "My PIN is 4921 and the safe word is zebracorn."
AT_ONCE = "snapshot_idle_seconds = 0"
CHECKSUM_BYTES = 16


def pages(daemon):
    """The contents of each KV file, once."""
    return {path.read_bytes()[:-CHECKSUM_BYTES] for path in daemon.state.glob("kv/*")}


def files_with(text, folder):
    return [p.name for p in folder.rglob("*") if p.is_file() and text.encode() in p.read_bytes()]


def say(daemon, text, name, **options):
    flags = (f"--conversation={name}", "--max-tokens=2")
    return daemon.json("chat", "tiny", *flags, stdin=text, **options)["turns"][0]


def turn(daemon, prompt, name, **options):
    return daemon.generate("wide", prompt, 1, f"--conversation={name}", **options)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    "command",
    [("conversation", "delete", "tiny", "a"), ("conversation", "rewind", "tiny", "a"), ("forget",)],
    ids=str,
)
def test_no_file_keeps_the_text_or_its_kv(daemon, command, restart):
    say(daemon, SECRET, "a")
    if restart:
        daemon.stop()
        daemon.start()
        assert pages(daemon)
    assert files_with(SECRET, daemon.state)
    daemon.run(*command)
    assert (files_with(SECRET, daemon.state), pages(daemon)) == ([], set())
    assert daemon.status()["kv_bytes"] == daemon.status()["snapshot_bytes"] == 0
    daemon.stop()
    assert (files_with(SECRET, daemon.state), pages(daemon)) == ([], set())


def test_a_delete_spares_what_others_have(start_wide):
    daemon = start_wide()
    turn(daemon, ids(0, 70), "a")
    daemon.stop()
    shared = pages(daemon)
    daemon.start().run("conversation", "fork", "wide", "a", "b")
    turn(daemon, ids(1, 70), "a")
    daemon.stop()
    assert pages(daemon) > shared
    daemon.start().run("conversation", "delete", "wide", "a")
    assert pages(daemon) == shared
    assert turn(daemon, [5], "b")["cached_tokens"] == 70


def test_a_delete_reaches_the_kv_of_dropped_turns_and_of_earlier_models(start_wide, tiny_package):
    daemon = start_wide(config=AT_ONCE)
    daemon.run("add", "m", tiny_package)
    flags = ("--conversation=a", "--drop-oldest-turns")
    dropped = [daemon.generate("m", ids(n, 60), 2, *flags)["dropped_turns"] for n in range(6)]
    assert any(dropped)
    daemon.stop()
    daemon.start(config="kv_type = 'q8'").generate("m", [5], 1, *flags)
    daemon.stop()
    daemon.start().run("remove", "m")
    assert pages(daemon)
    daemon.run("conversation", "delete", "m", "a")
    assert pages(daemon) == set()


def test_a_rewound_chat_stays_warm(daemon):
    first = say(daemon, "What is the capital of France, and how many people live there?", "a")
    say(daemon, SECRET, "a")
    daemon.run("conversation", "rewind", "tiny", "a")
    daemon.stop()
    assert say(daemon.start(), "Thanks.", "a")["cached_tokens"] >= first["prompt_tokens"]


def test_a_chat_with_tools_stays_warm_through_a_rewind_and_a_fork(daemon, client):
    tools = [{"type": "function", "function": {"name": "lamp"}}]

    def ask(text, name):
        question = [{"role": "user", "content": text}]
        return client.generate(
            "tiny", question, tools=tools, max_tokens=1, conversation=name
        ).finish

    first = ask("A", "a")
    ask("B", "a")
    client.rewind_conversation("tiny", "a")
    client.fork_conversation("tiny", "a", "b")
    client.delete_conversation("tiny", "a")
    assert ask("C", "b").cached_tokens > first.prompt_tokens


KINDS = {
    "f16": (lambda: decoder(head_size=24), "kv_type = 'f16'"),
    "q16": (lambda: decoder(head_size=24), "kv_type = 'q16'"),
    "q8": (lambda: decoder(head_size=24), "kv_type = 'q8'"),
    "f32": (decoder, ""),
    "generic": (CASES["alibi"][0], ""),
    "recurrent": (CASES["recurrent"][0], ""),
}


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_saved_does_not_depend_on_any_secret(kind, hearth, build_dir):
    """Each secret shares a page with what stays: it is a turn that is taken back, a conversation
    that is deleted, or a prompt that goes on from a conversation."""
    make, config = KINDS[kind]
    package, _ = lift(hearth, make())

    def saved_beside(secret):
        def go(prompt, *flags):
            return daemon.generate("m", prompt, 1, *flags)["tokens"]

        rewound, survivor, extended = (np.arange(40).tolist() + [end] for end in (50, 51, 52))
        with private_daemon(build_dir) as daemon:
            daemon.start(config=config).run("add", "m", package)
            go(rewound, "--conversation=a")
            go(secret, "--conversation=a")
            daemon.run("conversation", "rewind", "m", "a")
            go(survivor + secret, "--conversation=deleted")
            go(survivor, "--conversation=b")
            daemon.run("conversation", "delete", "m", "deleted")
            go(extended + go(extended, "--conversation=c") + secret)
            daemon.stop()
            return pages(daemon)

    one, other = saved_beside([60, 61, 62, 63, 64]), saved_beside([70, 71, 72, 73, 74])
    assert len(one) > 1 and one == other


def test_only_what_came_twice_is_written_outside_a_conversation(start_wide):
    daemon = start_wide(config=AT_ONCE)
    system = ids(0, 70)
    daemon.generate("wide", system + ids(1, 100), 4)
    daemon.stop()
    assert pages(daemon) == set()
    daemon.start(config=AT_ONCE)
    for seed in (1, 2):
        daemon.generate("wide", system + ids(seed, 100), 4)
    daemon.stop()
    assert len(pages(daemon)) == 2
    assert daemon.start().generate("wide", system + ids(1, 100), 1)["cached_tokens"] == 64


@pytest.mark.parametrize("end", ["cancel", "stop"])
def test_a_turn_that_is_not_stored_leaves_no_kv_on_disk(start_wide, end):
    daemon = start_wide(config=f"{AT_ONCE}\nstep_rows = 1\ndrain_seconds = 0")
    turn(daemon, ids(0, 40), "a")
    wait_until(lambda: daemon.status()["snapshot_bytes"] > 2 * WIDE_PAGE_BYTES)
    stored = pages(daemon)
    client = daemon.spawn_generate("wide", ids(1, 4000), 1, "--conversation=a")
    wait_until(lambda: daemon.status()["kv_bytes"] > 4 * WIDE_PAGE_BYTES)
    if end == "cancel":
        client.send_signal(signal.SIGINT)
        assert answer_of(client)["tokens"] == []
    daemon.stop()
    client.wait()
    assert pages(daemon) == stored


def test_pages_without_an_owner_are_deleted_at_the_start(unstarted):
    (unstarted.state / "kv").mkdir(parents=True)
    (unstarted.state / "kv" / f"0-{'ab' * 16}").write_bytes(bytes(4096))
    assert pages(unstarted.start()) == set()


def test_forget_ends_a_running_turn_and_leaves_nothing_of_it(start_wide):
    daemon = start_wide(config=AT_ONCE)
    turn(daemon, ids(0, 40), "a")
    flags = ("--conversation=a", "--temperature=1", "--no-speculation")
    clients = [daemon.spawn_generate("wide", [5], 2000, *flags) for _ in range(2)]
    wait_until(lambda: daemon.status()["active_requests"] == 1)
    clients[1].send_signal(signal.SIGKILL)
    clients[1].communicate()
    daemon.run("forget")
    answer_of(clients[0])
    assert daemon.json("conversation", "list")["conversations"] == daemon.status()["apps"] == []
    daemon.stop()
    assert pages(daemon) == set()


def test_a_client_that_stops_reading_cannot_hold_up_a_delete(start_wide):
    daemon = start_wide()
    turn_with_long_events = {1: "wide", 3: {1: bytes([5])}, 9: "a", 18: 20}
    with wire.Connection(daemon) as connection:
        for request_id in (1, 2):
            connection.send(request_id, wire.GENERATE, turn_with_long_events)
        wait_until(lambda: daemon.status()["paused_requests"] == 1)
        daemon.run("conversation", "delete", "wide", "a")
        cancelled = 3
        assert wire.decode(connection.receive_last(1)[wire.FINISH])[1] == cancelled
    assert daemon.json("conversation", "list")["conversations"] == []


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
def test_forget_is_for_one_user_and_only_root_names_another(daemon):
    daemon.share_programs()
    say(daemon, SECRET, "a", **NOBODY)
    say(daemon, "Root was here.", "a")
    daemon.stop()
    daemon.start()
    assert "only root" in daemon.refusal("forget", "--uid=0", **NOBODY)
    assert daemon.json("forget", f"--uid={NOBODY['user']}") == {"forgotten": NOBODY["user"]}
    assert files_with(SECRET, daemon.state) == []
    assert daemon.json("conversation", "list", **NOBODY)["conversations"] == []
    assert say(daemon, "Again.", "a")["cached_tokens"] > 0


@pytest.mark.parametrize("flag", ["--conversation=a", "--no-history"])
def test_typed_lines_that_the_history_file_never_gets(daemon, flag):
    typist = Typist(daemon, flag)
    typist.say("zebracorn")
    typist.leave()
    assert files_with("zebracorn", daemon.folder / ".local") == []


def test_forget_erases_the_history_file_under_an_open_chat(daemon):
    typist = Typist(daemon)
    typist.say("zebracorn")
    assert files_with("zebracorn", daemon.folder) == ["chat-history"]
    daemon.run("forget")
    typist.say("later")
    typist.leave()
    assert files_with("zebracorn", daemon.folder) == []
    assert files_with("later", daemon.folder / ".local") == ["chat-history"]
