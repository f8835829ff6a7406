"""`hearth backup` and `hearth restore`."""

import lzma
import os
import resource
import select
import socket
import sqlite3
import stat
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import wire
from disk_image import frozen, make_image, mounted
from graphs import floats, model, node
from harness import (
    DATA,
    NOBODY,
    PATIENCE_SECONDS,
    answer_of,
    finish,
    ids,
    private_daemon,
    wait_until,
)
from test_erasure import SECRET, files_with, pages, say, turn
from test_small_disk import padded

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user, or mount")


@pytest.fixture
def backup(tmp_path):
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups/lundi, été"


@pytest.fixture
def other(build_dir):
    with private_daemon(build_dir) as daemon:
        yield daemon.start()


def stored(daemon, **user):
    """All that a user can see of the two stores."""
    listed = daemon.json("conversation", "list", **user)["conversations"]
    shown = [daemon.json("conversation", "show", c["model"], c["id"], **user) for c in listed]
    return daemon.json("list", **user)["models"], shown


def test_an_empty_daemon_gets_all_back(daemon, other, backup, tiny_cases):
    first_version = daemon.json("show", "tiny")
    daemon.run("add", "tiny", tiny_cases["llama-genai-int4"]["package"])
    daemon.run("add", "twin", tiny_cases["llama-genai-int4"]["package"])
    say(daemon, "One.\nTwo.", "chat é")
    raw = ("--conversation=raw", "--drop-oldest-turns")
    assert any([daemon.generate("twin", ids(n, 60), 2, *raw)["dropped_turns"] for n in range(6)])
    say(daemon, "Gone.", "emptied")
    daemon.run("conversation", "rewind", "tiny", "emptied")

    contents = daemon.json("backup", backup, umask=0)
    assert contents == {"models": 2, "conversations": 3, "file_bytes": backup.stat().st_size}
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert other.json("restore", backup) == contents | {"replaced": []}
    other.kill()
    assert stored(other.start()) == stored(daemon)
    for each in (daemon, other):
        each.run("conversation", "rewind", "twin", "raw", "--to=2")
    assert (
        other.generate("twin", [5], 4, *raw)["tokens"]
        == (daemon.generate("twin", [5], 4, *raw)["tokens"])
    )
    assert other.json("rollback", "tiny") == first_version


def test_what_differs_is_replaced_and_named_and_the_rest_stays(daemon, backup, tiny_cases):
    for name in ("same", "changed", "deleted"):
        say(daemon, f"This is {name}.", name)
    daemon.run("backup", backup)
    models, conversations = stored(daemon)
    say(daemon, SECRET, "changed")
    daemon.run("conversation", "delete", "tiny", "deleted")
    say(daemon, "Not in the backup.", "younger")
    daemon.run("add", "tiny", tiny_cases["llama-genai-int4"]["package"])
    daemon.run("add", "younger", tiny_cases["qwen3-genai-fp32"]["package"])
    daemon.generate("tiny", [5], 1)
    later_models, later_conversations = stored(daemon)

    assert daemon.run("restore", backup)[0].splitlines()[:-1] == [
        "replaced model 'tiny'",
        f"replaced conversation 'changed' of uid {os.geteuid()} with model 'tiny'",
    ]
    assert stored(daemon) == (models + later_models[1:], conversations + later_conversations[2:])
    assert files_with(SECRET, daemon.state) == []
    assert len(list(daemon.state.glob("packages/*"))) == 2
    say(daemon, "More.", "same")
    daemon.run("backup", backup)
    assert daemon.json("restore", backup)["replaced"] == []
    assert say(daemon, "And more.", "same")["cached_tokens"] > 0


def test_a_turn_in_flight_ends_first_and_its_kv_is_erased(start_wide, backup):
    daemon = start_wide(config="snapshot_idle_seconds = 0")
    turn(daemon, ids(0, 40), "a")
    daemon.run("backup", backup)
    before = stored(daemon)
    turn(daemon, ids(1, 40), "a")
    wait_until(lambda: pages(daemon))
    with wire.Connection(daemon) as connection:
        # Its events are long and are not read, so it stays open until the restore cancels it.
        connection.send(2, wire.GENERATE, {1: "wide", 3: {1: bytes([5])}, 9: "a", 18: 20})
        wait_until(lambda: daemon.status()["paused_requests"] == 1)
        assert daemon.json("restore", backup)["replaced"] == [
            {"model": "wide", "conversation": "a", "uid": os.geteuid()}
        ]
        assert wire.FINISH in connection.receive_last(2)
    assert stored(daemon) == before
    daemon.stop()
    assert pages(daemon) == set()
    assert turn(daemon.start(), [5], "a")["prompt_tokens"] == 42


def test_a_bad_file_is_refused_by_name_and_changes_nothing(daemon, other, backup, tiny_package):
    say(daemon, SECRET, "a")
    daemon.run("backup", backup)
    whole = backup.read_bytes()
    places = (17, 22, 28, 31, whole.index(SECRET.encode()), len(whole) // 2, len(whole) - 1)
    end_record_bytes = 14
    cases = [(whole[:at], "cut short") for at in (0, 5, len(whole) - end_record_bytes, *places)]
    cases += [(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :], "damaged") for at in places]
    cases += [(whole + b"\0", "damaged"), (tiny_package.read_bytes(), "not a Hearth backup")]
    for content, cause in cases:
        backup.write_bytes(content)
        message = other.refusal("restore", backup)
        assert str(backup) in message and cause in message
    assert "not a regular file" in other.refusal("restore", backup.parent)
    assert "No such file" in other.refusal("restore", backup.parent / "none")
    other.run("restore", status=2)
    assert stored(other) == ([], [])
    assert files_with(SECRET, other.state) == list(other.state.glob("packages/*")) == []


def test_a_backup_that_fails_leaves_the_one_before(daemon, backup):
    daemon.run("backup", backup)
    before = backup.read_bytes()
    limit = (len(before) // 2, resource.RLIM_INFINITY)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limit)
    assert "File too large" in daemon.refusal("backup", backup)
    assert (list(backup.parent.iterdir()), backup.read_bytes()) == ([backup], before)


def test_damage_in_a_store_fails_a_backup_and_a_restore_mends_it(daemon, backup):
    say(daemon, SECRET, "a")
    daemon.run("backup", backup)
    before, (package,) = stored(daemon), daemon.state.glob("packages/*")
    for file, old, named in [
        (daemon.state / "conversations.sqlite", SECRET.encode(), "conversation 'a'"),
        (package, package.read_bytes()[-4096:], "model 'tiny'"),
    ]:
        daemon.stop()
        file.chmod(0o600)
        file.write_bytes(file.read_bytes().replace(old, b"x" * len(old)))
        assert named in daemon.start().refusal("backup", backup)
        daemon.run("restore", backup)
        assert stored(daemon) == before
        daemon.run("backup", backup)


def test_the_daemon_writes_only_to_an_empty_regular_file(daemon, backup):
    backup.write_text("precious")
    empty = backup.with_name("empty")
    empty.touch()
    files = [os.open(backup, os.O_WRONLY), *os.pipe()]
    files += [os.open(empty, flags) for flags in (os.O_RDONLY, os.O_WRONLY | os.O_APPEND)]
    with wire.Connection(daemon) as connection:
        for file in files:
            socket.send_fds(connection.socket, [wire.frame({wire.ID: 2, wire.BACK_UP: {}})], [file])
            assert "file" in wire.error_of(connection.receive())[1]
            os.close(file)
        connection.send(2, wire.BACK_UP, {})
        assert "no descriptor" in wire.error_of(connection.receive())[1]
    assert (backup.read_text(), empty.read_text()) == ("precious", "")


@as_root
def test_it_holds_every_user_and_is_only_for_the_daemons_owner(daemon, other):
    daemon.stop()
    daemon.start(config=f"admin_group = {NOBODY['group']}").share_programs()
    say(daemon, SECRET, "a", **NOBODY)
    (daemon.folder / "open").mkdir()
    (daemon.folder / "open").chmod(0o777)
    backup = daemon.folder / "open/backup"
    assert "only root" in daemon.refusal("backup", backup, **NOBODY)
    assert not backup.exists()
    daemon.run("backup", backup)
    backup.chmod(0o644)
    assert "only root" in daemon.refusal("restore", backup, **NOBODY)
    other.share_programs().run("restore", backup)
    assert stored(other, **NOBODY) == stored(daemon, **NOBODY) != stored(other)


def test_a_kill_leaves_each_conversation_old_or_new(daemon, client, backup):
    names = [f"{number:02}" for number in range(40)]
    for name in names:
        client.generate("tiny", padded(100_000), max_tokens=1, conversation=name)
    daemon.run("backup", backup)
    for name in names:
        say(daemon, SECRET, name)
    restoring = daemon.spawn("restore", backup)
    assert restoring.stdout.readline().startswith(b"replaced")
    daemon.kill()
    restoring.communicate(timeout=PATIENCE_SECONDS)
    turns = [each["turns"] for each in stored(daemon.start())[1]]
    assert len(turns) == len(names) and turns == sorted(turns) and {1} <= set(turns) <= {1, 2}
    assert len(daemon.json("restore", backup)["replaced"]) == turns.count(2)
    assert files_with(SECRET, daemon.state) == []


@pytest.mark.unsanitized
def test_memory_does_not_grow_with_the_size(daemon, other, client, backup, hearth):
    weights = {"w": np.ones((2048, 4096), np.float32)}
    large = hearth.convert(model([node("MatMul", "x w")], {"x": floats(1, 2048)}, weights))
    daemon.run("add", "large", large)
    for _ in range(100):
        client.generate(
            "tiny", padded(300_000), max_tokens=1, conversation="a", drop_oldest_turns=True
        )
    daemon.stop()
    for each, command in [(daemon.start(), "backup"), (other, "restore")]:
        before = each.kilobytes("VmHWM")
        assert each.json(command, backup)["file_bytes"] > 60e6
        assert each.kilobytes("VmHWM") - before < 10_000


def test_requests_go_on_and_the_backup_is_of_one_moment(daemon, other, client, backup):
    """A conversation is renamed all the while, so that at any moment it has one name or two."""
    for number in range(20):
        client.generate("tiny", padded(500_000), max_tokens=1, conversation=f"ballast {number}")
    say(daemon, SECRET, "0")
    backing_up, name = daemon.spawn("backup", backup, "--json"), 0
    while backing_up.poll() is None:
        client.fork_conversation("tiny", str(name), str(name + 1))
        client.delete_conversation("tiny", str(name))
        name += 1
    assert answer_of(backing_up)["conversations"] in (21, 22)
    other.run("restore", backup)
    assert files_with(SECRET, other.state)


@as_root
@pytest.mark.full
def test_a_disk_that_hangs_holds_up_only_the_backup(
    unstarted, manager, other, library, tiny_package, backup, tmp_path
):
    def waits_for_the_disk():
        threads = Path(f"/proc/{daemon.process.pid}/task").glob("*/stat")
        return any("(backup) D" in thread.read_text() for thread in threads)

    unstarted.env["WATCHDOG_USEC"] = "2000000"
    daemon, client = unstarted.start(), library.Client(unstarted.socket, PATIENCE_SECONDS)
    client.add_model("tiny", tiny_package)
    # The backup hangs on the first conversation, before it has read the others.
    client.generate("tiny", padded(500_000), max_tokens=1, conversation="first")
    for name in ("deleted", "longer"):
        say(daemon, f"This will be {name}.", name)
    before = stored(daemon)
    make_image(tmp_path / "image", "16M")
    with (
        mounted(tmp_path / "image", backup.parent),
        backup.open("wb") as file,
        wire.Connection(daemon) as connection,
    ):
        with frozen(backup.parent):
            request = wire.frame({wire.ID: 2, wire.BACK_UP: {}})
            socket.send_fds(connection.socket, [request], [file.fileno()])
            wait_until(waits_for_the_disk)
            client.delete_conversation("tiny", "deleted")
            say(daemon, "More.", "longer")
            say(daemon, "New.", "new")
            client.remove_model("tiny")
            while select.select([manager], [], [], 0)[0]:
                manager.recv(200)
            for _ in range(3):
                while not manager.recv(200).startswith(b"WATCHDOG=1"):
                    pass
        assert wire.ERROR not in connection.receive()
        other.run("restore", backup)
    assert stored(other) == before


def test_a_stop_ends_a_restore_that_waits(start_wide, backup):
    daemon = start_wide(config="drain_seconds = 0\nstep_rows = 1")
    turn(daemon, ids(0, 4), "a")
    turn(daemon, ids(0, 4), "b")
    daemon.run("backup", backup)
    turn(daemon, [5], "a")
    turn(daemon, [5], "b")
    endless = daemon.spawn_generate("wide", [5], 4000, "--conversation=b", "--no-speculation")
    wait_until(lambda: daemon.status()["active_requests"] == 1)
    restoring = daemon.spawn("restore", backup)
    assert b"'a'" in restoring.stdout.readline()
    daemon.stop()
    endless.communicate(timeout=PATIENCE_SECONDS)
    assert "cannot restore" in finish(restoring, status=1)[1]
    assert [each["turns"] for each in stored(daemon.start())[1]] == [1, 2]


def test_the_first_format_still_opens(unstarted, other):
    """The file is a backup of the first release's state, with only its smallest model."""

    def rows(daemon, file, query):
        with closing(sqlite3.connect(daemon.state / file)) as database:
            return set(database.execute(query))

    with tarfile.open(DATA / "releases/0.1.0/state.tar.xz") as archive:
        archive.extractall(unstarted.folder, filter="data")
    (other.folder / "backup").write_bytes(lzma.decompress((DATA / "backup-1.xz").read_bytes()))
    other.run("restore", other.folder / "backup")
    other.stop()
    versions = ("registry.sqlite", "SELECT name, version, hash FROM versions")
    assert set() < rows(other, *versions) < rows(unstarted, *versions)
    columns = "uid, model, id, turns, tokens, bytes, updated, number, turn"
    query = f"SELECT {columns} FROM conversations JOIN turns ON conversation = row"
    turns = ("conversations.sqlite", query)
    assert set() < rows(other, *turns) == rows(unstarted, *turns)
