"""Piper's en_US-ljspeech-medium, and what the converter makes of a voice's files."""

import codecs
import json

import numpy as np
import pytest
import wire
from clips import sox, word_errors, words, write
from graphs import model, node
from harness import wait_until
from piper import PiperVoice
from voices import CANCELLED, SPEAK, Speech, request, save_echo, speak

CHECK_MODEL, CHECKED, SHOW_MODEL, MODEL = 21, 14, 7, 6

SENTENCES = """The kettle is boiling, so I will make some tea.
Please close the window before you go to bed.
Tomorrow will be cloudy, with some rain after lunch.
Your train leaves from the other side of the station.
The children are playing in the garden behind the house.
Would you like me to read the next step again?
Add the sugar slowly, and keep stirring until it melts.
The front door has been locked since this morning.
She found an old letter at the bottom of the box.
There is enough bread left for the whole family.
Nobody answered the telephone, so I left a message.
The battery is almost empty and needs to be charged.
We walked along the river until the sun went down.
How many people are coming to dinner on Friday?
The library opens early and closes late in the summer.
Remember to water the plants while we are away.
His brother works as a doctor in a small town.
I could not find any music by that name.
Turn left at the bridge, and then follow the road.
That was the best meal we have had all year!""".splitlines()


@pytest.fixture
def speaker(daemon, convert, ljspeech):
    daemon.run("add", "v", convert(ljspeech))
    return daemon


@pytest.mark.unsanitized
def test_without_noise_the_samples_are_pipers(daemon, hearth, ljspeech, config):
    graph = hearth.fresh() / "quiet.onnx"
    graph.symlink_to(ljspeech)
    config["inference"] |= {"noise_scale": 0, "noise_w": 0}
    graph.with_suffix(".onnx.json").write_text(json.dumps(config))
    daemon.run("add", "v", hearth.convert(graph))
    text = " ".join(SENTENCES[:2])
    chunks = PiperVoice.load(graph).synthesize(text)
    for samples, chunk in zip(speak(daemon, "v", text).sentences, chunks, strict=True):
        # A thousandth of full scale, which is the converter's tolerance for float32.
        np.testing.assert_allclose(samples, chunk.audio_int16_array, atol=33, rtol=0)


def test_whisper_gets_back_what_it_says(speaker, whisper, tmp_path):
    speaker.run("add", "w", whisper("base"))
    speech = speak(speaker, "v", " ".join(SENTENCES), seed=1)
    assert (speech.texts, speech.rates) == (SENTENCES, {22050})
    raw, errors = ("-t", "s16", "-c", "1", "-r"), 0
    for said, samples in zip(SENTENCES, speech.sentences, strict=True):
        pcm = sox(*raw, 22050, "-", *raw, 16000, "-", "vol", "0.5", stdin=samples.tobytes())
        clip = write(tmp_path / "clip.wav", np.frombuffer(pcm, np.int16))
        errors += word_errors(said, speaker.json("transcribe", "w", clip)["text"])
    print("word errors:", errors, "of", len(words(" ".join(SENTENCES))))
    assert errors <= 0.1 * len(words(" ".join(SENTENCES)))


@pytest.mark.unsanitized
def test_a_seed_repeats_the_sound_and_speed_shortens_it(speaker):
    text = "Good morning. Good morning."
    first = speak(speaker, "v", text)
    seed = first.finish[7]
    assert not np.array_equal(*first.sentences)
    assert np.array_equal(speak(speaker, "v", list(text), seed=seed).samples, first.samples)
    assert not np.array_equal(speak(speaker, "v", text, seed=seed + 2).samples, first.samples)
    assert len(speak(speaker, "v", text, seed=seed, speed=2).samples) < 0.8 * len(first.samples)


@pytest.mark.unsanitized
def test_a_voice_is_described_and_has_known_answers(speaker):
    with wire.Connection(speaker) as connection:
        connection.send(2, SHOW_MODEL, {1: "v"})
        info = wire.decode(connection.receive()[MODEL])
        assert [info[at] for at in (27, 21, 31, 32)] == [b"speak", b"en-US", b"default", 22050]
        connection.send(3, CHECK_MODEL, {1: "v"})
        assert wire.decode(connection.receive()[CHECKED]) == {1: 1}


@pytest.mark.unsanitized
def test_a_client_that_stops_reading_is_paused_and_gives_up_its_memory(
    unstarted, convert, ljspeech
):
    daemon = unstarted.start("--memory-budget=150M")
    daemon.run("add", "v", convert(ljspeech))
    text = " ".join(SENTENCES[:6])
    with wire.Connection(daemon) as slow, wire.Connection(daemon) as busy:
        slow.send(2, SPEAK, request("v", text, seed=1))
        speech = Speech().receive(slow, until=lambda speech: speech.texts)
        wait_until(lambda: daemon.status()["paused_requests"] == 1)
        busy.send(2, SPEAK, request("v", text * 500, priority=wire.BACKGROUND))
        endless = Speech().receive(busy, until=lambda speech: speech.texts)
        expected = speak(daemon, "v", text, seed=1, priority=wire.INTERACTIVE).samples
        assert np.array_equal(speech.receive(slow).samples, expected)
        busy.send(2, wire.CANCEL, {})
        assert endless.receive(busy).finish[1] == CANCELLED
        assert len(endless.texts) < 20
    code, message = speak(daemon, "v", SENTENCES[0][:-1] * 6, speed=0.25).error
    assert (code, "the memory limit is" in message) == (wire.RESOURCE_EXHAUSTED, True)


def test_other_models_do_not_speak_and_a_voice_without_its_file_says_why(daemon, hearth, config):
    x = np.ones(2, np.float32)
    daemon.run("add", "plain", hearth.convert(model([node("Neg", "x")], {"x": x})))
    assert speak(daemon, "plain", "Yes.").error[1].startswith("the model cannot speak")
    graph = save_echo(hearth.fresh(), config)
    graph.with_suffix(".onnx.json").unlink()
    daemon.run("add", "bare", hearth.convert(graph))
    assert "without Piper's echo.onnx.json beside it" in speak(daemon, "bare", "Yes.").error[1]


def test_a_configuration_that_windows_saved_gives_the_same_package(hearth, config, echo_package):
    graph = save_echo(hearth.fresh(), config)
    text = json.dumps(config, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    graph.with_suffix(".onnx.json").write_bytes(codecs.BOM_UTF8 + text.encode())
    assert hearth.convert(graph).read_bytes() == echo_package.read_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"phoneme_type": "pinyin"}, 'phoneme_type is "pinyin"'),
        ({"espeak": {"voice": "-w out.wav"}}, "not a name that espeak-ng has"),
        ({"espeak": {"voice": "en/../../x"}}, "not a name that espeak-ng has"),
        ({"espeak": {}}, "espeak/voice is missing"),
        ({"audio": {"sample_rate": "fast"}}, "audio/sample_rate: type must be number"),
        ({"audio": {"sample_rate": 0}}, "the sample rate is 0"),
        ({"audio": {"sample_rate": 2**32 + 22050}}, "audio/sample_rate"),
        ({"inference": {"length_scale": 0}}, "the length scale must be above 0"),
        ({"num_speakers": 2}, "num_speakers is 2, and the graph has 1"),
        ({"speaker_id_map": {"al": 1}}, "speaker_id_map has 1, of 1 speakers"),
        ({"phoneme_id_map": {"^": [1], "$": [2]}}, 'phoneme_id_map lacks "_"'),
        ({"phoneme_id_map": {"_": [0], "^": [1], "$": [256]}}, "has the id 256"),
        ({"phoneme_map": {"a": ["\u2603"]}}, "phoneme_id_map lacks"),
    ],
)
def test_a_bad_configuration_is_refused_by_name(hearth, config, change, cause):
    graph = save_echo(hearth.fresh(), config | change)
    errors = hearth.command("hearth-convert", graph, "--check", status=1).stderr
    assert cause in errors
    assert "echo.onnx.json" in errors
