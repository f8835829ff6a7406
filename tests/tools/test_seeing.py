"""Pictures, from the command and the gateway to a daemon."""

import base64

import numpy as np
import pytest
from picture_models import Export, noise
from served_models import daemon_with


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return Export(tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="module")
def daemon(build_dir, convert, export):
    with daemon_with(build_dir, sees=convert(export.folder, "--quant", "f32")) as daemon:
        yield daemon


@pytest.fixture(params=[(40, 30), (1000, 900)], ids=["in a frame", "in a file"])
def photo(request, tmp_path):
    picture = noise(*request.param)
    picture.save(tmp_path / "a.png")
    return picture, tmp_path / "a.png"


def test_the_command_asks_twice_about_one_picture(daemon, export, photo):
    picture, path = photo
    ids, logprobs = export.expect([picture, "what?"])
    flags = ("chat", "sees", "--max-tokens=1", "--temperature=0", f"--conversation={picture.width}")
    first, second = daemon.json(*flags, "--image", path, stdin="what?\nwhy?\n")["turns"]
    assert (first["prompt_tokens"], first["tokens"]) == (len(ids), [np.argmax(logprobs)])
    assert (first["encoded_tiles"] > 1, second["encoded_tiles"]) == (True, 0)
    shown = daemon.json("conversation", "show", "sees", str(picture.width))["messages"][0]
    # The daemon stores a large picture at the size that the model reads.
    width, height = {40: (40, 30), 1000: (64, 58)}[picture.width]
    assert shown["pictures"] == [{"width": width, "height": height, "position": 0}]


def test_the_gateway_answers_and_counts(gateway, export, photo):
    picture, path = photo
    url = "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()
    ids, logprobs = export.expect(["see ", picture])

    def ask(detail):
        parts = [{"type": "text", "text": "see "}]
        parts += [{"type": "image_url", "image_url": {"url": url, "detail": detail}}]
        return gateway.chat(
            [{"role": "user", "content": parts}], model="sees", max_tokens=1, logprobs=True
        )

    assert ask("low").usage.prompt_tokens < ask("high").usage.prompt_tokens == len(ids)
    assert ask("auto").choices[0].logprobs.content[0].logprob == pytest.approx(
        logprobs.max(), abs=1e-2
    )
    parts = [{"type": "input_text", "text": "see "}, {"type": "input_image", "image_url": url}]
    count = gateway.client.responses.input_tokens.count
    assert count(model="sees", input=[{"role": "user", "content": parts}]).input_tokens == len(ids)


def test_python_reads_a_conversations_pictures_back(daemon, connect, library):
    client, picture = connect(daemon.socket), library.Picture.open(noise(9, 7), 2, 1)
    message = {"role": "user", "content": "a b", "pictures": [picture]}
    client.generate("sees", [message], conversation="python", max_tokens=1)
    assert client.messages("sees", "python")[0]["pictures"] == [library.Picture(9, 7, b"", 2, 1)]
    client.delete_conversation("sees", "python")


def test_smoke_shows_it_a_picture(daemon):
    assert daemon.run("list")[0].split()[-1] == "generate+pictures"
    assert "ok    see with sees" in daemon.run("smoke")[0]
