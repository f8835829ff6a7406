#!/usr/bin/env python3
"""Check a package on this machine's GPU, then time it there, on the CPU, and in llama.cpp.

    gpu.py MODEL.hearth [--llama BIN GGUF]... [--threads N]

BIN holds llama-bench and llama-batched-bench. Name a build for each back end that the GPU has, such
as Vulkan and CUDA. Each runs with all layers offloaded, with flash attention and without. A ratio
is the median, over the rounds, of Hearth's figure on the GPU divided by the best other figure of
the same round. Nothing is timed if the model stays on the CPU, or fails the check.
"""

import argparse
import json
import math
import random
import re
import subprocess
import tempfile
from array import array
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from compare import (
    HEARTH_BENCH,
    Engine,
    Job,
    Row,
    batched,
    hearth,
    last_test,
    ratio_to_best,
    run_rounds,
)

GPU, CPU = "Hearth GPU", "Hearth CPU"
STREAMS = 8
# Of a package's known answers, in docs/package-format.md.
FLOAT_TOLERANCE, ROUNDED_TOLERANCE = 0.01, 0.25
CHECKED_TOKENS = 40
# A step's rows, and its streams. These reach the shaders for many rows, for one, and for a few.
STEPS = [(CHECKED_TOKENS, 1), (1, 1), (3, 3)]
SOFTWARE_DEVICES = re.compile("llvmpipe|lavapipe|swiftshader|basic render", re.IGNORECASE)
SOFTWARE_WARNING = "This is a software device, which runs on the CPU: its speeds mean nothing."


def output_of(command: Sequence[object]) -> bytes:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True)
    except OSError as error:
        raise SystemExit(f"{words[0]}: {error.strerror}") from None
    log = done.stderr.decode(errors="replace")[-2000:]
    if done.returncode != 0 or "stays on the CPU" in log:
        raise SystemExit(f"{words!r} failed:\n{log}")
    return done.stdout


def describe_device(package: Path) -> Any:
    flags = ["--runs", 1, "--warmups", 0, "--prompt-tokens", 0, "--new-tokens", 0]
    return json.loads(output_of([HEARTH_BENCH, package, "--device", "vulkan", "--json", *flags]))


def logits(package: Path, tokens: list[int], device: str, step_rows: int, streams: int) -> bytes:
    with tempfile.NamedTemporaryFile("w") as ids:
        print(*tokens, file=ids, flush=True)
        flags = ["--device", device, "--step-rows", step_rows, "--streams", streams]
        return output_of([HEARTH_BENCH, package, "--logits", ids.name, *flags])


def relative_error(actual: bytes, expected: bytes) -> float:
    """The error's root mean square, divided by that of the expected floats."""
    ours, theirs = array("f", actual), array("f", expected)
    error = math.fsum((a - b) ** 2 for a, b in zip(ours, theirs, strict=True))
    return math.sqrt(error / math.fsum(b * b for b in theirs))


def check(package: Path, tolerance: float) -> None:
    vocabulary = len(array("f", logits(package, [0], "cpu", 1, 1)))
    tokens = random.Random(0).choices(range(vocabulary), k=CHECKED_TOKENS)
    first = logits(package, tokens, "vulkan", *STEPS[0])
    error = relative_error(first, logits(package, tokens, "cpu", *STEPS[0]))
    found = f"the logits differ from the CPU's by {error:.2g}, and the tolerance is {tolerance}"
    if not error <= tolerance:  # NaN fails too.
        raise SystemExit(f"The check failed: {found}.")
    for rows, streams in STEPS[1:]:
        if logits(package, tokens, "vulkan", rows, streams) != first:
            step = f"--step-rows {rows} --streams {streams}"
            raise SystemExit(f"The check failed: the logits' bits change with {step}.")
    print(f"Checked: {found}. Their bits are equal at {len(STEPS)} step sizes.", flush=True)


def hearth_on(device: str, package: Path, row: Row, threads: int) -> Job:
    # A GPU compiles its pipelines in the first run.
    command, read = hearth(package, "", row, threads, warmups=1)

    def read_on_device(out: str) -> float:
        if device == "vulkan" and "gpu_step" not in json.loads(out):
            raise SystemExit(f"The model stayed on the CPU for: {row.title}")
        return read(out)

    return [*command, "--device", device], read_on_device


def llama_on_gpu(binaries: str, model: str, flash: bool, row: Row, threads: int) -> Job:
    offload = ("-ngl", "999")
    if row.streams > 1:
        flags = (*offload, "-fa", "on" if flash else "off")
        return batched(binaries, model, row, threads, *flags, runs=2)
    command = [f"{binaries}/llama-bench", "-m", model, "-t", threads, *offload, "-fa", int(flash)]
    command += ["-r", 1, "-o", "json", "-p", row.prompt_tokens, "-n", row.new_tokens]
    return command, last_test


def describe_llama(binaries: str, model: str, threads: int) -> str:
    """A build that finds no GPU runs on the CPU without complaint."""
    command, _ = llama_on_gpu(binaries, model, False, Row("", new_tokens=1), threads)
    out = output_of(command).decode()
    test = json.loads(out[out.index("[") :])[-1]
    device = test["gpu_info"] or "the CPU, since it found no GPU"
    return f"{Path(model).name}, build {test['build_number']} ({test['backends']}), on {device}"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("package", type=Path)
    parser.add_argument("--llama", nargs=2, action="append", default=[], metavar=("BIN", "GGUF"))
    parser.add_argument("--prompt-tokens", type=positive, default=512)
    parser.add_argument("--new-tokens", type=positive, default=64)
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--threads", type=positive, help="default: as hearth bench chooses")
    return parser.parse_args()


def print_table(rows: dict[str, Row], figures: dict[str, dict[str, list[float]]]) -> None:
    names = list(figures["decode"])
    peers = [name for name in names if name not in (GPU, CPU)]
    ratios = {"GPU / CPU": [CPU]} | ({"GPU / best llama.cpp": peers} if peers else {})
    print("\n| Tokens a second |", " | ".join([*names, *ratios]), "|")
    print("|---" * (len(names) + len(ratios) + 1) + "|")
    for key, row in rows.items():
        speeds = figures[key]
        cells = [f"{median(speeds[name]):.1f}" for name in names]
        for others in ratios.values():
            cells.append(ratio_to_best(speeds[GPU], [speeds[name] for name in others]))
        print("|", " | ".join([row.title, *cells]), "|")


def main() -> None:
    args = parse_arguments()
    report = describe_device(args.package)
    step, threads = report["gpu_step"], args.threads or report["threads"]
    is_software = SOFTWARE_DEVICES.search(report["device"])
    print(f"Device: {report['device']}, beside {threads} threads of the CPU")
    if is_software:
        print(SOFTWARE_WARNING)
    print(
        f"A decoded token takes {step['dispatches']} dispatches, sends {step['upload_bytes']} "
        f"bytes and gets up to {step['download_bytes']} back.",
        flush=True,
    )
    check(args.package, FLOAT_TOLERANCE if report["quantization"] == "f32" else ROUNDED_TOLERANCE)

    engines: dict[str, Engine] = {
        GPU: partial(hearth_on, "vulkan", args.package),
        CPU: partial(hearth_on, "cpu", args.package),
    }
    for number, (binaries, model) in enumerate(args.llama, 1):
        name = f"llama.cpp {number}"
        print(f"{name}: {describe_llama(binaries, model, threads)}", flush=True)
        engines[name] = partial(llama_on_gpu, binaries, model, False)
        engines[f"{name}, flash attention"] = partial(llama_on_gpu, binaries, model, True)
    rows = {
        "prefill": Row(f"Prefill of {args.prompt_tokens}", prompt_tokens=args.prompt_tokens),
        "decode": Row("Decode", new_tokens=args.new_tokens),
        "streams": Row(f"{STREAMS} streams, summed", new_tokens=args.new_tokens, streams=STREAMS),
    }
    figures: dict[str, dict[str, list[float]]] = {
        key: {name: [] for name in engines} for key in rows
    }
    for key, name, figure, _ in run_rounds(engines, rows, args.rounds, threads):
        figures[key][name].append(figure)
    print_table(rows, figures)
    if is_software:
        print(f"\n{SOFTWARE_WARNING}")


if __name__ == "__main__":
    main()
