#!/usr/bin/env python3
"""How far quantized models' predictions are from the float32 model's, on public text.

    quality.py --reference F32.hearth --tokenizer tokenizer.json --text FILE... -- MODEL...

A MODEL is a .hearth package, which may end in :q8 for the 8-bit KV cache, or a .gguf file, which
needs llama-cpp-python. Each file gives --windows windows of 512 tokens; every position counts.
Needs numpy and tokenizers.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

WINDOW = 512
BIN = Path(__file__).resolve().parents[2] / "build/bin"

Floats = NDArray[np.float32]
Predictor = Callable[[list[int]], Floats]


def hearth_predictor(model: str) -> Predictor:
    package, _, kv_type = model.partition(":")

    def predict(tokens: list[int]) -> Floats:
        with tempfile.NamedTemporaryFile("w") as ids:
            print(*tokens, file=ids, flush=True)
            command = [str(BIN / "hearth-bench"), package, "--logits", ids.name]
            raw = subprocess.check_output(command + (["--kv-type", kv_type] if kv_type else []))
        return np.frombuffer(raw, np.float32).reshape(len(tokens), -1)

    return predict


def gguf_predictor(model: str) -> Predictor:
    from llama_cpp import Llama

    llama = Llama(model, n_ctx=WINDOW, n_batch=WINDOW, logits_all=True, verbose=False)

    def predict(tokens: list[int]) -> Floats:
        llama.reset()
        llama.eval(tokens)
        return np.array(llama.scores[: len(tokens)], np.float32)

    return predict


def log_softmax(logits: Floats) -> Floats:
    shifted: Floats = logits - logits.max(axis=1, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return result


def windows(tokenizer: Tokenizer, path: Path, count: int) -> list[list[int]]:
    """Spread evenly over the text."""
    tokens = tokenizer.encode(path.read_text("utf-8-sig"), add_special_tokens=False).ids
    if len(tokens) < count * WINDOW:
        raise SystemExit(f"{path} has {len(tokens)} tokens, too few for {count} windows")
    return [tokens[len(tokens) // count * index :][:WINDOW] for index in range(count)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--reference", required=True)
    parser.add_argument("--tokenizer", required=True)
    parser.add_argument("--text", type=Path, nargs="+", required=True)
    parser.add_argument("--windows", type=int, default=3)
    parser.add_argument("models", nargs="+")
    args = parser.parse_args()

    tokenizer = Tokenizer.from_file(args.tokenizer)
    reference = hearth_predictor(args.reference)
    predictors = {
        model: (gguf_predictor if model.lower().endswith(".gguf") else hearth_predictor)(model)
        for model in args.models
    }
    divergences: dict[str, list[float]] = {model: [] for model in predictors}
    agreements: dict[str, list[bool]] = {model: [] for model in predictors}
    for tokens in (each for path in args.text for each in windows(tokenizer, path, args.windows)):
        expected = log_softmax(reference(tokens))
        probabilities = np.exp(expected)
        for model, predict in predictors.items():
            actual = log_softmax(predict(tokens))
            divergences[model].extend((probabilities * (expected - actual)).sum(axis=1))
            agreements[model].extend(expected.argmax(axis=1) == actual.argmax(axis=1))

    print("| Model | Bytes | Mean KL divergence | Top-1 agreement |\n|---|---|---|---|")
    for model, values in divergences.items():
        size = Path(model.partition(":")[0]).stat().st_size
        mean, error = np.mean(values), np.std(values) / np.sqrt(len(values))
        agreement = np.mean(agreements[model])
        print(f"| {Path(model).name} | {size:,} | {mean:.5f} ± {error:.5f} | {agreement:.1%} |")


if __name__ == "__main__":
    main()
