"""Two users of one daemon."""

import os
import signal
from contextlib import ExitStack

import pytest
import wire
from harness import NOBODY, answer_of, finish, ids, wait_until
from wire import connect_as

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")

SOMEBODY = {"user": 4321, "group": 4321, "extra_groups": [4000]}


def test_nothing_of_one_users_work_reaches_another(start_wide):
    daemon = start_wide().share_programs()
    mine = daemon.generate("wide", ids(0, 100), 4, "--conversation=a", **SOMEBODY)
    for restart in (False, True):
        if restart:
            daemon.stop()
            daemon.start()
        assert daemon.json("conversation", "list", **NOBODY)["conversations"] == []
        for command in (["show"], ["rewind"], ["delete"], ["fork"]):
            names = ["wide", "a", "b"] if command == ["fork"] else ["wide", "a"]
            assert "no conversation" in daemon.refusal("conversation", *command, *names, **NOBODY)
    theirs = daemon.generate("wide", ids(0, 100), 4, "--conversation=a", **NOBODY)
    assert (theirs["cached_tokens"], theirs["prompt_tokens"]) == (0, 100)
    assert theirs["tokens"] == mine["tokens"]
    assert daemon.generate("wide", [5], 1, "--conversation=a", **SOMEBODY)["cached_tokens"] == 103
    assert [app["uid"] for app in daemon.status(**NOBODY)["apps"]] == [NOBODY["user"]]
    assert len(daemon.status()["apps"]) == 2


def test_one_user_can_neither_see_nor_cancel_anothers_request(start_wide):
    daemon = start_wide().share_programs()
    with connect_as(daemon, 4321) as mine, connect_as(daemon, NOBODY["user"]) as theirs:
        mine.send(7, wire.GENERATE, {1: "wide", 3: {1: bytes([5])}, 7: 2000, 11: 0})
        assert wire.OUTPUT in mine.receive()
        theirs.send(7, wire.CANCEL, {})
        assert daemon.status(**NOBODY)["active_requests"] == 0
        length = 2
        assert wire.decode(mine.receive_last(7)[wire.FINISH])[1] == length


def test_only_a_trusted_gateway_acts_for_another_and_never_on_the_registry(start_wide):
    daemon = start_wide(config="trusted_gateways = [4320]").share_programs()
    for uid, code in [(4321, wire.PERMISSION_DENIED), (0, wire.PERMISSION_DENIED), (4320, None)]:
        with connect_as(daemon, uid, greet=False) as connection:
            connection.send(1, wire.HELLO, {1: 2, 3: 0})
            answer = connection.receive()
            assert (wire.error_of(answer)[0] if wire.ERROR in answer else None) == code
            for kind, body in (
                [] if code else [(wire.REMOVE_MODEL, {1: "wide"}), (wire.FORGET, {1: 5})]
            ):
                connection.send(2, kind, body)
                assert wire.error_of(connection.receive())[0] == wire.PERMISSION_DENIED


def test_callers_that_a_user_namespace_cannot_map_are_refused(unstarted):
    daemon = unstarted.share_programs()
    daemon.launch(["unshare", "--map-root-user", *daemon.command()])
    assert daemon.json("list")["models"] == []
    for user in (SOMEBODY, NOBODY):
        assert "user namespace does not map" in daemon.refusal("list", **user)
    assert "user namespace does not map" in daemon.log()


def test_a_dynamic_users_conversations_go_by_its_name(unstarted, wide_package):
    """systemd gives a uid of this range to one service after another."""
    daemon, passwd = unstarted.share_programs(), unstarted.folder / "passwd"
    first, second = ({"user": uid, "group": uid, "extra_groups": []} for uid in (62000, 62001))

    def name_users(**uids):
        passwd.write_text(
            "".join(f"{name}:x:{uid}:{uid}::/:/bin/false\n" for name, uid in uids.items())
        )

    def conversations(user):
        return [each["id"] for each in daemon.json("conversation", "list", **user)["conversations"]]

    name_users()
    script = 'mount --bind "$0" /etc/passwd && exec "$@"'
    daemon.launch(["unshare", "--mount", "sh", "-c", script, passwd, *daemon.command()])
    daemon.run("add", "wide", wide_package)
    daemon.generate("wide", [5], 1, "--conversation=nameless", **first)
    name_users(camera=62000)
    daemon.generate("wide", ids(0, 40), 1, "--conversation=named", **first)
    name_users(kiosk=62000, camera=62001)
    assert (conversations(first), conversations(second)) == ([], ["named", "nameless"])
    assert daemon.generate("wide", ids(0, 40), 1, **first)["cached_tokens"] == 0
    daemon.run("forget", "--uid=62001")
    assert conversations(second) == []


def test_only_the_admin_group_changes_the_registry(start_wide, wide_package):
    daemon = start_wide(config="admin_group = 4000").share_programs()
    package = daemon.folder / "wide.hearth"
    package.write_bytes(wide_package.read_bytes())
    for command in (["add", "x", package], ["remove", "wide"], ["rollback", "wide"]):
        assert "only root" in daemon.refusal(*command, **NOBODY)
    daemon.run("add", "x", package, **SOMEBODY)
    daemon.run("remove", "x", **SOMEBODY)


@pytest.mark.parametrize("entry", ["4321", "'@4000'"])
def test_an_access_list_hides_a_model_from_the_others(entry, start_wide):
    daemon = start_wide(config=f"[access]\nwide = [{entry}]").share_programs()
    assert daemon.generate("wide", [5], 1, **SOMEBODY)["tokens"]
    assert daemon.json("list", **NOBODY)["models"] == daemon.status(**NOBODY)["loaded_models"] == []
    for command in (["show"], ["tokenize"], ["generate", "--tokens=5"]):
        assert "access list" in daemon.refusal(*command, "wide", **NOBODY)


@pytest.mark.full
def test_silent_connections_keep_no_root_out_and_are_closed(unstarted):
    daemon = unstarted.start().share_programs()
    with ExitStack() as stack:
        greeted = stack.enter_context(connect_as(daemon, 4321))
        silent = [
            stack.enter_context(connect_as(daemon, 5000 + number % 4, greet=False))
            for number in range(511)
        ]
        assert "limit of 512 connections" in daemon.refusal("status", **NOBODY)
        assert daemon.status()["active_requests"] == 0
        for connection in silent:
            assert "no Hello came" in wire.error_of(connection.receive())[1]
        assert daemon.status(**NOBODY)["active_requests"] == 0
        greeted.send(2, wire.GET_STATUS, {})
        assert wire.STATUS in greeted.receive()


def test_a_user_at_their_limits_keeps_no_other_out(unstarted, smollm_package):
    config = "max_connections_per_uid = 3\nmax_requests_per_uid = 2"
    daemon = unstarted.start(config=config).share_programs()
    daemon.run("add", "smol", smollm_package("q8"))
    clients = [daemon.spawn_endless("smol") for _ in range(2)]
    assert "at most 2 open requests" in daemon.refusal("generate", "smol", "--tokens=5")
    with wire.Connection(daemon):
        assert "at most 3 connections" in daemon.refusal("status")
        assert daemon.generate("smol", "Hi", 1, **NOBODY)["tokens"]
    for client in clients:
        client.send_signal(signal.SIGINT)
        finish(client)


@pytest.mark.unsanitized
def test_a_user_who_fills_the_pool_takes_turns_with_another(unstarted, smollm_package):
    package = smollm_package("q8")
    daemon = unstarted.start(
        f"--memory-budget={package.stat().st_size + (40 << 20)}"
    ).share_programs()
    daemon.run("add", "smol", package)
    flags = ("--no-speculation", "--temperature=0")
    hog = daemon.spawn("generate", "smol", "--json", "--prompt", "1, 2, 3, 4, 5, " * 45, *flags)
    wait_until(lambda: daemon.status()["active_requests"] == 1)
    assert daemon.generate("smol", ids(0, 700), 1, **NOBODY)["tokens"]
    hog.send_signal(signal.SIGINT)
    assert answer_of(hog)["finish_reason"] == "cancelled"
