"""Speak in the daemon: its options, streaming, cancelling, and an espeak-ng that misbehaves."""

import ctypes
import errno
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest
import wire
from harness import wait_until
from voices import (
    CANCELLED,
    DEADLINE,
    INVALID_ARGUMENT,
    PROGRESS,
    SPEAK,
    STOP,
    TEXT,
    Speech,
    request,
    save_echo,
    speak,
)


def test_speakers_scales_and_speed_reach_the_graph(daemon, hearth, config):
    config |= {"num_speakers": 3, "speaker_id_map": {"zo\u00eb": 0, "al": 2}}
    config |= {"default_speaker_id": 2, "audio": {"sample_rate": 16000}}
    config["inference"] = {"noise_scale": 0.5, "length_scale": 1.2, "noise_w": 0.25}
    daemon.run("add", "v", hearth.convert(save_echo(hearth.fresh(), config, speakers=3)))
    for voice, speed, index, length in [
        (None, None, 2, 120),
        ("zo\u00eb", 2, 0, 60),
        ("1", 0.25, 1, 480),
    ]:
        speech = speak(daemon, "v", "Yes.", voice=voice, speed=speed)
        assert speech.samples[1:6].tolist() == [index, len(speech.ids[0]), 50, length, 25]
        assert speech.rates == {16000}
        assert struct.unpack("<d", speech.finish[11]) == (len(speech.samples) / 16000,)
    error = speak(daemon, "v", "Yes.", voice="bo").error
    assert error == (INVALID_ARGUMENT, 'the model has no voice "bo"; it has al, zo\u00eb, 1')


@pytest.mark.parametrize("speed", [0, 0.2, 4.5, float("nan")])
def test_a_speed_out_of_range_is_refused(daemon, speed):
    assert "must be from 0.25 to 4" in speak(daemon, "echo", "Yes.", speed=speed).error[1]


def test_a_sentence_is_spoken_before_the_next_has_arrived(daemon):
    with wire.Connection(daemon) as connection:
        connection.send(2, SPEAK, request("echo", "It is ", more=True))
        connection.send(2, TEXT, {1: "late. Go"})
        speech = Speech().receive(connection, until=lambda speech: speech.texts)
        assert speech.texts == ["It is late."]
        wait_until(lambda: daemon.status()["paused_requests"] == 1)
        connection.send(2, wire.AUDIO, {1: "ne", 2: 1})  # Not for this kind of request.
        connection.send(2, TEXT, {1: " home", 2: 1})
        assert speech.receive(connection).texts == ["It is late.", "Go home"]


def test_progress_lets_a_client_send_any_amount_of_text(daemon):
    sent = taken = 0
    with wire.Connection(daemon) as connection:
        connection.send(2, SPEAK, request("echo", "", more=True))
        for _ in range(6):
            while sent + (1 << 19) > taken + (1 << 20):
                taken = wire.decode(connection.receive()[PROGRESS])[1]
            connection.send(2, TEXT, {1: " " * (1 << 19)})
            sent += 1 << 19
        connection.send(2, TEXT, {1: "Yes", 2: 1})
        assert Speech().receive(connection).texts == ["Yes"]


@pytest.mark.parametrize("more", [False, True])
def test_text_after_the_last_or_too_far_ahead_breaks_the_protocol(daemon, more):
    with wire.Connection(daemon) as connection:
        connection.send(2, SPEAK, request("echo", "" if more else "Yes. " * 20000, more))
        connection.send(2, TEXT, {1: "a" * ((1 << 20) + 1 if more else 1)})
        code, message = Speech().receive(connection).error
    assert code == wire.PROTOCOL
    assert message.startswith("text came after the last, or over 1048576 bytes ahead")


def test_cancelling_and_deadlines_end_a_request_that_waits_for_text(daemon):
    with wire.Connection(daemon) as connection:
        connection.send(2, SPEAK, request("echo", "Yes! And", more=True))
        speech = Speech().receive(connection, until=lambda speech: speech.texts)
        connection.send(2, wire.CANCEL, {})
        assert speech.receive(connection).finish[1] == CANCELLED
        connection.send(3, SPEAK, request("echo", "And", more=True), deadline_ms=50)
        assert Speech().receive(connection).finish[1] == DEADLINE


@pytest.fixture
def with_espeak(unstarted, echo_package):
    """Starts the daemon with a shell script in espeak-ng's place, or with nothing."""

    def start(script):
        if script is not None:
            (unstarted.folder / "espeak-ng").write_text(f"#!/bin/sh\n{script}\n")
            (unstarted.folder / "espeak-ng").chmod(0o755)
        unstarted.env["PATH"] = str(unstarted.folder)
        unstarted.start().run("add", "echo", echo_package)
        return unstarted

    return start


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "install the package espeak-ng"),
        ("exit 3", "espeak-ng failed with status 3; check that `espeak-ng -q --ipa -v en 1` works"),
        ("kill -KILL $$", "espeak-ng was ended by signal 9"),
        ("exec /usr/bin/yes", "espeak-ng wrote more than 131072 bytes"),
        ("true", "espeak-ng did not give phonemes"),
        (r"printf 'x\n\377\n'", "espeak-ng did not give phonemes"),
        pytest.param(
            "exec /bin/sleep 100", "did not end within 10 seconds", marks=pytest.mark.full
        ),
    ],
)
def test_a_failure_of_espeak_is_named(with_espeak, script, cause):
    assert cause in speak(with_espeak(script), "echo", "Yes.").error[1]


def children_of(daemon):
    threads = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    return [pid for thread in threads for pid in (thread / "children").read_text().split()]


def test_a_hung_espeak_holds_up_no_other_request_and_is_killed_on_cancel(with_espeak):
    script = """read a; read b; [ "$b" != Hang ] || exec /bin/sleep 100; printf 'x\\nyes\\n'"""
    daemon = with_espeak(script)
    with wire.Connection(daemon) as connection:
        connection.send(2, SPEAK, request("echo", "Hang"))
        wait_until(lambda: children_of(daemon))
        (child,) = children_of(daemon)
        wait_until(lambda: Path(f"/proc/{child}/comm").read_text() == "sleep\n")
        assert speak(daemon, "echo", "Yes").finish[1] == STOP
        assert sorted(os.listdir(f"/proc/{child}/fd")) == ["0", "1", "2"]
        assert b"MEMORY_PRESSURE_WATCH" not in Path(f"/proc/{child}/environ").read_bytes()
        connection.send(2, wire.CANCEL, {})
        assert Speech().receive(connection).finish[1] == CANCELLED
        wait_until(lambda: not children_of(daemon))


def allowed_system_calls():
    """Those of the unit's SystemCallFilter lines, as this systemd expands them."""
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter"], text=True)
    groups = dict(re.findall(r"^(@\S+)\n((?: .*\n)+)", listing, re.MULTILINE))

    def expand(names):
        names = re.sub("#.*", "", names).split()
        return set().union(*(expand(groups[name]) if name in groups else {name} for name in names))

    allowed = set()
    unit = (Path(__file__).parents[2] / "systemd/hearthd.service").read_text()
    for denies, names in re.findall(r"^SystemCallFilter=(~?)(.*)", unit, re.MULTILINE):
        allowed = allowed - expand(names) if denies else allowed | expand(names)
    return allowed


@pytest.mark.unsanitized
def test_espeak_runs_under_the_units_system_call_filter(unstarted, echo_package):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    fail_with, allow = 0x00050000, 0x7FFF0000
    rules = ctypes.c_void_p(seccomp.seccomp_init(fail_with | errno.EPERM))
    for name in allowed_system_calls():
        # RestrictNamespaces hides clone3, whose flags a filter cannot read.
        action = fail_with | errno.ENOSYS if name == "clone3" else allow
        seccomp.seccomp_rule_add(
            rules, action, seccomp.seccomp_syscall_resolve_name(name.encode()), 0
        )
    daemon = unstarted.launch(unstarted.command(), preexec_fn=lambda: seccomp.seccomp_load(rules))
    assert "Seccomp:\t2" in Path(f"/proc/{daemon.process.pid}/status").read_text()
    daemon.run("add", "echo", echo_package)
    assert len(speak(daemon, "echo", "Yes. No.").ids) == 2
