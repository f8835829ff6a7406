#!/usr/bin/env python3
"""How long a request waits beside a long prefill, and after a restart, on a private daemon.

    sharing.py MODEL.hearth [--rounds 5] [--llama-server PROGRAM --gguf FILE]

With llama-server, the first scenario runs on that too, with two slots and as many threads.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from service import Client, daemon

SHORT, LONG, CONVERSATION = 32, 4000, 2000
PORT = 18080

# Gives the seconds to the first token of a prompt of that length, in the background or not.
Ask = Callable[[int, bool], float]


def fresh_prompt(length: int) -> list[int]:
    return random.choices(range(100, 30_000), k=length)


def generate(client: Client, prompt: list[int], *flags: str) -> Any:
    given = ["--tokens", ",".join(map(str, prompt)), "--temperature", "0"]
    return json.loads(client("generate", "model", "--json", *given, *flags))


def ask_hearth(client: Client, length: int, in_background: bool) -> float:
    priority = "background" if in_background else "interactive"
    start = time.monotonic()
    generate(client, fresh_prompt(length), "--max-tokens", "1", "--priority", priority)
    return time.monotonic() - start


def ask_llama_server(length: int, _in_background: bool) -> float:
    body = json.dumps({"prompt": fresh_prompt(length), "n_predict": 1}).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{PORT}/completion", body)
    start = time.monotonic()
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
    return time.monotonic() - start


def beside_a_prefill(title: str, ask: Ask, rounds: int) -> None:
    idle = [ask(SHORT, False) for _ in range(5 * rounds + 1)][1:]
    busy = []
    with ThreadPoolExecutor() as pool:
        long = pool.submit(ask, LONG, True)
        while not wait([long], timeout=random.uniform(1, 3)).done:
            busy.append(ask(SHORT, False))
    waits = " | ".join(f"{median(each):.2f} | {max(each):.2f}" for each in (idle, busy))
    print(f"| {title} | {waits} | {len(busy)} | {long.result():.0f} |", flush=True)


def with_llama_server(program: Path, gguf: Path, rounds: int) -> None:
    threads = str(len(os.sched_getaffinity(0)))
    command = [str(program), "-m", str(gguf), "--port", str(PORT), "-t", threads]
    command += ["--parallel", "2", "--ctx-size", str(2 * (LONG + 96))]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                try:
                    ask_llama_server(1, False)
                    break
                except OSError:
                    time.sleep(1)
            beside_a_prefill("llama-server", ask_llama_server, rounds)
        finally:
            server.terminate()


def after_a_restart(package: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as state:
        start = partial(daemon, {"model": package}, Path(state))
        with start() as client:
            generate(client, fresh_prompt(CONVERSATION), "--max-tokens", "1", "--conversation", "a")
        answers = []
        for warm in [True] * rounds + [False]:
            for page in [] if warm else (Path(state) / "kv").iterdir():
                page.unlink()
            with start() as client:
                answers.append(generate(client, [100], "--max-tokens", "16", "--conversation", "a"))
                client("conversation", "rewind", "model", "a")
    *restored, recomputed = (answer["first_token_ms"] / 1000 for answer in answers)
    if any(answer["tokens"] != answers[-1]["tokens"] for answer in answers):
        raise SystemExit("the restored KV changed the answer")
    spread = f"{median(restored):.3f} s ({min(restored):.3f} to {max(restored):.3f})"
    print(f"\nAfter a restart: {spread} from disk, {recomputed:.1f} s by recomputing;", end=" ")
    print(f"{recomputed / median(restored):.0f} times")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("package", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--llama-server", type=Path)
    parser.add_argument("--gguf", type=Path)
    args = parser.parse_args()
    print("| Seconds | Idle | At worst | Beside the prefill | At worst | Requests | The prefill |")
    print("|---|---|---|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as state,
        daemon({"model": args.package}, Path(state)) as client,
    ):
        beside_a_prefill("Hearth", partial(ask_hearth, client), args.rounds)
    if args.llama_server:
        with_llama_server(args.llama_server, args.gguf, args.rounds)
    after_a_restart(args.package, args.rounds)


if __name__ == "__main__":
    main()
