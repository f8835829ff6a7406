import json
import socket

import onnx
import pytest
from decoders import decoder
from harness import DATA, PATIENCE_SECONDS, private_daemon
from ipc.python_client import library  # noqa: F401


@pytest.fixture
def client(library, daemon):  # noqa: F811
    return library.Client(daemon.socket, PATIENCE_SECONDS)


@pytest.fixture
def smol_client(library, smol):  # noqa: F811
    return library.Client(smol.socket, PATIENCE_SECONDS)


@pytest.fixture
def unstarted(build_dir):
    with private_daemon(build_dir) as daemon:
        yield daemon


@pytest.fixture
def manager(unstarted):
    """Hears what the daemon tells systemd."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(unstarted.folder / "notify"))
        listener.settimeout(PATIENCE_SECONDS)
        unstarted.env["NOTIFY_SOCKET"] = listener.getsockname()
        yield listener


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


@pytest.fixture(scope="session")
def wide_package(convert, tmp_path_factory):
    """Quick, with no end token, a context of 4,096 and KV pages of half a MiB."""
    source = tmp_path_factory.mktemp("wide") / "model.onnx"
    onnx.save(decoder(heads=16, kv_heads=16, head_size=128, context=4096), source)
    return convert(source)


@pytest.fixture
def start_wide(unstarted, wide_package):
    """Starts a daemon with the model "wide"."""

    def start(*flags, config=""):
        unstarted.start(*flags, config=config).run("add", "wide", wide_package)
        return unstarted

    return start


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
