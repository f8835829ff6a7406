#!/usr/bin/env python3
"""How long a transcription takes, through a private daemon and in other engines.

    speech.py MODEL.hearth AUDIO.wav... [--whisper-cpp PROGRAM FILE] [--faster-whisper FOLDER]
              [--onnx FOLDER] [--timestamps] [--rounds 5]

All decode greedily, in English, with no earlier text and no fallback on doubt. Loading a model is
left out. The audio is 16-bit mono at 16 kHz. ONNX Runtime takes optimum's three graphs, and only up
to 30 seconds without timestamps. Each peer's flag may be repeated.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
import wave
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray
from service import Client, daemon

THREADS = len(os.sched_getaffinity(0))

# Gives the seconds that it took, and the text.
Engine = Callable[[Path], tuple[float, str]]


def timed(transcribe: Callable[[Path], str]) -> Engine:
    def run(audio: Path) -> tuple[float, str]:
        start = time.monotonic()
        text = transcribe(audio)
        return time.monotonic() - start, text

    return run


def samples_of(audio: Path) -> NDArray[np.float32]:
    with wave.open(str(audio)) as file:
        pcm = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    return (pcm / 32768).astype(np.float32)


def hearth(client: Client, timestamps: bool) -> Engine:
    flags = ["--language=en"] + ([] if timestamps else ["--no-timestamps"])
    return timed(lambda audio: client("transcribe", "model", str(audio), *flags))


def whisper_cpp(program: Path, model: Path, timestamps: bool, audio: Path) -> tuple[float, str]:
    command = [str(program), "-m", str(model), "-f", str(audio), "-t", str(THREADS), "-l", "en"]
    command += ["-bs", "1", "-bo", "1", "-nf", "-mc", "0"] + ([] if timestamps else ["-nt"])
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    times = dict(re.findall(r"(\w+) time = +([\d.]+) ms", done.stderr))
    return (float(times["total"]) - float(times["load"])) / 1000, re.sub(r"\[.*?]", "", done.stdout)


def faster_whisper(folder: Path, timestamps: bool) -> Engine:
    from faster_whisper import WhisperModel

    model = WhisperModel(str(folder), device="cpu", compute_type="int8", cpu_threads=THREADS)
    settings = {"language": "en", "beam_size": 1, "temperature": 0}
    settings |= {"condition_on_previous_text": False, "without_timestamps": not timestamps}
    return timed(
        lambda audio: "".join(s.text for s in model.transcribe(samples_of(audio), **settings)[0])
    )


def onnxruntime(folder: Path) -> Engine:
    from onnxruntime import InferenceSession, SessionOptions
    from transformers import WhisperProcessor

    options = SessionOptions()
    options.intra_op_num_threads = THREADS
    # Or the three sessions' threads would spin on each other's cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    encoder, first, step = (
        InferenceSession(folder / f"{name}_model.onnx", options)
        for name in ("encoder", "decoder", "decoder_with_past")
    )
    processor = WhisperProcessor.from_pretrained(folder)
    config = json.loads((folder / "generation_config.json").read_text())
    names = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    prompt = processor.tokenizer.convert_tokens_to_ids(names)

    def transcribe(audio: Path) -> str:
        features = processor(samples_of(audio), sampling_rate=16000, return_tensors="np")
        feed = {"encoder_hidden_states": encoder.run(None, dict(features))[0]}
        tokens: list[int] = []
        while tokens[-1:] != [config["eos_token_id"]]:
            graph = step if tokens else first
            logits, *states = graph.run(None, feed | {"input_ids": [tokens[-1:] or prompt]})
            feed.pop("encoder_hidden_states", None)
            for port, state in zip(graph.get_outputs()[1:], states, strict=True):
                feed[port.name.replace("present", "past_key_values")] = state
            logits[0, -1, config["suppress_tokens"]] = -np.inf
            tokens.append(int(logits[0, -1].argmax()))
        return str(processor.tokenizer.decode(tokens, skip_special_tokens=True))

    return timed(transcribe)


def compare(engines: dict[str, Engine], audio: Path, rounds: int) -> None:
    counts = [len(engine(audio)[1].split()) for engine in engines.values()]
    times = []
    for _ in range(rounds):
        row = []
        for engine in engines.values():
            time.sleep(0.3)  # Until the last one's threads have stopped spinning.
            row.append(engine(audio)[0])
        times.append(row)
    cells = [
        f"{median(each):.2f} ({counts[at]})" for at, each in enumerate(zip(*times, strict=True))
    ]
    ratios = [min(peers, default=own) / own for own, *peers in times]
    spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"| {audio.name} | {' | '.join(cells)} | {spread} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("package", type=Path)
    parser.add_argument("audio", type=Path, nargs="+")
    parser.add_argument("--whisper-cpp", type=Path, nargs=2, action="append", default=[])
    parser.add_argument("--faster-whisper", type=Path, action="append", default=[])
    parser.add_argument("--onnx", type=Path, action="append", default=[])
    parser.add_argument("--timestamps", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as state,
        daemon({"model": args.package}, Path(state)) as client,
    ):
        engines = {"Hearth": hearth(client, args.timestamps)}
        for program, model in args.whisper_cpp:
            engines[model.name] = partial(whisper_cpp, program, model, args.timestamps)
        engines |= {
            path.name: faster_whisper(path, args.timestamps) for path in args.faster_whisper
        }
        engines |= {path.name: onnxruntime(path) for path in args.onnx}
        print(f"| Seconds (words) | {' | '.join(engines)} | Ratio |")
        print("|---" * (len(engines) + 2) + "|")
        for audio in args.audio:
            compare(engines, audio, args.rounds)


if __name__ == "__main__":
    main()
