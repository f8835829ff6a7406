"""tools/bench/gpu.py, on lavapipe. No test here judges a speed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from exports import HYBRIDS, exported, lift
from harness import DATA
from lavapipe import environment

SCRIPT = Path(__file__).parents[2] / "tools/bench/gpu.py"

# Stands in for both of llama.cpp's programs. Flash attention doubles its figures.
PEER = """
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
assert flags["-ngl"] == "999"
speed = 2 if flags["-fa"] in ("1", "on") else 1
if "-npl" in flags:
    assert flags["-npl"] == "8,8"
    for figure in (1, 30 * speed):
        print(f"|     1 | 2 | 8 | 24 | 0 | 0 | 0 | {figure} | 0 | 0 |")
else:
    test = {"gpu_info": "", "backends": "Vulkan", "build_number": 7}
    print(json.dumps([test | {"avg_ts": (10 if flags["-n"] == "0" else 20) * speed}]))
"""

# hearth-bench, but `change` alters the logits `x` that the GPU gives.
FAULTY_BENCH = """
import numpy as np
out = subprocess.check_output([{real!r}, *sys.argv[1:]])
if "--logits" in sys.argv and "vulkan" in sys.argv:
    rows = int(sys.argv[sys.argv.index("--step-rows") + 1])
    x = np.frombuffer(out, np.float32)
    out = ({change}).tobytes()
sys.stdout.buffer.write(out)
"""


def write_program(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!{sys.executable}\nimport json, subprocess, sys\n{body}")
    path.chmod(0o755)


@pytest.fixture
def package(convert):
    return convert(DATA / "qwen3-genai-fp32", "--quant", "f32")


@pytest.fixture
def run(build_dir, tmp_path):
    def script(package, *flags, build=build_dir):
        env = os.environ | environment(build_dir)
        env |= {"XDG_CACHE_HOME": str(tmp_path), "HEARTH_BUILD_DIR": str(build)}
        command = [sys.executable, SCRIPT, package, "--prompt-tokens=9", "--new-tokens=2", *flags]
        return subprocess.run([*command, "--rounds=1"], env=env, capture_output=True, text=True)

    return script


def test_it_checks_and_compares_with_the_peers_best(run, package, hearth, tmp_path):
    for name in ("llama-bench", "llama-batched-bench"):
        write_program(tmp_path / "peer" / name, PEER)
    done = run(package, "--llama", tmp_path / "peer", "tiny.gguf")
    assert done.returncode == 0, done.stderr
    step = hearth.report(DATA / "qwen3-genai-fp32", "--quant=f32")["gpu"]["decoder"]
    for text in [
        "Device: llvmpipe",
        "its speeds mean nothing",
        "takes {dispatches} dispatches, sends {upload_bytes} bytes".format(**step),
        "and gets up to 1280 back",
        "the tolerance is 0.01",
        "llama.cpp 1: tiny.gguf, build 7 (Vulkan), on the CPU, since it found no GPU",
    ]:
        assert text in done.stdout
    rows = [line.split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")][1:]
    for row, peer in zip(rows, (10, 20, 30), strict=True):
        assert list(map(float, row[3:5])) == [peer, 2 * peer]
        assert float(row[6].split()[0]) == pytest.approx(float(row[1]) / (2 * peer), abs=0.01)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("x * 1.02", "differ from the CPU's by 0.02"),
        ("x * np.nan", "differ from the CPU's by nan"),
        ("np.nextafter(x, 0) if rows == 1 else x", "bits change with --step-rows 1"),
    ],
)
def test_wrong_logits_are_not_timed(change, cause, run, package, build_dir, tmp_path):
    body = FAULTY_BENCH.format(real=str(build_dir / "bin/hearth-bench"), change=change)
    write_program(tmp_path / "bin/hearth-bench", body)
    done = run(package, build=tmp_path)
    assert done.returncode == 1 and cause in done.stderr
    assert "|" not in done.stdout


def test_a_model_that_stays_on_the_cpu_is_not_timed(run, hearth):
    done = run(lift(hearth, exported("qwen35-hf", HYBRIDS))[0])
    assert (done.returncode, done.stdout) == (1, "")
    assert "stays on the CPU: a GPU does not take its decoder" in done.stderr
