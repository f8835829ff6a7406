#!/usr/bin/env python3
"""What the socket and a schema cost, and what speculation gains, through a private daemon.

    service.py MODEL.hearth [--rounds 5] [--no-chat]
    service.py MODEL.hearth --draft SMALL.hearth [--rounds 5] [--temperature 0]

Each ratio is the median over rounds in which both sides ran one after the other. --no-chat leaves
out speculation, which means nothing for a model with random weights. --draft measures only
the chats, without and with that draft model. Both sides then speculate from n-grams.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

BIN = Path(__file__).resolve().parents[2] / "build/bin"
NEW_TOKENS = 128
# Two names of one package share its memory, so only the draft model differs between them.
CONFIG = 'models.drafted.draft = "draft"'

LETTER = (
    "Dear tenants, the water will be turned off in the whole building on Tuesday morning, from "
    "eight until about noon, while the plumbers replace the main valve in the basement. Please "
    "fill a few bottles the night before, and do not start a washing machine or a dishwasher that "
    "morning. When the water comes back it may look brown for a minute or two, so let the cold tap "
    "run until it is clear. If you have any questions, call the office before Monday evening."
)
CODE = """def total_price(items, tax_rate):
    total = 0
    for item in items:
        if item["quantity"] < 0:
            raise ValueError("the quantity must not be negative")
        total += item["price"] * item["quantity"]
    discount = 0.1 * total if total > 100 else 0
    return round((total - discount) * (1 + tax_rate), 2)"""
PROMPTS = {
    "Quoting a letter": f"Repeat this text exactly, word for word:\n\n{LETTER}",
    "Correcting its spelling": "Correct the spelling mistakes in this text:\n\n"
    + LETTER.replace("building", "bilding").replace("bottles", "botles"),
    "Renaming a function": f"Rewrite this function with the name order_cost:\n\n{CODE}",
    "Open chat: advice": "How can I get better at cooking at home?",
    "Open chat: a story": "Write a short story about a lighthouse keeper.",
    "Open chat: science": "Why do we have seasons on Earth?",
}

PERSON = {
    "properties": {"name": {"type": "string", "maxLength": 40}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}
SCHEMAS = {
    "A schema: a list of objects": {"items": PERSON, "minItems": 20},
    "A schema: a list of numbers": {"items": {"type": "integer", "maximum": 120}, "minItems": 99},
}

Client = Callable[..., str]


@contextmanager
def daemon(packages: dict[str, Path], state: Path) -> Iterator[Client]:
    socket, config = state / "socket", state / "hearthd.toml"
    config.write_text(CONFIG)

    def client(*words: str) -> str:
        command = [str(BIN / "hearth"), "--socket", str(socket), *words]
        return subprocess.run(command, input="", text=True, capture_output=True, check=True).stdout

    flags = ["--config", str(config), "--socket", str(socket), "--state-dir", str(state)]
    with subprocess.Popen([str(BIN / "hearthd"), *flags], stderr=subprocess.DEVNULL) as process:
        try:
            while not socket.exists() and process.poll() is None:
                time.sleep(0.05)
            for name, package in packages.items():
                client("add", name, str(package))
            yield client
        finally:
            process.terminate()


def in_process(package: Path) -> float:
    command = [str(BIN / "hearth-bench"), str(package), "--json", "--runs", "1", "--warmups", "0"]
    command += ["--prompt-tokens", "0", "--new-tokens", str(NEW_TOKENS)]
    return float(json.loads(subprocess.check_output(command))["decode_tokens_per_second"])


def through_socket(client: Client) -> float:
    flags = ["--max-tokens", str(NEW_TOKENS), "--temperature", "0", "--no-speculation"]
    answer = json.loads(client("generate", "model", "--json", "--tokens", "100", *flags))
    if len(answer["tokens"]) != NEW_TOKENS:
        raise SystemExit("the model stopped early, so the two sides would not be comparable")
    return float(answer["decode_tokens_per_second"])


def chat(
    client: Client, prompt: str, answers: set[str], *flags: str, model: str = "model"
) -> float:
    with tempfile.NamedTemporaryFile("w") as history:
        print(json.dumps([{"role": "user", "content": prompt}]), file=history, flush=True)
        options = ["--messages", history.name, "--max-tokens", "200"]
        options += [] if "--temperature" in flags else ["--temperature", "0"]
        turn = json.loads(client("chat", model, "--json", *options, *flags))["turns"][0]
    answers.add(turn["text"])
    if len(answers) > 1:
        raise SystemExit("speculation changed the answer")
    return float(turn["decode_tokens_per_second"])


def with_schema(client: Client, schema: object) -> float:
    """Without speculation, so that each token is a step."""
    with tempfile.NamedTemporaryFile("w") as file:
        print(json.dumps(schema), file=file, flush=True)
        options = ["--max-tokens", "64", "--temperature", "0.8", "--no-speculation"]
        options += ["--schema", file.name] if schema else []
        prompt = "Twenty people, each with a name and an age, in JSON: "
        answer = json.loads(client("generate", "model", "--json", "--prompt", prompt, *options))
    return float(answer["decode_tokens_per_second"])


def compare(title: str, base: Callable[[], float], other: Callable[[], float], rounds: int) -> None:
    pairs = [(base(), other()) if n % 2 else (other(), base())[::-1] for n in range(rounds)]
    ratios = [after / before for before, after in pairs]
    before, after = (median(side) for side in zip(*pairs, strict=True))
    spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"| {title} | {before:.1f} | {after:.1f} | {spread} |", flush=True)


def compare_drafting(client: Client, rounds: int, temperature: float) -> None:
    if refusal := json.loads(client("show", "drafted", "--json"))["draft_refusal"]:
        raise SystemExit(refusal)
    flags = ["--seed", "1", "--temperature", str(temperature)]
    chat(client, "Hello!", set(), *flags, model="drafted")  # Loads both models.
    for title, prompt in PROMPTS.items():
        plain = partial(chat, client, prompt, set(), *flags)
        compare(title, plain, partial(plain, model="drafted"), rounds)
    apps = json.loads(client("status", "--json"))["apps"]
    guesses, hits = (sum(app[key] for app in apps) for key in ("draft_guesses", "draft_hits"))
    print(f"\nOf the draft model's {guesses} guesses, {hits} were right.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("package", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-chat", action="store_true")
    parser.add_argument("--draft", type=Path)
    parser.add_argument("--temperature", type=float, default=0, help="with --draft")
    args = parser.parse_args()
    packages = {"model": args.package}
    if args.draft:
        packages |= {"draft": args.draft, "drafted": args.package}
    print("| Tokens a second | Without | With | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as state, daemon(packages, Path(state)) as client:
        if args.draft:
            compare_drafting(client, args.rounds, args.temperature)
            return
        through_socket(client)
        sides = partial(in_process, args.package), partial(through_socket, client)
        compare("The socket", *sides, args.rounds)
        for title, schema in SCHEMAS.items():
            free, held = (partial(with_schema, client, each) for each in (None, schema))
            compare(title, free, held, args.rounds)
        for title, prompt in ({} if args.no_chat else PROMPTS).items():
            speculating = partial(chat, client, prompt, set())
            compare(title, partial(speculating, "--no-speculation"), speculating, args.rounds)


if __name__ == "__main__":
    main()
