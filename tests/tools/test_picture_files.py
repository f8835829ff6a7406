"""The pixels that each client sends for a picture's file."""

import base64
import io
import socket
import struct
import zlib

import anthropic
import numpy as np
import ollama
import pytest
from gateways import CHAT, serving
from PIL import ExifTags, Image, ImageOps
from served_models import ffmpeg
from transformers.image_transforms import convert_to_rgb

NOISE = np.random.default_rng(0).integers(0, 256, (23, 37, 4), np.uint8)
RGB = Image.fromarray(NOISE[..., :3])


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def by_transformers(data):
    return convert_to_rgb(ImageOps.exif_transpose(Image.open(io.BytesIO(data))), return_numpy=True)


def by_ffmpeg(*options):
    return ffmpeg(
        "-i", "-", *options, "-c:v", "png", "-f", "image2pipe", "-", stdin=FILES["RGBA.png"]()
    )


RGBA = Image.fromarray(NOISE)
FILES = {
    "colour.jpg": lambda: saved(RGB, "JPEG"),
    "progressive.jpg": lambda: saved(RGB, "JPEG", progressive=True, subsampling=0),
    "grey.jpg": lambda: saved(RGB.convert("L"), "JPEG"),
    "CMYK.jpg": lambda: saved(Image.fromarray(NOISE, "CMYK"), "JPEG"),
    "RGBA.png": lambda: saved(RGBA, "PNG"),
    "grey and alpha.png": lambda: saved(RGBA.convert("LA"), "PNG"),
    "1 bit.png": lambda: saved(RGB.convert("1"), "PNG"),
    "palette.png": lambda: saved(RGB.quantize(13), "PNG", transparency=3),
    "one clear colour.png": lambda: saved(RGB, "PNG", transparency=RGB.getpixel((1, 1))),
    "16 bits.png": lambda: by_ffmpeg("-pix_fmt", "rgba64be"),
    "interlaced.png": lambda: by_ffmpeg("-flags", "+ildct"),
    "lossy.webp": lambda: saved(RGB, "WEBP"),
    "alpha.webp": lambda: saved(RGBA, "WEBP", lossless=True),
    "animated.webp": lambda: saved(
        RGB, "WEBP", save_all=True, append_images=[RGB.rotate(9)], lossless=True
    ),
}


@pytest.fixture(params=["command", "python"])
def decoded(request, recorder, library, tmp_path):
    """Gives the pixels that are sent for a file, or with `refused`, the message."""

    def decode(data, refused=False):
        path = tmp_path / "my photo"
        path.write_bytes(data)
        if request.param == "command":
            _, errors = recorder.daemon.run(
                "chat", "m", "--image", path, stdin="?", status=int(refused)
            )
            return errors if refused else recorder.pixels[0]
        if refused:
            return str(pytest.raises(library.HearthError, library.Picture.open, path).value)
        message = {"role": "user", "content": "?", "pictures": [library.Picture.open(path)]}
        library.Client(recorder.daemon.socket).generate("m", [message])
        return recorder.pixels[0]

    return decode


def test_every_kind_of_file_gives_transformers_pixels(decoded):
    for name, make in FILES.items():
        np.testing.assert_array_equal(decoded(make()), by_transformers(make()), name)


def test_grey_of_16_bits_is_scaled_and_not_clipped(decoded):
    grey = NOISE.view(np.uint16)[..., 0]
    np.testing.assert_array_equal(decoded(saved(Image.fromarray(grey), "PNG"))[..., 1], grey >> 8)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_exif_turns_it_upright(decoded, kind):
    for orientation in range(10):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        data = saved(RGB, kind, exif=exif)
        np.testing.assert_array_equal(decoded(data), by_transformers(data), orientation)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_photo_past_the_daemons_limit_is_halved(decoded, kind):
    image = RGB.resize((4099, 4097), Image.Resampling.BILINEAR)
    data = saved(image, kind, compress_level=0)
    expected = np.array(Image.open(io.BytesIO(data)).reduce(2))
    # JPEG's own scaling rounds at other steps than an average of its pixels does.
    assert np.abs(decoded(data) - expected.astype(int)).mean() < (1 if kind == "JPEG" else 1e-9)


def claiming(side):
    """Small files whose headers claim so many pixels a side."""
    png, jpeg = saved(RGB, "PNG"), saved(RGB, "JPEG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    at = jpeg.index(b"\xff\xc0") + 5
    yield png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    yield jpeg[:at] + struct.pack(">HH", side, side) + jpeg[at + 4 :]


def test_bad_files_are_refused_with_the_cause(decoded):
    for data in (b"", b"<svg/>", saved(RGB, "GIF")):
        assert "JPEG, PNG or WebP" in decoded(data, refused=True)
    for name in ("colour.jpg", "progressive.jpg", "RGBA.png", "lossy.webp"):
        assert "cannot decode" in decoded(FILES[name]()[:-200], refused=True), name
    for data in claiming(60_000):
        assert "limit" in decoded(data, refused=True)


def test_the_command_sends_pictures_with_the_first_question(recorder, tmp_path):
    (tmp_path / "a").write_bytes(saved(RGB, "PNG"))
    (tmp_path / "b").write_bytes(saved(RGB.resize((1000, 900)), "PNG"))
    flags = ("chat", "m", "--image", tmp_path / "a", "--image", tmp_path / "b", "--max-tiles=2")
    recorder.daemon.run(*flags, stdin="What?\nWhere?\n")
    sent = [[(p.width, p.max_tiles) for p in m.pictures] for m in recorder.task.chat.messages]
    assert sent == [[(37, 2), (1000, 2)], [], []]
    assert "needs a question" in recorder.daemon.refusal(*flags)
    assert "No such file" in recorder.daemon.refusal("chat", "m", "--image", tmp_path / "c")
    recorder.daemon.run("chat", "m", "--max-tiles=2", status=2)
    recorder.models[0]["takes_pictures"] = False
    assert "takes no pictures" in recorder.daemon.refusal(*flags, stdin="What?")


def test_python_counts_positions_in_characters(recorder, connect, library, fails):
    client = connect(recorder.daemon.socket)
    large = np.array(RGB.resize((1000, 900)))
    pictures = [library.Picture(1000, 900, large, position=3), library.Picture.open(RGB, 1, 2)]
    client.generate("m", [{"role": "user", "content": "éàü!", "pictures": pictures}])
    assert [(p.position, p.max_tiles) for p in recorder.message.pictures] == [(2, 2), (6, 0)]
    np.testing.assert_array_equal(recorder.pixels[1], large)
    for bad in (
        library.Picture(2, 2, bytes(11)),
        library.Picture(1, 1, bytes(3), position=9),
        library.Picture(*large.shape[:2], large),
        library.Picture(1000, 900, large.transpose(2, 0, 1)),
    ):
        with fails("invalid_argument"):
            client.generate("m", [{"role": "user", "content": "?", "pictures": [bad]}])


@pytest.fixture
def gateway(recorder):
    with serving(recorder.daemon) as gateway:
        yield gateway


def chat_with(*urls):
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {"model": "m", "messages": [{"role": "user", "content": parts}]}


def test_each_dialect_takes_pictures(recorder, gateway):
    # More than a body without pictures may have.
    pixels = np.random.default_rng(0).integers(0, 256, (1100, 1200, 3), np.uint8)
    data = saved(Image.fromarray(pixels), "PNG", compress_level=0)
    digits = base64.b64encode(data).decode()
    url = f"data:image/png;base64,{digits}"

    def sent():
        np.testing.assert_array_equal(recorder.pixels, [pixels])
        [picture] = recorder.message.pictures
        return recorder.message.content, picture.position, picture.max_tiles

    def around(part, kind="text"):
        first, *rest = ({"type": kind, "text": text} for text in "éab")
        return [{"role": "user", "content": [first, part, *rest]}]

    gateway.chat(around({"type": "image_url", "image_url": {"url": url, "detail": "low"}}), n=2)
    assert sent() == ("éa\nb", 2, 1)
    part = {"type": "input_image", "image_url": url, "detail": "auto"}
    gateway.client.responses.create(model="m", input=around(part, "input_text"))
    assert sent() == ("éa\nb", 2, 0)
    part = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": digits},
    }
    claude = anthropic.Anthropic(base_url=gateway.url, api_key="any")
    claude.messages.create(model="m", max_tokens=1, messages=around(part))
    assert sent() == ("éa\nb", 2, 0)
    llama = ollama.Client(gateway.url)
    llama.chat("m", [{"role": "user", "content": "a", "images": [data]}])
    assert sent() == ("a", 0, 0)
    llama.generate("m", "b", images=[data])
    assert sent() == ("b", 0, 0)
    assert "vision" in llama.show("m").capabilities


def test_base64_as_tools_write_it(recorder, gateway):
    data = saved(RGB, "PNG")
    for extra in range(3):
        padded = data + bytes(extra)
        for digits in (base64.encodebytes(padded), base64.urlsafe_b64encode(padded).rstrip(b"=")):
            body = chat_with(digits.decode(), "DATA:image/jpeg;base64," + digits.decode())
            assert gateway.ask("POST", CHAT, body).status == 200
            np.testing.assert_array_equal(recorder.pixels, [RGB, RGB])


def test_the_gateway_fetches_nothing(gateway, tmp_path):
    (tmp_path / "a.png").write_bytes(saved(RGB, "PNG"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        for url in (f"http://127.0.0.1:{server.getsockname()[1]}/a", (tmp_path / "a.png").as_uri()):
            assert (
                "fetches nothing" in gateway.refusal(400, "POST", CHAT, chat_with(url))["message"]
            )
        server.setblocking(False)
        pytest.raises(BlockingIOError, server.accept)


def test_the_gateways_limits(gateway):
    def refusal(status, *files):
        body = chat_with(*(base64.b64encode(data).decode() for data in files))
        return gateway.refusal(status, "POST", CHAT, body)["message"]

    assert "JPEG, PNG or WebP" in refusal(400, b"text")
    assert "limit" in refusal(400, next(claiming(9000)))
    blank = saved(Image.new("1", (4096, 4096)), "PNG")
    # What a refused request held is given back, or the second would get a 503.
    for _ in range(2):
        assert "67108864 pixels" in refusal(413, *5 * [blank])
    body = chat_with() | {"metadata": [0] * (2 << 20)}
    assert "apart from pictures" in gateway.refusal(413, "POST", CHAT, body)["message"]
