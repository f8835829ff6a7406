"""Adding, listing and removing models, and the refusals of the command."""

import os
import shutil

import pytest
from harness import wait_until


def stored_files(daemon):
    return sorted(path.name for path in (daemon.state / "packages").iterdir())


def test_add_list_show_remove(daemon):
    (model,) = daemon.json("list")["models"]
    assert model == daemon.json("show", "tiny")
    assert (model["quantization"], model["context_length"]) == ("q8", 256)
    assert stored_files(daemon) == [model["content_hash"] + ".hearth"]
    assert "tiny" in daemon.run("list")[0]
    assert model["content_hash"] in daemon.run("show", "tiny")[0]

    daemon.generate("tiny", [5, 6], 2)
    daemon.run("remove", "tiny")
    assert (daemon.json("list")["models"], stored_files(daemon)) == ([], [])
    wait_until(lambda: daemon.status()["kv_bytes"] == 0)
    for command in (["show"], ["remove"], ["chat"], ["tokenize"], ["generate", "--prompt=a"]):
        assert "unknown model 'tiny'" in daemon.refusal(*command, "tiny")


def test_the_model_outlives_its_source_and_a_killed_daemon(unstarted, tiny_package):
    daemon = unstarted.start()
    source = shutil.copyfile(tiny_package, daemon.folder / "my model.hearth")
    name = "../ça'; DROP TABLE models; --{}"
    daemon.run("add", name, source)
    source.write_bytes(b"overwritten")
    before = daemon.generate(name, [5, 6, 7], 8)
    daemon.kill()
    assert daemon.socket.exists()
    assert daemon.start().generate(name, [5, 6, 7], 8)["tokens"] == before["tokens"]


def flip_a_weight(package):
    at = len(package) - 5000
    return package[:at] + bytes([package[at] ^ 1]) + package[at + 1 :]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda package: package[: len(package) // 2], "truncated"),
        (lambda package: b"GGUF" + bytes(5000), "not a Hearth package"),
        (flip_a_weight, "damaged"),
    ],
)
def test_a_bad_package_is_refused_and_the_old_one_stays(daemon, tiny_package, spoil, cause):
    before = stored_files(daemon)
    bad = daemon.folder / "bad.hearth"
    bad.write_bytes(spoil(tiny_package.read_bytes()))
    errors = daemon.refusal("add", "tiny", bad)
    assert cause in errors and "bad.hearth" in errors and "incoming" not in errors
    assert stored_files(daemon) == before
    assert daemon.generate("tiny", [5], 1)["tokens"]


def test_what_is_not_a_file_is_refused(daemon):
    os.mkfifo(daemon.folder / "pipe")
    assert "No such file" in daemon.refusal("add", "x", daemon.folder / "absent")
    assert "not a regular file" in daemon.refusal("add", "x", daemon.folder)
    assert "not a regular file" in daemon.refusal("add", "x", daemon.folder / "pipe")


def test_a_lost_package_spares_the_others_and_adding_it_again_mends_it(daemon, tiny_cases):
    package = tiny_cases["llama-genai-int4"]["package"]
    lost = daemon.json("add", "lost", package)["content_hash"]
    (daemon.state / "packages" / f"{lost}.hearth").unlink()
    assert "cannot load model 'lost'" in daemon.refusal("generate", "lost", "--tokens=5")
    assert daemon.generate("tiny", [5], 1)["tokens"]
    daemon.run("add", "lost", package)
    assert daemon.generate("lost", [5], 1)["tokens"]


def test_bad_values_are_refused_with_their_cause(daemon, tiny_package):
    assert "control characters" in daemon.refusal("add", "a\x1b[2Jb", tiny_package)
    assert "128 bytes" in daemon.refusal("show", "x" * 129)
    assert "UTF-8" in daemon.refusal("tokenize", "tiny", stdin=b"caf\xe9")
    assert "limit" in daemon.refusal("tokenize", "tiny", stdin="a" * (4 << 20))
    assert "empty" in daemon.refusal("generate", "tiny", "--tokens", "")
    assert "320" in daemon.refusal("generate", "tiny", "--tokens=5,320")
    assert "temperature" in daemon.refusal("generate", "tiny", "--tokens=5", "--temperature=nan")
    messages = daemon.folder / "messages.json"
    for content, cause in (("[{", "parse error"), ('[{"role": 1}]', "role"), ("[" * 99, "nests")):
        messages.write_text(content)
        assert cause in daemon.refusal("chat", "tiny", "--messages", messages)


def test_a_read_only_folder_is_served_in_place(unstarted, tiny_package, tiny_cases):
    image = unstarted.folder / "image"
    image.mkdir()
    shutil.copyfile(tiny_package, image / "built in.hearth")
    (image / "broken.hearth").write_text("no package")
    daemon = unstarted.start(config='model_dir = "image"')
    (model,) = daemon.json("list")["models"]
    assert (model["name"], model["read_only"], stored_files(daemon)) == ("built in", True, [])
    assert "broken.hearth" in daemon.log()
    before = daemon.generate("built in", [5, 6], 8)["tokens"]
    assert "read-only" in daemon.refusal("remove", "built in")

    daemon.run("add", "built in", tiny_cases["llama-genai-int4"]["package"])
    assert daemon.generate("built in", [5, 6], 8)["tokens"] != before
    assert daemon.json("rollback", "built in") == model
    assert daemon.generate("built in", [5, 6], 8)["tokens"] == before
    assert "no earlier version" in daemon.refusal("rollback", "built in")
