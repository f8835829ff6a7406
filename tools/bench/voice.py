#!/usr/bin/env python3
"""How long speaking takes, through a private daemon and in Piper on ONNX Runtime.

    voice.py MODEL.hearth VOICE.onnx [--rounds 7]

Needs the packages piper-tts and hearth (ipc/python). Both sides go from text to 16-bit samples,
on all of this process's CPUs. Loading the voice is left out. The graph draws random durations, so
times are in milliseconds for each second of sound. "Graph alone" is ONNX Runtime's part of Piper's
time, and each ratio is the whole of Hearth's time over that. The last row compares only the
graphs, on one sentence's ids and without noise.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import hearth
import numpy as np
from numpy.typing import ArrayLike
from onnxruntime import InferenceSession, SessionOptions
from piper import PiperVoice
from service import daemon

THREADS = len(os.sched_getaffinity(0))

SENTENCES = [
    "The timer for the rice is set to eighteen minutes.",
    "Tomorrow will be cloudy in the morning, with some rain after lunch and a cold wind at night.",
    "Peel the onions, cut them into thin rings, and fry them slowly until they are golden.",
    "You have two meetings today.",
    "The front door is locked, and all the lights downstairs are off.",
    "If the sauce is too thick, add a little of the water in which the pasta was boiled.",
]
CASES = {
    "A short answer": ["The kitchen light is on."] * 6,
    "A request for each sentence": SENTENCES,
    "A paragraph": [" ".join(SENTENCES)],
}

# ONNX Runtime's threads spin for a while after a run, on the cores that Hearth is about to need.
SETTLE_SECONDS = 0.5


class Timing(NamedTuple):
    seconds: float
    first_sound: float
    graph_seconds: float
    sound_seconds: float


def in_hearth(client: hearth.Client, text: str) -> Timing:
    start, first, sound_seconds = time.perf_counter(), 0.0, 0.0
    for sound in client.stream_sound("voice", text):
        first = first or time.perf_counter() - start
        sound_seconds += sound.seconds
    return Timing(time.perf_counter() - start, first, 0, sound_seconds)


def in_piper(voice: PiperVoice, text: str) -> Timing:
    graph_seconds = 0.0

    def timed_graph(*arguments: object, **options: object) -> object:
        nonlocal graph_seconds
        before = time.perf_counter()
        audio = PiperVoice.phoneme_ids_to_audio(voice, *arguments, **options)
        graph_seconds += time.perf_counter() - before
        return audio

    voice.phoneme_ids_to_audio = timed_graph
    start, first, sound_seconds = time.perf_counter(), 0.0, 0.0
    for chunk in voice.synthesize(text):
        sound_seconds += len(chunk.audio_int16_bytes) / 2 / chunk.sample_rate
        first = first or time.perf_counter() - start
    return Timing(time.perf_counter() - start, first, graph_seconds, sound_seconds)


def measure(speak: Callable[[str], Timing], texts: list[str]) -> tuple[float, float, float]:
    """In milliseconds: the whole and the graph for each second of sound, and the first sound."""
    time.sleep(SETTLE_SECONDS)
    total = Timing(*map(sum, zip(*map(speak, texts), strict=True)))
    scale = 1000 / total.sound_seconds
    return total.seconds * scale, total.graph_seconds * scale, 1000 * total.first_sound / len(texts)


def compare_graphs(voice: PiperVoice, package: Path, graph: Path, rounds: int) -> None:
    ids = voice.phonemes_to_ids(voice.phonemize(SENTENCES[2])[0])
    feed: dict[str, ArrayLike] = {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }
    command = [sys.executable, str(Path(__file__).with_name("compare_graph.py"))]
    command += [str(package), str(graph), f"--rounds={rounds}", "--runs=10", f"--threads={THREADS}"]
    print("\n| Graph alone, ms | Hearth | ONNX Runtime | Ratio | Error |")
    print("|---" * 5 + "|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, tensor in feed.items():
            np.save(f"{folder}/{name}.npy", tensor)
            command.append(f"--input={name}={folder}/{name}.npy")
        subprocess.run(command, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("package", type=Path)
    parser.add_argument("graph", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    options = SessionOptions()
    options.intra_op_num_threads = THREADS
    voice = PiperVoice.load(args.graph)
    voice.session = InferenceSession(args.graph, options)
    print("| | Hearth | Piper | Graph alone | Ratio | First sound, ms: Hearth | Piper |")
    print("|---" * 7 + "|")
    with (
        tempfile.TemporaryDirectory() as state,
        daemon({"voice": args.package}, Path(state)),
    ):
        client = hearth.Client(Path(state) / "socket")
        sides = [partial(in_hearth, client), partial(in_piper, voice)]
        for name, texts in CASES.items():
            _warmup, *rounds = (
                [measure(speak, texts) for speak in sides] for _ in range(args.rounds + 1)
            )
            ours, theirs = (
                [median(each) for each in zip(*side, strict=True)]
                for side in zip(*rounds, strict=True)
            )
            ratios = [own[0] / peer[1] for own, peer in rounds]
            spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            times = f"{ours[0]:.1f} | {theirs[0]:.1f} | {theirs[1]:.1f}"
            print(f"| {name} | {times} | {spread} | {ours[2]:.0f} | {theirs[2]:.0f} |", flush=True)
    compare_graphs(voice, args.package, args.graph, args.rounds)


if __name__ == "__main__":
    main()
