"""The LibriVox clips of Debian's pocketsphinx-testdata, and how transcripts are compared."""

import re
import subprocess
import wave
from pathlib import Path

import numpy as np

FOLDER = Path("/usr/share/pocketsphinx/test/data/librivox")
RATE = 16000
# What was said in each, as the package gives it.
SAID = {
    FOLDER / f"{name}.wav": words
    for words, name in re.findall(r"<s> (.*) </s> \((.*)\)", (FOLDER / "transcription").read_text())
}
CLIPS = list(SAID)


def read(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16)


def write(path, samples):
    with wave.open(str(path), "w") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.asarray(samples, np.int16).tobytes())
    return path


def sox(*arguments, stdin=None):
    command = ["sox", "-R", "-V1", *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def as_recorded(samples):
    raw = ("-t", "raw", "-r", RATE, "-e", "signed", "-b", "16", "-")
    return sox(*raw, "-t", "wav", "-", stdin=samples.tobytes())


def joined(seconds, seed=0):
    """The clips in shuffled rounds with short gaps, and each one's index, start and end."""
    random = np.random.default_rng(seed)
    parts, spans, at = [], [], 0
    while at < seconds * RATE:
        for index in random.permutation(len(CLIPS)):
            clip = read(CLIPS[index])
            gap = np.zeros(random.integers(RATE // 5, RATE), np.int16)
            parts += [clip, gap]
            spans.append((int(index), at / RATE, (at + len(clip)) / RATE))
            at += len(clip) + len(gap)
    return np.concatenate(parts), spans


def words(text):
    return re.findall(r"[\w']+", text.lower().replace("mr.", "mister"))


def spelled(text):
    """With the numbers up to ten as words."""
    names = dict(
        enumerate(
            ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
        )
    )
    return re.sub(r"\d+", lambda number: names.get(int(number[0]), number[0]), text)


def word_errors(said, heard):
    row = list(range(len(words(heard)) + 1))
    for one in words(said):
        above, row = row, [row[0] + 1]
        for at, other in enumerate(words(heard)):
            row.append(min(above[at] + (one != other), above[at + 1] + 1, row[at] + 1))
    return row[-1]
