"""What models do on the CPU, they do on a GPU that has only the lowest limits.

The imported tests run again here, against this module's daemon.
"""

import json
import os
import subprocess

import numpy as np
import pytest
import test_hybrids
import test_lifting
from decoders import onnxruntime_logits, stepwise_logits
from exports import HYBRIDS, TOKENS, exported, lift
from lavapipe import environment, gpu_daemon
from test_adapters import (  # noqa: F401
    base,
    served,
    test_batch_mates_of_other_adapters_change_no_bit,
    test_each_name_gives_its_own_answer_and_has_its_own_kv,
)
from test_hybrid_decoders import (  # noqa: F401
    serve,
    test_a_case_is_fused_and_gives_onnxruntimes_tokens,
    test_a_conversation_forks_rewinds_and_restarts_warm,
    test_a_prefix_is_reused_from_a_checkpoint_and_changes_no_bit,
    test_batching_and_speculation_change_no_bit,
    test_longrope_keeps_the_kv_of_short_and_long_prompts_apart,
)
from test_pictures import (  # noqa: F401
    chat,
    export,
    seeing,
    test_two_pictures_never_share_kv_and_one_is_encoded_once,
)
from test_text_to_text import test_optimums_exports  # noqa: F401

FUSED_HYBRIDS = sorted(set(test_hybrids.NAMES) - test_hybrids.UNROLLED)


@pytest.fixture
def unstarted(build_dir):
    with gpu_daemon(build_dir) as daemon:
        yield daemon
        assert "runs on llvmpipe" in daemon.log() and "the CPU" not in daemon.log()


@pytest.fixture
def on_gpu(build_dir, tmp_path):
    """Runs a program, and returns its standard output."""

    def run(program, *arguments, words="floor"):
        env = os.environ | environment(build_dir, words) | {"XDG_CACHE_HOME": str(tmp_path)}
        command = [build_dir / "bin" / program, *map(str, arguments), "--device", "vulkan"]
        result = subprocess.run(command, env=env, capture_output=True)
        assert (result.returncode, result.stderr) == (0, b""), result.stdout[-2000:]
        return result.stdout

    return run


@pytest.fixture
def gpu_logits(on_gpu, tmp_path):
    def run(package, tokens, *flags):
        (tmp_path / "ids").write_text(" ".join(map(str, tokens)))
        output = on_gpu("hearth-bench", package, "--logits", tmp_path / "ids", *flags)
        assert b"Validation" not in output
        return np.frombuffer(output, np.float32).reshape(len(tokens), -1)

    return run


def test_the_validation_layers_see_the_lowered_limits(on_gpu, tiny_package):
    output = on_gpu("hearth-bench", tiny_package, "--prompt-tokens=0", "--runs=1", words="cramped")
    assert b"maxComputeSharedMemorySize" in output


def test_the_tiny_cases_give_onnxruntimes_tokens(unstarted, tiny_cases):
    daemon = unstarted.start()
    for name, case in tiny_cases.items():
        daemon.run("add", name, case["package"])
        answer = daemon.generate(name, case["prompt"], 16, "--temperature=0")
        assert answer["tokens"] == case["tokens"]


@pytest.mark.parametrize("name", test_lifting.NAMES + FUSED_HYBRIDS)
def test_an_export_matches_onnxruntime(name, hearth, gpu_logits):
    is_hybrid = name in FUSED_HYBRIDS
    source = exported(name, HYBRIDS) if is_hybrid else exported(name)
    expected = (stepwise_logits if is_hybrid else onnxruntime_logits)(source, TOKENS)
    actual = gpu_logits(lift(hearth, source)[0], TOKENS, "--step-rows", 45)
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["granite4h-mobius", "qwen3next-mobius"])
def test_bits_depend_on_neither_chunks_nor_batch_mates(name, hearth, gpu_logits):
    package = hearth.convert(exported(name, HYBRIDS), "--quant", "q4")
    runs = {
        gpu_logits(package, TOKENS[:40], "--step-rows", rows, "--streams", streams).tobytes()
        for rows, streams in [(40, 1), (1, 1), (2, 4), (7, 3)]
    }
    assert len(runs) == 1


def test_run_and_bench_name_the_device(on_gpu, tiny_cases, tmp_path):
    case = tiny_cases["qwen3-genai-fp32"]
    np.save(tmp_path / "ids.npy", np.array([case["prompt"]]))
    flags = ("--input", f"input_ids={tmp_path / 'ids.npy'}", "--output-dir", tmp_path)
    assert on_gpu("hearth-run", case["package"], *flags).startswith(b"device: llvmpipe")
    assert np.load(tmp_path / "logits.npy")[0, -1].argmax() == case["tokens"][0]

    flags = ("--prompt-tokens=9", "--new-tokens=2", "--runs=1", "--json")
    report = json.loads(on_gpu("hearth-bench", case["package"], *flags))
    assert report["device"].startswith("llvmpipe")
    # Twelve for each of two layers, five around them, and two that choose the logits.
    assert report["gpu_step"]["dispatches"] == 2 * 12 + 5 + 2
    assert report["gpu_step"]["download_bytes"] == 4 * 320


@pytest.mark.parametrize(
    ("program", "flag", "message"),
    [
        ("hearth-run", "--dump=out", "--dump needs --device cpu"),
        ("hearth-bench", "--profile", "need --device cpu"),
        ("hearth-bench", "--runs=1", "--device vulkan: no Vulkan driver is installed"),
    ],
)
def test_what_cannot_be_applied_is_refused(program, flag, message, build_dir, tiny_package):
    command = [build_dir / "bin" / program, tiny_package, flag, "--device=Vulkan"]
    env = os.environ | {"VK_DRIVER_FILES": os.devnull}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
