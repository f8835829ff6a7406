"""The real models, against transformers and against what was said."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import reference
import static_whisper
from clips import CLIPS, RATE, SAID, joined, read, word_errors, words, write
from safetensors.numpy import load_file
from transformers import WhisperFeatureExtractor

EXPECTED = json.loads(Path(__file__).with_name("reference.json").read_text())
END, TIME_ZERO = 50257, 50364


def tokens_of(transcript):
    return [token for segment in transcript["segments"] for token in segment["tokens"]]


def assert_gives_transformers_tokens(daemon, size, modes):
    for mode in modes:
        for clip, expected in zip(CLIPS, EXPECTED[size][mode], strict=False):
            transcript = daemon.json("transcribe", "w", clip, *reference.MODES[mode][0])
            assert tokens_of(transcript) == [token for token in expected if token < END], mode
            duration = len(read(clip)) / RATE
            times = [min(duration, (token - TIME_ZERO) / 50) for token in expected if token > END]
            given = [each[key] for each in transcript["segments"] for key in ("start", "end")]
            assert given == pytest.approx(times[: len(given)] or [0, duration])


@pytest.mark.parametrize("bins, seconds", [(80, 7), (128, 30)])
def test_features_equal_transformers(build_dir, bins, seconds):
    samples = (joined(30)[0][: seconds * RATE] / 32768).astype(np.float32)
    command = [build_dir / "tests/features_driver", str(bins)]
    output = subprocess.run(
        command, input=samples.tobytes(), capture_output=True, check=True
    ).stdout
    expected = WhisperFeatureExtractor(feature_size=bins)(samples, sampling_rate=RATE)
    # 80 dB below the loudest, a float32 transform keeps three or four digits.
    np.testing.assert_allclose(
        np.frombuffer(output, np.float32), expected["input_features"][0].ravel(), atol=1e-4
    )


@pytest.mark.parametrize("size", ["tiny", pytest.param("base", marks=pytest.mark.full)])
def test_float32_gives_transformers_tokens(daemon, whisper, size):
    daemon.run("add", "w", whisper(size, "f32"))
    assert_gives_transformers_tokens(daemon, size, reference.MODES)


@pytest.mark.parametrize(
    "size, four_axes, whole_caches",
    [
        ("tiny", False, False),
        pytest.param("tiny", True, True, marks=pytest.mark.full),
        pytest.param("base", False, True, marks=pytest.mark.full),
        pytest.param("base", True, False, marks=pytest.mark.full),
    ],
)
@pytest.mark.unsanitized
def test_the_static_layout_gives_them_too(
    daemon, hearth, checkpoint, size, four_axes, whole_caches
):
    weights = checkpoint(size) / "model.safetensors"
    folder = static_whisper.export(load_file(weights), hearth.fresh(), four_axes, whole_caches)
    for name in ("tokenizer.json", "generation_config.json"):
        shutil.copy(checkpoint(size) / name, folder)
    package = hearth.convert(folder, "--quant=f32")
    assert package.stat().st_size < 1.05 * weights.stat().st_size
    daemon.run("add", "w", package)
    assert_gives_transformers_tokens(daemon, size, ["plain", "timed", "german"])
    assert "no initial prompt" in daemon.refusal("transcribe", "w", CLIPS[0], "--prompt=Dashwood")


@pytest.mark.parametrize("size", ["tiny", pytest.param("base", marks=pytest.mark.full)])
def test_q8_is_within_a_point_of_float32(daemon, whisper, size):
    rates = {}
    for quant in ("f32", "q8"):
        daemon.run("add", "w", whisper(size, quant))
        heard = [daemon.json("transcribe", "w", clip)["text"] for clip in CLIPS]
        errors = sum(map(word_errors, SAID.values(), heard))
        rates[quant] = errors / len(words(" ".join(SAID.values())))
    print(rates)
    assert rates["q8"] <= rates["f32"] + 0.01


def test_the_language_is_detected_and_translated(daemon, whisper, tmp_path):
    daemon.run("add", "w", whisper("base"))
    spanish = tmp_path / "es.wav"
    sentence = "Buenos días. Mi hermano vive en una casa muy grande, cerca de la ciudad."
    subprocess.run(["espeak-ng", "-v", "es", "-s", "140", "-w", spanish, sentence], check=True)
    heard = daemon.json("transcribe", "w", spanish)
    assert (heard["language"], "casa" in words(heard["text"])) == ("es", True)
    assert "house" in words(daemon.json("transcribe", "w", spanish, "--translate")["text"])
    assert daemon.json("transcribe", "w", CLIPS[1])["language"] == "en"


@pytest.mark.parametrize(
    "size, minutes", [("tiny", 2), pytest.param("base", 10, marks=pytest.mark.full)]
)
def test_long_audio_loses_and_repeats_no_sentence(daemon, whisper, tmp_path, size, minutes):
    daemon.run("add", "w", whisper(size))
    daemon.json("transcribe", "w", write(tmp_path / "short.wav", joined(65, seed=1)[0]))
    peak = daemon.kilobytes("VmHWM")
    samples, spans = joined(60 * minutes)
    transcript = daemon.json("transcribe", "w", write(tmp_path / "long.wav", samples))
    assert daemon.kilobytes("VmHWM") < 1.05 * peak

    # Each clip has a word that no other has, and that these models hear.
    marks = ["leisure", "young", "selfish", "respectable", "himself"]
    assert [word for word in words(transcript["text"]) if word in marks] == [
        marks[index] for index, _, _ in spans
    ]
    times = [each[key] for each in transcript["segments"] for key in ("start", "end")]
    assert times == sorted(times)
    assert spans[-1][2] - 2 < times[-1] <= transcript["duration"] == len(samples) / RATE


@pytest.mark.full
@pytest.mark.parametrize("size", ["tiny", "base"])
def test_the_stored_tokens_are_transformers(checkpoint, size):
    assert reference.compute(checkpoint(size)) == EXPECTED[size]
