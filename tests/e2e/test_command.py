"""How the hearth command and libhearth reach a daemon, and what they do without one."""

import os
import shlex
import shutil
import signal
import subprocess
import termios

import pytest
from harness import PATIENCE_SECONDS, Typist, finish, wait_until
from releases import symbols


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["frobnicate"],
        ["help", "frobnicate"],
        ["add", "name"],
        ["generate", "m"],
        ["generate", "m", "--prompt=a", "--tokens=1"],
        ["generate", "m", "--tokens=1,x"],
        ["generate", "m", "--prompt=a", "--seed=-1"],
        ["chat", "m", "--priority=urgent"],
    ],
)
def test_wrong_usage_exits_with_2(unstarted, arguments):
    output, errors = unstarted.run(*arguments, status=2)
    assert output == "" and "--help" in errors


@pytest.mark.parametrize("topic", ["", "chat", "conversation fork", "bench"])
def test_help_is_a_command_too(unstarted, topic):
    output = unstarted.run("help", *topic.split())[0]
    assert "Usage:" in output and output == unstarted.run(*topic.split(), "--help")[0]


def test_an_absent_daemon_is_named(unstarted):
    errors = unstarted.refusal("list", "--json")
    assert str(unstarted.socket) in errors and "is hearthd running?" in errors


def test_the_socket_comes_from_the_flag_and_then_the_environment(unstarted):
    daemon = unstarted.start()

    def socket_used(environment, *flags):
        command = [daemon.bin_dir / "hearth", "status", *flags]
        env = {**daemon.env, "HEARTH_SOCKET": str(environment)}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    assert str(daemon.socket) in socket_used(daemon.socket)
    assert str(daemon.socket) in socket_used(daemon.folder / "absent", "--socket", daemon.socket)


def test_bench_is_a_sibling_program(unstarted):
    assert "bench" in unstarted.run("--help")[0]
    shutil.copy(unstarted.bin_dir / "hearth", unstarted.folder)
    unstarted.bin_dir = unstarted.folder
    assert "hearth-bench" in unstarted.refusal("bench")
    sibling = unstarted.folder / "hearth-bench"
    sibling.write_text('#!/bin/sh\nprintf "%s|" "$@"\nexit 7\n')
    sibling.chmod(0o755)
    client = unstarted.spawn("--json", "bench", "a b", "--help")
    assert finish(client, status=7)[0] == "--json|a b|--help|"


def test_run_with_a_registered_name_says_what_to_type(daemon, tiny_package):
    for arguments in (["tiny"], ["tiny", "Why is the sky blue?"], ["--threads=1", "tiny"]):
        assert "type: hearth chat tiny" in daemon.refusal("run", *arguments)
    daemon.run("add", "Ada's $model", tiny_package)
    command = daemon.refusal("run", "Ada's $model").partition("type: ")[2]
    assert shlex.split(command) == ["hearth", "chat", "Ada's $model"]
    assert "No such file" in daemon.refusal("run", "absent")


def test_libhearth_exports_only_its_c_api(build_dir):
    exported = symbols(build_dir)
    assert "hearth_connect@@HEARTH_0" in exported
    assert {name for name in exported if not name.startswith("hearth_")} <= {"HEARTH_0"}


def test_a_history_with_nothing_to_answer_says_so(daemon, tmp_path):
    history = tmp_path / "history.json"
    history.write_text('[{"role": "system", "content": "Hello"}]')
    assert 'the role "user"' in daemon.refusal("chat", "tiny", "--messages", history)


def test_sigterm_at_the_prompt_ends_only_the_chat_and_restores_the_terminal(daemon):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0) as neighbour:
        typist = Typist(daemon, process_group=neighbour.pid)
        wait_until(lambda: not termios.tcgetattr(typist.terminal)[3] & termios.ECHO)
        typist.process.terminate()
        assert typist.process.wait(PATIENCE_SECONDS) == -signal.SIGTERM
        assert termios.tcgetattr(typist.terminal)[3] & termios.ECHO
        typist.leave()
    assert neighbour.returncode == 0


def test_libhearth_times_out_is_interrupted_and_reconnects(daemon, build_dir):
    command = [build_dir / "tests/wait_client_check", daemon.socket]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as app:
        for wanted in app.stdout:
            if wanted == b"restart\n":
                daemon.kill()
                daemon.start()
            elif wanted == b"stop\n":
                daemon.process.send_signal(signal.SIGSTOP)
                os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
            else:
                daemon.process.send_signal(signal.SIGCONT)
            os.write(app.stdin.fileno(), b"\n")
    daemon.process.send_signal(signal.SIGCONT)
    assert app.returncode == 0
