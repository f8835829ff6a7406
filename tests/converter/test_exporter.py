"""Tiny models of several architectures, through the real onnxruntime-genai exporter."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from decoders import onnxruntime_logits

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
GEMMA = {"sliding_window": 20, "query_pre_attn_scalar": 32}
EXPORTS = [
    ("llama", {"tie_word_embeddings": True}, "int4", "cpu"),
    ("llama", {}, "fp16", "cuda"),
    ("mistral", {"sliding_window": 20}, "fp32", "cpu"),
    ("qwen2", {}, "int4", "cpu"),
    ("qwen3", {}, "fp32", "cpu"),
    ("qwen3", {"tie_word_embeddings": True}, "fp16", "cuda"),
    ("gemma2", GEMMA, "fp32", "cpu"),
    ("gemma3_text", GEMMA, "fp32", "cpu"),
    ("phi3", {"original_max_position_embeddings": 256}, "fp32", "cpu"),
    ("granite", {"residual_multiplier": 0.5, "logits_scaling": 2.0}, "fp32", "cpu"),
]


@pytest.mark.parametrize(("kind", "options", "precision", "provider"), EXPORTS, ids=str)
def test_an_export_matches_onnxruntime(
    kind, options, precision, provider, tmp_path, convert, logits_of
):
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

    model = onnx.load(export / "model.onnx")
    for node in model.graph.node:
        for attribute in node.attribute:
            # Otherwise ONNX Runtime rounds activations to 8 bits.
            if attribute.name == "accuracy_level":
                attribute.i = 1
    np.testing.assert_allclose(
        logits_of(convert(export, "--quant", "f32"), TOKENS),
        onnxruntime_logits(model, TOKENS, SHAPE["head_dim"]),
        atol=1e-4,
        rtol=1e-4,
    )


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
