"""What systemd hears from the daemon, and its units."""

import base64
import json
import re
import select
import shutil
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import wire
from harness import PATIENCE_SECONDS, finish, wait_until

UNITS = Path(__file__).parents[2] / "systemd"
DROP_IN = UNITS / "hearthd.service.d/vulkan.conf"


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


def test_a_daemon_that_cannot_start_tells_the_waiting_client(unstarted):
    config = unstarted.folder / "hearthd.toml"
    config.write_text('threads = "many"')
    # This holds the socket open, as systemd does.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(unstarted.socket))
        listener.listen()
        client = unstarted.spawn("list")
        assert select.select([listener], [], [], PATIENCE_SECONDS)[0]
        script = 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0'
        command = ["sh", "-c", script, "sh", *unstarted.command("--config", config)]
        assert subprocess.run(command, stdin=listener, env=unstarted.env).returncode == 1
        assert "the daemon cannot start" in finish(client, status=1)[1]


def test_the_watchdog_is_fed_only_while_the_threads_get_on(unstarted, manager):
    def hears_of_progress():
        while not manager.recv(200).startswith(b"WATCHDOG=1"):
            pass

    unstarted.env["WATCHDOG_USEC"] = "200000"
    daemon = unstarted.start()
    for _ in range(3):
        hears_of_progress()
    with closing(sqlite3.connect(daemon.state / "registry.sqlite")) as registry:
        # The registry thread waits two seconds for the lock, for each request.
        registry.execute("BEGIN EXCLUSIVE")
        with wire.Connection(daemon) as connection:
            connection.send(2, wire.LIST_MODELS, {})
            manager.settimeout(1)
            with pytest.raises(TimeoutError):
                for _ in range(100):
                    hears_of_progress()
    manager.settimeout(PATIENCE_SECONDS)
    hears_of_progress()


def test_memory_pressure_comes_through_a_socket_with_the_given_threshold(unstarted, tiny_package):
    threshold = b"some 150000 2000000\0"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(unstarted.folder / "pressure"))
        listener.listen()
        unstarted.env["MEMORY_PRESSURE_WATCH"] = listener.getsockname()
        unstarted.env["MEMORY_PRESSURE_WRITE"] = base64.b64encode(threshold).decode()
        daemon = unstarted.start()
        with listener.accept()[0] as connection:
            assert connection.recv(100) == threshold
            daemon.run("add", "tiny", tiny_package)
            daemon.generate("tiny", "a", 1)
            assert daemon.status()["kv_bytes"] > 0
            connection.send(b"!")
            wait_until(lambda: daemon.status()["kv_bytes"] == 0)
    assert daemon.status()["loaded_models"] == ["tiny"]


def analyze(*arguments, **options):
    command = ["systemd-analyze", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.mark.parametrize(
    ("kind", "has_gpu"), [("system", False), ("system", True), ("user", False)]
)
def test_the_units_are_valid(kind, has_gpu, build_dir, tmp_path):
    folder = UNITS / "user" if kind == "user" else UNITS
    units = [tmp_path / source.name for source in folder.glob("*.s[eo]*") if source.is_file()]
    if has_gpu:
        shutil.copytree(DROP_IN.parent, tmp_path / DROP_IN.parent.name)
    for unit in units:
        text = (folder / unit.name).read_text()
        unit.write_text(re.sub(r"/usr/local(/bin/\S+)", rf'"{build_dir.resolve()}\1"', text))
        # One hides the state folder behind a link, and the other drops clients during a stop.
        assert not re.search("^(DynamicUser|FlushPending)", text, re.MULTILINE)
    result = analyze(f"--{kind}", "verify", *units, env={"XDG_RUNTIME_DIR": str(tmp_path)})
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@pytest.mark.parametrize("unit", ["hearthd.service", "hearth-gateway.service"])
def test_the_sandbox_scores_two_or_better(unit):
    result = analyze("security", "--offline=true", "--threshold=20", UNITS / unit)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_gpu_drop_in_loosens_only_the_devices(tmp_path):
    def findings():
        unit = tmp_path / "hearthd.service"
        result = analyze("security", "--offline=true", "--threshold=20", "--json=short", unit)
        assert result.returncode == 0, result.stdout + result.stderr
        return {each["name"]: each["description"] for each in json.loads(result.stdout)}

    shutil.copy(UNITS / "hearthd.service", tmp_path)
    before = findings()
    shutil.copytree(DROP_IN.parent, tmp_path / DROP_IN.parent.name)
    assert [name for name, found in findings().items() if found != before[name]] == ["DeviceAllow="]


def test_the_gpu_drop_in_opens_what_the_engine_looks_for_and_needs_none_of_it():
    text = DROP_IN.read_text()
    bound = " ".join(re.findall("^BindPaths=(.*)", text, re.MULTILINE)).split()
    assert all(path.startswith("-/dev/") for path in bound)
    bound = {Path(path[1:]) for path in bound}
    allowed = set()
    for node in re.findall(r"^DeviceAllow=(\S+)", text, re.MULTILINE):
        # DRM's minors from 128 on are render nodes, and the lower ones control displays.
        if number := re.fullmatch(r"/dev/char/226:(\d+)", node):
            assert int(number[1]) >= 128
            node = f"/dev/dri/renderD{number[1]}"
        allowed.add(Path(node))
        assert bound & {Path(node), *Path(node).parents}, node
    source = (UNITS.parent / "engine/gpu/device.cpp").read_text()
    for name in re.search(r'"/dev/\{(.*?)\}"', source)[1].split(","):
        assert any(each.match(f"/dev/{name}") for node in allowed for each in (node, *node.parents))


def test_the_gpu_groups_are_made_where_they_are_missing(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/group").write_text("video:x:44:\n")
    files = [UNITS / "hearth.sysusers", UNITS / "hearth-vulkan.sysusers"]
    command = ["systemd-sysusers", "--dry-run", f"--root={tmp_path}", *files]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert re.findall(r"Creating group '(render|video)'", log) == ["render"]
