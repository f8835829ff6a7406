"""hearth smoke."""

import json
import struct
from itertools import pairwise

import pytest
from graphs import floats, model, node


def failures(daemon, *names):
    """By name."""
    output, _ = daemon.run("smoke", "--json", *names, status=1)
    report = json.loads(output)
    assert report["ok"] is False
    return {check["name"]: check for check in report["checks"] if not check["ok"]}


def stored(daemon, name):
    path = daemon.state / "packages" / f"{daemon.json('show', name)['content_hash']}.hearth"
    path.chmod(0o600)
    return path


def flip_a_weight(path):
    with path.open("r+b") as file:
        (weights,) = struct.unpack_from("<Q", file.read(40), 32)
        at = (weights + path.stat().st_size) // 2
        file.seek(at)
        [byte] = file.read(1)
        file.seek(at)
        file.write(bytes([byte ^ 1]))


def test_each_kind_of_model_has_known_answers(daemon, minilm_package, whisper):
    daemon.run("add", "embedder", minilm_package)
    daemon.run("add", "listener", whisper("tiny"))
    lines = daemon.run("smoke")[0].splitlines()
    assert all(line.startswith("ok ") for line in lines)
    assert sum("matches its hash and its known answers" in line for line in lines) == 3
    for name in ("kernels portable", "socket", "permissions", "registry"):
        assert any(f" {name}: " in line for line in lines)


def test_known_answers_hold_on_other_kernels(unstarted, tiny_package, tiny_cases):
    daemon = unstarted.start(config='kernel_set = "portable"\nkv_type = "q8"')
    daemon.run("add", "q8", tiny_package)
    for name, case in tiny_cases.items():
        daemon.run("add", name, case["package"])
    assert daemon.json("smoke")["ok"] is True


@pytest.mark.unsanitized
def test_a_graph_of_much_work_has_no_known_answers(daemon, hearth):
    names = ["x", *map(str, range(2500))]
    nodes = [node("Neg", before, after) for before, after in pairwise(names)]
    daemon.run(
        "add", "long", hearth.convert(model(nodes, {"x": floats(2048, 2048)}, {}, names[-1]))
    )
    assert "it has no known answers" in daemon.run("smoke", "long")[0]


def test_one_changed_byte(daemon, tiny_package, wide_package):
    daemon.run("add", "wide", wide_package)
    daemon.generate("tiny", "a", 1)
    flip_a_weight(stored(daemon, "tiny"))
    [(name, check)] = failures(daemon).items()
    assert name == "model tiny"
    assert "hash" in check["detail"]
    assert check["mend"].startswith("hearth add tiny")
    daemon.run("add", "tiny", tiny_package)
    assert daemon.json("smoke")["ok"] is True


def test_a_missing_package_or_model(daemon):
    assert "model other" in failures(daemon, "other")
    stored(daemon, "tiny").unlink()
    assert failures(daemon).keys() == {"registry", "model tiny"}


def test_a_socket_that_others_may_replace(daemon):
    daemon.folder.chmod(0o775)
    assert "chmod go-w" in failures(daemon)["permissions"]["mend"]


def test_no_daemon(unstarted):
    assert "systemctl" in failures(unstarted)["socket"]["mend"]
