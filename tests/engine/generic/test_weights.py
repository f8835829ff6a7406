"""Each place that weights can come from gives the package that embedded ones give."""

import json
import os

import ml_dtypes
import numpy as np
import onnx
import pytest
from graphs import floats, ints, model, node
from safetensors.numpy import save_file

X = {"x": floats(2, 8)}
WEIGHTS = {
    "onnx::MatMul_13": floats(8, 6).astype(ml_dtypes.bfloat16).astype(np.float32),
    "/Layer.0/bias": np.float32([1, 2, 3, 4, 5, 6]),
    "shape": ints(4, 3),
}
NODES = [
    node("MatMul", "x onnx::MatMul_13", "p"),
    node("Add", "p /Layer.0/bias", "s"),
    node("Reshape", "s shape"),
]


def weightless(location=lambda name: f"#{name}", **fields):
    source = model(NODES, X, WEIGHTS)
    for tensor in source.graph.initializer:
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": location(tensor.name), **fields}.items():
            tensor.external_data.add(key=key, value=str(value))
    return source


def emptied():
    source = model(NODES, X, WEIGHTS)
    for tensor in source.graph.initializer:
        tensor.ClearField("raw_data")
    return source


@pytest.fixture
def same(hearth):
    expected = hearth.assert_matches_onnxruntime(model(NODES, X, WEIGHTS), X).read_bytes()
    return lambda *arguments: hearth.convert(*arguments).read_bytes() == expected


def reasons(hearth, source, *flags):
    report = hearth.report(source, "-o", hearth.folder / "out", *flags, status=1)
    return [problem["reason"] for problem in report["problems"]]


def test_a_file_for_each_tensor_past_4_gib_behind_links(hearth, same):
    offset, blobs = (1 << 32) + 1, hearth.fresh()
    path = hearth.save(weightless(lambda name: f"data/{len(name)}", offset=offset))
    (path.parent / "data").symlink_to(blobs)
    for name, weight in WEIGHTS.items():
        with (blobs / str(len(name))).open("wb") as file:
            file.seek(offset)
            file.write(weight.tobytes())
    assert same(path)


def test_sharded_safetensors_by_index_folder_or_list(hearth, same):
    folder = hearth.fresh()
    shards = {name: f"part-{index}.safetensors" for index, name in enumerate(WEIGHTS)}
    for name, shard in shards.items():
        narrow = "MatMul" in name
        save_file(
            {name: WEIGHTS[name].astype(ml_dtypes.bfloat16) if narrow else WEIGHTS[name]},
            folder / shard,
        )
    assert same(weightless(), "--weights", folder)
    assert same(
        weightless(), *(word for shard in shards.values() for word in ("--weights", folder / shard))
    )
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": shards}), "utf-8-sig")
    assert same(weightless(), "--weights", index)
    index.write_text(json.dumps({"weight_map": {"a": "../b.safetensors"}}))
    assert "leads out of" in reasons(hearth, weightless(), "--weights", folder)[0]


def test_bindings_rename_and_transpose(hearth, same):
    path = hearth.folder / "w.safetensors"
    tensors = dict(WEIGHTS)
    save_file({"gate": tensors.pop("onnx::MatMul_13").T.copy(), **tensors}, path)
    flags = (weightless(), "--weights", path, "--bind")
    assert same(*flags, "onnx::MatMul_13=gate.T")
    assert (
        "--bind onnx::MatMul_13=gate.T transposes it"
        in reasons(hearth, *flags, "onnx::MatMul_13=gate")[0]
    )
    assert "has no tensor up" in reasons(hearth, *flags, "onnx::MatMul_13=up")[0]
    assert "--bind names nothing" in reasons(hearth, *flags, "nothing=gate")[0]


@pytest.mark.parametrize(
    "source", [weightless(lambda name: name.strip("/")), emptied()], ids=["external", "emptied"]
)
def test_nntrainers_bins(hearth, same, source):
    path = hearth.save(source)
    bins = path.parent / "bins"
    bins.mkdir()
    for file, weight in zip(
        ["onnx__matmul_13", "layer_0_bias", "shape"], WEIGHTS.values(), strict=True
    ):
        weight.astype(np.float32).tofile(bins / f"{file}.bin")
    assert same(path, "--weights", bins)
    assert same(path, "--weights", "bins")
    os.truncate(bins / "layer_0_bias.bin", 20)
    (bins / "shape.bin").unlink()
    misshapen, missing = reasons(hearth, path, "--weights", bins)
    assert "weight /Layer.0/bias" in misshapen
    assert "has 20 bytes, but float32 [6] needs 24" in misshapen
    assert missing.endswith("there is no shape.bin")


def test_every_missing_weight_is_named(hearth):
    assert reasons(hearth, weightless()) == [
        f"weight {name}: the graph holds no data for it; give --weights" for name in WEIGHTS
    ]


ADAPTER = {f"base_model.model.layer.lora_{side}.weight": floats(2, 8) for side in "AB"}


def saved(folder, name, tensors):
    save_file(tensors, folder / f"{name}.safetensors")
    return folder / f"{name}.safetensors"


@pytest.mark.parametrize("checks", [False, True])
@pytest.mark.parametrize("tensors", [ADAPTER, {"other": floats(2)}], ids=["adapter", "other"])
@pytest.mark.parametrize("given_as", ["file", "folder", "index"])
def test_a_file_of_which_nothing_is_used_is_named(given_as, tensors, checks, hearth):
    folder = hearth.fresh()
    used, spare = saved(folder, "a", WEIGHTS), saved(folder, "b", tensors)
    index = folder / "index.json"
    shards = dict.fromkeys(WEIGHTS, used.name) | dict.fromkeys(tensors, spare.name)
    index.write_text(json.dumps({"weight_map": shards}))
    paths = {"file": [used, spare], "folder": [folder], "index": [index]}[given_as]
    flags = [word for path in paths for word in ("--weights", path)]
    flags += [] if checks else ["-o", folder / "out"]
    (problem,) = hearth.report(weightless(), *flags, status=1)["problems"]
    assert str(spare) in problem["reason"]
    assert not (folder / "out").exists()


def test_a_check_without_its_weights_still_refuses_a_file_that_has_none(hearth):
    spare = saved(hearth.folder, "spare", {"other": floats(2)})
    report = hearth.report(weightless(), "--weights", spare, status=1)
    assert str(spare) in report["problems"][0]["reason"]


def test_an_adapter_beside_used_tensors_is_refused(hearth):
    folder = hearth.fresh()
    both = saved(hearth.folder, "both", WEIGHTS | ADAPTER)
    assert "lora_A" in reasons(hearth, weightless(), "--weights", both)[0]
    shards = dict.fromkeys(WEIGHTS, saved(folder, "model", WEIGHTS).name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    adapter = saved(folder, "adapter_model", ADAPTER)
    assert str(adapter) in reasons(hearth, weightless(), "--weights", folder)[0]


def test_a_folder_of_which_nothing_is_used_is_named(hearth):
    used, empty = saved(hearth.folder, "a", WEIGHTS), hearth.fresh()
    assert str(empty) in reasons(hearth, weightless(), "--weights", used, "--weights", empty)[0]


def test_a_weight_that_no_output_depends_on_is_not_used(hearth):
    source = model(NODES, X, WEIGHTS | {"dead": floats(2)})
    spare = saved(hearth.folder, "spare", {"dead": floats(2)})
    assert str(spare) in reasons(hearth, source, "--weights", spare)[0]
    flags = (
        "--weights",
        saved(hearth.folder, "a", WEIGHTS | {"x2": floats(2)}),
        "--bind",
        "dead=x2",
    )
    assert "--bind names dead" in reasons(hearth, source, *flags)[0]


def test_spare_tensors_beside_used_ones_are_counted(hearth):
    path = saved(hearth.folder, "a", WEIGHTS | {"lm_head.weight": floats(2)})
    (warning,) = hearth.report(weightless(), "--weights", path)["warnings"]
    assert f"1 of the 4 tensors in {path}, such as lm_head.weight" in warning


def test_each_of_several_graphs_may_have_its_own_file(hearth):
    folder, flags = hearth.fresh(), []
    for name in ("encoder", "decoder"):
        source = model([node("Add", f"x {name}")], X, {name: np.zeros(8, np.float32)})
        onnx.save(source, folder / f"{name}.onnx")
        flags += ["--weights", saved(hearth.folder, name, {f"its {name}": floats(8)})]
        flags += ["--bind", f"{name}=its {name}"]
    actual = hearth.run(hearth.convert(folder, *flags), X, "--graph", "decoder")["y"]
    np.testing.assert_array_equal(actual, X["x"] + floats(8))


@pytest.mark.parametrize("flag", ["--bind", "--input-shape"])
def test_a_name_that_is_given_twice_is_refused(hearth, flag):
    flags = ("--check", flag, "x=1", flag, "x=2")
    assert "x is given twice" in hearth.command("hearth-convert", "m.onnx", *flags, status=2).stderr
