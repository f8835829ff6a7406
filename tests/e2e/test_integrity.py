"""No answer comes from a damaged package, and none ends the daemon."""

import os
import shutil
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
from graphs import floats, model, node, onnxruntime_outputs
from harness import DATA, finish, ids, wait_until


def flip(path, offset):
    """As a disk would do it: the file's time stays."""
    before = path.stat()
    path.chmod(0o600)
    with path.open("r+b") as file:
        [byte] = os.pread(file.fileno(), 1, offset)
        os.pwrite(file.fileno(), bytes([byte ^ 0x40]), offset)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def weights_offset(path):
    return struct.unpack_from("<Q", path.read_bytes(), 32)[0]


def serve(daemon, package, where, name="m"):
    """Starts the daemon. Gives the file that it maps, and its configuration."""
    if where == "model_dir":
        config = f'model_dir = "{daemon.folder}"'
        path = Path(shutil.copy(package, daemon.folder / f"{name}.hearth"))
        daemon.start(config=config)
        return path, config
    added = daemon.start().json("add", name, package)
    return daemon.state / "packages" / f"{added['content_hash']}.hearth", ""


@pytest.mark.parametrize("where", ["registry", "model_dir"])
@pytest.mark.parametrize("part", ["metadata", "weights"])
def test_a_byte_that_changed_during_a_stop(unstarted, tiny_package, where, part):
    daemon = unstarted
    path, config = serve(daemon, tiny_package, where)
    expected = daemon.generate("m", "Hello", 8)["tokens"]
    daemon.stop()
    offset = weights_offset(path) if part == "weights" else weights_offset(path) // 2
    flip(path, offset)
    daemon.start(config=config)
    for _ in range(2):
        daemon.refusal("generate", "m", "--prompt=Hello")
    assert "the package is damaged" in daemon.log()
    flip(path, offset)
    daemon.stop()
    assert daemon.start(config=config).generate("m", "Hello", 8)["tokens"] == expected


def test_a_byte_that_changed_while_the_model_was_evicted(unstarted, tiny_package):
    pipe = unstarted.folder / "pressure"
    os.mkfifo(pipe)
    unstarted.env["MEMORY_PRESSURE_WATCH"] = str(pipe)
    path, _ = serve(unstarted, tiny_package, "registry")
    unstarted.generate("m", "Hello", 8)
    wait_until(lambda: pipe.write_text("!") and unstarted.status()["loaded_models"] == [])
    flip(path, weights_offset(path))
    assert "the package is damaged" in unstarted.refusal("generate", "m", "--prompt=Hello")


def test_a_package_of_the_first_release_is_verified_too(unstarted):
    with tarfile.open(DATA / "releases/0.1.0/state.tar.xz") as archive:
        archive.extractall(unstarted.folder, filter="data")
    for path in unstarted.state.glob("packages/*"):
        flip(path, weights_offset(path))
    models = unstarted.start().json("list")["models"]
    names = [each["name"] for each in models if each["has_chat_template"]]
    assert names
    for name in names:
        assert "damaged" in unstarted.refusal("generate", name, "--prompt=Hello")
        assert "damaged" in unstarted.refusal("tokenize", name, stdin="Hello")


def test_an_expert_is_verified_when_it_is_first_chosen(hearth):
    mark = np.float32(0.123456)
    weights = {"up": floats(4, 32, 16) / 4, "down": floats(4, 16, 32) / 6}
    weights["down"][3, 0, 0] = mark

    def routed_to(expert):
        return {"x": floats(1, 16), "router": np.eye(4, dtype=np.float32)[expert][None]}

    source = model([node("com.microsoft.MoE", "x router up - down", k=1)], routed_to(0), weights)
    package = hearth.convert(source)
    flip(package, package.read_bytes().index(mark.tobytes(), weights_offset(package)))
    expected = onnxruntime_outputs(source, routed_to(0))["y"]
    np.testing.assert_allclose(hearth.run(package, routed_to(0))["y"], expected, 1e-4, 1e-4)
    assert "the package is damaged" in hearth.invoke(package, routed_to(3), status=1).stderr


def overwrite(path):
    with path.open("r+b") as file:
        file.write(np.random.default_rng(1).bytes(path.stat().st_size))


@pytest.mark.parametrize(
    "spoil", [lambda path: os.truncate(path, 0), lambda path: os.truncate(path, 5000), overwrite]
)
@pytest.mark.parametrize("where", ["registry", "model_dir"])
def test_a_package_that_is_spoiled_under_a_request(
    unstarted, wide_package, tiny_package, where, spoil
):
    daemon = unstarted
    path, _ = serve(daemon, wide_package, where)
    daemon.run("add", "tiny", tiny_package)
    sound = daemon.generate("m", ids(0, 4), 8)["tokens"]
    flags = ("--tokens=5", "--temperature=1", "--no-speculation")
    clients = [daemon.spawn("generate", "m", *flags) for _ in range(4)]
    wait_until(lambda: daemon.status()["active_requests"] == len(clients))
    path.chmod(0o600)
    spoil(path)
    for client in clients:
        assert "while it was in use" in finish(client, status=1)[1]
    assert len(daemon.generate("tiny", "a", 2)["tokens"]) == 2
    path.write_bytes(wide_package.read_bytes())
    assert daemon.generate("m", ids(0, 4), 8)["tokens"] == sound
