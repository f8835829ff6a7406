"""Starting, stopping, users, and systemd."""

import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE_SECONDS, finish, wait_until

UNITS = Path(__file__).parents[2] / "systemd"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def fails_to_start(daemon, *command, status=1):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return finish(subprocess.Popen(command, env=daemon.env, **pipes), status=status)[1]


def share_programs(daemon):
    """Puts the programs where another user can run them: the build may be in root's home."""
    for name in ("bin/hearthd", "bin/hearth", "lib/libhearth.so.0"):
        shutil.copy(daemon.bin_dir.parent / name, daemon.folder)
    daemon.bin_dir = daemon.folder
    daemon.env["LD_LIBRARY_PATH"] = str(daemon.folder)
    daemon.folder.chmod(0o755)


@pytest.mark.parametrize("has_runtime_folder", [True, False])
def test_runs_unprivileged_with_no_configuration(unstarted, tiny_package, has_runtime_folder):
    daemon = unstarted
    share_programs(daemon)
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


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
def test_another_user_shares_no_cache_and_cannot_change_the_registry(daemon):
    share_programs(daemon)
    prompt = list(range(5, 50))
    mine = daemon.generate("tiny", prompt, 4, "--conversation=a")
    theirs = daemon.generate("tiny", prompt, 4, "--conversation=a", **NOBODY)
    assert (theirs["cached_tokens"], theirs["prompt_tokens"]) == (0, len(prompt))
    assert theirs["tokens"] == mine["tokens"]
    assert "only root" in daemon.refusal("remove", "tiny", **NOBODY)
    assert "only root" in daemon.refusal("add", "x", daemon.bin_dir / "hearth", **NOBODY)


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


def test_sigterm_tells_a_running_client_and_removes_the_socket(unstarted, smollm_package):
    daemon = unstarted.start()
    daemon.run("add", "smol", smollm_package("q8"))
    client = daemon.spawn_endless("smol")
    daemon.stop()
    assert "the daemon is stopping" in finish(client, status=1)[1]
    assert not daemon.socket.exists()


def test_an_idle_daemon_sleeps(daemon):
    daemon.generate("tiny", list(range(5, 100)), 8)
    history = []

    def nothing_has_run_lately():
        threads = Path(f"/proc/{daemon.process.pid}/task").glob("*/status")
        text = "".join(thread.read_text() for thread in threads)
        history.append(re.findall(r"(?:State|ctxt_switches):\s*(\w+)", text))
        return "R" not in history[-1] and history[-50:] == [history[-1]] * 50

    wait_until(nothing_has_run_lately)


def test_socket_activation_and_readiness(unstarted):
    daemon = unstarted
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(daemon.folder / "notify"))
        manager.settimeout(PATIENCE_SECONDS)
        activate = ["systemd-socket-activate", "--listen", daemon.socket]
        activate += ["--setenv", f"NOTIFY_SOCKET={daemon.folder / 'notify'}"]
        hearthd = [daemon.bin_dir / "hearthd", "--state-dir", daemon.state]
        daemon.launch([*activate, *hearthd], ready="Listening on")
        assert daemon.status()["pid"] == daemon.process.pid
        assert manager.recv(100) == b"READY=1"
        daemon.stop()
        assert manager.recv(100) == b"STOPPING=1"
    assert daemon.socket.is_socket()


def test_the_units_are_valid(build_dir, tmp_path):
    program = str(build_dir.resolve() / "bin/hearthd")
    units = [tmp_path / name for name in ("hearthd.service", "hearthd.socket")]
    for unit in units:
        text = (UNITS / unit.name).read_text()
        unit.write_text(text.replace("/usr/local/bin/hearthd", f'"{program}"'))
    result = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, check=False)
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")
