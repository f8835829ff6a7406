"""What the KV cache writes is bounded, and nobody who waits for an answer waits for it."""

import subprocess

import pytest
from harness import HALVES, WIDE_PAGE_BYTES, answer_of, ids, wait_until

AT_ONCE = "snapshot_idle_seconds = 0\n"


def test_1000_chats_that_share_a_system_prompt_write_it_once(start_wide, library):
    daemon = start_wide(config=AT_ONCE)
    client, system = library.Client(daemon.socket), ids(0, 100)
    client.generate("wide", ids(1, 40), max_tokens=1, conversation="a")
    for number in range(1000):
        question = [3 + number % 97, 3 + number // 97, *ids(number, 30)]
        client.generate("wide", system + question, max_tokens=2)
    # The conversation's two pages, and the system prompt's three whole ones.
    wait_until(lambda: daemon.status()["snapshot_written_bytes"] > 5 * WIDE_PAGE_BYTES)
    assert daemon.status()["snapshot_written_bytes"] < 5 << 20
    daemon.stop()
    assert len(list(daemon.state.glob("kv/*"))) == 5
    assert daemon.start().generate("wide", [5], 1, "--conversation=a")["cached_tokens"] == 40


def test_using_saved_pages_again_changes_not_even_their_times(start_wide):
    daemon = start_wide(config=AT_ONCE)

    def times():
        return {path: path.stat().st_mtime_ns for path in daemon.state.glob("kv/*")}

    for number in range(10):
        daemon.generate("wide", ids(0, 100) + ids(1 + number, 30), 1)
        if number == 1:
            wait_until(lambda: (daemon.state / "kv-budget").exists() and len(times()) == 3)
            before = times()
    assert times() == before
    daemon.stop()
    assert min(times().values()) > max(before.values())


def test_the_daily_writes_hold_across_restarts(start_wide):
    config = f"{AT_ONCE}snapshot_daily_writes = {int(4.5 * WIDE_PAGE_BYTES)}"
    daemon = start_wide(config=config)
    for name in range(3):
        daemon.generate("wide", ids(name, 96), 1, f"--conversation={name}")
        daemon.stop()
        assert ("snapshot_daily_writes is used up" in daemon.log()) == (name > 0)
        daemon.start(config=config)
    assert len(list(daemon.state.glob("kv/*"))) == 4


def test_an_interactive_request_evicts_a_conversation_without_writing_it(start_wide):
    daemon = start_wide(config=HALVES + f"max_kv_per_uid = {8 * WIDE_PAGE_BYTES}")
    daemon.generate("wide", ids(0, 200), 1, "--conversation=a")
    daemon.generate("wide", ids(1, 250), 1, "--priority=interactive")
    assert daemon.status()["snapshot_written_bytes"] == 0
    assert daemon.generate("wide", [5], 1, "--conversation=a")["cached_tokens"] == 0
    daemon.generate("wide", ids(2, 250), 1)
    assert daemon.status()["snapshot_written_bytes"] > 0


# A disk that syncs nothing while the file of that name exists, and says when it is asked to.
STUCK_DISK = r"""
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int fdatasync(int fd) {
  if (access(getenv("STUCK"), F_OK) == 0) close(creat(getenv("WAITING"), 0600));
  while (access(getenv("STUCK"), F_OK) == 0) usleep(1000);
  return (int)syscall(SYS_fsync, fd);
}
int fsync(int fd) { return fdatasync(fd); }
"""


@pytest.mark.unsanitized
def test_a_request_outside_a_conversation_waits_for_no_sync(unstarted, start_wide):
    library, stuck, waiting = (unstarted.folder / name for name in ("disk.so", "stuck", "waiting"))
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=STUCK_DISK, text=True, check=True)
    # LD_PRELOAD takes no path with a space.
    unstarted.env |= {"LD_LIBRARY_PATH": str(library.parent), "LD_PRELOAD": library.name}
    unstarted.env |= {"STUCK": str(stuck), "WAITING": str(waiting)}
    daemon = start_wide()
    stuck.touch()
    turn = daemon.spawn_generate("wide", [5], 1, "--conversation=a")
    try:
        wait_until(waiting.exists)
        assert daemon.generate("wide", [6], 1)["tokens"]
        assert turn.poll() is None
    finally:
        stuck.unlink()
    assert answer_of(turn)["tokens"]
