"""On a disk that fills up, the cache yields, and deleting works. It needs user namespaces."""

import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
from graphs import floats, model, node
from harness import ids, wait_until

pytestmark = pytest.mark.full


@pytest.fixture
def start_on_disk(unstarted):
    """Starts the daemon with its state on a file system of that size, and gives the way to that."""
    with ExitStack() as stack:

        def start(size, config="", prepare=lambda disk: None):
            unstarted.state.mkdir()
            script = f'mount -t tmpfs -o size={size} disk "$0" && echo && cat'
            command = ["unshare", "-rm", "sh", "-c", script, unstarted.state]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            holder = stack.enter_context(subprocess.Popen(command, **pipes))
            assert holder.stdout.readline()
            disk = Path(f"/proc/{holder.pid}/root{unstarted.state}")
            prepare(disk)
            inside = ["nsenter", "-t", str(holder.pid), "-U", "-m", "--preserve-credentials"]
            (unstarted.folder / "hearthd.toml").write_text(config)
            unstarted.launch(
                [*inside, *unstarted.command("--config", unstarted.folder / "hearthd.toml")]
            )
            return disk

        yield start


def fill(disk):
    with (
        (disk / "filler").open("ab", buffering=0) as file,
        pytest.raises(OSError, match="No space"),
    ):
        while True:
            file.write(bytes(1 << 16))


def padded(size):
    """A message of which most is stored, but not rendered."""
    return [
        {"role": "user", "content": "Is it warm in the hall today?", "tool_call_id": "x" * size}
    ]


@pytest.mark.parametrize("turn_bytes", [300, 20_000, 900_000])
def test_deleting_works_on_a_full_disk(unstarted, start_on_disk, tiny_package, library, turn_bytes):
    disk = start_on_disk("12m" if turn_bytes > 300 else "2500k", "snapshot_quota = 0")
    client = library.Client(unstarted.socket)
    client.add_model("m", tiny_package)
    names = [str(number) for number in range(600 if turn_bytes <= 20_000 else 4)]
    with pytest.raises(library.HearthError, match="the disk is full"):
        for name in names * 4:
            client.generate("m", padded(turn_bytes), max_tokens=1, conversation=name)
    size = (disk / "conversations.sqlite").stat().st_size
    for erase in (
        lambda: client.rewind_conversation("m", "0"),
        lambda: client.delete_conversation("m", "1"),
        client.forget,
    ):
        fill(disk)
        erase()
    assert client.conversations() == []
    assert (disk / "conversations.sqlite").stat().st_size < min(size / 4, 100_000)


def test_a_database_that_cannot_shrink_reuses_what_is_deleted(
    unstarted, start_on_disk, tiny_package, library, tmp_path
):
    with closing(sqlite3.connect(tmp_path / "conversations.sqlite")) as database:
        database.executescript("PRAGMA auto_vacuum = NONE; CREATE TABLE a (b); DROP TABLE a")
    disk = start_on_disk(
        "12m",
        "snapshot_quota = 0",
        lambda disk: shutil.copy(tmp_path / "conversations.sqlite", disk),
    )
    client = library.Client(unstarted.socket)
    client.add_model("m", tiny_package)
    with pytest.raises(library.HearthError, match="the disk is full"):
        for number in range(1000):
            client.generate("m", padded(400_000), max_tokens=1, conversation=str(number // 4))
    size = (disk / "conversations.sqlite").stat().st_size
    for name in "01":
        fill(disk)
        client.delete_conversation("m", name)
        assert (disk / "conversations.sqlite").stat().st_size >= size
        for _ in range(4):
            fill(disk)
            client.generate("m", padded(200_000), max_tokens=1, conversation=f"new {name}")


def test_a_rolling_conversation_outlasts_its_disk(unstarted, start_on_disk, tiny_package, library):
    start_on_disk("4m", "snapshot_quota = 0")
    client = library.Client(unstarted.socket)
    client.add_model("m", tiny_package)
    for _ in range(300):
        client.generate("m", padded(40_000), max_tokens=1, conversation="a", drop_oldest_turns=True)
    assert client.conversations()[0].turns == 300


def test_the_kv_cache_yields_to_new_kv_a_package_and_a_turn(
    unstarted, start_on_disk, wide_package, hearth
):
    daemon, disk = unstarted, start_on_disk("100m", "snapshot_idle_seconds = 0")
    daemon.run("add", "wide", wide_package)
    for name in range(10):
        written = daemon.status()["snapshot_written_bytes"]
        daemon.generate("wide", ids(name, 320), 1, f"--conversation={name}")
        wait_until(lambda: daemon.status()["snapshot_written_bytes"] > written + (5 << 20))  # noqa: B023
    weights = {"w": np.ones((4096, 4608), np.float32)}
    large = hearth.convert(model([node("MatMul", "x w")], {"x": floats(1, 4096)}, weights))
    assert large.stat().st_size > shutil.disk_usage(disk).free
    daemon.run("add", "large", large)
    fill(disk)
    assert daemon.generate("wide", [5], 1, "--conversation=9")["prompt_tokens"] == 322


def test_a_restore_without_room_changes_nothing(
    unstarted, start_on_disk, tiny_package, library, tmp_path
):
    daemon, disk = unstarted, start_on_disk("12m", "snapshot_quota = 0")
    client = library.Client(daemon.socket)
    client.add_model("m", tiny_package)
    client.generate("m", padded(500_000), max_tokens=1, conversation="a")
    fill(disk)
    daemon.run("backup", tmp_path / "backup")
    (disk / "filler").unlink()
    client.rewind_conversation("m", "a")
    client.remove_model("m")
    fill(disk)
    assert "has room for" in daemon.refusal("restore", tmp_path / "backup")
    assert (client.models(), client.conversations()[0].turns) == ([], 0)
    (disk / "filler").unlink()
    daemon.run("restore", tmp_path / "backup")
    assert client.conversations()[0].turns == 1
