"""Transcriptions beside other work, and as the audio is recorded."""

import json
import re
import select
import subprocess
from pathlib import Path

import numpy as np
import wire
from clips import CLIPS, RATE, as_recorded, joined, read, sox, words, write
from harness import PATIENCE_SECONDS, answer_of, finish, ids, private_daemon, wait_until

CHAT_MODEL = Path(__file__).parents[1] / "data/qwen3-genai-fp32"


def first_line_before_the_end(client, data):
    client.stdin.write(data)
    client.stdin.flush()
    assert select.select([client.stdout], [], [], PATIENCE_SECONDS)[0]
    return client.stdout.readline().decode()


def test_segments_come_while_the_recording_goes_on(listener):
    client = listener.spawn("transcribe", "w", "-")
    assert words(first_line_before_the_end(client, as_recorded(joined(31)[0])))
    finish(client)

    client = listener.spawn("transcribe", "w", "-", "--live")
    sentence = np.concatenate([read(CLIPS[1]), np.zeros(RATE, np.int16)])
    assert "young" in words(first_line_before_the_end(client, as_recorded(sentence)))
    wait_until(lambda: listener.status()["paused_requests"] == 1)
    assert listener.status()["kv_bytes"] == 0
    assert "himself" in words(finish(client, read(CLIPS[4]).tobytes())[0])


def test_an_app_may_cut_its_samples_anywhere(listener, build_dir, tmp_path):
    stereo = tmp_path / "stereo.wav"
    sox(write(tmp_path / "mono.wav", joined(35)[0]), "-r", "44100", "-c", "2", stereo)
    expected = listener.json("transcribe", "w", stereo)
    for piece in ("4999", "100000000"):
        command = [build_dir / "tests/speech_client_check", listener.socket, piece]
        lines = subprocess.check_output(command, input=read(stereo).tobytes()).decode().splitlines()
        assert lines == [
            f"{each['start']:.2f} {each['end']:.2f} {each['text']}" for each in expected["segments"]
        ] + ["en"]


def test_nothing_of_one_request_shows_in_another(listener):
    alone = [listener.json("transcribe", "w", clip) for clip in CLIPS]
    listener.json("transcribe", "w", CLIPS[0], "--language=de", "--prompt=Guten Morgen")
    clients = [listener.spawn("transcribe", "w", clip, "--json") for clip in CLIPS]
    assert [answer_of(client) for client in clients] == alone


def test_a_prompt_from_a_file_that_windows_saved(listener):
    clean, saved = (
        listener.json("transcribe", "w", CLIPS[0], f"--prompt={prompt}")
        for prompt in ("DASHWOOD\nJOHN", "\ufeffDASHWOOD\r\nJOHN\r")
    )
    assert saved == clean


def test_an_hour_of_audio_holds_up_no_chat_and_a_disconnect_ends_it(listener, convert, tmp_path):
    listener.run("add", "chat", convert(CHAT_MODEL))
    expected = listener.generate("chat", ids(0, 10), 20)["tokens"]
    hour = write(tmp_path / "hour.wav", np.tile(joined(60)[0], 60))
    client = listener.spawn("transcribe", "w", hour)
    assert client.stdout.readline()
    assert listener.generate("chat", ids(0, 10), 20)["tokens"] == expected
    assert client.poll() is None
    client.kill()
    client.communicate()
    wait_until(lambda: listener.status()["active_requests"] == 0)
    assert "it can transcribe" in listener.refusal("generate", "w", "--prompt=Hi")
    assert "cannot transcribe" in listener.refusal("transcribe", "chat", CLIPS[0])


def test_transcriptions_take_turns_within_the_budget(build_dir, whisper):
    package = whisper("tiny")
    with private_daemon(build_dir) as daemon:
        daemon.start(f"--memory-budget={package.stat().st_size + (16 << 20)}")
        daemon.run("add", "w", package)
        needed = re.search(r"needs (\d+) bytes", daemon.refusal("transcribe", "w", CLIPS[0]))[1]
        daemon.stop()
        budget = package.stat().st_size + int(needed) + (16 << 20)
        daemon.start(f"--memory-budget={budget}")
        alone = daemon.run("transcribe", "w", CLIPS[1], "--json")[0]
        clients = [daemon.spawn("transcribe", "w", CLIPS[1], "--json") for _ in range(6)]
        private = 0
        while any(client.poll() is None for client in clients):
            private = max(private, daemon.kilobytes("RssAnon") << 10)
        assert [answer_of(client) for client in clients] == [json.loads(alone)] * 6
        assert private + package.stat().st_size < 1.05 * budget


def test_a_client_that_sends_too_far_ahead_is_cut_off(listener):
    with wire.Connection(listener) as connection:
        connection.send(1, wire.TRANSCRIBE, {1: "w", 2: 100})
        assert "sample rate is 100 Hz" in wire.error_of(connection.receive_last(1))[1]
        connection.send(1, wire.AUDIO, {1: bytes(100)})
        connection.send(2, wire.TRANSCRIBE, {1: "w"})
        connection.send(2, wire.AUDIO, {1: bytes((1 << 20) + 2)})
        code, message = wire.error_of(connection.receive())
        assert (code, "1048576 bytes ahead" in message) == (wire.PROTOCOL, True)
