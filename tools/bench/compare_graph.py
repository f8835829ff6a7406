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

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    session = onnxruntime.InferenceSession(args.graph, options)
    feed = {name: np.load(file) for name, file in (pair.split("=", 1) for pair in args.input)}
    expected = session.run(None, feed)[0]
    command = [str(RUN), str(args.package), f"--threads={args.threads}", f"--repeat={args.runs}"]
    command += [f"--input={pair}" for pair in args.input]

    def one_run_ms() -> float:
        start = time.perf_counter()
        session.run(None, feed)
        return (time.perf_counter() - start) * 1e3

    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(args.rounds):
            theirs.append(median(one_run_ms() for _ in range(args.runs)))
            time.sleep(SETTLE_SECONDS)
            out = subprocess.check_output([*command, "--output-dir", folder], text=True)
            ours.append(float(re.findall(r"median ([\d.]+) ms", out)[0]))
        actual = np.load(Path(folder) / f"{session.get_outputs()[0].name.replace('/', '_')}.npy")
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    times = f"{median(ours):.2f} | {median(theirs):.2f}"
    print(f"| {args.package.stem} | {times} | {spread} | {error:.1e} |")


if __name__ == "__main__":
    main()
