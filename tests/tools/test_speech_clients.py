"""Speech from each client: the command, Python and the gateway."""

import base64
import http.client
import io
import json
import os
import select
import signal
import threading
import wave
from contextlib import closing

import numpy as np
import openai
import pytest
from gateways import serving, validated
from harness import PATIENCE_SECONDS, finish, wait_until
from served_models import CLIP, assert_heard, ffmpeg, total
from speech.clips import word_errors

# Each reading has random noise, and not every caller can seed it. Whisper is sure of these words.
SAID = "Thank you very much for your help. Please turn off the light."
SPEECH = "/v1/audio/speech"
LONG = "This sentence is said over and over again. " * 1000


def assert_says(daemon, audio, said=SAID):
    assert (
        word_errors(said, daemon.run("transcribe", "whisper", "--language=en", stdin=audio)[0]) <= 2
    )


def assert_idle(daemon):
    wait_until(lambda: daemon.status()["active_requests"] == 0)


def test_the_command_writes_wav(talker, library, tmp_path):
    path = tmp_path / "a.WAV"
    report = talker.json("speak", "voice", "-o", path, "--seed=1", "--speed=1.1", stdin=SAID)
    assert_says(talker, path.read_bytes())
    with wave.open(str(path)) as file:
        assert file.getparams()[:3] == (1, 2, 22050)
        assert file.getnframes() / 22050 == pytest.approx(report["seconds"])
    library.Client(talker.socket).speak("voice", SAID, seed=1, speed=1.1).save(tmp_path / "b.wav")
    assert (tmp_path / "b.wav").read_bytes() == path.read_bytes()


def test_the_command_speaks_before_its_input_ends(talker):
    with talker.spawn("speak", "voice", "--seed=1") as speaker:
        os.write(speaker.stdin.fileno(), SAID[:-10].encode())
        start = speaker.stdout.read(1000)
        speaker.stdin.write(SAID[-10:].encode())
        speaker.stdin.close()
        assert_says(talker, start + speaker.stdout.read())
    assert speaker.returncode == 0


def test_a_book_is_heard_from_its_start_and_ctrl_c_ends_it(talker, tmp_path):
    # Far more than may be sent ahead of the daemon, or be spoken in a test.
    (tmp_path / "book").write_text(100 * LONG)
    with (tmp_path / "book").open() as book, talker.spawn("speak", "voice", stdin=book) as speaker:
        is_heard = select.select([speaker.stdout], [], [], PATIENCE_SECONDS)[0]
        speaker.send_signal(signal.SIGINT)
        assert is_heard and speaker.stdout.read().startswith(b"RIFF")
    assert speaker.returncode == -signal.SIGINT
    assert_idle(talker)


def test_the_command_takes_text_as_windows_saves_it(recorder, tmp_path):
    # A CRLF straddles each read.
    text = ("\ufeff" + "a" * 4092 + "\r\n" + "\uff21" * 1365 + "\r\n" * 5000).encode()
    (tmp_path / "text").write_bytes(text)
    with (tmp_path / "text").open() as file:
        flags = ("-o", tmp_path / "a.wav", "--voice=b", "--priority=background")
        finish(recorder.daemon.spawn("speak", "m", *flags, stdin=file), stdin=None)
    assert recorder.input == text[3:].replace(b"\r\n", b"\n")
    assert (recorder.task.voice, recorder.task.priority) == ("b", 3)


def test_the_commands_refusals_leave_the_file(talker, tmp_path):
    path = tmp_path / "a.wav"
    path.write_text("older")
    for flags, text, cause in [
        (["voice"], " \n", "nothing to say"),
        (["voice"], b"caf\xe9 au lait.", "UTF-8"),
        (["voice", "--voice=Zed"], "a", "Zed"),
        (["voice", "--speed=9"], "a", "speed"),
        (["whisper"], "a", "speak"),
    ]:
        assert cause in talker.refusal("speak", *flags, "-o", path, stdin=text)
    assert path.read_text() == "older"
    assert ".wav" in talker.run("speak", "voice", "-o", tmp_path / "a.mp3", status=2)[1]
    assert "-o" in talker.run("speak", "voice", "--json", status=2)[1]


def test_python_speaks_text_that_is_still_coming(talker, connect):
    client, heard = connect(talker.socket), threading.Event()

    def write():
        yield from SAID[:-10]
        heard.wait()
        yield SAID[-10:]

    try:
        sounds = client.stream_sound("voice", write(), seed=2)
        first = next(sounds)
    finally:
        heard.set()
    whole = client.speak("voice", SAID, seed=2)
    assert (first.text.strip(), whole.text) == ("Thank you very much for your help.", SAID)
    assert b"".join(each.pcm for each in (first, *sounds)) == whole.pcm


def test_python_cancels_and_fails(talker, connect, fails):
    client = connect(talker.socket)
    with closing(client.stream_sound("voice", LONG)) as sounds:
        next(sounds)
    assert_idle(talker)
    assert client.speak("voice", []).seconds == 0
    with fails("invalid_argument"):
        client.speak("voice", "a", voice="Zed")
    with pytest.raises(TypeError, match="strings"):
        client.speak("voice", [b"a"])


def test_smoke_tries_each_task(talker):
    checks = {check["name"]: check["ok"] for check in talker.json("smoke")["checks"]}
    assert checks["speak with voice"] and checks["transcribe with whisper"]


@pytest.fixture(scope="module")
def gateway(talker):
    with serving(talker) as gateway:
        yield gateway


def test_the_gateways_default_is_mp3(talker, gateway):
    reply = gateway.client.audio.speech.create(model="voice", voice="alloy", input=SAID)
    assert reply.response.headers["content-type"] == "audio/mpeg"
    assert ffmpeg("-f", "mp3", "-i", "-", "-f", "s16le", "-", stdin=reply.content)
    assert_says(talker, reply.content)


def test_a_browsers_recording_gets_the_times_of_its_words(talker, gateway):
    webm = ffmpeg("-i", CLIP, "-c:a", "libopus", "-live", 1, "-f", "webm", "-")
    reply = gateway.client.audio.transcriptions.create(
        model="whisper",
        file=("blob", webm),
        response_format="verbose_json",
        timestamp_granularities=["word"],
    )
    assert_heard(validated(reply).text)
    assert [each.word for each in reply.words] == reply.text.split()
    times = [0, *(time for each in reply.words for time in (each.start, each.end)), reply.duration]
    assert times == sorted(times) and times[-2] > reply.duration / 2
    printed = talker.json("transcribe", "whisper", "--words", stdin=webm)["segments"]
    assert [word for each in printed for word in each["words"]] == reply.to_dict()["words"]


def test_closing_a_stream_of_speech_cancels_it(talker, gateway):
    create = gateway.client.audio.speech.with_streaming_response.create
    with create(model="voice", voice="default", input=LONG) as reply:
        assert next(reply.iter_bytes(1000))
        assert total(talker, "running_requests") + total(talker, "paused_requests") == 1
    assert_idle(talker)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"input": "..."}, "nothing to say"),
        ({"input": ""}, "text"),
        ({"voice": "Zed"}, "Zed"),
        ({"speed": 9}, "speed"),
        ({"response_format": "mid"}, "response_format"),
        ({"instructions": "Whisper it"}, "instructions"),
        ({"model": "whisper"}, "does not speak"),
    ],
)
def test_refused_speech(gateway, options, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        gateway.client.audio.speech.create(
            **{"model": "voice", "voice": "ash", "input": "a"} | options
        )


def tone(rate):
    return 10_000 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)


@pytest.fixture
def singer(recorder):
    """A gateway whose daemon says a second of a tone, in uneven pieces."""
    pieces = np.split(tone(16000).astype(np.int16), [1, 700, 9000])
    recorder.events[:0] = [
        {"sound": {"pcm": each.tobytes(), "sample_rate": 16000}} for each in pieces
    ]
    with serving(recorder.daemon) as gateway:
        yield gateway


def test_each_format_holds_the_sound_at_24_khz(singer):
    def speak(kind, **options):
        create = singer.client.audio.speech.create
        return create(model="m", voice="nova", input="a", response_format=kind, **options).content

    pcm = speak("pcm")
    np.testing.assert_allclose(np.frombuffer(pcm, np.int16)[99:-99], tone(24000)[99:-99], atol=10)
    with wave.open(io.BytesIO(speak("wav"))) as file:
        assert (file.getframerate(), file.readframes(99_999)) == (24000, pcm)
    for kind, container in {"flac": "flac", "mp3": "mp3", "opus": "ogg", "aac": "aac"}.items():
        decoded = ffmpeg(
            "-f", container, "-i", "-", "-ar", 24000, "-f", "s16le", "-", stdin=speak(kind)
        )
        samples = np.frombuffer(decoded, np.int16)
        # A lossy codec pads with a few frames.
        assert decoded == pcm if kind == "flac" else 24000 <= len(samples) < 27000
        assert np.abs(np.fft.rfft(samples[:24000])).argmax() == 440
    *deltas, done = (
        json.loads(line[6:]) for line in speak("pcm", stream_format="sse").split(b"\n\n")[:-1]
    )
    assert b"".join(base64.b64decode(each["audio"]) for each in deltas) == pcm
    assert done["type"] == "speech.audio.done"


def test_openais_voices_stand_for_the_models(singer, recorder):
    for given, sent in {"alloy": "af_alloy", "nova": "", "first": "first", "Zed": "Zed"}.items():
        assert (
            singer.ask("POST", SPEECH, {"model": "m", "input": "a", "voice": given}).status == 200
        )
        assert recorder.task.voice == sent


def test_speech_that_fails_halfway_does_not_look_whole(singer, recorder):
    recorder.events[-1] = {"error": {"code": "UNAVAILABLE"}, "last": True}
    with pytest.raises(http.client.IncompleteRead):
        singer.ask("POST", SPEECH, {"model": "m", "input": "a"})
