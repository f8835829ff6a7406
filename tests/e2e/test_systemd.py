"""What systemd hears from the daemon, and its units."""

import re
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import wire
from harness import PATIENCE_SECONDS

UNITS = Path(__file__).parents[2] / "systemd"


@pytest.fixture
def manager(unstarted):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(unstarted.folder / "notify"))
        listener.settimeout(PATIENCE_SECONDS)
        unstarted.env["NOTIFY_SOCKET"] = listener.getsockname()
        yield listener


def test_socket_activation_and_notifications(unstarted, manager):
    daemon = unstarted
    activate = ["systemd-socket-activate", "--listen", daemon.socket, "--setenv", "NOTIFY_SOCKET"]
    hearthd = [daemon.bin_dir / "hearthd", "--state-dir", daemon.state]
    daemon.launch([*activate, *hearthd], ready="Listening on")
    assert daemon.status()["pid"] == daemon.process.pid
    assert manager.recv(200).startswith(b"READY=1\nSTATUS=0 requests")
    daemon.process.send_signal(signal.SIGHUP)
    assert re.fullmatch(rb"RELOADING=1\nMONOTONIC_USEC=\d+", manager.recv(200))
    assert manager.recv(200) == b"READY=1"
    daemon.stop()
    assert manager.recv(200).startswith(b"STOPPING=1")
    assert daemon.socket.is_socket()


def test_the_watchdog_is_fed_only_while_the_threads_get_on(unstarted, manager):
    def hears_of_progress():
        while not manager.recv(200).startswith(b"WATCHDOG=1"):
            pass

    unstarted.env["WATCHDOG_USEC"] = "200000"
    daemon = unstarted.start()
    for _ in range(3):
        hears_of_progress()
    with closing(sqlite3.connect(daemon.state / "registry.sqlite")) as registry:
        # The librarian waits two seconds for the lock, for each request.
        registry.execute("BEGIN EXCLUSIVE")
        with wire.Connection(daemon) as connection:
            connection.send(2, wire.LIST_MODELS, {})
            manager.settimeout(1)
            with pytest.raises(TimeoutError):
                for _ in range(100):
                    hears_of_progress()
    manager.settimeout(PATIENCE_SECONDS)
    hears_of_progress()


def analyze(*arguments, **options):
    command = ["systemd-analyze", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.mark.parametrize("kind", ["system", "user"])
def test_the_units_are_valid(kind, build_dir, tmp_path):
    program = str(build_dir.resolve() / "bin/hearthd")
    units = [tmp_path / name for name in ("hearthd.service", "hearthd.socket")]
    for unit in units:
        text = ((UNITS / "user" if kind == "user" else UNITS) / unit.name).read_text()
        unit.write_text(text.replace("/usr/local/bin/hearthd", f'"{program}"'))
    result = analyze(f"--{kind}", "verify", *units, env={"XDG_RUNTIME_DIR": str(tmp_path)})
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_the_sandbox_scores_two_or_better():
    result = analyze("security", "--offline=true", "--threshold=20", UNITS / "hearthd.service")
    assert result.returncode == 0, result.stdout + result.stderr
