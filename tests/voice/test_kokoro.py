"""Kokoro, with made-up voices."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from graphs import floats, ints, model, node, onnxruntime_outputs
from huggingface_hub import hf_hub_download
from voices import LOUDEST, speak

REPOSITORY = "onnx-community/Kokoro-82M-v1.0-ONNX"
TEXT = "Water the garden, please!"
LANGUAGES = {"af_heart": "en-us", "af_bella": "en-us", "bm_george": "en-gb"}


def styles_of(name):
    return floats(510, 256, seed=list(LANGUAGES).index(name)) / 100


def feed_for(folder, name, speed):
    """As the model's card says."""
    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    command = ["espeak-ng", "-q", "--ipa", "-v", LANGUAGES[name], TEXT]
    environment = {"PATH": "/usr/bin", "PULSE_SERVER": ""}
    lines = subprocess.check_output(command, env=environment).decode().splitlines()
    ids = [vocabulary[each] for each in "{}, {}!".format(*lines)]
    style = styles_of(name)[len(ids)][None]
    return {"input_ids": ints([0, *ids, 0]), "style": style, "speed": np.float32([speed])}


@pytest.fixture
def folder(tmp_path):
    """The hub's layout, with a graph whose samples show its inputs."""
    for name in ("onnx", "voices"):
        (tmp_path / name).mkdir()
    (tmp_path / "tokenizer.json").symlink_to(hf_hub_download(REPOSITORY, "tokenizer.json"))
    for name in LANGUAGES:
        styles_of(name).tofile(tmp_path / f"voices/{name}.bin")
    inputs = {"input_ids": ints([0, 1, 0]), "style": floats(1, 256), "speed": floats(1)}
    weights = {"table": np.arange(178, dtype=np.float32) / 200, "first": ints(0)}
    nodes = [node("Gather", "table input_ids", "ids"), node("Unsqueeze", "speed first", "pace")]
    nodes += [node("Concat", "ids style pace", "waveform", axis=1)]
    graph = model(nodes, inputs, weights, "waveform")
    graph.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "length"
    onnx.save(graph, tmp_path / "onnx/model.onnx")
    return tmp_path


def test_the_graph_gets_the_ids_the_style_of_their_length_and_the_speed(daemon, hearth, folder):
    (folder / "voices/jf_alpha.bin").write_bytes(b"")
    package = folder / "k.hearth"
    assert "jf_alpha" in hearth.command("hearth-convert", folder, "-o", package).stderr
    daemon.run("add", "k", package)
    for voice, speed in [(None, 1), ("af_bella", 0.5), ("bm_george", 0.75)]:
        speech = speak(daemon, "k", TEXT, voice=voice, speed=speed)
        feed = feed_for(folder, voice or "af_heart", speed)
        (expected,) = onnxruntime_outputs(folder / "onnx/model.onnx", feed)["waveform"]
        np.testing.assert_allclose(speech.samples, expected * LOUDEST, atol=1, rtol=0)
        assert speech.rates == {24000}
    # More phonemes than a voice has styles for.
    assert len(speak(daemon, "k", "777777 " * 40).samples) > 3 * 256


def test_without_voices_the_package_says_why_it_has_no_task(daemon, hearth, folder):
    (folder / "voices").rename(folder / "elsewhere")
    daemon.run("add", "k", hearth.convert(folder))
    assert "without any of Kokoro's voices/*.bin" in speak(daemon, "k", TEXT).error[1]


@pytest.mark.parametrize(
    ("styles", "cause"),
    [(floats(509, 256), "has at least 510 rows"), (floats(510, 256) * np.inf, "are not finite")],
)
def test_a_damaged_voice_is_refused(hearth, folder, styles, cause):
    styles.tofile(folder / "voices/af_bella.bin")
    errors = hearth.command("hearth-convert", folder, "--check", status=1).stderr
    assert "af_bella.bin" in errors
    assert cause in errors


def with_stable_phases(source):
    """Kokoro takes the phase of numbers whose imaginary part is zero but for rounding, so each
    runtime gets its own signs, and a waveform of its own. Here the imaginary parts are 1, and the
    waveform is scaled to a peak of 1, since a made-up voice is too loud."""
    graph = source.graph
    (stft,) = (each for each in graph.node if each.op_type == "STFT")
    (last,) = (each for each in graph.node if "waveform" in each.output)
    graph.node.extend(
        [node("Mul", "bins real", "reals"), node("Add", "reals unit", stft.output[0])]
    )
    graph.node.extend([node("Abs", "loud", "sizes"), node("ReduceMax", "sizes", "peak")])
    graph.node.append(node("Div", "loud peak", "waveform"))
    stft.output[0], last.output[0] = "bins", "loud"
    for name, values in [("real", [1, 0]), ("unit", [0, 1])]:
        graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    return source


@pytest.mark.full
@pytest.mark.unsanitized
def test_the_real_graph_speaks_as_in_onnxruntime(daemon, hearth, folder):
    graph = folder / "onnx/model.onnx"
    onnx.save(with_stable_phases(onnx.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))), graph)
    daemon.run("add", "k", hearth.convert(folder))
    actual = speak(daemon, "k", TEXT, voice="bm_george").samples / LOUDEST
    (expected,) = onnxruntime_outputs(graph, feed_for(folder, "bm_george", 1))["waveform"]
    print("relative error:", np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    # The pitch's phase is a running sum that grows to thousands of radians, in float32.
    assert np.linalg.norm(actual - expected) < 0.02 * np.linalg.norm(expected)
