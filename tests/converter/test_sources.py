"""Where weights and configuration come from, and what is said when they cannot be had."""

import json
import os
import pty
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from decoders import decoder
from onnx import helper, numpy_helper
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

TINY = Path(__file__).parents[1] / "data/qwen3-genai-fp32"
EXTERNAL = {"save_as_external_data": True, "location": "model.data", "size_threshold": 0}


def weightless(model):
    """Moves the float weights out of the model, and returns them."""
    weights = {}
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            weights[tensor.name] = numpy_helper.to_array(tensor)
            tensor.ClearField("raw_data")
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=f"#{tensor.name}")
    return weights


def test_every_way_of_storing_weights_gives_the_same_package(save, convert, tmp_path):
    expected = convert(save(decoder())).read_bytes()
    assert convert(save(decoder(), "external.onnx", **EXTERNAL)).read_bytes() == expected

    model = decoder()
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor).flatten()
        tensor.CopyFrom(helper.make_tensor(tensor.name, tensor.data_type, tensor.dims, values))
    assert convert(save(model, "typed.onnx")).read_bytes() == expected

    model = decoder()
    save_file(weightless(model), tmp_path / "w.safetensors")
    package = convert(save(model, "bare.onnx"), "--weights", tmp_path / "w.safetensors")
    assert package.read_bytes() == expected


def test_nodes_may_come_in_any_order(save, convert, logits_of):
    model = decoder()
    expected = logits_of(convert(save(model)), [1, 2, 3])
    model.graph.node.reverse()
    assert (logits_of(convert(save(model, "reversed.onnx")), [1, 2, 3]) == expected).all()


def test_a_second_copy_of_a_tied_head_is_stored_once(save, convert):
    model = decoder(tied=True, vocabulary=2000)
    tied = convert(save(model)).stat().st_size
    transpose = next(node for node in model.graph.node if node.op_type == "Transpose")
    table = next(t for t in model.graph.initializer if t.name == transpose.input[0])
    copy = numpy_helper.from_array(numpy_helper.to_array(table).T.copy(), transpose.output[0])
    model.graph.initializer.append(copy)
    model.graph.node.remove(transpose)
    assert convert(save(model, "copied.onnx")).stat().st_size == tied


def test_a_hub_layout_with_windows_files_gives_the_same_package(convert, tmp_path):
    (tmp_path / "onnx").mkdir()
    for file in TINY.iterdir():
        if ".onnx" in file.name:
            (tmp_path / "onnx" / file.name).symlink_to(file)
        else:
            content = file.read_bytes().replace(b"\n", b"\r\n")
            (tmp_path / file.name).write_bytes(b"\xef\xbb\xbf" + content)
    expected = convert(TINY).read_bytes()
    assert convert(tmp_path).read_bytes() == expected
    assert convert(tmp_path / "onnx/model.onnx", "--quant", "Q8").read_bytes() == expected


def test_a_hub_repositorys_configuration_counts_beside_a_complete_export(convert, tmp_path):
    export = shutil.copytree(TINY, tmp_path / "hub/onnx")
    flat = shutil.copytree(TINY, tmp_path / "flat")
    for folder in (export.parent, flat):
        (folder / "generation_config.json").write_text('{"eos_token_id": [77]}')
    assert convert(export.parent).read_bytes() == convert(flat).read_bytes()
    assert convert(flat).read_bytes() != convert(TINY).read_bytes()


def test_the_output_replaces_neither_a_source_nor_a_special_file(build_dir, tmp_path):
    folder = shutil.copytree(TINY, tmp_path / "model")
    os.mkfifo(folder / "pipe")
    for name, cause in [
        ("model.onnx", "would replace"),
        ("model.onnx.data", "would replace"),
        ("pipe", "not a regular file"),
        (".", "not a regular file"),
    ]:
        command = [build_dir / "bin/hearth-convert", folder, "-o", folder / name]
        assert cause in subprocess.run(command, capture_output=True, text=True).stderr
    assert (folder / "model.onnx.data").read_bytes() == (TINY / "model.onnx.data").read_bytes()
    assert (folder / "pipe").is_fifo()


def test_bad_graph_files_are_named(refusal, tmp_path):
    path = tmp_path / "model.onnx"
    assert "holds no .onnx file" in refusal(tmp_path)
    assert f"cannot open {path}: No such file" in refusal(path)
    for content in (b"", b"GGUF\x03\0\0\0" * 9, decoder().SerializeToString()[:5000]):
        path.write_bytes(content)
        assert "is not an ONNX model, or is truncated" in refusal(path)
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(path)
    path.rename(tmp_path / "a.onnx")
    (tmp_path / "b.ONNX").touch()
    assert "name one of a.onnx, b.ONNX" in refusal(tmp_path)


def test_bad_external_data_is_named(save, refusal):
    source = save(decoder(), **EXTERNAL)
    data = source.with_name("model.data")
    os.truncate(data, data.stat().st_size - 1)
    assert "model.data is truncated" in refusal(source)
    data.unlink()
    assert "weight weight0: cannot open" in refusal(source)
    model = onnx.load(source, load_external_data=False)
    for location in ("../model.data", "a/../../model.data", str(data)):
        model.graph.initializer[0].external_data[0].value = location
        source.write_bytes(model.SerializeToString())
        assert "leads out of the model's folder" in refusal(source)


def test_bad_safetensors_are_named(save, refusal, tmp_path):
    model = decoder()
    weights = weightless(model)
    source, path = save(model), tmp_path / "w.safetensors"
    assert "weight weight0: the graph holds no data for it; give --weights" in refusal(source)
    save_file(weights | {"weight1": np.zeros((3, 3), np.float32)}, path)
    assert "weight1: the graph needs float32 [700, 8]" in refusal(source, "--weights", path)
    save_file({name: array for name, array in weights.items() if name != "weight1"}, path)
    assert f"weight weight1: {path} lacks it" in refusal(source, "--weights", path)
    os.truncate(path, path.stat().st_size - 1)
    assert "the file is truncated" in refusal(source, "--weights", path)
    assert "not a safetensors file" in refusal(source, "--weights", source)
    save_file({"other": np.zeros(1)}, path)
    assert "no tensor in" in refusal(save(decoder()), "--weights", path)


@pytest.mark.parametrize(
    "field, value",
    [
        *(("shape", shape) for shape in ([2.5], [1e37], [-2], [2**63], 2, None)),
        *(("data_offsets", ends) for ends in ([0, 8.5], [0, 1e37], [0], [0, 8, 8])),
        ("dtype", 1),
    ],
)
def test_a_wrong_field_of_a_safetensors_header_is_named(save, refusal, tmp_path, field, value):
    entry = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], field: value}
    header = json.dumps({"a": entry}).encode()
    path = tmp_path / "w.safetensors"
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(8))
    with pytest.raises(SafetensorError):
        load_file(path)
    message = refusal(save(decoder()), "--weights", path)
    assert f"tensor a is described wrongly: its {field}" in message


@pytest.mark.parametrize("quant", ["f32", "q8"])
def test_weights_that_are_not_finite_are_named(quant, save, refusal):
    model = decoder()
    tensor = next(t for t in model.graph.initializer if list(t.dims) == [64, 96])
    tensor.raw_data = tensor.raw_data[:-4] + np.float32("nan").tobytes()
    assert f"weight {tensor.name} has values that are not" in refusal(save(model), "--quant", quant)


def test_every_node_that_cannot_run_is_named_at_once(save, refusal):
    model = decoder()
    first, second = (node for node in model.graph.node if node.op_type == "Sigmoid")
    first.op_type, second.op_type = "Unheard", "Det"
    attention = next(node for node in model.graph.node if node.op_type == "GroupQueryAttention")
    attention.attribute.append(helper.make_attribute("kv_cache_bit_width", 4))
    assert refusal(save(model)).splitlines()[1:] == [
        f"  node {attention.name} (GroupQueryAttention): "
        "its attribute kv_cache_bit_width is not implemented [operator]",
        f"  node {first.name} (Unheard): the operator is not implemented [operator]",
        f"  node {second.name} (Det): the operator is not implemented [operator]",
    ]


def test_broken_graphs_are_named(save, refusal):
    model = decoder()
    node = next(node for node in model.graph.node if node.op_type == "Sigmoid")
    node.input[0] = "nowhere"
    assert "reads nowhere, which nothing before it makes" in refusal(save(model))
    node.input[0] = "logits"
    assert "depends on a cycle" in refusal(save(model))


def test_a_broken_configuration_is_named(refusal, tmp_path):
    folder = shutil.copytree(TINY, tmp_path / "model")
    config = folder / "generation_config.json"
    config.write_text('{"eos_token_id": 2,}')
    assert f"{config} is not valid JSON" in refusal(folder)
    config.write_text('{"a":' + "[" * 100_000 + "]" * 100_000 + "}")
    assert "nests deeper than 64" in refusal(folder)
    config.write_text(json.dumps({"do_sample": True, "top_p": 7}))
    assert "top_p is not from 0 to 1" in refusal(folder)


def test_progress_shows_only_on_a_terminal(build_dir, tmp_path):
    command = [build_dir / "bin/hearth-convert", TINY, "-o", tmp_path / "m.hearth"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    ours, theirs = pty.openpty()
    subprocess.run(command, stderr=theirs, check=True)
    assert b"converting [" in os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert subprocess.run([*command, "--quant", "q5"], capture_output=True).returncode == 2
