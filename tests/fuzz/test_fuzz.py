"""Each target runs its seeds, and the inputs in found/ that once broke it.

In the `asan` build it then fuzzes for HEARTH_FUZZ_SECONDS. HEARTH_FUZZ_DIR keeps the corpora and
what was found from one run to the next.
"""

import lzma
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import DATA
from seeds import SEEDS

FOUND = Path(__file__).parent / "found"
LIMITS = ["-timeout=20", "-rss_limit_mb=3072", "-malloc_limit_mb=1024", "-report_slow_units=5"]


@pytest.mark.parametrize("target", SEEDS)
def test_target(target, build_dir, convert, tmp_path):
    folder = Path(os.environ.get("HEARTH_FUZZ_DIR", tmp_path)).resolve() / target
    for name in ("seeds", "corpus", "models"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    shutil.copy(convert(DATA / "qwen3-genai-fp32", "--quant", "q8"), folder / "models/tiny.hearth")
    inputs = {str(at): seed for at, seed in enumerate(SEEDS[target](build_dir / "bin"))}
    inputs |= {path.stem: lzma.decompress(path.read_bytes()) for path in FOUND.glob(f"{target}-*")}
    for name, data in inputs.items():
        (folder / "seeds" / name).write_bytes(data)

    def run(*arguments):
        command = [build_dir / "tests/fuzzer", *arguments]
        env = os.environ | {"HEARTH_FUZZ_TARGET": target}
        with (folder / "log").open("w+", errors="replace") as log:
            status = subprocess.call(command, cwd=folder, env=env, stderr=log)
            log.seek(0)
            assert status == 0, log.read()[-6000:]

    assert len(inputs) >= 10
    run(*(f"seeds/{name}" for name in inputs))
    if seconds := os.environ.get("HEARTH_FUZZ_SECONDS"):
        run(*LIMITS, f"-max_total_time={seconds}", "-print_final_stats=1", "corpus", "seeds")
