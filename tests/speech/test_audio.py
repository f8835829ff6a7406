"""hearth transcribe, on audio as people have it."""

import json
import re
import struct

import numpy as np
import pytest
from clips import CLIPS, RATE, SAID, read, sox, word_errors, words, write

CLIP = CLIPS[1]
SENTENCE = words(SAID[CLIP])


def assert_hears_the_sentence(transcript):
    # The reader slurs "ill-disposed", so that any noise decides how it is spelled.
    heard = words(transcript["text"])
    assert heard[:4] + heard[-2:] == SENTENCE[:4] + SENTENCE[-2:]
    assert word_errors(SAID[CLIP], transcript["text"]) <= 2


@pytest.fixture
def listener(daemon, whisper):
    daemon.run("add", "w", whisper("base"))
    return daemon


def test_every_format_rate_and_depth_gives_the_same_words(listener, tmp_path):
    for name, options in {
        "phone.wav": "-r 8000",
        "8 bits.WAV": "-b 8 -r 22050",
        "24 bits.wav": "-b 24 -r 96000 -c 2",
        "float.wav": "-e float -r 44100",
        "é.flac": "-r 48000 -c 2",
        "a.ogg": "-r 32000",
        "a.mp3": "-r 44100 -c 2 -C 128",
    }.items():
        sox(CLIP, *options.split(), tmp_path / name, "norm", "-1")
        transcript = listener.json("transcribe", "w", tmp_path / name)
        assert_hears_the_sentence(transcript)
        if name[0] in "aé":
            piped = listener.json("transcribe", "w", "-", stdin=(tmp_path / name).read_bytes())
            assert piped == transcript


def test_extra_chunks_and_unknown_lengths_change_nothing(listener, tmp_path):
    expected = listener.json("transcribe", "w", CLIP)
    pcm = read(CLIP).tobytes()
    form = b"fmt " + struct.pack("<IHHIIHH", 16, 1, 1, RATE, 2 * RATE, 2, 16)
    extra = b"JUNK" + struct.pack("<I", 70_001) + bytes(70_002)

    def wav(size, before=b"", after=b""):
        head = b"WAVE" + form + before + b"data" + struct.pack("<I", size)
        total = min(len(head) + size + len(after), 0xFFFFFFFF)
        return b"RIFF" + struct.pack("<I", total) + head + pcm + after

    for data in (wav(len(pcm), extra, extra), wav(0), wav(0x7FFFF000), wav(0xFFFFFFFF)):
        (tmp_path / "a.wav").write_bytes(data)
        assert listener.json("transcribe", "w", tmp_path / "a.wav") == expected
        assert listener.json("transcribe", "w", stdin=data) == expected


def test_silence_and_empty_input_give_no_text(listener, tmp_path):
    random = np.random.default_rng(0)
    hum = 3000 * np.sin(np.arange(5 * RATE) * 2 * np.pi * 50 / RATE)
    for samples in ([], [7], np.zeros(70 * RATE), random.normal(0, 30, 8 * RATE), hum):
        transcript = listener.json("transcribe", "w", write(tmp_path / "a.wav", samples))
        assert (transcript["text"], transcript["segments"]) == ("", [])
        assert transcript["duration"] == len(samples) / RATE
    assert listener.run("transcribe", "w", "-") == ("", "")
    assert listener.run("transcribe", "w", "--format=vtt")[0] == "WEBVTT\n\n"


@pytest.mark.parametrize("noise", [0, 20])
def test_speech_between_long_silences_is_found(listener, tmp_path, noise):
    samples = np.concatenate([np.zeros(58 * RATE), read(CLIP), np.zeros(40 * RATE)])
    samples += np.random.default_rng(0).normal(0, noise, len(samples))
    transcript = listener.json("transcribe", "w", write(tmp_path / "a.wav", samples))
    assert_hears_the_sentence(transcript)
    assert 57 < transcript["segments"][0]["start"] < transcript["segments"][-1]["end"] < 63


def test_it_writes_text_json_srt_and_vtt(listener, tmp_path):
    segments = listener.json("transcribe", "w", CLIPS[0])["segments"]
    text, errors = listener.run("transcribe", "w", CLIPS[0], "--progress")
    assert text.splitlines() == [segment["text"] for segment in segments]
    assert "0:07 of 0:07" in errors
    for name, start, point in (("a.SRT", "1\n", ","), ("a.vtt", "WEBVTT\n\n", r"\.")):
        assert listener.run("transcribe", "w", CLIPS[0], "-o", tmp_path / name)[0] == ""
        written = (tmp_path / name).read_text()
        time = rf"00:00:(\d\d{point}\d\d\d)"
        cues = re.findall(rf"{time} --> {time}\n(.+)\n\n", written)
        assert written.startswith(start)
        assert [
            (float(a.replace(",", ".")), float(b.replace(",", ".")), c) for a, b, c in cues
        ] == [(each["start"], each["end"], each["text"]) for each in segments]
    listener.run("transcribe", "w", CLIPS[0], "-o", tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text())["segments"] == segments


def test_what_is_not_audio_gets_a_clear_error(listener, tmp_path):
    notes, output = tmp_path / "notes.wav", tmp_path / "out.txt"
    notes.write_text("These are notes, and not a recording.\n" * 50)
    output.write_text("older")
    assert "notes.wav is not audio" in listener.refusal("transcribe", "w", notes, "-o", output)
    assert "standard input is not audio" in listener.refusal("transcribe", "w", stdin="RIFF text")
    assert "No such file" in listener.refusal("transcribe", "w", tmp_path / "absent.wav")
    assert "is a folder" in listener.refusal("transcribe", "w", tmp_path)
    assert "would replace" in listener.refusal("transcribe", "w", notes, "-o", notes)
    assert "no language 'xx'" in listener.refusal("transcribe", "w", CLIP, "--language=xx")
    for samples in (np.random.default_rng(0).bytes(600_000), read(CLIP).tobytes()):
        assert "is not audio" in listener.refusal("transcribe", "w", stdin=samples)
    assert output.read_text() == "older"


def test_faint_speech_in_a_hum_is_heard_though_louder_speech_follows(listener, tmp_path):
    faint = np.concatenate([read(CLIPS[2]), read(CLIP)]) / 8
    faint += 1300 * np.sin(np.arange(len(faint)) * 2 * np.pi * 50 / RATE)
    loud = read(CLIPS[4]) * (32000 / np.abs(read(CLIPS[4])).max())
    audio = write(tmp_path / "a.wav", np.concatenate([faint, loud]))
    heard = words(listener.json("transcribe", "w", audio)["text"])
    assert {"selfish", "young", "himself"} <= set(heard)


def test_clear_speech_is_heard_though_it_is_faint_beside_what_follows(listener, tmp_path):
    loud = read(CLIPS[4]) * (32000 / np.abs(read(CLIPS[4])).max())
    audio = np.concatenate([read(CLIP) / 30, np.zeros(RATE), loud])
    heard = words(listener.json("transcribe", "w", write(tmp_path / "a.wav", audio))["text"])
    assert {"young", "himself"} <= set(heard)


# Whether the model makes up words for the noise depends on its length.
@pytest.mark.parametrize("seconds", [27, 28, 29, 29.5])
def test_speech_that_starts_at_a_windows_edge_is_not_cut(listener, tmp_path, seconds):
    alone = listener.json("transcribe", "w", CLIPS[0])
    time = np.arange(seconds * RATE) / RATE
    noise = np.random.default_rng(0).normal(0, 30, len(time)) * (1 + 0.8 * np.sin(2.5 * time))
    audio = write(tmp_path / "a.wav", np.concatenate([noise, read(CLIPS[0])]))
    heard = listener.json("transcribe", "w", audio)
    assert word_errors(alone["text"], heard["text"]) <= 2
    assert "leisure" in words(heard["text"])
    assert heard["segments"][0]["start"] > seconds - 1
