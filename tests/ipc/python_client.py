"""The Python client as pip installs it, for any test. Import the fixtures that you use."""

import asyncio
import atexit
import importlib
import inspect
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def copy_sources(to):
    """pip builds beside the sources, and would leave that in the checkout."""
    litter = shutil.ignore_patterns("build", "*.egg-info", "protocol.pb")
    shutil.copytree(ROOT / "ipc/python", to / "ipc/python", ignore=litter)
    shutil.copy(ROOT / "ipc/hearth.proto", to / "ipc")
    return to


def install(source, target, *flags):
    command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--target",
        target,
        *flags,
        source,
    ]
    # Byte-compiling the build's requirements would take most of the time.
    subprocess.run(command, check=True, env=os.environ | {"PIP_COMPILE": "0"})
    assert (target / "hearth/py.typed").exists()
    return target


@cache
def site():
    """The folder that the client is installed in, for PYTHONPATH."""
    folder = Path(tempfile.mkdtemp(prefix="hearth-python-"))
    atexit.register(shutil.rmtree, folder)
    return install(copy_sources(folder) / "ipc/python", folder / "site", "--no-deps")


@cache
def installed():
    """The module `hearth`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site())
        return importlib.import_module("hearth")


@pytest.fixture(scope="session")
def library():
    return installed()


class Blocking:
    """An AsyncClient with a Client's manners, so that the same tests serve both."""

    def __init__(self, client, runner):
        self.client, self.runner = client, runner

    def wait(self, awaitable):
        return self.runner.get_loop().run_until_complete(awaitable)

    def iterate(self, items):
        try:
            while (item := self.wait(anext(items, None))) is not None:
                yield item
        finally:
            self.wait(items.aclose())

    def __getattr__(self, name):
        def call(*arguments, **options):
            arguments = [in_thread(a) if inspect.isgenerator(a) else a for a in arguments]
            result = getattr(self.client, name)(*arguments, **options)
            return self.iterate(result) if inspect.isasyncgen(result) else self.wait(result)

        return call


async def in_thread(items):
    while (item := await asyncio.to_thread(next, items, None)) is not None:
        yield item


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request, library):
    with asyncio.Runner() as runner:
        if request.param == "blocking":
            yield library.Client
        else:
            yield lambda *given, **named: Blocking(library.AsyncClient(*given, **named), runner)


@pytest.fixture
def fails(library):
    return lambda code: pytest.raises(library.HearthError, check=lambda error: error.code == code)
