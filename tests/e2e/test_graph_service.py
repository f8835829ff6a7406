"""Graphs on tensors, through the daemon and libhearth."""

import os
import subprocess

import numpy as np
import pytest
from graphs import floats, ints, model, node, onnxruntime_outputs, subgraph
from harness import wait_until
from onnx import TensorProto, helper
from test_loops import filled_list
from wire import CANCEL, ERROR, FINISH, RUN, TENSOR, Connection, decode, error_of

X = {"x": floats(1, 4)}
NODES = [node("MatMul", "x w"), node("ArgMax", "x", "best", axis=1, keepdims=0)]
PRODUCT = model(
    NODES, X, {"w": np.float32(np.arange(24).reshape(4, 6) % 3)}, "y best", open_axes=[0]
)


@pytest.fixture
def app(build_dir):
    def run(daemon, name, rows, status=0):
        command = [build_dir / "tests/run_client_check", daemon.socket, name, str(rows)]
        done = subprocess.run(command, capture_output=True)
        assert done.returncode == status, done.stderr
        return done.stdout, done.stderr.decode()

    return run


@pytest.mark.parametrize(
    "rows", [0, 3, 1_500_000], ids=["empty", "in a frame", "past both frames' limits"]
)
def test_an_app_gets_what_onnxruntime_gives(rows, daemon, hearth, app):
    daemon.run("add", "product", hearth.convert(PRODUCT))
    data, ports = app(daemon, "product", rows)
    assert ports == "y 1 2\nbest 7 1\n"
    x = np.arange(rows * 4, dtype=np.float32).reshape(rows, 4)
    expected = onnxruntime_outputs(PRODUCT, {"x": x})
    np.testing.assert_allclose(
        np.frombuffer(data[: rows * 24], np.float32), expected["y"].ravel(), 1e-6
    )
    assert data[rows * 24 :] == expected["best"].tobytes()
    assert daemon.status()["active_requests"] == 0


def test_each_kind_of_model_refuses_the_other_kind_of_request(daemon, hearth, app):
    shown = daemon.json("add", "product", hearth.convert(PRODUCT))
    assert shown["inputs"] == [{"name": "x", "type": 1, "shape": [-1, 4]}]
    assert "x [-1, 4]" in daemon.run("show", "product")[0]
    assert "cannot generate" in daemon.refusal("generate", "product", "--tokens", "1")
    assert "does not run on tensors" in app(daemon, "tiny", 1, status=1)[1]


def test_tensors_stay_within_the_memory_budget(unstarted, hearth, app):
    daemon = unstarted.start("--memory-budget", "5MiB")
    package_bytes = daemon.json("add", "product", hearth.convert(PRODUCT))["file_bytes"]
    # The daemon sets 4 MiB aside for itself.
    assert (
        f"the memory limit is {(1 << 20) - package_bytes}"
        in app(daemon, "product", 40_000, status=1)[1]
    )
    app(daemon, "product", 1000)


def starve_event_loop(daemon):
    """Puts all threads on one CPU, where the event loop yields to every other."""
    pid = daemon.process.pid
    for thread in os.listdir(f"/proc/{pid}/task"):
        os.sched_setaffinity(int(thread), {min(os.sched_getaffinity(0))})
    os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))


@pytest.mark.unsanitized
@pytest.mark.parametrize("loop_is_late", [False, True])
def test_a_stalled_graph_gives_up_its_tensors_and_goes_on_later(unstarted, hearth, loop_is_late):
    def receive_output(connection):
        data = b""
        while TENSOR in (event := connection.receive()):
            data += decode(event[TENSOR])[4]
        assert ERROR not in event
        return data

    rows = 750_000
    large = model([node("Expand", "x size")], X, {"size": ints(rows, 4)}, open_axes=[0])
    daemon = unstarted.start("--memory-budget=24MiB")
    daemon.run("add", "large", hearth.convert(large))
    request = {1: "large", 2: {1: "x", 2: 1, 3: bytes([1, 4]), 4: X["x"].tobytes()}}
    with Connection(daemon) as stalled, Connection(daemon) as reading:
        if loop_is_late:
            starve_event_loop(daemon)
        stalled.send(2, RUN, request)
        wait_until(lambda: daemon.status()["paused_requests"] == 1)
        reading.send(2, RUN, request)
        assert receive_output(reading) == receive_output(stalled) == X["x"].tobytes() * rows


def test_a_long_graph_holds_nobody_up_and_can_be_cancelled(daemon, hearth):
    nodes = [
        node("Expand", "x size", "v0"),
        *(node("Sin", f"v{i}", f"v{i + 1}") for i in range(20_000)),
    ]
    slow = model(nodes, X, {"size": ints(500_000, 4)}, "v20000", open_axes=[0])
    daemon.run("add", "slow", hearth.convert(slow))
    x = {1: "x", 2: 1, 3: bytes([1, 4]), 4: X["x"].tobytes()}
    with Connection(daemon) as connection:
        connection.send(2, RUN, {1: "slow", 2: x})
        wait_until(lambda: daemon.status()["active_requests"] == 1)
        assert len(daemon.generate("tiny", [1, 2], 3)["tokens"]) == 3
        connection.send(2, CANCEL, {})
        assert FINISH in connection.receive_last(2)
        for bad, cause in [
            ({4: b"short"}, "takes 16 bytes, not 5"),
            ({5: 0}, "no descriptor"),
            ({2: 8}, "string"),
        ]:
            connection.send(3, RUN, {1: "slow", 2: x | bad})
            assert cause in error_of(connection.receive_last(3))[1]


def endless(collects):
    """A loop that takes milliseconds an iteration, or one that keeps a small row from each."""
    kinds = {"i": TensorProto.INT64, "go": TensorProto.BOOL, "h": TensorProto.FLOAT}
    ports = [helper.make_tensor_value_info(name, kind, None) for name, kind in kinds.items()]
    body = subgraph([node("Sin", "h", "next")], "go next next" if collects else "go next", ports)
    loop = node("Loop", "n - first", "last y" if collects else "y", body=body)
    weights = {"n": np.array(2**62), "size": ints(100 if collects else 500_000, 4)}
    return model([node("Expand", "x size", "first"), loop], X, weights, open_axes=[0])


def test_an_endless_loop_holds_nobody_up_and_can_be_cancelled(daemon, hearth):
    daemon.run("add", "endless", hearth.convert(endless(collects=False)))
    with Connection(daemon) as connection:
        x = {1: "x", 2: 1, 3: bytes([1, 4]), 4: X["x"].tobytes()}
        connection.send(2, RUN, {1: "endless", 2: x})
        wait_until(lambda: daemon.status()["active_requests"] == 1)
        assert len(daemon.generate("tiny", [1, 2], 3)["tokens"]) == 3
        connection.send(2, CANCEL, {})
        assert FINISH in connection.receive_last(2)


def test_a_graph_with_a_loop_has_known_answers(daemon, hearth):
    daemon.run("add", "listing", hearth.convert(filled_list()[0]))
    assert "matches its hash and its known answers" in daemon.run("smoke", "listing")[0]


def test_what_a_loop_collects_counts_against_the_budget(unstarted, hearth, app):
    daemon = unstarted.start("--memory-budget", "16MiB")
    daemon.run("add", "hoard", hearth.convert(endless(collects=True)))
    assert "does not fit" in app(daemon, "hoard", 1, status=1)[1]


def test_only_listed_operator_libraries_are_loaded(unstarted, hearth, app, build_dir):
    library = build_dir / "lib/libhearth_example_ops.so"
    package = hearth.convert(model([node("com.example.Snake", "x")], X), "--ops", library)
    assert "com.example.Snake" in unstarted.start().refusal("add", "snake", package)
    unstarted.stop()
    (unstarted.folder / "ops.so").symlink_to(library)
    daemon = unstarted.start(config='operator_libraries = ["ops.so"]')
    daemon.run("add", "snake", package)
    x = np.arange(4)
    np.testing.assert_allclose(
        np.frombuffer(app(daemon, "snake", 1)[0], np.float32), x + np.sin(x) ** 2, 1e-6
    )
