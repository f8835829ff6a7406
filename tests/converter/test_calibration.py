"""Calibrated q4: its loss against ONNX Runtime's logits, its flag, and its report."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from decoders import decoder, onnxruntime_logits
from onnx import numpy_helper
from tokenizers import Tokenizer

TOKENS = np.random.default_rng(2).integers(0, 101, 200).tolist()
WITH_TOKENIZER = Path(__file__).parent.parent / "data/qwen3-genai-fp32"
LICENCE = Path("/usr/share/common-licenses/GPL-3")
TEXT = "The kettle is on.\nIs the tea ready, née thé?\n" * 40


def divergence(expected, logits):
    def log_softmax(x):
        x = x - x.max(1, keepdims=True)
        return x - np.log(np.exp(x).sum(1, keepdims=True))

    expected, logits = log_softmax(expected), log_softmax(logits)
    return (np.exp(expected) * (expected - logits)).sum(1).mean()


def converted(hearth, source, *flags):
    package = hearth.fresh() / "model.hearth"
    return package, hearth.report(source, "-o", package, "--quant", "q4", *flags)


def correlated(model):
    """Gives the embeddings a few strong directions, as a trained model's have."""
    table = [node.input[0] for node in model.graph.node if node.op_type == "Gather"][-1]
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == table)
    rows = numpy_helper.to_array(tensor)
    mixing = np.random.default_rng(3).normal(size=(6, rows.shape[1]))
    tensor.CopyFrom(numpy_helper.from_array((rows + rows[:, :6] @ mixing).astype("f"), table))
    return model


@pytest.mark.parametrize(
    "spec",
    [{}, {"hidden": 200, "ffn": 330, "tied": True}, {"experts": 4}, {"window": 5, "biases": True}],
    ids=str,
)
def test_calibration_lowers_the_loss(spec, hearth, logits_of):
    model = correlated(decoder(**spec))
    expected = onnxruntime_logits(model, TOKENS)
    calibrated, report = converted(hearth, model)
    plain, plain_report = converted(hearth, model, "--calibrate", "None")
    errors = [np.median(abs(logits_of(each, TOKENS) - expected)) for each in (calibrated, plain)]
    assert errors[0] < errors[1]
    assert report["calibration"]["given_tokens"] == 0 and "calibration" not in plain_report


def test_experts_that_see_few_tokens_or_none_are_no_worse_for_it(hearth, logits_of):
    model = decoder(experts=400, ffn=64)
    expected = onnxruntime_logits(model, TOKENS)
    errors = [
        np.median(abs(logits_of(converted(hearth, model, *flags)[0], TOKENS) - expected))
        for flags in (["--tolerance", 9], ["--tolerance", 9, "--calibrate", "none"])
    ]
    assert errors[0] < errors[1]


def test_the_bytes_do_not_depend_on_the_threads(hearth, build_dir, tmp_path):
    source = hearth.save(decoder(hidden=200, ffn=330))
    one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    flags = [source, "--quant", "q4", "-o", tmp_path / "alone.hearth"]
    subprocess.run([*one_cpu, build_dir / "bin/hearth-convert", *flags], check=True)
    assert flags[-1].read_bytes() == converted(hearth, source)[0].read_bytes()
    assert [path.name for path in tmp_path.iterdir() if path.is_file()] == ["alone.hearth"]


def test_a_users_text_is_used_however_it_was_saved(hearth, tmp_path):
    def with_text(text):
        (tmp_path / "my text").write_bytes(text.encode())
        package, report = converted(hearth, WITH_TOKENIZER, "--calibrate", tmp_path / "my text")
        return package.read_bytes(), report["calibration"]

    clean, summary = with_text(TEXT)
    tokenizer = Tokenizer.from_file(str(WITH_TOKENIZER / "tokenizer.json"))
    assert 0 < summary["given_tokens"] <= 0.75 * summary["tokens"]
    assert with_text(TEXT[:90])[1]["given_tokens"] == len(tokenizer.encode(TEXT[:90]).ids)
    assert with_text("\ufeff" + TEXT.replace("\n", "\r\n"))[0] == clean
    assert with_text(TEXT.upper())[0] != clean
    shortest = with_text("a")[1]
    assert shortest["given_tokens"] == 1 and shortest["tokens"] >= summary["tokens"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b" \r\n", "has no text"),
        (TEXT.encode("utf-16"), "UTF-8"),
        (TEXT.encode("latin-1"), "UTF-8"),
        (b"a " * (5 << 20), "8388608"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_text_is_refused(content, cause, refusal, hearth, tmp_path):
    if content:
        (tmp_path / "my.txt").write_bytes(content)
    flags = ["--quant", "q4", "--calibrate", tmp_path / "my.txt"]
    assert not hearth.report(WITH_TOKENIZER, *flags, status=1)["ok"]
    message = refusal(WITH_TOKENIZER, *flags)
    assert cause in message and "my.txt" in message


def test_a_text_that_cannot_be_used_is_refused(refusal, save, hearth, tmp_path):
    text = tmp_path / "my.txt"
    text.write_text(TEXT)
    assert "--quant q4" in refusal(WITH_TOKENIZER, "--calibrate", text)
    assert "--quant q4" in refusal(save(decoder(bits=4)), "--quant", "q4", "--calibrate", text)
    assert "no tokenizer" in refusal(save(decoder()), "--quant", "q4", "--calibrate", text)
    flags = ["--quant", "q4", "--calibrate", text, "-o", text]
    assert (
        "would replace" in hearth.command("hearth-convert", WITH_TOKENIZER, *flags, status=1).stderr
    )
    assert text.read_text() == TEXT


def test_the_most_sensitive_matrix_gets_8_bits(hearth):
    model = decoder(ffn=512)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    attention = [node for node in model.graph.node if node.op_type == "GroupQueryAttention"][-1]
    projection = next(node for node in model.graph.node if attention.output[0] in node.input)
    loud = weights[projection.input[1]]
    loud.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(loud) * 30, loud.name))
    assert loud.name in converted(hearth, model)[1]["calibration"]["eight_bit_matrices"]


@pytest.mark.parametrize(
    ("quant", "most_loss", "most_mb"), [("q4", 0.085, 86), ("q8", 0.0025, 141)]
)
def test_the_real_models_loss(quant, most_loss, most_mb, smollm_package, smollm_dir, logits_of):
    ids = Tokenizer.from_file(str(smollm_dir / "tokenizer.json")).encode(LICENCE.read_text()).ids
    losses = [
        divergence(
            *(logits_of(smollm_package(each), ids[at : at + 512]) for each in ("f32", quant))
        )
        for at in (0, 2000, 4000)
    ]
    assert np.mean(losses) < most_loss
    assert smollm_package(quant).stat().st_size < most_mb * 1e6


def test_the_report_gives_the_loss(hearth, logits_of):
    # An untrained model's text is as good as random tokens, so these show about the same loss.
    model = decoder()
    package, report = converted(hearth, model)
    measured = divergence(onnxruntime_logits(model, TOKENS), logits_of(package, TOKENS))
    assert report["calibration"]["kl_divergence"] == pytest.approx(measured, rel=0.3)
    assert report["calibration"]["tokens"] == 1024
