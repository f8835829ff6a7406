import json
import subprocess
from pathlib import Path

import pytest
from harness import private_daemon
from voices import save_echo

FETCH = Path(__file__).parents[2] / "tools/models/fetch"


@pytest.fixture(scope="session")
def ljspeech():
    folder = subprocess.check_output([FETCH, "piper-ljspeech"], text=True).strip()
    return Path(folder) / "en_US-ljspeech-medium.onnx"


@pytest.fixture
def config(ljspeech):
    return json.loads(ljspeech.with_suffix(".onnx.json").read_text())


@pytest.fixture(scope="session")
def echo_package(convert, ljspeech, tmp_path_factory):
    config = json.loads(ljspeech.with_suffix(".onnx.json").read_text())
    return convert(save_echo(tmp_path_factory.mktemp("echo"), config))


@pytest.fixture
def unstarted(build_dir):
    with private_daemon(build_dir) as daemon:
        yield daemon


@pytest.fixture
def daemon(unstarted, echo_package):
    """It has the echo, with ljspeech's phonemes."""
    unstarted.start().run("add", "echo", echo_package)
    return unstarted
