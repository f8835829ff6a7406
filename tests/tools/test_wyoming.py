"""hearth wyoming, through the client that Home Assistant uses."""

import asyncio
import io
import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from harness import NOBODY, PATIENCE_SECONDS, finish, private_daemon, wait_until
from recorder import MODEL
from served_models import CLIP, assert_heard
from speech import clips
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.error import Error
from wyoming.event import Event, read_event, write_event
from wyoming.info import Describe, Info
from wyoming.ping import Ping, Pong
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeStopped,
    SynthesizeVoice,
)

# Each reading has random noise, which the protocol cannot seed. Whisper is sure of these words.
SAID = "Thank you very much for your help. Please turn off the light."


@contextmanager
def serving(daemon, *flags, **options):
    """Gives the port."""
    with daemon.spawn("wyoming", "--listen", "127.0.0.1:0", *flags, **options) as process:
        try:
            line = process.stderr.readline().decode()
            assert "listening on" in line, line
            yield int(re.search(r":(\d+)$", line)[1])
        finally:
            process.terminate()
            finish(process)


@pytest.fixture(scope="module")
def port(talker):
    with serving(talker) as port:
        yield port


class Satellite:
    """Wyoming's AsyncClient, with blocking calls."""

    def __init__(self, port):
        self.runner = asyncio.Runner()
        self.client = AsyncClient.from_uri(f"tcp://127.0.0.1:{port}")

    def wait(self, awaitable):
        return self.runner.run(asyncio.wait_for(awaitable, PATIENCE_SECONDS))

    def __enter__(self):
        self.wait(self.client.connect())
        return self

    def __exit__(self, *_):
        self.wait(self.client.disconnect())
        self.runner.close()

    def send(self, *events):
        for event in events:
            self.wait(self.client.write_event(event.event()))
        return self

    def read(self, kind):
        event = self.wait(self.client.read_event())
        assert kind.is_type(event.type), event
        return kind.from_event(event)

    def read_chunks(self):
        chunks = []
        while not AudioStop.is_type((event := self.wait(self.client.read_event())).type):
            chunks.append(AudioChunk.from_event(event))
        return chunks

    def transcribe(self, chunks, **wishes):
        start = AudioStart(chunks[0].rate, chunks[0].width, chunks[0].channels)
        return self.send(Transcribe(**wishes), start, *chunks, AudioStop()).read(Transcript)


def clip_chunks():
    pcm = clips.read(CLIP).tobytes()
    return [AudioChunk(clips.RATE, 2, 1, pcm[at : at + 2048]) for at in range(0, len(pcm), 2048)]


def test_it_describes_its_models(port):
    with Satellite(port) as satellite:
        info = satellite.send(Describe()).read(Info)
        assert satellite.send(Ping("a")).read(Pong).text == "a"
    [[model], [voice]] = info.asr[0].models, info.tts[0].voices
    assert (model.name, voice.name, voice.speakers) == ("whisper", "voice", None)
    assert "de" in model.languages and voice.languages[0].startswith("en")
    assert model.installed and voice.installed and info.tts[0].supports_synthesize_streaming


def test_it_transcribes_and_hears_what_it_says(port):
    with Satellite(port) as satellite:
        heard = satellite.transcribe(clip_chunks())
        assert_heard(heard.text)
        assert heard.language == "en" and heard.text == heard.text.strip()
        start = satellite.send(Synthesize(SAID)).read(AudioStart)
        assert (start.rate, start.width, start.channels) == (22050, 2, 1)
        heard = satellite.transcribe(satellite.read_chunks(), name="whisper", language="en-GB")
        assert clips.word_errors(SAID, heard.text) <= 2


def test_it_speaks_while_the_text_is_coming(port):
    with Satellite(port) as satellite:
        satellite.send(SynthesizeStart(SynthesizeVoice("voice")), SynthesizeChunk(SAID[:-10]))
        satellite.read(AudioStart)
        first = satellite.read(AudioChunk)
        satellite.send(SynthesizeChunk(SAID[-10:]), Synthesize(SAID), SynthesizeStop())
        chunks = [first, *satellite.read_chunks()]
        satellite.read(SynthesizeStopped)
        assert clips.word_errors(SAID, satellite.transcribe(chunks, language="en").text) <= 2


def test_leaving_cancels(talker, port):
    with Satellite(port) as satellite:
        satellite.send(Synthesize(SAID * 1000)).read(AudioStart)
    wait_until(lambda: talker.status()["active_requests"] == 0)


def test_the_choice_of_model_and_what_reaches_it(recorder):
    recorder.models = [
        MODEL | {"name": name, "tasks": ["speak", "transcribe"], "languages": [language]}
        for name, language in {"a": "en_US", "b": "en_GB", "c": "de_DE", "hidden": "fr"}.items()
    ]
    flags = ("--model=c", "--model=a", "--model=b")
    with serving(recorder.daemon, *flags) as port, Satellite(port) as satellite:
        voices = satellite.send(Describe()).read(Info).tts[0].voices
        assert [each.name for each in voices] == ["c", "a", "b"]
        assert [each.name for each in voices[0].speakers] == MODEL["voices"]
        for voice, chosen in [
            (None, "c"),
            (SynthesizeVoice(language="en-gb"), "b"),
            (SynthesizeVoice(language="en_AU"), "a"),
            (SynthesizeVoice("b", speaker="af_alloy"), "b"),
        ]:
            satellite.send(Synthesize("é", voice)).read(AudioStart)
            satellite.read(AudioStop)
            assert (recorder.task.model, recorder.input.decode()) == (chosen, "é")
        assert (recorder.task.voice, recorder.task.priority) == ("af_alloy", 1)
        satellite.transcribe([AudioChunk(8000, 2, 2, b"1234")], transcript_names=["Aga", "Hob"])
        task = recorder.task
        assert (task.sample_rate, task.channels, task.prompt) == (8000, 2, "Aga, Hob")
        assert (
            "hidden" in satellite.send(Synthesize("a", SynthesizeVoice("hidden"))).read(Error).text
        )


def framed(*events):
    file = io.BytesIO()
    for event in events:
        write_event(event if isinstance(event, Event) else event.event(), file)
    return file.getvalue()


def connect(port):
    return socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"POST / HTTP/1.1\r\n\r\n" + framed(Describe()), "first line"),
        (b"[1]\n", "must have a type"),
        (b"a" * 300_000, "limit of 262144"),
        (b'{"type": "audio-chunk", "payload_length": 5000000}\n', "limit of 4194304"),
        (b'{"type": "a", "data_length": -1}\n', "data_length"),
        (b'{"type": "a", "data_length": 1}\n1', "must be an object"),
        (framed(AudioStart(16000, 3, 1)), "width"),
        (framed(AudioStart(1, 2, 1)), "rate"),
        (framed(Event("audio-start")), "rate"),
        (framed(AudioStart(16000, 2, 1), AudioChunk(8000, 2, 1, b"ab")), "rate has changed"),
        (framed(AudioStart(16000, 2, 1), Synthesize("a")), "before the one before it ended"),
        (framed(Transcribe(language="xx"), AudioStart(16000, 2, 1)), "xx"),
        (framed(SynthesizeChunk("a")), "without its start"),
        (framed(Synthesize("a" * 70_000)), "limit of 65536"),
        (framed(Synthesize("<speak/>", text_format="ssml")), "text_format"),
        (framed(Synthesize("a", SynthesizeVoice("voice", speaker="Zed"))), "Zed"),
        (framed(Event("synthesize", {"text": 1})), "text must be a string"),
        (framed(Event("synthesize", {"text": "a", "voice": "b"})), "voice must be an object"),
    ],
    ids=range(18),
)
def test_a_bad_event_gets_the_cause_and_ends_the_connection(port, sent, cause):
    with connect(port) as connection, connection.makefile("rb") as file:
        connection.sendall(framed(Event("unknown")) + sent)
        assert cause in Error.from_event(read_event(file)).text
        assert read_event(file) is None


def answer_to_describe(connection):
    connection.sendall(framed(Describe()))
    with connection.makefile("rb") as file:
        return read_event(file)


def test_connections_are_limited_and_outlive_the_daemon(build_dir):
    with private_daemon(build_dir) as daemon, serving(daemon) as port, ExitStack() as stack:
        with connect(port) as early:
            assert "is hearthd running" in answer_to_describe(early).data["text"]
        daemon.start()

        def is_refused():
            return answer_to_describe(stack.enter_context(connect(port))).data.get("code") == "busy"

        first = stack.enter_context(connect(port))
        assert answer_to_describe(first).data == {"asr": [], "tts": []}
        assert any(is_refused() for _ in range(32))
        daemon.stop()
        daemon.start()
        assert answer_to_describe(first).type == "info"
        stack.close()
        wait_until(lambda: not is_refused())


def test_wrong_flags(talker):
    assert "--allow" in talker.refusal("wyoming", "--listen", "0.0.0.0:0")
    assert "absent" in talker.refusal("wyoming", "--listen", "127.0.0.1:0", "--model", "absent")
    for flags in ("--listen=127.0.0.1", "--allow=kitchen", "--allow=127.0.0.0/33", "--allow=::1/"):
        talker.run("wyoming", flags, status=2)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
def test_other_users_need_an_invitation_or_a_trusted_server(build_dir):
    def answer(port):
        """Only the socket's owner matters, and a child makes it as another user."""
        program = 'exec 3<>"/dev/tcp/127.0.0.1/$0"; echo \'{"type": "describe"}\' >&3; head -1 <&3'
        line = subprocess.check_output(
            ["bash", "-c", program, str(port)], timeout=PATIENCE_SECONDS, **NOBODY
        )
        return json.loads(line)["type"]

    with private_daemon(build_dir) as daemon:
        shutil.copy(daemon.bin_dir / "hearth-wyoming", daemon.folder)
        daemon.share_programs().start()
        for flags, expected in [
            ((), "error"),
            (("--allow=127.0.0.2/31",), "error"),
            (("--allow=127.0.0.0/31",), "info"),
        ]:
            with serving(daemon, *flags) as port:
                assert answer(port) == expected
        daemon.stop()
        daemon.start(config="trusted_gateways = [0]")
        with serving(daemon) as port:
            assert answer(port) == "info"
