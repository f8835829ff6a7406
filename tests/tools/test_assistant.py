"""The example of docs/assistant.md, on the hub's real models."""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness import PATIENCE_SECONDS, private_daemon
from ipc.python_client import site
from served_models import piper_voice
from speech.clips import words
from task_references import hub_folder

PROGRAM = Path(__file__).parents[2] / "ipc/examples/assistant.py"
MINUTES = {"How long should I boil an egg?": "6", "How long do potatoes take in the oven?": "45"}


def test_it_is_short():
    assert len(PROGRAM.read_text().splitlines()) < 100


def test_it_hears_searches_calls_and_speaks_in_a_gibibyte(
    build_dir, convert, whisper, minilm_package, smollm_package, tmp_path
):
    packages = {
        "whisper": whisper("tiny"),
        "minilm": minilm_package,
        "smollm": smollm_package("q8"),
    }
    packages |= {
        "reranker": convert(hub_folder("reranker"), "--quant", "f32"),
        "voice": convert(piper_voice()),
    }
    with private_daemon(build_dir) as daemon:
        daemon.start("--memory-budget", "1GiB")
        for name, package in packages.items():
            daemon.run("add", name, package)
        recordings = [tmp_path / f"{minutes}.wav" for minutes in MINUTES.values()]
        for question, path in zip(MINUTES, recordings, strict=True):
            daemon.run("speak", "voice", "--seed=1", "-o", path, stdin=question)
        printed = subprocess.check_output(
            [sys.executable, PROGRAM, *recordings],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(site()), "HEARTH_SOCKET": str(daemon.socket)},
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert re.findall(r"set_timer\((\d+)\)", printed) == list(MINUTES.values())
        assert re.findall(r"said: .* (\d+) minutes", printed) == list(MINUTES.values())
        assert len(re.findall(r"first sound after [\d.]+ s", printed)) == 2
        assert set(daemon.status()["loaded_models"]) == packages.keys()
        assert "minutes" in words(daemon.run("transcribe", "whisper", tmp_path / "answers.wav")[0])
