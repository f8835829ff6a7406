"""What the clients make of a WAV's samples, and of a transcript's words."""

import numpy as np
import pytest
from gateways import serving, validated
from served_models import CLIP
from speech.clips import sox, write

WORDS = [(" Tea,", 0.25, 0.5, 0.75), (" please.", 0.5, 1.0, 0.5)]


@pytest.mark.parametrize(
    "options",
    ["-b 8", "-b 16", "-b 24 -c 3", "-b 32", "-e float", "-e float -b 64", "-e a-law", "-e u-law"],
)
def test_wav_samples_are_soxs(recorder, tmp_path, options):
    every_value = write(tmp_path / "all.wav", np.arange(-32768, 32768))
    sox("-D", every_value, *options.split(), tmp_path / "a.wav")
    recorder.daemon.run("transcribe", "m", tmp_path / "a.wav")
    assert recorder.input == sox(tmp_path / "a.wav", "-t", "f32", "-")


def test_words_and_confidence(recorder, connect):
    names = ("text", "start_seconds", "end_seconds", "probability")
    segment = {"end_seconds": 1, "mean_logprob": -0.25, "no_speech_probability": 0.125}
    segment["words"] = [dict(zip(names, word, strict=True)) for word in WORDS]
    recorder.events[:0] = [{"output": {"text": " Tea, please.", "segment": segment}}]
    expected = [
        {"word": text.strip(), "start": start, "end": end, "probability": probability}
        for text, start, end, probability in WORDS
    ]

    [printed] = recorder.daemon.json("transcribe", "m", CLIP, "--words")["segments"]
    assert recorder.task.words and printed["words"] == expected
    assert (printed["avg_logprob"], printed["no_speech_prob"]) == (-0.25, 0.125)
    assert "--json" in recorder.daemon.run("transcribe", "m", CLIP, "--words", status=2)[1]

    [heard] = connect(recorder.daemon.socket).transcribe("m", b"", words=True).segments
    assert recorder.task.words and heard.mean_logprob == -0.25
    assert [(w.text, w.start, w.end, w.probability) for w in heard.words] == WORDS

    with serving(recorder.daemon) as gateway:
        reply = gateway.client.audio.transcriptions.create(
            model="m",
            file=CLIP,
            response_format="verbose_json",
            timestamp_granularities=["word", "segment"],
        )
    assert recorder.task.words and validated(reply).to_dict()["words"] == expected
