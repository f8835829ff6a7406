"""Writes tests/data/hybrids: tiny random decoders of 2026, from the real exporters.

pip install -r tests/requirements.txt -r tests/requirements-full.txt mobius-onnx==0.1.0
pip install "transformers==5.12.*"  # For the mobius exports only: it misreads newer layer types.
python make_hybrids.py [NAME...]
"""

import lzma
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

DATA = Path(__file__).parents[1] / "data"
SHAPE = {
    "vocab_size": 320,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "max_position_embeddings": 256,
    "tie_word_embeddings": False,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
MAMBA2 = {
    "mamba_n_heads": 4,
    "mamba_d_head": 16,
    "mamba_d_state": 8,
    "mamba_n_groups": 1,
    "mamba_expand": 2,
    "mamba_chunk_size": 16,
}
DELTA = {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
SHARED = EXPERTS | {"shared_expert_intermediate_size": 24}
GROUPED = {
    "n_routed_experts": 8,
    "n_group": 4,
    "topk_group": 2,
    "num_experts_per_tok": 3,
    "n_shared_experts": 1,
    "moe_intermediate_size": 16,
    "first_k_dense_replace": 1,
}
LATENT = {
    "num_key_value_heads": 2,
    "q_lora_rank": 16,
    "kv_lora_rank": 16,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 16,
    "v_head_dim": 8,
    "head_dim": 8,
}
GRANITE = MAMBA2 | {
    "layer_types": ["mamba", "attention", "mamba"],
    "shared_intermediate_size": 24,
    "intermediate_size": 16,
    "num_local_experts": 4,
    "num_experts_per_tok": 2,
    "position_embedding_type": "nope",
    "embedding_multiplier": 2.0,
    "residual_multiplier": 0.5,
    "attention_multiplier": 0.2,
}
NEMOTRON = {
    "num_hidden_layers": 4,
    "hybrid_override_pattern": "M*-M",
    "mamba_num_heads": 4,
    "mamba_head_dim": 16,
    "ssm_state_size": 8,
    "n_groups": 2,
    "chunk_size": 16,
}
LFM2 = {"layer_types": ["conv", "full_attention", "conv"], "block_auto_adjust_ff_dim": False}
GEMMA4 = {
    "sliding_window": 20,
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "num_kv_shared_layers": 2,
    "global_head_dim": 32,
    "hidden_size_per_layer_input": 8,
    "vocab_size_per_layer_input": 320,
    "tie_word_embeddings": True,
}
JAMBA = {
    "attn_layer_period": 3,
    "attn_layer_offset": 1,
    "num_experts": 1,
    "num_experts_per_tok": 1,
    "mamba_d_state": 4,
    "use_mamba_kernels": False,
}


def builder(precision):
    def export(network, checkpoint, folder):
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", checkpoint]
        command += ["-o", folder, "-c", folder / "cache", "-p", precision, "-e", "cpu"]
        subprocess.run([*command, "--extra_options", "exclude_embeds=false"], check=True)
        return folder / "model.onnx"

    return export


def mobius(network, checkpoint, folder):
    from mobius import build

    build(str(checkpoint), dtype="f32").save(str(folder), progress_bar=False)
    return folder / "model.onnx"


def traced(network, checkpoint, folder):
    from transformers.exporters import OnnxConfig, OnnxExporter

    inputs = {"input_ids": torch.arange(5, 12)[None], "attention_mask": torch.ones(1, 7).long()}
    OnnxExporter().export_for_generation(
        network, inputs, OnnxConfig(dynamic=True), multi_token_decode=True
    ).save_pretrained(folder)
    return folder / "decode.onnx"


EXPORTS = {
    "bamba-mobius": ("bamba", MAMBA2 | {"attn_layer_indices": [1]}, mobius),
    "deepseek3-mobius": ("deepseek_v3", GROUPED | LATENT, mobius),
    "granite4h-mobius": ("granitemoehybrid", GRANITE, mobius),
    "jamba-mobius": ("jamba", JAMBA, mobius),
    "lfm2-genaifp16": ("lfm2", LFM2, builder("fp16")),
    "lfm2moe-genai": ("lfm2_moe", LFM2 | EXPERTS | {"num_dense_layers": 1}, builder("fp32")),
    "nemotronh-mobius": ("nemotron_h", NEMOTRON, mobius),
    "qwen3-genaifp16": ("qwen3", {}, builder("fp16")),
    "qwen3next-mobius": ("qwen3_next", DELTA | SHARED, mobius),
    "falconh1-hf": (
        "falcon_h1",
        MAMBA2 | {"mamba_d_ssm": 64, "num_hidden_layers": 1},
        traced,
    ),
    "lfm2moe-hf": ("lfm2_moe", LFM2 | EXPERTS | {"num_dense_layers": 2}, traced),
    "deepseek3-hf": ("deepseek_v3", GROUPED | LATENT | {"num_hidden_layers": 2}, traced),
    "gemma4-hf": ("gemma4_text", GEMMA4, traced),
    "qwen35-hf": (
        "qwen3_5_text",
        DELTA | {"num_hidden_layers": 2, "layer_types": DELTA["layer_types"][:2]},
        traced,
    ),
}


# mobius reads these families' weights only as transformers holds them in memory.
AS_IN_MEMORY = {"deepseek3-mobius", "nemotronh-mobius"}


def random_network(kind, options):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **SHAPE | options)
    network = AutoModelForCausalLM.from_config(config).eval()
    for name, weight in network.state_dict().items():
        # Coarse, so that the files compress and float16 holds them exactly. No norm or bias keeps a
        # value that hides a fault.
        if weight.is_floating_point() and not name.endswith(("slope_rate", "decay")):
            weight.copy_(torch.randint(-7, 8, weight.shape) / 32 + (weight == 1).all())
    return network


@torch.no_grad()
def make(name):
    kind, options, export = EXPORTS[name]
    network = random_network(kind, options)
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder) / "checkpoint"
        network.save_pretrained(checkpoint, save_original_format=name not in AS_IN_MEMORY)
        AutoTokenizer.from_pretrained(DATA / "qwen3-genai-fp32").save_pretrained(checkpoint)
        model = onnx.load(export(network, checkpoint, Path(folder) / "export"))
    for holder in (model.graph, *model.functions):
        for part in (*holder.node, *holder.value_info):
            # They hold stack traces.
            part.ClearField("metadata_props")
            part.ClearField("doc_string")
    model.graph.name = name  # In place of the checkpoint's path.
    del model.metadata_props[:], model.graph.metadata_props[:]
    (DATA / f"hybrids/{name}.onnx.xz").write_bytes(lzma.compress(model.SerializeToString()))


if __name__ == "__main__":
    for name in sys.argv[1:] or EXPORTS:
        make(name)
