#!/usr/bin/env python3
"""Time Hearth's tokenizer against Hugging Face's `tokenizers`, on one thread.

    tokenizer.py FOLDER ...

Each folder has a tokenizer.json. Prints a row of Markdown for each folder and text: the medians of
processor time over interleaved rounds, and Hearth's time over that of `tokenizers`, which keeps
its cache of words from round to round and computes no offsets. The last column is Hearth's time
for a text eight times as long, over its time for this one: 8 is linear.
"""

import argparse
import json
import os
import random
import subprocess
import time
from pathlib import Path
from statistics import median
from typing import Any

from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parents[2]

# Cyrillic, Arabic, Devanagari, Hiragana, Han, Hangul and emoji.
SCRIPTS = [
    (0x430, 0x44F),
    (0x627, 0x64A),
    (0x905, 0x94D),
    (0x3041, 0x3093),
    (0x4E00, 0x5FFF),
    (0xAC00, 0xB7FF),
    (0x1F600, 0x1F64F),
]


def workloads() -> dict[str, list[str]]:
    def read(pattern: str) -> str:
        return "".join(path.read_text() for path in sorted(ROOT.glob(pattern)))[:200_000]

    rng = random.Random(0)
    words = [
        "".join(chr(rng.randint(*script)) for _ in range(rng.randint(1, 6)))
        for script in rng.choices(SCRIPTS, k=2_000)
    ]
    prose = read("docs/*.md")
    return {
        "prose": [prose],
        "prose, by line": prose.splitlines(),
        "C++": [read("engine/**/*.cpp")],
        "seven scripts": [" ".join(rng.choices(words, k=15_000))],
        "131,072 letters": ["a" * 131_072],
        "50,000 blank lines": ["\n" * 50_000],
    }


def compare(driver: "subprocess.Popen[str]", peer: Any, texts: list[str], rounds: int) -> str:
    def time_hearth(texts: list[str]) -> Any:
        assert driver.stdin and driver.stdout
        print(json.dumps({"time": texts}), file=driver.stdin, flush=True)
        answer = json.loads(driver.stdout.readline())
        if "error" in answer:
            raise SystemExit(answer["error"])
        return answer

    ours, theirs, longer = [], [], []
    for _ in range(rounds):
        start = time.process_time()
        encodings = peer.encode_batch_fast(texts, add_special_tokens=False)
        theirs.append(time.process_time() - start)
        answer = time_hearth(texts)
        if answer["tokens"] != sum(map(len, encodings)):
            raise SystemExit("the two give different numbers of tokens")
        del encodings  # Freeing them is not part of the next round.
        ours.append(answer["seconds"])
        longer.append(time_hearth([text * 8 for text in texts])["seconds"])
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    times = f"{median(ours) * 1e3:.1f} | {median(theirs) * 1e3:.1f}"
    return f"{times} | {spread} | {median(longer) / median(ours):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a build with tests")
    args = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    print("| Tokenizer | Text | Hearth, ms | `tokenizers`, ms | Ratio | 8 times the text |")
    print("|---|---|---|---|---|---|")
    for folder in args.folders:
        peer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        command, pipe = [args.build / "tests/text_driver", folder], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as driver:
            if not driver.stdout or not driver.stdout.readline():
                raise SystemExit(f"Hearth cannot read the tokenizer in {folder}")
            for name, texts in workloads().items():
                print(f"| {folder.name} | {name} | {compare(driver, peer, texts, args.rounds)} |")


if __name__ == "__main__":
    main()
