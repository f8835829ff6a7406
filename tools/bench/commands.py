#!/usr/bin/env python3
"""What the short encoder saves on spoken commands, and what it costs in word errors.

    commands.py WHISPER.hearth VOICE.hearth... [--no-timestamps] [--language en]

Needs the package hearth (ipc/python), and Debian's pocketsphinx-testdata. Each voice says each
command, which is heard as it is, and again in a made-up noisy room. People say the rest. Each clip
is also transcribed with silence after it, which gives the whole encoder the same features. The last
lines compare the mean time of a command, fallbacks included, with that of 25 seconds of speech.
"""

import argparse
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import hearth
import numpy as np
from numpy.typing import NDArray
from service import daemon

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/speech"))
import clips

COMMANDS = """Switch off the hallway light.|What day is it today?|Wake me up early tomorrow.
Play the radio in the kitchen.|Turn the heating down.|Is the back door locked?|Skip this track.
Put eggs on the shopping list.|Send a message to my brother.|How long do I cook the rice?
Open the living room curtains.|Stop the timer.|Will it be cold tonight?|Make the music louder.
Start the washing machine.|Where did I leave my keys?|Tell me a story.|Go back one step.
Turn on the coffee machine.|What is on my calendar?|Never mind.|Say that again please.
Close the garage door.|Is anyone at home?|Find a recipe for tomato soup.|Good morning.
Remind me to call the doctor.|How much milk is left?|Switch everything off.|Answer the phone."""
PEOPLE = {
    "cards/001.wav": "ten of clubs",
    "cards/002.wav": "four queen of clubs",
    "cards/003.wav": "seven of clubs",
    "cards/004.wav": "five five",
    "cards/005.wav": "eight of spades four of clubs seven of hearts",
    "goforward.raw": "go forward ten meters",
    "something.raw": "go somewhere and do something",
}
NOISE_DECIBELS = -15
WHOLE_SECONDS = 6  # More than the short encoder takes.

Samples = NDArray[np.float64]


class Clip(NamedTuple):
    kind: str
    said: str
    samples: Samples
    rate: int


def in_noisy_room(samples: Samples, rate: int, random: np.random.Generator) -> Samples:
    delays = np.arange(rate // 4) / rate
    echoes = 0.025 * random.standard_normal(len(delays)) * np.exp(-delays / 0.04)
    heard = samples + np.convolve(samples, echoes)[: len(samples)]
    noise = np.convolve(random.standard_normal(len(samples)), 0.7 ** np.arange(20), "same")
    level = heard.std() / noise.std() * 10 ** (NOISE_DECIBELS / 20)
    return np.asarray(heard + level * noise)


def make_clips(client: hearth.Client, voices: list[str]) -> Iterator[Clip]:
    random = np.random.default_rng(0)
    for voice in voices:
        for said in re.split(r"[|\n]", COMMANDS):
            sound = client.speak(voice, said, seed=1)
            pauses = (random.uniform(0.1, 0.5, 2) * sound.sample_rate).astype(int)
            samples = np.pad(np.frombuffer(sound.pcm, np.int16) / 65536, pauses)
            yield Clip("Voices", said, samples, sound.sample_rate)
            noisy = in_noisy_room(samples, sound.sample_rate, random)
            yield Clip("Voices in a noisy room", said, noisy, sound.sample_rate)
    recorded = {clips.FOLDER.parent / name: said for name, said in PEOPLE.items()}
    for path, said in (recorded | clips.SAID).items():
        pcm = clips.read(path) if path.suffix == ".wav" else np.fromfile(path, np.int16)
        if len(pcm) < 4 * clips.RATE:
            yield Clip("People", said, pcm / 32768, clips.RATE)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("whisper", type=Path)
    parser.add_argument("voices", type=Path, nargs="+")
    parser.add_argument("--no-timestamps", action="store_true")
    parser.add_argument("--language", default="en")
    args = parser.parse_args()
    voices = {f"voice{index}": path for index, path in enumerate(args.voices)}
    with tempfile.TemporaryDirectory() as state, daemon(voices | {"w": args.whisper}, Path(state)):
        client = hearth.Client(Path(state) / "socket")

        def hear(samples: Samples, rate: int, said: str = "") -> tuple[int, float]:
            """The word errors, and the seconds that it took."""
            pcm = (samples * 32767).astype(np.int16).tobytes()
            start = time.perf_counter()
            text = client.transcribe(
                "w",
                pcm,
                sample_rate=rate,
                language=args.language,
                timestamps=not args.no_timestamps,
            ).text
            seconds = time.perf_counter() - start
            return clips.word_errors(said, clips.spelled(text)), seconds

        long_speech = clips.joined(25)[0][: 25 * clips.RATE] / 32768
        rows: dict[str, list[tuple[float, ...]]] = {}
        long_times = []
        for index, (kind, said, samples, rate) in enumerate(list(make_clips(client, list(voices)))):
            padded = np.pad(samples, (0, WHOLE_SECONDS * rate - len(samples)))
            row = (len(clips.words(said)), *hear(samples, rate, said), *hear(padded, rate, said))
            for group in (kind, "All"):
                rows.setdefault(group, []).append((*row, len(samples) / rate))
            if index % 20 == 0:
                long_times.append(hear(long_speech, clips.RATE)[1])

    print(
        "| Clips | Words | Errors, % | With the whole encoder | Seconds | With the whole encoder |"
    )
    print("|---" * 6 + "|")
    for kind in sorted(rows, key="All".__eq__):
        words, errors, seconds, whole_errors, whole_seconds, lengths = zip(*rows[kind], strict=True)
        rates = [f"{100 * sum(each) / sum(words):.1f}" for each in (errors, whole_errors)]
        times = f"{mean(seconds):.3f} | {mean(whole_seconds):.3f}"
        print(f"| {kind} ({len(words)}) | {sum(words)} | {' | '.join(rates)} | {times} |")
    long = median(long_times)
    print(f"\n25 s of speech take {long:.3f} s. Of that, a command of {mean(lengths):.1f} s takes")
    print(f"{mean(seconds) / long:.2f} on average, and {median(seconds) / long:.2f} at the median.")


if __name__ == "__main__":
    main()
