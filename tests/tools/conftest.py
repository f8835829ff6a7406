import pytest
from gateways import serving
from harness import DATA
from ipc.python_client import connect, fails, library  # noqa: F401
from recorder import recording
from scripted_model import write_scripted_model
from served_models import SCRIPTS, daemon_with, piper_voice


@pytest.fixture(scope="session")
def scripted(convert, tmp_path_factory):
    return {
        name: convert(write_scripted_model(tmp_path_factory.mktemp(name), pieces), "--quant", "f32")
        for name, pieces in SCRIPTS.items()
    }


@pytest.fixture(scope="module")
def daemon(build_dir, smollm_package, minilm_package, whisper, scripted):
    models = {
        "smol": smollm_package("q8"),
        "org/mini é": minilm_package,
        "whisper": whisper("tiny"),
    }
    with daemon_with(build_dir, **models, **scripted) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def talker(build_dir, convert, whisper):
    """A daemon that speaks and listens."""
    with daemon_with(build_dir, voice=convert(piper_voice()), whisper=whisper("tiny")) as daemon:
        yield daemon


@pytest.fixture
def recorder(build_dir):
    with recording(build_dir) as recorder:
        yield recorder


@pytest.fixture(scope="module")
def gateway(daemon):
    with serving(daemon) as gateway:
        yield gateway


@pytest.fixture
def small_daemon(build_dir, convert, scripted):
    package = convert(DATA / "qwen3-genai-fp32", "--quant", "q8")
    with daemon_with(build_dir, tiny=package, **scripted) as daemon:
        yield daemon


@pytest.fixture
def small_gateway(small_daemon):
    with serving(small_daemon) as gateway:
        yield gateway
