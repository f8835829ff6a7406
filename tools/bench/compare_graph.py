#!/usr/bin/env python3
"""Time a package against ONNX Runtime on the graph that it came from, in interleaved rounds.

    compare_graph.py MODEL.hearth MODEL.onnx --input NAME=FILE.npy ...

Prints a row of Markdown: both medians in milliseconds, Hearth's time over ONNX Runtime's, and the
relative error of the first output. ONNX Runtime has all its optimizations on.
"""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime

RUN = Path(__file__).resolve().parents[2] / "build/bin/hearth-run"

# ONNX Runtime's threads spin for a while after a run, on the cores that Hearth is about to need.
SETTLE_SECONDS = 0.5

Feed = dict[str, np.ndarray]


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def run_package(package: Path, feed: Feed, folder: Path, *flags: str) -> tuple[np.ndarray, str]:
    """Returns the first output, and what `hearth run` printed."""
    command = [str(RUN), str(package), "--output-dir", str(folder), *flags]
    for index, (name, x) in enumerate(feed.items()):
        np.save(folder / f"input {index}.npy", x)
        command.append(f"--input={name}={folder}/input {index}.npy")
    printed = subprocess.check_output(command, text=True)
    first = printed.splitlines()[0].rpartition(": ")[0]
    return np.load(folder / f"{first.replace('/', '_')}.npy"), printed


def time_both(package: Path, graph: Path, feed: Feed, rounds: int, runs: int, threads: int) -> str:
    """Three cells of Markdown: Hearth's time, ONNX Runtime's, and their ratio."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options)

    def one_run_ms() -> float:
        start = time.perf_counter()
        session.run(None, feed)
        return (time.perf_counter() - start) * 1e3

    ours, theirs = [], []
    flags = f"--threads={threads}", f"--repeat={runs}"
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(rounds):
            theirs.append(median(one_run_ms() for _ in range(runs)))
            time.sleep(SETTLE_SECONDS)
            printed = run_package(package, feed, Path(folder), *flags)[1]
            ours.append(float(re.findall(r"median ([\d.]+) ms", printed)[0]))
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    return f"{median(ours):.2f} | {median(theirs):.2f} | {spread}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("package", type=Path)
    parser.add_argument("graph", type=Path)
    parser.add_argument("--input", action="append", default=[], metavar="NAME=FILE.npy")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()

    feed = {name: np.load(file) for name, file in (pair.split("=", 1) for pair in args.input)}
    expected = onnxruntime.InferenceSession(args.graph).run(None, feed)[0]
    with tempfile.TemporaryDirectory() as folder:
        error = relative_error(run_package(args.package, feed, Path(folder))[0], expected)
    times = time_both(args.package, args.graph, feed, args.rounds, args.runs, args.threads)
    print(f"| {args.package.stem} | {times} | {error:.1e} |")


if __name__ == "__main__":
    main()
