"""`hearth chat` as a person uses it: its commands, and pasted text."""

import json
import os
import signal
import termios
from pathlib import Path

import pytest
from harness import PATIENCE_SECONDS, Typist, wait_until

PARAGRAPH = "Dear Ada,\n\n\tthank you for the café.\n/bye\nYours"


def messages_after(typist):
    """Leaves the chat, which was started with --json, and gives its roles and texts."""
    os.write(typist.keyboard, b"/bye\r")
    assert typist.process.wait(PATIENCE_SECONDS) == 0
    os.write(typist.terminal, b"\0")
    shown = typist.read_through(b"\0").decode()
    typist.leave()
    chat = json.JSONDecoder().raw_decode(shown[shown.index("{") :])[0]
    return [(each["role"], each["content"]) for each in chat["messages"]]


def questions_after(typist):
    return [text for role, text in messages_after(typist) if role == "user"]


def test_clear_starts_over_with_the_system_prompt(daemon):
    typist = Typist(daemon, "--json", "--system=Be brief.")
    for line in ("one", "/Clear ", "two"):
        typist.say(line)
    messages = messages_after(typist)
    assert messages[:2] == [("system", "Be brief."), ("user", "two")] and len(messages) == 3


def test_only_a_slash_and_one_word_is_a_command(daemon):
    typist = Typist(daemon, "--json")
    assert b"/clear" in typist.say("/help")
    assert b"no command /quit" in typist.say("/quit")
    texts = ["/etc/fstab", "/help me", " /bye"]
    for text in texts:
        typist.say(text)
    assert questions_after(typist) == texts


def test_clear_leaves_a_stored_conversation_alone(daemon):
    typist = Typist(daemon, "--conversation=notes")
    typist.say("one")
    assert b"conversation delete" in typist.say("/clear")
    typist.leave()
    assert daemon.json("conversation", "show", "tiny", "notes")["turns"] == 1


def test_piped_lines_are_never_commands(daemon):
    chat = daemon.json("chat", "tiny", "--max-tokens=1", stdin="/bye\n/clear\n")
    assert [each["content"] for each in chat["messages"][::2]] == ["/bye", "/clear"]


@pytest.mark.parametrize("line_break", ["\r", "\n", "\r\n"])
@pytest.mark.parametrize("form", ["\033[200~{}\033[201~\r", "{}\r"], ids=["marked", "unmarked"])
def test_a_pasted_paragraph_is_one_message(daemon, form, line_break):
    daemon.env["TERM"] = "xterm"
    typist = Typist(daemon, "--json")
    wait_until(lambda: not termios.tcgetattr(typist.terminal)[3] & termios.ECHO)
    os.write(typist.keyboard, form.format(PARAGRAPH.replace("\n", line_break)).encode())
    typist.read_through(b"\033[?2004h")
    assert questions_after(typist) == [PARAGRAPH]


def test_a_paste_during_an_answer_is_one_message(daemon):
    daemon.env["TERM"] = "xterm"
    typist = Typist(daemon, "--json")
    daemon.process.send_signal(signal.SIGSTOP)
    os.write(typist.keyboard, b"one\r")
    assert b"?2004l" not in typist.read_through(b"one\r\n")
    wait_until(lambda: termios.tcgetattr(typist.terminal)[3] & termios.ICANON)
    os.write(typist.keyboard, b"\033[200~two\r/bye\033[201~\r")
    daemon.process.send_signal(signal.SIGCONT)
    for _ in range(2):
        typist.read_through(b"\033[?2004h")
    assert questions_after(typist) == ["one", "two\n/bye"]


def test_a_pasted_message_outlasts_ctrl_z(daemon):
    typist = Typist(daemon, "--json", process_group=0)
    os.write(typist.keyboard, b"\033[200~one\r\ttwo\033[201~")
    typist.read_through(b"two")
    wait_until(lambda: Path(f"/proc/{typist.process.pid}/stat").read_text().split()[2] == "S")
    typist.process.send_signal(signal.SIGTSTP)
    os.waitid(os.P_PID, typist.process.pid, os.WSTOPPED)
    typist.process.send_signal(signal.SIGCONT)
    typist.read_through(b"two")
    typist.say(" more")
    assert questions_after(typist) == ["one\n\ttwo more"]


def test_ctrl_d_right_after_enter_ends_the_chat(daemon):
    typist = Typist(daemon)
    wait_until(lambda: not termios.tcgetattr(typist.terminal)[3] & termios.ECHO)
    os.write(typist.keyboard, b"one\r\4")
    assert typist.process.wait(PATIENCE_SECONDS) == 0
    typist.leave()
    assert daemon.status()["apps"][0]["generated_tokens"] == 1
