import os
import subprocess
from pathlib import Path

import pytest
from graphs import Hearth

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def build_dir():
    return Path(os.environ.get("HEARTH_BUILD_DIR", ROOT / "build")).resolve()


@pytest.fixture
def hearth(build_dir, tmp_path):
    return Hearth(build_dir / "bin", tmp_path)


@pytest.fixture(scope="session")
def smollm_dir():
    """The hub's files of SmolLM2-135M-Instruct."""
    folder = os.environ.get("HEARTH_MODEL_DIR")
    return Path(folder or subprocess.check_output([ROOT / "tools/models/fetch"], text=True).strip())


@pytest.fixture(scope="session")
def convert(build_dir, tmp_path_factory):
    """convert(source, *flags) gives a package's path, and converts each combination once."""
    packages = {}

    def run(source, *flags):
        key = tuple(map(str, (source, *flags)))
        if key not in packages:
            package = tmp_path_factory.mktemp("package") / "model.hearth"
            subprocess.run([build_dir / "bin/hearth-convert", *key, "-o", package], check=True)
            packages[key] = package
        return packages[key]

    yield run
    for package in packages.values():
        package.unlink(missing_ok=True)


@pytest.fixture(scope="session")
def smollm_package(convert, smollm_dir):
    graph = ROOT / "tools/models/smollm2-135m-instruct.onnx"
    weights = smollm_dir / "model.safetensors"
    return lambda quant, *flags: convert(graph, "--weights", weights, "--quant", quant, *flags)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"smollm_package", "whisper"} & set(item.fixturenames):
            item.add_marker(pytest.mark.unsanitized)
