"""Tiny models of several architectures, through the real onnxruntime-genai exporter."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from decoders import onnxruntime_logits
from onnx import helper, numpy_helper

pytestmark = pytest.mark.full

ROOT = Path(__file__).parents[2]
TOKENS = np.random.default_rng(3).integers(0, 320, 90).tolist()
SHAPE = {
    "vocab_size": 320,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 256,
    "initializer_range": 0.08,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
EXPORTS = [
    ("llama", {"tie_word_embeddings": True}, "int4", "cpu"),
    ("llama", {}, "fp16", "cuda"),
    ("llama", {}, "fp16", "cpu"),
    ("mistral", {"sliding_window": 20}, "fp32", "cpu"),
    ("qwen2", {}, "int4", "cpu"),
    ("qwen3", {}, "fp32", "cpu"),
    ("qwen3", {"tie_word_embeddings": True}, "fp16", "cuda"),
    ("gemma2", {"sliding_window": 20, "query_pre_attn_scalar": 32}, "fp32", "cpu"),
    ("phi3", {"original_max_position_embeddings": 256}, "fp32", "cpu"),
    ("granite", {"residual_multiplier": 0.5, "logits_scaling": 2.0}, "fp32", "cpu"),
    (
        "gpt_oss",
        {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 20},
        "fp32",
        "cpu",
    ),
]


def unfuse_norms(graph, attention):
    """ONNX Runtime applies Q and K norms inside attention only on a GPU."""
    epsilon = next(a.f for a in attention.attribute if a.name == "qk_norm_epsilon")
    for index, heads in enumerate([SHAPE["num_attention_heads"], SHAPE["num_key_value_heads"]]):
        x, size = attention.input[index], SHAPE["head_dim"]
        for name, last in ((f"{x}:heads", size), (f"{x}:tokens", heads * size)):
            graph.initializer.append(numpy_helper.from_array(np.array([0, -1, last]), name))
        yield helper.make_node("Reshape", [x, f"{x}:heads"], [f"{x}:1"])
        inputs = [f"{x}:1", attention.input[14 + index]]
        yield helper.make_node("SimplifiedLayerNormalization", inputs, [f"{x}:2"], epsilon=epsilon)
        yield helper.make_node("Reshape", [f"{x}:2", f"{x}:tokens"], [f"{x}:3"])
        attention.input[index] = f"{x}:3"
    del attention.input[14:]


def for_the_cpu(model):
    nodes = []
    for node in model.graph.node:
        for attribute in node.attribute:
            # No rounding of activations to 8 bits, and no caches of a fixed size.
            if attribute.name in ("accuracy_level", "sliding_window_cache"):
                attribute.i = 0
        if node.op_type == "GroupQueryAttention" and any(node.input[14:]):
            nodes += unfuse_norms(model.graph, node)
        nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


def build(kind, options, precision, provider, tmp_path):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    checkpoint, export = tmp_path / "checkpoint", tmp_path / "export"
    config = AutoConfig.for_model(kind, **SHAPE, **options)
    AutoModelForCausalLM.from_config(config).save_pretrained(checkpoint)
    AutoTokenizer.from_pretrained(ROOT / "tests/data/qwen3-genai-fp32").save_pretrained(checkpoint)
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-c", tmp_path / "cache"]
    flags = ["-i", checkpoint, "-o", export, "-p", precision, "-e", provider]
    subprocess.run(builder + flags, check=True, capture_output=True)
    return export


@pytest.mark.parametrize(("kind", "options", "precision", "provider"), EXPORTS, ids=str)
def test_an_export_matches_onnxruntime(
    kind, options, precision, provider, tmp_path, convert, logits_of
):
    export = build(kind, options, precision, provider, tmp_path)
    model = for_the_cpu(onnx.load(export / "model.onnx"))
    np.testing.assert_allclose(
        logits_of(convert(export, "--quant", "f32"), TOKENS),
        onnxruntime_logits(model, TOKENS, SHAPE["head_dim"]),
        atol=1e-4,
        rtol=1e-4,
    )


def test_longrope_has_its_tables_on_both_sides_of_the_switch(tmp_path, hearth, logits_of):
    factors = {"type": "longrope", "short_factor": [1.5] * 16, "long_factor": [4.0] * 16}
    options = {"original_max_position_embeddings": 100, "rope_scaling": factors}
    export, package = build("phi3", options, "fp32", "cpu", tmp_path), tmp_path / "phi3.hearth"
    report = hearth.report(export, "-o", package, "--quant", "f32")
    assert (report["path"], report["context_length"]) == ("fused", 256)
    for tokens in (TOKENS, TOKENS * 2):
        expected = onnxruntime_logits(onnx.load(export / "model.onnx"), tokens, SHAPE["head_dim"])
        np.testing.assert_allclose(logits_of(package, tokens), expected, atol=1e-4, rtol=1e-4)


def test_the_weightless_graph_is_what_the_exporter_writes(
    smollm_dir, smollm_package, convert, logits_of, tmp_path
):
    graph = tmp_path / "model.onnx"
    script = ROOT / "tools/models/strip_weights.py"
    subprocess.run([sys.executable, script, smollm_dir, graph], check=True, capture_output=True)
    package = convert(graph, "--weights", smollm_dir / "model.safetensors", "--quant", "f32")
    np.testing.assert_allclose(
        logits_of(package, TOKENS), logits_of(smollm_package("f32"), TOKENS), atol=1e-4, rtol=1e-4
    )
