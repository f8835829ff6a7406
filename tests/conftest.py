import os
import signal
import subprocess
from functools import cache
from pathlib import Path

import pytest
from graphs import Hearth
from huggingface_hub import hf_hub_download

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "tools/models"

# On a CPU with AVX-512, ONNX Runtime would round the weights of a QMoE to 4 bits a second time.
os.environ["ORT_USE_MLAS_Q4_GEMM_MOE"] = "0"

# A shell's background job ignores SIGINT, and so would every program that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
    return Path(folder or subprocess.check_output([MODELS / "fetch"], text=True).strip())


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
    graph = MODELS / "smollm2-135m-instruct.onnx"
    weights = smollm_dir / "model.safetensors"
    return lambda quant, *flags: convert(graph, "--weights", weights, "--quant", quant, *flags)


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


@pytest.fixture(scope="session")
def minilm_dir(tmp_path_factory):
    """all-MiniLM-L6-v2's published graph, beside the original's other files."""
    folder = tmp_path_factory.mktemp("minilm")
    original = "config.json modules.json 1_Pooling/config.json sentence_bert_config.json"
    original += " tokenizer.json tokenizer_config.json"
    for owner, names in [("Xenova", "onnx/model.onnx"), ("sentence-transformers", original)]:
        for name in names.split():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).symlink_to(hf_hub_download(f"{owner}/all-MiniLM-L6-v2", name))
    return folder


@pytest.fixture(scope="session")
def minilm_package(convert, minilm_dir):
    return convert(minilm_dir)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"smollm_package", "whisper", "minilm_package"} & set(item.fixturenames):
            item.add_marker(pytest.mark.unsanitized)
