"""What is kept of a transcription that fails or is interrupted."""

import json
import os
import select
import signal
import struct

import numpy as np
from clips import CLIPS, RATE, as_recorded, joined, read, sox, words, write
from harness import PATIENCE_SECONDS, finish, wait_until

SENTENCE = np.concatenate([read(CLIPS[1]), np.zeros(RATE, np.int16)])


def wait_for_progress(client):
    """Until some of the audio is transcribed."""
    shown = b""
    while not shown.replace(b"0:00", b"").partition(b" of")[0].strip():
        assert select.select([client.stderr], [], [], PATIENCE_SECONDS)[0]
        piece = os.read(client.stderr.fileno(), 4096)
        assert piece
        shown = piece.rpartition(b"\r")[2]


def start_recording(listener, samples, *flags):
    client = listener.spawn("transcribe", "w", "--live", "--progress", *flags)
    client.stdin.write(as_recorded(samples))
    client.stdin.flush()
    wait_for_progress(client)
    return client


def test_ctrl_c_ends_a_recording_and_keeps_all_of_it(listener, tmp_path):
    output = tmp_path / "out.json"
    output.write_text("older")
    client = start_recording(listener, SENTENCE, "-o", output)
    client.stdin.write(read(CLIPS[4]).tobytes())
    client.stdin.flush()
    client.send_signal(signal.SIGINT)
    client.wait(PATIENCE_SECONDS)
    finish(client)
    assert {"young", "himself"} <= set(words(json.loads(output.read_text())["text"]))


def test_a_second_ctrl_c_aborts(listener, tmp_path):
    client = start_recording(listener, SENTENCE, "-o", tmp_path / "out.txt")
    listener.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: client.send_signal(signal.SIGINT) or client.poll() is not None)
    finally:
        listener.process.send_signal(signal.SIGCONT)
    finish(client, status=-signal.SIGINT)
    assert not (tmp_path / "out.txt").exists()


def test_ctrl_c_on_a_file_keeps_what_was_finished(listener, tmp_path):
    audio, output = write(tmp_path / "a.wav", np.tile(joined(30)[0], 20)), tmp_path / "out.txt"
    client = listener.spawn("transcribe", "w", audio, "--progress", "-o", output)
    wait_for_progress(client)
    client.send_signal(signal.SIGINT)
    assert "interrupted" in finish(client, status=-signal.SIGINT)[1]
    assert words(output.read_text())


def test_a_daemon_that_stops_leaves_what_was_finished_beside_an_older_file(listener, tmp_path):
    output = tmp_path / "out.json"
    output.write_text("older")
    client = start_recording(listener, SENTENCE, "-o", output)
    listener.stop()
    assert "out.json.partial" in finish(client, status=1)[1]
    kept = json.loads((tmp_path / "out.json.partial").read_text())
    assert ("young" in words(kept["text"]), kept["language"]) == (True, "en")
    assert output.read_text() == "older"


def test_what_comes_before_a_bad_sample_is_transcribed(listener, tmp_path):
    sox(CLIPS[1], "-e", "float", "-r", "22050", tmp_path / "a.wav")
    data, nan = (tmp_path / "a.wav").read_bytes(), struct.pack("<f", np.nan)
    first = data.index(b"data") + 8
    spoiled = data[:first] + nan + data[first + 4 :]
    assert "a sample of nan" in listener.refusal("transcribe", "w", stdin=spoiled)
    output = tmp_path / "out.srt"
    spoiled = data[:-400] + nan + data[-396:]
    assert "a sample of nan" in listener.refusal("transcribe", "w", "-o", output, stdin=spoiled)
    assert "young" in words(output.read_text())
