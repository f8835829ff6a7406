#!/usr/bin/env python3
"""Run Hearth and its peers in interleaved rounds, and print medians and ratios as Markdown.

    compare.py MODEL.hearth --llama BIN GGUF --ik BIN GGUF --genai FOLDER --openvino FOLDER

BIN holds llama-bench and llama-batched-bench, built for this CPU. A peer may be given several
times. The Python peers run in this interpreter. Speeds drift from minute to minute, so a ratio is
the median, over the rounds, of Hearth's figure divided by the best peer's of the same round.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("HEARTH_BUILD_DIR", HERE.parents[1] / "build"))
HEARTH_BENCH = BUILD / "bin/hearth-bench"


@dataclass(frozen=True)
class Row:
    title: str
    prompt_tokens: int = 0
    new_tokens: int = 0
    depth: int = 0
    streams: int = 1

    @property
    def is_start(self) -> bool:
        return not (self.prompt_tokens or self.new_tokens)


ROWS = {
    "prefill": Row("Prefill of 512, tokens/s", prompt_tokens=512),
    "long": Row("Prefill of 4,096, tokens/s", prompt_tokens=4096),
    "decode": Row("Decode, tokens/s", new_tokens=64),
    "depth": Row("Decode at depth 2,048, tokens/s", new_tokens=64, depth=2048),
    "streams": Row("4 streams, summed, tokens/s", new_tokens=64, streams=4),
    "start": Row("Process start to first token and exit, ms"),
}

# A command, and what reads tokens a second from its output.
Job = tuple[Sequence[object], Callable[[str], float]]
Engine = Callable[[Row, int], Job | None]


def read_ceiling(package: Path, threads: int) -> Job:
    command = [HEARTH_BENCH, package, "--json", "--threads", threads, "--read-ceiling"]
    return command, lambda out: float(json.loads(out)["read_tokens_per_second"])


def hearth(package: Path, kernel_set: str, row: Row, threads: int, warmups: int = 0) -> Job:
    command = [HEARTH_BENCH, package, "--json", "--threads", threads, "--kernel-set", kernel_set]
    command += ["--runs", 1, "--warmups", warmups, "--depth", row.depth, "--streams", row.streams]
    command += ["--prompt-tokens", row.prompt_tokens, "--new-tokens", row.new_tokens]
    key = "prefill_tokens_per_second" if row.prompt_tokens else "decode_tokens_per_second"
    return command, lambda out: float(json.loads(out)[key])


def last_test(out: str) -> float:
    return float(json.loads(out[out.index("[") :])[-1]["avg_ts"])


def batched(binaries: str, model: str, row: Row, threads: int, *flags: str, runs: int = 1) -> Job:
    """Only the last run counts."""
    command = [f"{binaries}/llama-batched-bench", "-m", model, "-t", threads, "-c", 1024, *flags]
    command += ["-npp", 1, "-ntg", row.new_tokens, "-npl", ",".join([str(row.streams)] * runs)]
    return command, lambda out: float(re.findall(r"^\| +1 \|.*", out, re.M)[-1].split("|")[8])


def bench_flags(model: str, row: Row, threads: int) -> list[object]:
    # A short prompt first maps the weights, in place of a warm-up that would double the run.
    prompts = f"8,{row.prompt_tokens}" if row.prompt_tokens else int(row.is_start)
    return ["-m", model, "-t", threads, "-fa", 1, "-r", 1, "-o", "json", "-p", prompts]


def llama(binaries: str, model: str, row: Row, threads: int) -> Job:
    if row.streams > 1:
        return batched(binaries, model, row, threads, "-fa", "on")
    command = [f"{binaries}/llama-bench", *bench_flags(model, row, threads)]
    command += ["-n", row.new_tokens, "-d", row.depth] + ["--no-warmup"] * (not row.new_tokens)
    return command, last_test


def ik(binaries: str, model: str, repack: bool, row: Row, threads: int) -> Job | None:
    if not repack and not row.is_start:
        return None
    if row.streams > 1:
        return batched(binaries, model, row, threads, "-rtr")
    command = [f"{binaries}/llama-bench", *bench_flags(model, row, threads), "-rtr", int(repack)]
    if row.depth:
        return [*command, "-w", 0, "-n", 0, "-gp", f"{row.depth},{row.new_tokens}"], last_test
    return [*command, "-w", int(row.new_tokens > 0), "-n", row.new_tokens], last_test


def python_peer(kind: str, folder: str, row: Row, threads: int) -> Job:
    numbers = [threads, row.prompt_tokens, row.new_tokens, row.depth, row.streams]
    command = [sys.executable, HERE / "python_peer.py", kind, folder, *numbers]
    return command, lambda out: float(out.split()[-1])


def private_mb(pid: int) -> float:
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def measure(job: Job, row: Row) -> tuple[float, float]:
    """Returns the row's figure, and the most private memory seen."""
    command, read = job
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=out, stderr=log)
        memory = 0.0
        while not row.is_start and process.poll() is None:
            memory = max(memory, private_mb(process.pid))
            time.sleep(0.1)
        status = process.wait()
        elapsed_ms = (time.perf_counter() - start) * 1e3
        out.seek(0)
        log.seek(0)
        if status != 0:
            raise SystemExit(f"{process.args!r} failed:\n{log.read()[-2000:]}")
        # One peer prints its table on standard error.
        return elapsed_ms if row.is_start else read(out.read() or log.read()), memory


def run_rounds(
    engines: dict[str, Engine], rows: dict[str, Row], rounds: int, threads: int
) -> Iterator[tuple[str, str, float, float]]:
    """Yields the row's key, the engine's name, and what measure returns."""
    names = list(engines)
    for round_ in range(rounds):
        for key, row in rows.items():
            for name in names[::-1] if round_ % 2 else names:
                if job := engines[name](row, threads):
                    figure, memory = measure(job, row)
                    print(f"round {round_ + 1}, {key}, {name}: {figure:.1f}", file=sys.stderr)
                    yield key, name, figure, memory


def ratio_to_best(ours: list[float], peers: list[list[float]], lower_wins: bool = False) -> str:
    """The median over the rounds, and the range."""
    best = [(min if lower_wins else max)(round_) for round_ in zip(*peers, strict=True)]
    ratios = [a / b for a, b in zip(ours, best, strict=True)] if peers else [1.0]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def print_row(title: str, figures: dict[str, list[float]], lower_wins: bool) -> None:
    ours, *peers = (values for values in figures.values() if values)
    cells = [f"{median(values):.1f}" if values else "" for values in figures.values()]
    print("|", " | ".join([title, *cells, ratio_to_best(ours, peers, lower_wins)]), "|")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("package", type=Path)
    for flag in ("--llama", "--ik"):
        parser.add_argument(flag, nargs=2, action="append", default=[], metavar=("BIN", "GGUF"))
    for flag in ("--genai", "--openvino"):
        parser.add_argument(flag, action="append", default=[], metavar="FOLDER")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--kernel-set", default="", help="for Hearth; build the peers to match")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    return parser.parse_args()


def list_engines(args: argparse.Namespace) -> dict[str, Engine]:
    engines: dict[str, Engine] = {"Hearth": partial(hearth, args.package, args.kernel_set)}
    for binaries, model in args.ik:
        engines[f"ik_llama.cpp {Path(model).stem}"] = partial(ik, binaries, model, True)
        if "start" in args.rows:
            engines[f"ik_llama.cpp {Path(model).stem} mapped"] = partial(ik, binaries, model, False)
    for binaries, model in args.llama:
        engines[f"llama.cpp {Path(model).stem}"] = partial(llama, binaries, model)
    for kind in ("genai", "openvino"):
        for folder in getattr(args, kind):
            engines[f"{kind} {Path(folder).name}"] = partial(python_peer, kind, folder)
    return engines


def main() -> None:
    args = parse_arguments()
    engines = list_engines(args)
    names = list(engines)
    figures: dict[str, dict[str, list[float]]] = {
        key: {name: [] for name in names} for key in [*args.rows, "memory"]
    }
    shares = []
    rows = {key: ROWS[key] for key in args.rows}
    for key, name, figure, memory in run_rounds(engines, rows, args.rounds, args.threads):
        figures[key][name].append(figure)
        if key == "decode":
            figures["memory"][name].append(memory)
        if (key, name) == ("decode", "Hearth"):
            ceiling = read_ceiling(args.package, args.threads)
            shares.append(figure / measure(ceiling, ROWS[key])[0])

    print("| |", " | ".join(names), "| Hearth / best peer |")
    print("|---" * (len(names) + 2) + "|")
    for key in args.rows:
        print_row(ROWS[key].title, figures[key], lower_wins=ROWS[key].is_start)
    if "decode" in args.rows:
        print_row("Private memory in decode, MB", figures["memory"], lower_wins=True)
        spread = f"{median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})"
        print(f"\nHearth decodes at {spread} of the read ceiling.")


if __name__ == "__main__":
    main()
