"""Word timestamps."""

import json
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import word_reference
from clips import CLIPS, RATE, joined, read, write

EXPECTED = json.loads(Path(__file__).with_name("word_reference.json").read_text())
MODELS = Path(__file__).parents[2] / "tools/models"


def words_of(transcript):
    for segment in transcript["segments"]:
        words = segment["words"]
        assert "".join(word["word"] for word in words) == "".join(segment["text"].split())
        times = [time for word in words for time in (word["start"], word["end"])]
        assert all(a <= b for a, b in pairwise([segment["start"], *times, segment["end"]]))
        assert all(0 < word["probability"] <= 1 for word in words)
    return [word for segment in transcript["segments"] for word in segment["words"]]


def with_heads(hearth, checkpoint, heads):
    """The flags that convert whisper-tiny with another configuration."""
    folder = hearth.fresh()
    for file in checkpoint("tiny").glob("[a-z]*"):
        if file.name != "generation_config.json":
            (folder / file.name).symlink_to(file)
    config = json.loads((checkpoint("tiny") / "generation_config.json").read_text())
    (folder / "generation_config.json").write_text(json.dumps(config | {"alignment_heads": heads}))
    return MODELS / "whisper-tiny", "--weights", folder / "model.safetensors", "--quant=f32"


@pytest.mark.parametrize("heads", EXPECTED)
def test_float32_gives_openais_times(daemon, hearth, whisper, checkpoint, heads):
    if heads == "own":
        daemon.run("add", "w", whisper("tiny", "f32"))
    else:
        daemon.run("add", "w", hearth.convert(*with_heads(hearth, checkpoint, None)))
    for clip, expected in zip(CLIPS, EXPECTED[heads], strict=True):
        starts = {0: None} | {before[0]: word[1] for before, word in pairwise(expected)}
        ends = {at: end for at, _, end in expected}
        at, text = 0, ""
        for word in words_of(daemon.json("transcribe", "w", clip, "--no-timestamps", "--words")):
            # The first word, and one after a full stop, lose the pause before them.
            if at > 0 and not text.endswith("."):
                assert word["start"] == pytest.approx(starts[at]), word
            text = " " + word["word"]
            assert word["end"] == pytest.approx(ends[at + len(re.sub(r"\W+$", "", text))]), word
            at += len(text)


def test_words_keep_their_times_in_long_audio_and_change_no_segment(listener, tmp_path):
    samples, spans = joined(45)
    path = write(tmp_path / "long.wav", samples)
    timed = listener.json("transcribe", "w", path, "--words")
    words = words_of(timed)
    # Each clip's last word but one, as it is timed in the clip alone. Clip 1 has the short encoder.
    for index, anchor in [(1, "young"), (2, "selfish")]:
        alone = words_of(listener.json("transcribe", "w", CLIPS[index], "--words"))
        (start,) = [word["start"] for word in alone if word["word"].startswith(anchor)]
        found = [word["start"] for word in words if word["word"].startswith(anchor)]
        expected = [at + start for each, at, _ in spans if each == index]
        assert found == pytest.approx(expected, abs=0.2)
    for segment in timed["segments"]:
        del segment["words"]
    assert timed == listener.json("transcribe", "w", path)


def test_the_first_word_does_not_take_the_silence_before_it(listener, tmp_path):
    path = write(tmp_path / "late.wav", np.concatenate([np.zeros(2 * RATE), read(CLIPS[1])]))
    first = words_of(listener.json("transcribe", "w", path, "--words", "--no-timestamps"))[0]
    assert 1.5 < first["start"] < first["end"] < 2.6


def test_a_language_without_spaces_has_a_word_for_each_token(listener):
    words = words_of(listener.json("transcribe", "w", CLIPS[2], "--words", "--language=zh"))
    assert sum(not word["word"].isascii() for word in words) > 3


@pytest.mark.unsanitized
@pytest.mark.parametrize(("heads", "status"), [([[4, 0]], 0), ([[0, 6]], 0), ([[1]], 1)])
def test_heads_that_the_decoder_lacks_are_named(hearth, checkpoint, heads, status):
    flags = with_heads(hearth, checkpoint, heads)
    done = hearth.command("hearth-convert", *flags, "--check", status=status)
    assert "alignment_heads" in done.stderr


@pytest.mark.full
def test_the_stored_times_are_openais(checkpoint):
    assert word_reference.compute(checkpoint("tiny")) == EXPECTED
