import pytest
from harness import private_daemon


@pytest.fixture
def daemon(build_dir):
    with private_daemon(build_dir) as daemon:
        yield daemon.start()


@pytest.fixture
def listener(daemon, whisper):
    """A daemon with whisper-tiny as "w"."""
    daemon.run("add", "w", whisper("tiny"))
    return daemon
