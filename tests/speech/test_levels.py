"""Channels that cancel, and floats at the scale of integers."""

import struct

import numpy as np
from clips import CLIPS, RATE, read, sox, words

SPEECH = read(CLIPS[1]) / 32768


def float_wav(*channels):
    data = np.stack(channels, 1).astype("<f4").tobytes()
    frame = 4 * len(channels)
    form = b"fmt " + struct.pack("<IHHIIHH", 16, 3, len(channels), RATE, RATE * frame, frame, 32)
    body = b"WAVE" + form + b"data" + struct.pack("<I", len(data)) + data
    return b"RIFF" + struct.pack("<I", len(body)) + body


def heard(listener, data):
    return listener.json("transcribe", "w", stdin=data)


def test_they_give_the_transcript_of_the_plain_audio(listener):
    expected = heard(listener, float_wav(SPEECH))
    assert "young man" in expected["text"]
    turned_halfway = np.where(np.arange(len(SPEECH)) < 1.5 * RATE, SPEECH, -SPEECH)
    for name, channels in {
        "antiphase": (SPEECH, -SPEECH),
        "turned halfway": (SPEECH, turned_halfway),
        "four channels": (SPEECH, SPEECH, -SPEECH, -SPEECH),
        "16 bits": (SPEECH * 2**15,),
        "32 bits, in antiphase": (SPEECH * 2**31, -SPEECH * 2**31),
    }.items():
        assert heard(listener, float_wav(*channels)) == expected, name


def test_channels_that_do_not_cancel_are_all_heard(listener):
    silence = np.zeros_like(SPEECH)
    assert "young man" in heard(listener, float_wav(silence, SPEECH))["text"]
    assert "young man" in heard(listener, float_wav(SPEECH * -0.001, SPEECH))["text"]


def test_a_noise_that_cancels_does_not_take_the_place_of_a_voice(listener):
    noise = np.random.default_rng(1).normal(0, 2.5 * SPEECH.std(), len(SPEECH))
    voice, noise = SPEECH / 8, noise / 8
    assert "young man" in heard(listener, float_wav(voice + noise, voice - noise))["text"]


def test_antiphase_in_a_file_joined_to_another(listener):
    first = sox("-n", "-r", "32000", "-t", "mp3", "-", "trim", "0", "1")
    second = sox(CLIPS[1], "-r", "44100", "-t", "mp3", "-", "remix", "1", "1i")
    assert "young" in words(heard(listener, first + second)["text"])
