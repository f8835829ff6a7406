"""Writes tests/data/exports and text_to_text: tiny random models, from the real exporters.

pip install optimum-onnx==0.1.0 accelerate onnxscript
python make_exports.py [NAME...]
"""

import lzma
import sys
import tempfile
from pathlib import Path

import onnx
import torch
from optimum.exporters.onnx import main_export
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, DynamicCache

FOLDER = Path(__file__).parents[1] / "data/exports"
SHAPE = {
    "vocab_size": 96,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 128,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GATED = {"intermediate_size": 40, "num_key_value_heads": 2, "head_dim": 8}
GEMMA = GATED | {"sliding_window": 20, "query_pre_attn_scalar": 12}
LLAMA3 = {"rope_type": "llama3", "factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
PLAIN = {"intermediate_size": 40}


def optimum(network, folder, task="text-generation-with-past"):
    network.save_pretrained(folder / "checkpoint")
    main_export(str(folder / "checkpoint"), folder, task, do_validation=False)


def without_past(network, folder):
    optimum(network, folder, "text-generation")


class WithFlatCache(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, input_ids, attention_mask, position_ids, past):
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        out = self.network(input_ids, attention_mask, position_ids, cache, use_cache=True)
        return out.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def dynamo(opset):
    def export(network, folder):
        from optimum.exporters.onnx import model_patcher
        from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS

        # transformers' own masks use vmap, which cannot be exported.
        ALL_MASK_ATTENTION_FUNCTIONS["sdpa"] = model_patcher.sdpa_mask_without_vmap
        any_size = torch.export.Dim.DYNAMIC
        past = [torch.zeros(1, 2, 5, 8) for _ in range(4)]
        ids = torch.arange(5, 8)[None]
        torch.onnx.export(
            WithFlatCache(network),
            (ids.clone(), torch.ones(1, 8, dtype=torch.int64), ids, past),
            folder / "model.onnx",
            dynamic_shapes=[*[{1: any_size}] * 3, [{2: any_size}] * 4],
            opset_version=opset,
        )

    return export


EXPORTS = {
    "bloom": ("bloom", {}, optimum),
    "gemma2": (
        "gemma2",
        GEMMA | {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 4.0},
        optimum,
    ),
    "gemma3": (
        "gemma3_text",
        GEMMA | {"layer_types": ["sliding_attention", "full_attention"]},
        optimum,
    ),
    "gpt2": ("gpt2", {}, optimum),
    "gpt2-without-past": ("gpt2", {}, without_past),
    "gpt_neox": ("gpt_neox", PLAIN | {"rotary_pct": 0.5}, optimum),
    "gptj": ("gptj", {"rotary_dim": 4}, optimum),
    "llama": (
        "llama",
        GATED
        | {
            "tie_word_embeddings": True,
            "rope_scaling": LLAMA3 | {"original_max_position_embeddings": 32},
        },
        optimum,
    ),
    "llama-dynamo-18": ("llama", GATED, dynamo(18)),
    "mistral": ("mistral", GATED | {"sliding_window": 20}, optimum),
    "olmo2": ("olmo2", GATED, optimum),
    "opt": (
        "opt",
        {"ffn_dim": 40, "word_embed_proj_dim": 32, "do_layer_norm_before": False},
        optimum,
    ),
    "phi": ("phi", PLAIN | {"partial_rotary_factor": 0.5}, optimum),
    "phi3": ("phi3", GATED | {"original_max_position_embeddings": 128}, optimum),
    "qwen2": ("qwen2", GATED, optimum),
    "qwen3-dynamo-23": ("qwen3", GATED, dynamo(23)),
    "qwen3_moe": (
        "qwen3_moe",
        GATED
        | {
            "num_experts": 5,
            "num_experts_per_tok": 2,
            "moe_intermediate_size": 24,
            "norm_topk_prob": True,
        },
        optimum,
    ),
    "stablelm": ("stablelm", GATED | {"partial_rotary_factor": 0.5}, optimum),
}


# With an encoder. Each file of such an export is kept, as NAME-FILE.
TEXT_TO_TEXT = {
    "t5": (
        {"d_kv": 8, "d_ff": 40, "num_decoder_layers": 2, "decoder_start_token_id": 2}
        | {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 40},
        ["encoder_model", "decoder_model", "decoder_model_merged"],
    ),
    "bart": (
        {"decoder_layers": 2, "decoder_attention_heads": 4, "scale_embedding": True}
        | {"encoder_ffn_dim": 40, "decoder_ffn_dim": 40},
        ["encoder_model", "decoder_model"],
    ),
}


def random_network(auto_class, kind, options):
    torch.manual_seed(0)
    network = auto_class.from_config(AutoConfig.for_model(kind, **SHAPE, **options)).eval()
    for weight in network.parameters():
        # Coarse, so that the files compress; and no norm or bias keeps a value that hides a fault.
        weight.data = torch.randint(-7, 8, weight.shape) / 32 + (weight.data == 1).all()
    return network


def keep(file, name, folder=FOLDER):
    model = onnx.load(file)
    for node in model.graph.node:
        # They hold stack traces.
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    (folder / f"{name}.onnx.xz").write_bytes(lzma.compress(model.SerializeToString()))


def make(name, folder):
    if name in EXPORTS:
        kind, options, export = EXPORTS[name]
        export(random_network(AutoModelForCausalLM, kind, options), folder)
        keep(folder / "model.onnx", name)
        return
    options, files = TEXT_TO_TEXT[name]
    network = random_network(AutoModelForSeq2SeqLM, name, options)
    optimum(network, folder, "text2text-generation-with-past")
    for file in files:
        keep(folder / f"{file}.onnx", f"{name}-{file}", FOLDER.with_name("text_to_text"))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or EXPORTS | TEXT_TO_TEXT:
        with tempfile.TemporaryDirectory() as scratch:
            make(name, Path(scratch))
