import subprocess
from functools import cache
from pathlib import Path

import pytest
from harness import private_daemon

MODELS = Path(__file__).parents[2] / "tools/models"


@pytest.fixture(scope="session")
def checkpoint():
    """checkpoint("tiny") gives the folder of the hub's files."""

    @cache
    def fetch(size):
        return Path(
            subprocess.check_output([MODELS / "fetch", f"whisper-{size}"], text=True).strip()
        )

    return fetch


@pytest.fixture(scope="session")
def whisper(convert, checkpoint):
    """whisper(size, quant) gives a package of optimum's graphs. Only base's decoder is merged."""

    def package(size, quant="auto"):
        weights = checkpoint(size) / "model.safetensors"
        return convert(MODELS / f"whisper-{size}", "--weights", weights, "--quant", quant)

    return package


@pytest.fixture
def daemon(build_dir):
    with private_daemon(build_dir) as daemon:
        yield daemon.start()


@pytest.fixture
def listener(daemon, whisper):
    """A daemon with whisper-tiny as "w"."""
    daemon.run("add", "w", whisper("tiny"))
    return daemon
