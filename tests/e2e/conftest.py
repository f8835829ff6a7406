import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import Daemon

DATA = Path(__file__).parents[1] / "data"


@contextmanager
def private_daemon(build_dir):
    # Not pytest's tmp_path, whose names are too long for a socket.
    with tempfile.TemporaryDirectory(prefix="hearth é ") as folder:
        daemon = Daemon(build_dir.resolve() / "bin", Path(folder))
        try:
            yield daemon
        finally:
            daemon.stop()


@pytest.fixture
def unstarted(build_dir):
    with private_daemon(build_dir) as daemon:
        yield daemon


@pytest.fixture(scope="session")
def tiny_cases(convert):
    """By name: the package in float32, a prompt, and ONNX Runtime's greedy tokens."""
    return {
        name: {
            "package": convert(DATA / name, "--quant", "f32"),
            **json.loads((DATA / name / "expected.json").read_text()),
        }
        for name in ("qwen3-genai-fp32", "llama-genai-int4")
    }


@pytest.fixture(scope="session")
def tiny_package(convert):
    return convert(DATA / "qwen3-genai-fp32", "--quant", "q8")


@pytest.fixture
def daemon(unstarted, tiny_package):
    """A fresh daemon with the model "tiny"."""
    unstarted.start().run("add", "tiny", tiny_package)
    return unstarted


@pytest.fixture(scope="session")
def smol(build_dir, smollm_package):
    """A daemon with the real model as "smol", at q8, that many tests share."""
    with private_daemon(build_dir) as daemon:
        daemon.start(config='log_level = "debug"').run("add", "smol", smollm_package("q8"))
        yield daemon
