"""The short encoder, which takes audio of a few seconds."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from clips import CLIPS, FOLDER, RATE, SAID, read, spelled, word_errors, write
from graphs import onnxruntime_outputs
from safetensors.numpy import load_file
from test_packages import with_weights
from transformers import WhisperFeatureExtractor

MODELS = Path(__file__).parents[2] / "tools/models"
COMMANDS = {
    FOLDER.parent / "cards/002.wav": "four queen of clubs",
    FOLDER.parent / "cards/005.wav": "eight of spades four of clubs seven of hearts",
    CLIPS[1]: SAID[CLIPS[1]],
    CLIPS[4]: SAID[CLIPS[4]],
}


def short_and_whole(daemon, folder, samples, *flags):
    """Silence makes the audio too long for the short encoder, and changes no feature."""
    padded = np.pad(samples, (0, 5 * RATE - len(samples)))
    paths = [write(folder / f"{len(each)}.wav", each) for each in (samples, padded)]
    return [daemon.json("transcribe", "w", path, *flags) for path in paths]


def logprob_of(transcript):
    return transcript["segments"][0]["avg_logprob"]


def test_it_is_the_encoder_on_some_of_its_positions(hearth, whisper, checkpoint):
    weights = load_file(checkpoint("base") / "model.safetensors")
    spread = 256 + np.arange(1, 65) * 1179 // 64
    rows = np.concatenate([np.arange(256), spread, np.arange(1436, 1500)])
    table = "model.encoder.embed_positions.weight"
    source = with_weights(MODELS / "whisper-base/encoder_model.onnx", weights)
    (tensor,) = (each for each in source.graph.initializer if "positions" in each.name)
    tensor.CopyFrom(onnx.numpy_helper.from_array(weights[table][rows], tensor.name))
    del source.graph.value_info[:]
    source.graph.input[0].type.tensor_type.shape.dim[2].dim_value = 768
    features = WhisperFeatureExtractor()(read(CLIPS[1]) / 32768, sampling_rate=RATE)
    feed = {"input_features": np.float32(features["input_features"])[..., :768]}
    (expected,) = onnxruntime_outputs(source, feed).values()
    (actual,) = hearth.run(whisper("base"), feed, "--graph=speech/short_encoder").values()
    # The converter's tolerance at 8 bits.
    assert np.linalg.norm(actual - expected) < 0.1 * np.linalg.norm(expected)


@pytest.mark.parametrize("flags", [[], ["--no-timestamps"]])
def test_commands_are_heard_as_well_and_only_once(daemon, whisper, tmp_path, flags):
    daemon.run("add", "w", whisper("base"))
    errors = np.zeros(2)
    for clip, said in COMMANDS.items():
        short, whole = short_and_whole(daemon, tmp_path, read(clip), *flags)
        assert logprob_of(short) != logprob_of(whole)
        assert (len(short["segments"]), short["language"]) == (1, "en")
        if flags:
            assert [short["segments"][0][key] for key in ("start", "end")] == [0, short["duration"]]
        errors += [word_errors(said, spelled(each["text"])) for each in (short, whole)]
    assert errors[0] <= errors[1]


def test_doubtful_speech_gets_the_whole_encoder(listener, tmp_path):
    backwards = read(CLIPS[1])[::-1]
    short, whole = short_and_whole(listener, tmp_path, backwards, "--language=en")
    assert logprob_of(short) == logprob_of(whole)
    assert short["segments"][0]["tokens"] == whole["segments"][0]["tokens"]


def test_float32_has_none(daemon, whisper, tmp_path):
    daemon.run("add", "w", whisper("tiny", "f32"))
    short, whole = short_and_whole(daemon, tmp_path, read(CLIPS[1]))
    assert logprob_of(short) == logprob_of(whole)
