"""Starting, reloading and stopping."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import NOBODY, answer_of, finish, ids, wait_until


def fails_to_start(daemon, *command, status=1):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return finish(subprocess.Popen(command, env=daemon.env, **pipes), status=status)[1]


@pytest.mark.parametrize("has_runtime_folder", [True, False])
def test_runs_unprivileged_with_no_configuration(unstarted, tiny_package, has_runtime_folder):
    daemon = unstarted.share_programs()
    package = shutil.copyfile(tiny_package, daemon.folder / "tiny.hearth")
    user = NOBODY if os.geteuid() == 0 else {}
    if user:
        os.chown(daemon.folder, user["user"], user["group"])
    state = daemon.folder / ".local/state/hearth"
    daemon.socket = state / "hearth.sock"
    if has_runtime_folder:
        daemon.env["XDG_RUNTIME_DIR"] = str(daemon.folder / "run")
        daemon.socket = daemon.folder / "run/hearth/hearth.sock"
    daemon.launch([daemon.bin_dir / "hearthd"], **user)
    assert daemon.socket.is_socket()
    assert state.stat().st_mode & 0o077 == daemon.socket.parent.stat().st_mode & 0o077 == 0

    def hearth(*arguments):
        command = [daemon.bin_dir / "hearth", "--json", *arguments]
        return json.loads(subprocess.check_output(command, env=daemon.env, **user))

    assert hearth("status")["pid"] == daemon.process.pid
    hearth("add", "tiny", package)
    assert hearth("generate", "tiny", "--prompt=Hello", "--max-tokens=3")["tokens"]


def test_its_files_are_private_in_a_folder_that_is_not(unstarted):
    unstarted.state.mkdir(mode=0o755)
    unstarted.launch(unstarted.command(), umask=0o022)
    assert {path.stat().st_mode & 0o077 for path in unstarted.state.iterdir()} == {0}


def test_a_second_daemon_is_refused_and_the_first_goes_on(daemon):
    hearthd, other = daemon.bin_dir / "hearthd", daemon.folder / "other"
    errors = fails_to_start(daemon, hearthd, "--socket", other, "--state-dir", daemon.state)
    assert f"another daemon is using {daemon.state}" in errors
    errors = fails_to_start(daemon, hearthd, "--socket", daemon.socket, "--state-dir", other)
    assert f"another daemon is listening at {daemon.socket}" in errors
    assert daemon.generate("tiny", [5], 1)["tokens"]


def test_bad_settings_stop_the_start(unstarted):
    daemon, config = unstarted, unstarted.folder / "bad.toml"
    for content, cause in (("\nthread = 2", "line 2"), ("kernel_set = 'mmx'", "mmx")):
        config.write_text(content)
        assert cause in fails_to_start(daemon, *daemon.command("--config", config))
    assert "2GiB" in fails_to_start(daemon, *daemon.command("--memory-budget=lots"), status=2)
    daemon.socket.write_text("precious")
    assert "not a socket" in fails_to_start(daemon, *daemon.command())
    assert daemon.socket.read_text() == "precious"


def test_flags_override_the_file(unstarted):
    config = "threads = 3\nmemory_budget = '1MiB'\nkernel_set = 'portable'"
    status = unstarted.start("--threads=1", config=config).status()
    assert (status["threads"], status["memory_budget_bytes"]) == (1, 1 << 20)
    assert status["kernel_set"] == "portable"


def test_a_stop_tells_a_client_that_is_still_running_and_removes_the_socket(
    unstarted, smollm_package
):
    daemon = unstarted.start(config="drain_seconds = 0")
    daemon.run("add", "smol", smollm_package("q8"))
    client = daemon.spawn_endless("smol")
    daemon.stop()
    assert "the daemon is stopping" in finish(client, status=1)[1]
    assert not daemon.socket.exists()


@pytest.mark.unsanitized  # TSan has a thread of its own that keeps waking.
def test_an_idle_daemon_sleeps(daemon):
    daemon.stop()
    daemon.start(config="snapshot_idle_seconds = 0").generate(
        "tiny", ids(0, 95), 8, "--conversation=a"
    )
    history = []

    def nothing_has_run_lately():
        threads = Path(f"/proc/{daemon.process.pid}/task").glob("*/status")
        text = "".join(thread.read_text() for thread in threads)
        history.append(re.findall(r"(?:State|ctxt_switches):\s*(\w+)", text))
        return "R" not in history[-1] and history[-50:] == [history[-1]] * 50

    wait_until(nothing_has_run_lately)


@pytest.mark.unsanitized
def test_without_a_model_it_holds_little_memory(daemon):
    assert daemon.status()["loaded_models"] == []
    assert daemon.kilobytes("RssAnon") < 15_000


def test_sigterm_lets_open_requests_finish_and_takes_no_new_ones(start_wide):
    daemon = start_wide(config="drain_seconds = 1000")
    client = daemon.spawn_generate("wide", ids(0, 10), 2500, "--conversation=a", "--no-speculation")
    wait_until(lambda: daemon.status()["active_requests"] == 1)
    daemon.process.terminate()
    wait_until(lambda: not daemon.socket.exists())
    assert len(answer_of(client)["tokens"]) == 2500
    daemon.wait()
    assert daemon.start().generate("wide", [5], 1, "--conversation=a")["cached_tokens"] == 2509


def test_it_exits_when_idle_if_it_is_told_to(unstarted):
    unstarted.start(config="idle_exit_seconds = 1").wait()


def test_sighup_reloads_what_can_change_and_survives_a_bad_file(daemon):
    def reload(config, outcome):
        (daemon.folder / "hearthd.toml").write_text(config)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: outcome in daemon.log())

    daemon.stop()
    daemon.start(config="threads = 1")
    reload("threads = 2\nlog_level = 'debug'", "need a restart: threads")
    reload("\nthread = 2", "line 2")
    daemon.generate("tiny", [5], 1)
    assert "1 prompt tokens" in daemon.log()
    assert daemon.status()["threads"] == 1
