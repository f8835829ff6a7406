"""Runs a private hearthd, and the hearth command against it."""

import json
import os
import pty
import random
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

# Only so that a hang fails the test; nothing here measures time.
PATIENCE_SECONDS = 120

# The model goes on counting until it is stopped.
ENDLESS_PROMPT = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11,"


DATA = Path(__file__).parents[1] / "data"

# For tests that count pages by their bytes, since the default KV type depends on the CPU.
HALVES = 'kv_type = "f16"\n'
WIDE_PAGE_BYTES = 1 << 19
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def ids(seed, count):
    """A prompt for any of the small models. Those of two seeds differ in their first token."""
    return [3 + seed % 97, *random.Random(seed).choices(range(3, 100), k=count - 1)]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


class Daemon:
    """A daemon whose home, state and socket are all inside `folder`."""

    def __init__(self, bin_dir: Path, folder: Path):
        self.bin_dir = bin_dir
        self.folder = folder
        self.socket = folder / "hearth.sock"
        self.state = folder / "state"
        self.log_path = folder / "log"
        self.process = None
        self.flags = []  # For every start.
        self.stdout = None
        sanitizers = {key: value for key, value in os.environ.items() if "SAN_OPTIONS" in key}
        self.env = {"HOME": str(folder), "PATH": os.environ["PATH"], **sanitizers}
        # So that whatever else this machine does empties no cache.
        self.env["MEMORY_PRESSURE_WATCH"] = "/dev/null"

    def command(self, *flags):
        return [
            self.bin_dir / "hearthd",
            "--socket",
            self.socket,
            "--state-dir",
            self.state,
            *self.flags,
            *flags,
        ]

    def launch(self, command, ready="is listening", **options):
        with self.log_path.open("w") as log:
            options = {"stdout": self.stdout, **options}
            self.process = subprocess.Popen(command, stderr=log, env=self.env, **options)
        wait_until(lambda: ready in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        return self

    def start(self, *flags, config=None):
        if config is not None:
            (self.folder / "hearthd.toml").write_text(config)
            flags = ("--config", self.folder / "hearthd.toml", *flags)
        return self.launch(self.command(*flags))

    def stop(self):
        if self.process is not None:
            self.process.terminate()
            self.wait()

    def wait(self):
        process, self.process = self.process, None
        try:
            assert process.wait(PATIENCE_SECONDS) == 0, self.log()
        finally:
            process.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def log(self):
        return self.log_path.read_text()

    def spawn(self, *arguments, **options):
        command = [self.bin_dir / "hearth", "--socket", self.socket, *arguments]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, env=self.env, **{**pipes, **options})

    def run(self, *arguments, stdin="", status=0, **options):
        """Returns standard output and standard error, having checked the exit status."""
        return finish(self.spawn(*arguments, **options), stdin, status)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options)[0])

    def refusal(self, *arguments, **options):
        output, errors = self.run(*arguments, status=1, **options)
        assert output == ""
        return errors

    def generate(self, model, prompt, max_tokens, *flags, **options):
        """`prompt` is text or a list of ids."""
        if not isinstance(prompt, str):
            given = ("--tokens", ",".join(map(str, prompt)))
        else:
            given = ("--prompt", prompt)
        return self.json("generate", model, *given, f"--max-tokens={max_tokens}", *flags, **options)

    def spawn_endless(self, model, *flags):
        """Returns a client whose answer has begun, and that will run for thousands of tokens."""
        client = self.spawn("generate", model, "--prompt", ENDLESS_PROMPT, *flags)
        assert os.read(client.stdout.fileno(), 1)
        return client

    def spawn_generate(self, model, prompt, max_tokens, *flags, **options):
        """`answer_of` waits for its answer."""
        given = ("--tokens", ",".join(map(str, prompt)), f"--max-tokens={max_tokens}")
        return self.spawn("generate", model, "--json", *given, *flags, **options)

    def status(self, **options):
        return self.json("status", **options)

    def kilobytes(self, field):
        text = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", text)[1])

    def share_programs(self):
        """Puts the programs where another user can run them: the build may be in root's home."""
        for name in ("bin/hearthd", "bin/hearth", "lib/libhearth.so.0"):
            shutil.copy(self.bin_dir.parent / name, self.folder)
        self.bin_dir = self.folder
        self.env["LD_LIBRARY_PATH"] = str(self.folder)
        self.folder.chmod(0o755)
        return self


@contextmanager
def private_daemon(build_dir):
    # Not pytest's tmp_path, whose names are too long for a socket.
    with tempfile.TemporaryDirectory(prefix="hearth é ") as folder:
        daemon = Daemon(build_dir.resolve() / "bin", Path(folder))
        try:
            yield daemon
        finally:
            daemon.stop()


class Typist:
    """`hearth chat` on a terminal."""

    def __init__(self, daemon, *flags, **options):
        self.keyboard, self.terminal = pty.openpty()
        ends = dict.fromkeys(("stdin", "stdout", "stderr"), self.terminal)
        self.process = daemon.spawn("chat", "tiny", "--max-tokens=1", *flags, **ends, **options)
        self.read_through(b"> ")

    def read_through(self, text):
        shown = b""
        while text not in shown:
            shown += os.read(self.keyboard, 1)
        return shown

    def say(self, line):
        os.write(self.keyboard, line.encode() + b"\n")
        return self.read_through(b"\n> ")

    def leave(self):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
        os.close(self.terminal)


def answer_of(client):
    return json.loads(finish(client)[0])


def finish(client, stdin="", status=0):
    data = stdin.encode() if isinstance(stdin, str) else stdin
    try:
        output, errors = client.communicate(data, timeout=PATIENCE_SECONDS)
    finally:
        client.kill()
    assert client.returncode == status, errors
    return output.decode(), (errors or b"").decode()
