"""Whisper's generation_config.json."""

import json
import shutil
from pathlib import Path

import pytest
import tiny_models
from clips import CLIPS
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

GRAPHS = Path(__file__).parents[2] / "tools/models/whisper-tiny"
# transformers' tokens when it is given the same settings as arguments.
EXPECTED = json.loads(Path(__file__).with_name("reference.json").read_text())["tiny"]
END, FRENCH, TRANSLATE = 50257, 50265, 50358


def text_tokens(mode):
    return [token for token in EXPECTED[mode][0] if token < END]


@pytest.fixture
def transcribe(daemon, hearth, checkpoint):
    """Converts whisper-tiny with a changed configuration, and gives a function to run it."""

    def with_config(**changes):
        folder = shutil.copytree(GRAPHS, hearth.fresh() / "model")
        config = json.loads((checkpoint("tiny") / "generation_config.json").read_text())
        (folder / "generation_config.json").write_text(json.dumps(config | changes))
        weights = checkpoint("tiny") / "model.safetensors"
        package = hearth.convert(folder, "--weights", weights, "--quant=f32")
        daemon.run("add", "w", package)
        package.unlink()

        def run(*flags):
            segments = daemon.json("transcribe", "w", CLIPS[0], *flags)["segments"]
            return [token for segment in segments for token in segment["tokens"]]

        return run

    return with_config


@pytest.mark.unsanitized
def test_the_language_is_a_default(transcribe):
    run = transcribe(language="German", task="transcribe", num_beams=1, max_length=225)
    assert run("--no-timestamps") == text_tokens("german") != text_tokens("plain")
    assert run("--no-timestamps", "--language=auto") == text_tokens("plain")


@pytest.mark.unsanitized
def test_forced_decoder_ids(transcribe, daemon):
    run = transcribe(forced_decoder_ids=[[1, FRENCH], [2, TRANSLATE]])
    assert run() == text_tokens("translated")
    assert daemon.json("transcribe", "w", CLIPS[1])["language"] == "fr"


@pytest.mark.unsanitized
def test_logit_rules(transcribe):
    plain = text_tokens("plain")
    heard = transcribe(bad_words_ids=[plain[4:6]], no_repeat_ngram_size=1)("--no-timestamps")
    assert heard[:5] == plain[:5] and heard[5] != plain[5]
    assert len(set(heard)) == len(heard) > 10


@pytest.fixture
def small(hearth):
    return tiny_models.listener(hearth.fresh())


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("num_beams", 5),
        ("language", "klingon"),
        ("task", "translate"),
        ("forced_decoder_ids", [[1, 7]]),
        ("condition_on_prev_tokens", True),
        ("no_speech_threshold", 0.1),
        ("decoder_start_token_id", 3),
        ("max_new_tokens", 10),
        ("hop_length", 80),
    ],
)
def test_refusals_name_the_key(hearth, small, key, value):
    file = "preprocessor_config.json" if key == "hop_length" else "generation_config.json"
    (small / file).write_text(json.dumps({key: value}))
    [problem] = hearth.report(small, status=1)["problems"]
    assert key in problem["reason"] and file in problem["reason"]


def test_every_name_of_a_language_is_known():
    source = Path(__file__).parents[2] / "converter/text/whisper_languages.cpp"
    table = "".join(
        line.split('"')[1] for line in source.read_text().splitlines() if line.startswith('    "')
    )
    assert dict(entry.split("=") for entry in table.strip(",").split(",")) == TO_LANGUAGE_CODE
