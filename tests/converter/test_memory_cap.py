"""Under a cap on its memory, the converter either does its work or says that memory ran out."""

import subprocess

import pytest
from harness import DATA, PATIENCE_SECONDS

pytestmark = pytest.mark.unsanitized


def sweep(build_dir, folder, source, expected, caps):
    """Gives the exit statuses."""
    package, statuses = folder / "old.hearth", set()
    for cap in caps:
        package.write_text("old")
        limits = ["prlimit", "--core=0", f"--data={cap}"]
        command = [*limits, build_dir / "bin/hearth-convert", source, "-o", package]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        outcome = (cap, done.returncode, done.stderr)
        assert list(folder.iterdir()) == [package], outcome
        if done.returncode == 0:
            # It has no known answers if there was no memory to compute them.
            assert package.stat().st_size == expected.stat().st_size, outcome
        else:
            assert done.returncode == 1 and "out of memory" in done.stderr, outcome
            assert package.read_text() == "old", outcome
        statuses.add(done.returncode)
    return statuses


def test_a_small_model(build_dir, tmp_path, convert):
    source, caps = DATA / "qwen3-genai-fp32", [*range(3 << 20, 20 << 20, 1 << 19), 1 << 30]
    assert sweep(build_dir, tmp_path, source, convert(source), caps) == {0, 1}


@pytest.mark.full
def test_a_model_with_a_real_tokenizer(build_dir, tmp_path, minilm_dir, minilm_package):
    caps = [*range(10 << 20, 200 << 20, 10 << 20), 2 << 30]
    assert sweep(build_dir, tmp_path, minilm_dir, minilm_package, caps) == {0, 1}
