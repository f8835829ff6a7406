"""Packages of several graphs."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import static_whisper
from clips import CLIPS, words
from graphs import floats, model, node, onnxruntime_outputs
from onnx import numpy_helper
from safetensors.numpy import load_file

MODELS = Path(__file__).parents[2] / "tools/models"
THE, END = 264, 50257


def with_weights(path, weights):
    graph = onnx.load(path, load_external_data=False)
    for tensor in graph.graph.initializer:
        if tensor.external_data:
            tensor.CopyFrom(numpy_helper.from_array(weights[tensor.name], tensor.name))
    return graph


def test_each_graph_runs_as_it_is(hearth, whisper, checkpoint):
    weights = load_file(checkpoint("tiny") / "model.safetensors")
    package = whisper("tiny", "f32")
    assert package.stat().st_size < 1.05 * sum(each.nbytes for each in weights.values())

    def check(name, inputs):
        source = with_weights(MODELS / f"whisper-tiny/{name}.onnx", weights)
        expected = onnxruntime_outputs(source, inputs)
        for port, actual in hearth.run(package, inputs, "--graph", name).items():
            error = np.linalg.norm(actual - expected[port]) / np.linalg.norm(expected[port])
            assert error < 1e-4, port
        timed = hearth.command("hearth", "bench", package, "--graph", name, "--json", "--runs=1")
        assert json.loads(timed.stdout)["run_ms"] > 0
        return expected

    states = check("encoder_model", {"input_features": floats(1, 80, 3000)})["last_hidden_state"]
    prompt = np.array([[50258, 50259, 50359]])
    first = check("decoder_model", {"input_ids": prompt, "encoder_hidden_states": states})
    pasts = {key.replace("present", "past_key_values"): first[key] for key in list(first)[1:]}
    check("decoder_with_past_model", {"input_ids": np.array([[50363]]), **pasts})
    errors = hearth.invoke(package, {}, "--graph=decoder", status=1).stderr
    assert "one of decoder_model, decoder_with_past_model, encoder_model" in errors


def test_the_report_needs_no_weights_and_verifying_covers_the_fused_graphs(
    hearth, checkpoint, whisper
):
    folder = shutil.copytree(MODELS / "whisper-tiny", hearth.fresh() / "in/onnx")
    assert "does not transcribe" in hearth.report(folder)["warnings"][0]
    shutil.copy(checkpoint("tiny") / "tokenizer.json", folder.parent)
    report = hearth.report(folder.parent)
    assert (report["path"], report["transcribes"], report["problems"]) == ("fused", True, [])
    weights = checkpoint("tiny") / "model.safetensors"
    report = hearth.report(folder, "--weights", weights, "--verify", "-o", folder / "w.hearth")
    assert set(report["verification"]["outputs"]) == {"last_hidden_state", "logits"}
    summary = hearth.command("hearth-convert", folder, "--check").stdout
    assert all(f"4 {name}" in summary for name in ("Attend", "CrossAttention", "PagedAttention"))


def test_a_variant_chooses_among_a_folders_files(hearth):
    folder, x = hearth.fresh(), floats(2, 3)
    for name, op in {"Encoder": "Abs", "encoder_q4": "Neg", "decoder": "Relu"}.items():
        onnx.save(model([node(op, "x")], {"x": x}), folder / f"{name}.onnx")
    assert hearth.report(folder)["graphs"] == ["decoder", "Encoder"]
    package = hearth.convert(folder, "--variant=Q4", "--verify")
    np.testing.assert_array_equal(hearth.run(package, {"x": x}, "--graph=enc")["y"], -x)
    assert (
        "has int8 in its name"
        in hearth.report(folder, "--variant=int8", status=1)["problems"][0]["reason"]
    )


@pytest.mark.parametrize("mark", "-. ")
def test_any_mark_parts_the_words_of_a_files_name(hearth, mark):
    folder, x = hearth.fresh(), floats(2, 3)
    for name, op in {"encoder": "Abs", f"encoder{mark}int8": "Neg", "decoder": "Relu"}.items():
        onnx.save(model([node(op, "x")], {"x": x}), folder / f"tiny{mark}{name}.onnx")
    assert hearth.report(folder)["graphs"] == [f"tiny{mark}decoder", f"tiny{mark}encoder"]
    assert f"tiny{mark}encoder{mark}int8" in hearth.report(folder, "--variant=int8")["graphs"]


def test_a_graph_is_timed_only_at_a_depth_within_the_context(hearth, whisper):
    bench = ("hearth", "bench", whisper("tiny"), "--graph=decoder_with_past_model", "--runs=1")
    hearth.command(*bench, "--depth=447")
    assert "context of 448 tokens" in hearth.command(*bench, "--depth=448", status=1).stderr


@pytest.fixture
def stubborn(checkpoint):
    """A checkpoint of one narrow layer whose logits are the first column of its embedding."""
    real = load_file(checkpoint("tiny") / "model.safetensors")
    narrow = {384: 64, 1536: 64}
    weights = {
        name: np.zeros([narrow.get(size, size) for size in tensor.shape], np.float32)
        for name, tensor in real.items()
        if ".layers." not in name or ".layers.0." in name
    }
    weights["model.decoder.layer_norm.bias"][0] = 1
    return weights


@pytest.mark.parametrize("lead", [0.1, 20])
@pytest.mark.parametrize("open_length", [False, True])
def test_decoding_that_loops_ends(daemon, hearth, checkpoint, stubborn, lead, open_length):
    stubborn["model.decoder.embed_tokens.weight"][[THE, END], 0] = 30, 30 - lead
    folder = static_whisper.export(stubborn, hearth.fresh(), open_length=open_length)
    shutil.copy(checkpoint("tiny") / "tokenizer.json", folder)
    assert hearth.report(folder)["path"] == ("fused" if open_length else "generic")
    daemon.run("add", "w", hearth.convert(folder))
    heard = daemon.json("transcribe", "w", CLIPS[1])
    # A hotter attempt ends by itself. Where none does, the loop is cut to its first round.
    assert words(heard["text"]) in ([["the"]] if lead > 1 else [["the"] * n for n in range(30)])
    assert daemon.json("transcribe", "w", CLIPS[1]) == heard
    if not open_length:
        assert "cannot time words" in daemon.refusal(
            "transcribe", "w", CLIPS[1], "--json", "--words"
        )


def test_a_step_decoder_may_give_its_past_with_the_new_row(daemon, hearth, checkpoint, stubborn):
    random = np.random.default_rng(0)
    for name, tensor in stubborn.items():
        if "decoder" in name:
            tensor[:] = 1 if "norm.weight" in name else random.normal(0, 0.3, tensor.shape)
    heard = []
    for appends in (False, True):
        folder = static_whisper.export(stubborn, hearth.fresh(), appends=appends)
        shutil.copy(checkpoint("tiny") / "tokenizer.json", folder)
        daemon.run("add", "w", hearth.convert(folder, "--quant=f32"))
        heard.append(daemon.json("transcribe", "w", CLIPS[1]))
    assert len(set(words(heard[0]["text"]))) > 3
    assert heard[0] == heard[1]
