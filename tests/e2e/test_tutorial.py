"""docs/tutorial.md shows the code of ipc/examples/notes.py, and that program works."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PATIENCE_SECONDS, private_daemon

ROOT = Path(__file__).parents[2]
PROGRAM = ROOT / "ipc/examples/notes.py"


@pytest.fixture(scope="module")
def daemon(build_dir, smollm_package):
    with private_daemon(build_dir) as daemon:
        daemon.start().run("add", "smollm", smollm_package("q8"))
        yield daemon


@pytest.fixture
def notes(library, daemon):
    """Runs the program and checks its exit status. Returns its output, or on failure its errors."""
    site = Path(library.__file__).parents[1]

    def run(*arguments, status=0, socket=daemon.socket):
        result = subprocess.run(
            [sys.executable, PROGRAM, *arguments],
            env=os.environ | {"PYTHONPATH": str(site), "HEARTH_SOCKET": str(socket)},
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result.stdout if status == 0 else result.stderr

    return run


def test_the_tutorial_shows_the_program():
    tutorial, program = (ROOT / "docs/tutorial.md").read_text(), PROGRAM.read_text()
    *steps, whole = re.findall(r"^```python\n(.*?)^```", tutorial, re.DOTALL | re.MULTILINE)
    assert whole == program
    assert [step for step in steps if step not in program] == []
    # Together, the steps are all of the program after its docstring.
    assert "\n\n".join(steps) == program.split("\n\n", 1)[1]


def test_ask(notes):
    assert "Paris" in notes("ask", "What is the capital of France?")


def test_chat_remembers_until_it_is_cleared(notes, daemon):
    notes("chat", "Note: the meeting is in room 12.")
    answer = notes("chat", "Which room is the meeting in?")
    assert "room 12" in answer
    cached, prompt = map(int, re.search(r"\((\d+) of (\d+) prompt tokens", answer).groups())
    assert prompt / 2 < cached < prompt
    notes("clear")
    assert daemon.json("conversation", "list")["conversations"] == []
    notes("clear")


def test_extract(notes):
    fields = notes("extract", "Lunch with Maria in Lisbon on Friday.")
    assert fields == "person: Maria\ncity: Lisbon\nday: Friday\n"


def test_errors_come_with_a_hint(notes, daemon):
    assert "Try a shorter text." in notes("ask", "word\n" * 9000, status=1)
    assert "tools/quickstart" in notes("ask", "Hello", status=1, socket=daemon.folder / "absent")
