"""Pictures in a chat: their tiles, their place in the cache, and their life in a conversation."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import task_references
import wire
from harness import PATIENCE_SECONDS, wait_until
from lavapipe import gpu_daemon, is_on_gpu
from picture_models import LAYOUTS, PICTURE_TOKEN, ROWS, TILE, Export, noise
from task_references import hub_folder, recorded, scene

GREEDY = {"temperature": 0, "max_tokens": 6, "top_logprobs": 8}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return Export(tmp_path_factory.mktemp("export"))


@pytest.fixture
def seeing(client, convert, export):
    assert client.add_model("v", convert(export.folder, "--quant=f32")).takes_pictures
    return client


@pytest.fixture
def chat(library):
    """chat(*parts) is a user's message of texts and PIL images."""

    def make(*parts, max_tiles=None):
        content, pictures = "", []
        for part in parts:
            if isinstance(part, str):
                content += part
            else:
                pictures.append(
                    library.Picture(*part.size, part.tobytes(), len(content), max_tiles)
                )
        return [{"role": "user", "content": content, "pictures": pictures}]

    return make


def assert_as_expected(client, messages, expected):
    ids, logprobs = expected
    assert client.tokenize("v", messages) == ids
    top = client.generate("v", messages, **GREEDY).logprobs[0].top
    assert top[0].token == logprobs.argmax()
    np.testing.assert_allclose(
        [t.logprob for t in top], logprobs[[t.token for t in top]], atol=2e-5
    )


SIZES = [(64, 48), (37, 91), (1, 1), (300, 7), (3, 200), (16, 16), (1300, 1299), (129, 64)]


def test_tiles_are_the_processors(seeing, export, chat):
    for size in SIZES:
        parts = [noise(*size), "what is it?"]
        assert_as_expected(seeing, chat(*parts), export.expect(parts))
    parts = ["is ", noise(20, 60), noise(60, 20), " like ", noise(20, 60)]
    assert_as_expected(seeing, chat(*parts), export.expect(parts))


@pytest.mark.parametrize(("max_tiles", "along"), [(1, 1), (4, 1), (5, 2), (10, 3), (99, 4)])
def test_fewer_tiles_are_a_shorter_edge(seeing, export, chat, max_tiles, along):
    parts = [noise(200, 150), "what?"]
    expected = export.expect(parts, size={"longest_edge": along * TILE})
    assert expected[0].count(PICTURE_TOKEN) <= max_tiles * ROWS
    assert_as_expected(seeing, chat(*parts, max_tiles=max_tiles), expected)


@pytest.mark.parametrize(
    "options",
    [
        *({"layout": layout} for layout in LAYOUTS),
        {"do_image_splitting": False},
        {"size": {"longest_edge": 41}, "resample": 2, "image_mean": [0.1, 0.2, 0.7]},
        {"kind": "crop"},
        {"kind": "stretch", "do_normalize": False},
    ],
    ids=str,
)
def test_exports_and_processors(client, hearth, chat, options):
    export = Export(hearth.fresh(), **options)
    package = export.folder / "model.hearth"
    report = hearth.report(export.folder, "-o", package, "--quant=f32", "--verify")
    assert (report["path"], report["takes_pictures"], report["warnings"]) == ("fused", True, [])
    assert "NonZero" not in str(report["parts"])
    client.add_model("v", package)
    for size in SIZES[:3] + SIZES[-2:]:
        parts = ["see ", noise(*size)]
        assert_as_expected(client, chat(*parts), export.expect(parts))


def test_what_cannot_take_pictures_says_why(hearth):
    scaled = hearth.report(Export(hearth.fresh(), scale=2).folder)
    assert (scaled["tasks"], scaled["takes_pictures"]) == (["generate"], False)
    assert "does more than look up tokens" in scaled["warnings"][0]

    folder = Export(hearth.fresh(), layout="liquid", scale=2).folder
    merging = hearth.report(folder, "-o", folder / "model.hearth")
    assert merging["tasks"] == []
    assert "does more than look up tokens" in merging["why_no_task"]

    for settings, cause in [
        ({"do_resize": False}, "do_resize"),
        ({"resample": 0}, "resample"),
        ({"max_image_size": {"longest_edge": 32}}, "tiles have 32 pixels"),
    ]:
        [warning] = hearth.report(Export(hearth.fresh(), **settings).folder)["warnings"]
        assert "takes only text" in warning
        assert cause in warning


def test_two_pictures_never_share_kv_and_one_is_encoded_once(seeing, export, chat):
    first, second = noise(64, 48, 1), noise(64, 48, 2)
    cold = seeing.generate("v", chat(first, "what?"), **GREEDY)
    assert cold.finish.encoded_tiles == 13
    before_rows = seeing.tokenize("v", chat(first, "what?")).index(PICTURE_TOKEN)
    other = seeing.generate("v", chat(second, "what?"), **GREEDY)
    assert (other.finish.encoded_tiles, other.finish.cached_tokens) == (13, before_rows)
    assert other.logprobs != cold.logprobs
    assert_as_expected(seeing, chat(second, "what?"), export.expect([second, "what?"]))

    again = seeing.generate("v", chat(first, "where?"), **GREEDY).finish
    assert again.encoded_tiles == 0
    assert again.cached_tokens > 13 * ROWS
    moved = seeing.generate("v", chat("and where?", first), **GREEDY).finish
    assert (moved.encoded_tiles, moved.cached_tokens) == (0, len("user:"))
    assert seeing.generate("v", chat(first, "what?"), **GREEDY).logprobs == cold.logprobs

    seeing.forget()
    assert seeing.generate("v", chat(first, "what?"), **GREEDY).finish.encoded_tiles == 13


def test_users_share_no_tiles(daemon, seeing):
    def encoded_tiles(uid):
        greeting = {1: 2, 3: uid}
        picture = {1: 1, 2: 1, 3: b"abc", 6: 1}
        with wire.Connection(daemon, greet=False) as connection:
            connection.send(1, wire.HELLO, greeting)
            assert wire.HELLO_REPLY in connection.receive()
            connection.send(2, wire.GENERATE, {1: "v", 4: {1: {1: "user", 6: picture}}, 7: 1})
            return wire.decode(connection.receive_last(2)[wire.FINISH])[15]

    daemon.stop()
    daemon.start(config=f"trusted_gateways = [{os.getuid()}]")
    assert [encoded_tiles(uid) for uid in (4321, 4322, 4321)] == [1, 1, 0]


def test_requests_that_take_turns_with_their_memory(daemon, seeing, chat):
    def ask(seed):
        options = GREEDY | {"max_tokens": 200, "priority": ["background", "interactive"][seed % 2]}
        return seeing.generate("v", chat(noise(64, 48, seed), "what?"), **options).logprobs

    alone = [ask(seed) for seed in range(8)]
    daemon.stop()
    daemon.start(config='max_kv_per_uid = "128KiB"\nstep_rows = 7')
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(8))) == alone


def test_a_users_text_is_no_picture(seeing, chat):
    ids = seeing.tokenize("v", chat(noise(8, 8), "<image>", max_tiles=1))
    assert ids.count(PICTURE_TOKEN) == ROWS
    assert PICTURE_TOKEN not in seeing.tokenize("v", chat("<image>"))


def test_a_conversation_keeps_its_picture(daemon, seeing, chat, tmp_path):
    picture = noise(640, 480)
    first = seeing.generate("v", chat(picture, "what?"), conversation="c", **GREEDY)
    whole = [*chat(picture, "what?"), {"role": "assistant", "content": first.text}, *chat("why?")]
    expected = seeing.generate("v", whole, **GREEDY).logprobs
    second = seeing.generate("v", chat("why?"), conversation="c", **GREEDY)
    assert (second.logprobs, second.finish.encoded_tiles) == (expected, 0)
    [kept] = seeing.messages("v", "c")[0]["pictures"]
    assert (kept.width, kept.height) == (4 * TILE, 3 * TILE)

    # Rewinding keeps the KV of the picture, which a restart reads from the disk.
    seeing.rewind_conversation("v", "c")
    daemon.stop()
    daemon.start()
    warm = seeing.generate("v", chat("why?"), conversation="c", **GREEDY)
    assert (warm.logprobs, warm.finish.encoded_tiles) == (expected, 0)

    seeing.rewind_conversation("v", "c")
    daemon.run("backup", tmp_path / "backup")
    seeing.forget()
    daemon.run("restore", tmp_path / "backup")
    cold = seeing.generate("v", chat("why?"), conversation="c", **GREEDY)
    assert (cold.logprobs, cold.finish.encoded_tiles) == (expected, 13)


def test_dropped_turns_take_their_pictures_along(seeing, chat):
    options = {"conversation": "c", "drop_oldest_turns": True, **GREEDY}
    finishes = [seeing.generate("v", chat(noise(9, 9, n)), **options).finish for n in range(5)]
    assert sum(finish.dropped_turns for finish in finishes) > 0
    assert [finish.encoded_tiles for finish in finishes] == [17] * 5


def test_refusals(library, seeing, chat):
    def refusal(model, *pictures, role="user"):
        with pytest.raises(library.HearthError) as caught:
            seeing.generate(model, [{"role": role, "content": "é", "pictures": pictures}])
        return str(caught.value)

    dot = library.Picture(1, 1, b"abc")
    assert "at most 64 pictures" in refusal("v", *[dot] * 65)
    assert "context holds 512" in refusal("v", *[dot] * 8)
    assert "32768" in refusal("v", library.Picture(40000, 1, bytes(120000)))
    assert "takes no pictures" in refusal("tiny", dot)


def assert_smolvlm_as_recorded(client, convert, chat, case):
    client.add_model("v", convert(hub_folder("smolvlm"), "--quant=f32"))
    size, max_tiles, question = task_references.PICTURE_CASES[case]
    messages = chat(scene(*size), question, max_tiles=max_tiles)
    expected = recorded()["pictures"][case]
    answer = client.generate("v", messages, temperature=0, max_tokens=len(expected["tokens"]))
    assert (answer.finish.prompt_tokens, answer.tokens) == (expected["prompt"], expected["tokens"])


@pytest.mark.unsanitized
@pytest.mark.parametrize("case", task_references.PICTURE_CASES)
def test_smolvlm_gives_transformers_tokens(client, convert, chat, case):
    assert_smolvlm_as_recorded(client, convert, chat, case)


@pytest.mark.full
@pytest.mark.unsanitized
def test_smolvlm_gives_them_on_a_gpu_too(library, build_dir, convert, chat):
    with gpu_daemon(build_dir) as daemon:
        client = library.Client(daemon.start().socket, 5 * PATIENCE_SECONDS)
        assert_smolvlm_as_recorded(client, convert, chat, "one tile")
        assert is_on_gpu(daemon, "v")


@pytest.mark.unsanitized
def test_encoding_yields_to_others_and_can_be_cancelled(client, daemon, convert):
    client.add_model("v", convert(hub_folder("smolvlm"), "--quant=f32"))
    picture = {1: 1, 2: 1, 3: b"abc"}
    with wire.Connection(daemon) as connection:
        connection.send(2, wire.GENERATE, {1: "v", 4: {1: {1: "user", 6: picture}}})
        wait_until(lambda: daemon.status()["tensor_bytes"] > 0)
        assert len(client.generate("tiny", [5], max_tokens=3).tokens) == 3
        connection.send(2, wire.CANCEL, {})
        finish = wire.decode(connection.receive_last(2)[wire.FINISH])
    cancelled, all_tiles = 3, 17
    assert finish[1] == cancelled
    assert finish[15] < all_tiles
    assert daemon.status()["active_requests"] == 0


@pytest.mark.full
@pytest.mark.unsanitized
def test_smolvlm_at_its_defaults_with_all_tiles(library, daemon, convert, chat):
    client = library.Client(daemon.socket, 5 * PATIENCE_SECONDS)
    client.add_model("v", convert(hub_folder("smolvlm")))
    answer = client.generate("v", chat(scene(640, 480), "What colour is the circle?"), **GREEDY)
    assert answer.finish.encoded_tiles == 13
    assert "red" in answer.text.lower()
