import subprocess

import numpy as np
import onnx
import pytest


@pytest.fixture
def save(tmp_path):
    def write(model, name="model.onnx", **options):
        path = tmp_path / "an export, née tiny" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(onnx.ModelProto.FromString(model.SerializeToString()), path, **options)
        return path

    return write


@pytest.fixture
def logits_of(build_dir, tmp_path):
    def run(package, tokens, *flags):
        ids = tmp_path / "ids.txt"
        ids.write_text(" ".join(map(str, tokens)))
        command = [build_dir / "bin/hearth-bench", package, "--logits", ids, *map(str, flags)]
        return np.frombuffer(subprocess.check_output(command), np.float32).reshape(len(tokens), -1)

    return run


@pytest.fixture
def refusal(build_dir, tmp_path):
    """Runs a conversion that must fail and spare the old package, and gives its message."""

    def run(source, *flags):
        package = tmp_path / "old.hearth"
        package.write_text("old")
        command = [build_dir / "bin/hearth-convert", source, "-o", package, *flags]
        result = subprocess.run(command, capture_output=True, text=True)
        assert (result.returncode, result.stdout, package.read_text()) == (1, "", "old")
        return result.stderr

    return run
