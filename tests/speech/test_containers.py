"""Each container, and files that are joined, padded or cut short."""

import json
import socket
import struct

import pytest
from clips import CLIPS, RATE, read, sox, words, write
from tools.served_models import ffmpeg

SECONDS = 8


@pytest.fixture
def silence(tmp_path):
    """It shows how much of a file is read, and costs the model nothing."""
    return write(tmp_path / "silence.wav", [0] * SECONDS * RATE)


def encoded(source, path, *options):
    sox("-D", source, *options, path)
    return path.read_bytes()


def id3_tag(size):
    return b"ID3\3\0\0" + struct.pack(">I", size) + bytes(size)


def test_an_mp3_that_states_no_length_is_read_to_its_end(listener, tmp_path):
    # The first frames are the largest, so that a length estimated from them is far too short.
    noise = ("synth", "0.3", "whitenoise", "vol", "0.5", "pad", "0", SECONDS)
    data = sox("-D", "-n", "-r", "44100", "-C", "-4.2", "-t", "mp3", "-", *noise)
    heard = listener.json("transcribe", "w", stdin=data)
    assert heard["duration"] == pytest.approx(SECONDS + 0.3, abs=0.15)


@pytest.mark.parametrize("name, quality", [("a.mp3", "-4.2"), ("a.ogg", "3")])
def test_joined_files_are_read_whatever_their_rates(listener, silence, tmp_path, name, quality):
    first = encoded(silence, tmp_path / name, "-C", quality, "-r", "32000")
    second = encoded(CLIPS[1], tmp_path / name, "-C", quality, "-r", "44100", "-c", "2")
    tags = b"TAG" + bytes(125) + id3_tag(100) if name == "a.mp3" else b""
    heard = listener.json("transcribe", "w", stdin=first + first + tags + second + first)
    assert "young" in words(heard["text"])
    assert heard["duration"] == pytest.approx(3 * SECONDS + len(read(CLIPS[1])) / RATE, abs=0.6)


def test_an_mp3_may_start_and_end_with_other_bytes(listener, silence, tmp_path):
    data = encoded(silence, tmp_path / "a.mp3")
    for odd in (id3_tag(20) + bytes(1300) + data, data[100:], data + bytes(500)):
        output, errors = listener.run("transcribe", "w", "--json", stdin=odd)
        assert (json.loads(output)["duration"], errors) == (pytest.approx(SECONDS, abs=0.2), "")


@pytest.mark.parametrize(
    "name, options",
    [("a.wav", ""), ("a.flac", ""), ("a.ogg", ""), ("a.mp3", ""), ("a.mp3", "-C -4.2")],
)
def test_a_file_that_is_cut_short_is_damaged(listener, silence, tmp_path, name, options):
    path = tmp_path / name
    data = encoded(silence, path, *options.split())[:-11]
    data = data[: len(data) // 2] if name in ("a.wav", "a.flac") else data
    path.write_bytes(data)
    assert f"{name} is damaged" in listener.refusal("transcribe", "w", path)
    assert "standard input is damaged" in listener.refusal("transcribe", "w", stdin=data)


def test_what_follows_a_hole_in_an_mp3_is_still_heard(listener, silence, tmp_path):
    data = encoded(silence, tmp_path / "a.mp3") + bytes(5000)
    data += encoded(CLIPS[1], tmp_path / "a.mp3")
    output, errors = listener.run("transcribe", "w", stdin=data, status=1)
    assert ("young" in words(output), "are no frames" in errors) == (True, True)


def test_24_bits_in_four_bytes_are_read_as_arecord_writes_them(listener, tmp_path):
    samples = (read(CLIPS[1]).astype("<i4") << 8).repeat(2).tobytes()
    layout = struct.pack("<HHIIHH", 1, 2, RATE, 8 * RATE, 8, 24)
    chunks = struct.pack("<4sI16s4sI", b"fmt ", 16, layout, b"data", len(samples)) + samples
    data = b"RIFF" + struct.pack("<I", 4 + len(chunks)) + b"WAVE" + chunks
    plain = encoded(CLIPS[1], tmp_path / "a.wav", "-c", "2")
    heard = listener.json("transcribe", "w", stdin=data)
    assert "young" in words(heard["text"])
    assert heard == listener.json("transcribe", "w", stdin=plain)


def test_live_needs_wav_on_a_pipe(listener, silence, tmp_path):
    for name in ("a.ogg", "a.flac", "a.mp3"):
        data = encoded(silence, tmp_path / name)
        assert "--live needs WAV" in listener.refusal("transcribe", "w", "--live", stdin=data)
        listener.run("transcribe", "w", "--live", tmp_path / name)


PICTURE = "-f lavfi -i color=s=16x16:d=1"
# A browser's MediaRecorder writes as it records, so it states no sizes and has no index.
RECORDINGS = {
    "a.webm": "-c:a libopus",
    "chrome.webm": "-c:a libopus -ac 2 -live 1",
    "firefox.ogg": "-c:a libopus",
    "safari.mp4": "-movflags frag_keyframe+empty_moov -frag_duration 500000",
    "index last.m4a": "-ar 44100",
    "index first.m4a": "-movflags +faststart",
    "lossless.m4a": "-c:a alac",
    "film.mp4": f"{PICTURE} -map 1 -map 0 -c:v mpeg4",
    "cover.mp3": f"{PICTURE} -map 0 -map 1 -c:v png -write_id3v1 1 -metadata title=a",
    "a.aac": "",
    "a.aiff": "",
    "adpcm.wav": "-c:a adpcm_ima_wav",
}


def recording(name, source, folder):
    ffmpeg("-i", source, *RECORDINGS[name].split(), folder / name)
    return (folder / name).read_bytes()


@pytest.mark.parametrize("name", RECORDINGS)
def test_recordings_are_heard_from_a_pipe(listener, tmp_path, name):
    data = recording(name, CLIPS[1], tmp_path)
    heard = listener.json("transcribe", "w", "--language=en", stdin=data)
    assert "young" in words(heard["text"])
    assert heard["duration"] == pytest.approx(len(read(CLIPS[1])) / RATE, abs=0.15)


@pytest.mark.parametrize("name", ["a.webm", "chrome.webm", "index last.m4a", "index first.m4a"])
def test_half_a_recording_is_damaged(listener, tmp_path, name):
    data = recording(name, CLIPS[1], tmp_path)
    _, errors = listener.run("transcribe", "w", stdin=data[: len(data) // 2], status=1)
    assert "standard input is damaged" in errors


@pytest.mark.parametrize("name", ["a.ogg", "a.flac"])
def test_a_changed_byte_is_damage(listener, tmp_path, name):
    data = bytearray(encoded(CLIPS[0], tmp_path / name))
    data[len(data) // 2] ^= 1
    assert "is damaged" in listener.run("transcribe", "w", stdin=bytes(data), status=1)[1]


def test_a_tag_or_padding_at_the_end_is_no_damage(listener, silence, tmp_path):
    tagged = [
        encoded(silence, tmp_path / name) + b"TAG" + bytes(125) for name in ("a.flac", "a.ogg")
    ]
    # An odd number of GSM's blocks, and so a byte of padding.
    short = write(tmp_path / "short.wav", [0] * (SECONDS * RATE - 640))
    for data in (*tagged, encoded(short, tmp_path / "a.wav", "-e", "gsm", "-r", 8000)):
        assert listener.json("transcribe", "w", stdin=data)["duration"] == pytest.approx(
            SECONDS, abs=0.1
        )


def test_a_playlist_opens_no_file_and_no_url(listener, tmp_path):
    recording("a.aac", CLIPS[1], tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        head = "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:9,\n"
        for playlist in (
            f"{head}{tmp_path}/a.aac\n#EXT-X-ENDLIST\n",
            f"{head}http://127.0.0.1:{server.getsockname()[1]}/a.aac\n#EXT-X-ENDLIST\n",
            "ffconcat version 1.0\nfile a.aac\n",
        ):
            (tmp_path / "list.m3u8").write_text(playlist)
            assert "is not audio" in listener.refusal("transcribe", "w", "list.m3u8", cwd=tmp_path)
        server.setblocking(False)
        pytest.raises(BlockingIOError, server.accept)


def test_other_codecs_and_silent_films_are_refused(listener, silence, tmp_path):
    ffmpeg("-i", silence, "-c:a", "ac3", tmp_path / "a.mkv")
    assert "codec, ac3, is not supported" in listener.refusal("transcribe", "w", tmp_path / "a.mkv")
    ffmpeg(*PICTURE.split(), "-c:v", "mpeg4", tmp_path / "a.mp4")
    assert "it has no sound" in listener.refusal("transcribe", "w", tmp_path / "a.mp4")
