"""Bad disks, damaged files and exhausted descriptors give a clear error, and spoil nothing."""

import os
import random
import resource
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import wire
from harness import DATA, PATIENCE_SECONDS, ids, wait_until

SECRET = "The key is under the mat."


def talk(daemon, **options):
    flags = ("--conversation=c", "--max-tokens=2", "--drop-oldest-turns")
    return daemon.run("chat", "tiny", *flags, stdin=SECRET, **options)


def stored(daemon):
    return daemon.json("list"), daemon.json("conversation", "show", "tiny", "c")


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refused_start(daemon, *prefix):
    command = [*prefix, *daemon.command()]
    done = subprocess.run(command, env=daemon.env, capture_output=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 1
    return done.stderr.decode()


def test_files_that_cannot_grow(daemon, wide_package):
    talk(daemon)
    before = stored(daemon)
    # The log is a file too.
    limit = (daemon.log_path.stat().st_size + 2000, resource.RLIM_INFINITY)
    earlier = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limit)
    assert "File too large" in daemon.refusal("add", "tiny", wide_package)
    assert "registry.sqlite" in daemon.refusal("remove", "tiny")
    assert "conversations.sqlite" in talk(daemon, status=1)[1]
    assert len(daemon.generate("tiny", "a", 2)["tokens"]) == 2
    assert stored(daemon) == before
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, earlier)
    talk(daemon)
    assert daemon.json("smoke")["ok"]


@pytest.mark.full
def test_a_full_and_a_read_only_disk(unstarted, tiny_package):
    """On a real file system, which needs user namespaces."""
    daemon = unstarted
    daemon.state.mkdir()
    script = 'mount -t tmpfs -o size=4m disk "$0" && echo && cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", script, daemon.state], **pipes) as holder:
        assert holder.stdout.readline()
        inside = ["nsenter", "-t", str(holder.pid), "-U", "-m", "--preserve-credentials"]
        disk = Path(f"/proc/{holder.pid}/root{daemon.state}")
        daemon.launch([*inside, *daemon.command()]).run("add", "tiny", tiny_package)
        talk(daemon)
        before = stored(daemon)

        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(4 << 20))
        assert "has room for 0" in daemon.refusal("add", "x", tiny_package)
        assert "disk is full" in daemon.refusal("remove", "tiny")
        assert "disk is full" in talk(daemon, status=1)[1]
        daemon.kill()
        assert stored(daemon.launch([*inside, *daemon.command()])) == before
        daemon.stop()
        (disk / "filler").unlink()

        subprocess.run([*inside, "mount", "-o", "remount,ro,bind", daemon.state], check=True)
        assert "read-only" in refused_start(daemon, *inside).lower()
        subprocess.run([*inside, "mount", "-o", "remount,rw,bind", daemon.state], check=True)
        assert stored(daemon.launch([*inside, *daemon.command()])) == before
        talk(daemon)
        daemon.stop()


@pytest.mark.parametrize("name", ["registry.sqlite", "conversations.sqlite"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[:5000],
        lambda data: data[:4096] + bytes(len(data) - 4096),
        lambda data: random.Random(1).randbytes(len(data)),
    ],
)
def test_a_ruined_database_stops_the_start(daemon, name, spoil):
    talk(daemon)
    expected = stored(daemon)
    daemon.stop()
    path = daemon.state / name
    sound = path.read_bytes()
    path.write_bytes(spoil(sound))
    before = files(daemon.state)
    message = refused_start(daemon)
    assert name in message and "restore it" in message
    assert files(daemon.state) == before
    path.write_bytes(sound)
    assert stored(daemon.start()) == expected


def test_the_log_of_a_missing_database_is_kept(daemon):
    talk(daemon)
    daemon.kill()
    (daemon.state / "conversations.sqlite").unlink()
    before = files(daemon.state)
    assert "conversations.sqlite is missing" in refused_start(daemon)
    assert files(daemon.state) == before


def test_a_changed_name_in_an_index_is_noticed(daemon):
    talk(daemon)
    daemon.stop()

    def spoil(name):
        before, _, after = (daemon.state / name).read_bytes().rpartition(b"tiny")
        (daemon.state / name).write_bytes(before + b"tinx" + after)

    spoil("conversations.sqlite")
    assert "conversations.sqlite is damaged" in daemon.start().run("smoke", status=1)[0]
    daemon.stop()
    spoil("registry.sqlite")
    assert "registry.sqlite is damaged" in refused_start(daemon)


def test_another_package_in_the_place_of_a_stored_one(daemon, wide_package):
    [path] = daemon.state.glob("packages/*")
    path.unlink()
    shutil.copy(wide_package, path)
    assert "holds another package" in daemon.refusal("generate", "tiny", "--tokens=5")


@pytest.mark.parametrize("restart", [False, True])
def test_nothing_of_a_damaged_package_outlives_its_mend(start_wide, wide_package, restart):
    def answer(name):
        return daemon.generate(name, ids(0, 100), 8)["tokens"]

    daemon = start_wide(config="snapshot_quota = 0")
    daemon.run("add", "twin", wide_package)
    expected = answer("wide")
    daemon.stop()
    # As a disk would do it: the file's time stays.
    [path] = daemon.state.glob("packages/*")
    before = path.stat()
    path.chmod(0o600)
    with path.open("r+b") as file:
        file.seek(before.st_size // 4)
        file.write(bytes(before.st_size // 2))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    daemon.start(config="snapshot_idle_seconds = 0")
    for name in ("twin", "wide"):
        assert "the package is damaged" in daemon.refusal("generate", name, "--tokens=5")
    if restart:
        daemon.stop()
        daemon.start()
    daemon.run("add", "wide", wide_package)
    assert answer("twin") == answer("wide") == expected


def test_adding_a_sound_package_again_keeps_its_kv_on_disk(start_wide, wide_package):
    daemon = start_wide()
    daemon.generate("wide", ids(0, 100), 1, "--conversation=a")
    daemon.stop()
    daemon.start().run("add", "wide", wide_package)
    assert daemon.generate("wide", ids(0, 100), 1)["cached_tokens"] >= 96


def test_one_changed_byte_in_a_row_is_noticed(daemon, wide_package):
    talk(daemon)
    content_hash = daemon.json("add", "wide", wide_package)["content_hash"].encode()
    daemon.stop()
    for name, text in [("conversations.sqlite", b"mat."), ("registry.sqlite", b" " + content_hash)]:
        data = (daemon.state / name).read_bytes()
        assert text in data
        (daemon.state / name).write_bytes(data.replace(text, text[:-1] + b"x"))
    daemon.start()
    assert "damaged" in talk(daemon, status=1)[1]
    assert "damaged" in daemon.refusal("show", "wide")
    assert [model["name"] for model in daemon.json("list")["models"]] == ["tiny", "wide"]
    assert len(list(daemon.state.glob("packages/*"))) == 2
    daemon.run("conversation", "delete", "tiny", "c")
    talk(daemon)
    daemon.run("add", "wide", wide_package)
    assert daemon.json("smoke")["ok"]


@pytest.mark.parametrize(
    "spoil", [lambda data: b"", lambda data: data[:-5000], lambda data: data[:-9] + b"overwrite"]
)
def test_a_package_that_changes_while_it_is_loaded(unstarted, tiny_package, wide_package, spoil):
    path = Path(shutil.copy(tiny_package, unstarted.folder / "tiny.hearth"))
    daemon = unstarted.start(config=f'model_dir = "{unstarted.folder}"')
    daemon.run("add", "wide", wide_package)
    expected = daemon.generate("tiny", "a", 8)["tokens"]
    path.write_bytes(spoil(tiny_package.read_bytes()))
    for _ in range(2):
        assert "cannot load model 'tiny'" in daemon.refusal("generate", "tiny", "--prompt=a")
    assert len(daemon.generate("wide", [5], 2)["tokens"]) == 2
    path.write_bytes(tiny_package.read_bytes())
    assert daemon.generate("tiny", "a", 8)["tokens"] == expected


def test_exhausted_descriptors(daemon, wide_package):
    talk(daemon)
    before = stored(daemon)
    folder = Path(f"/proc/{daemon.process.pid}/fd")
    limit = max(map(int, os.listdir(folder))) + 4
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
    with ExitStack() as connections:
        held = []
        while True:
            held.append(connections.enter_context(wire.Connection(daemon, greet=False)))
            try:
                held[-1].send(1, wire.HELLO, {1: 1})
            except BrokenPipeError:
                break
            if wire.ERROR in held[-1].receive():
                break
        assert "too many open files" in daemon.refusal("list")
        for connection in held[:2]:
            connection.__exit__()
            wait_until(lambda: len(os.listdir(folder)) < limit)
            client = daemon.spawn("add", "wide", wide_package)
            errors = client.communicate()[1].decode()
            assert client.returncode == 1 and "too many open files" in errors.lower()
    wait_until(lambda: len(os.listdir(folder)) < limit - 2)
    assert stored(daemon) == before


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.unsanitized
def test_an_interrupted_conversion_spares_the_old_package(number, build_dir, smollm_dir, tmp_path):
    package = tmp_path / "model.hearth"
    package.write_text("old")
    graph = DATA.parents[1] / "tools/models/smollm2-135m-instruct.onnx"
    command = [build_dir / "bin/hearth-convert", graph, "--weights", smollm_dir, "-o", package]

    def has_written():
        counts = Path(f"/proc/{converter.pid}/io").read_text().split()
        return int(counts[counts.index("wchar:") + 1]) > 1 << 20

    with subprocess.Popen(command) as converter:
        wait_until(has_written)
        converter.send_signal(number)
    assert converter.returncode == -number
    assert files(tmp_path) == {package: b"old"}
