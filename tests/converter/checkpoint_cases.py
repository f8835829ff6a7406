"""Tiny checkpoints of each family, with seeded weights, and what transformers makes of them.

    python tests/converter/checkpoint_cases.py    rewrites the record; needs requirements-full.txt

The record holds each case's tensor names and shapes, its config.json as transformers saves it, and
transformers' outputs. The weights come from a seed, so the tests need no PyTorch.
"""

import json
import lzma
import tempfile
import zlib
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors.numpy

RECORD = Path(__file__).parents[1] / "data/checkpoints.json.xz"
VOCABULARY = 40
# Past every sliding window and LongRoPE's switch, and across three KV pages.
PROMPT = np.random.default_rng(16).integers(3, VOCABULARY, 70).tolist()
ROWS = slice(4, None, 13)  # The positions whose outputs are recorded, the last among them.
NEW_TOKENS = 12

SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 128,
}
NO_TOKENS = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"))


def decoder(model_type, **keys):
    return {"model_type": model_type} | SIZES | {"num_key_value_heads": 2} | NO_TOKENS | keys


def without(config, *keys):
    return {key: value for key, value in config.items() if key not in keys}


def longrope(pairs, **keys):
    return {
        "short_factor": [1 + pair / 8 for pair in range(pairs)],
        "long_factor": [2.0 + pair for pair in range(pairs)],
        **keys,
    }


ORIGINAL = {"original_max_position_embeddings": 32}
GEMMA = decoder("gemma3_text", head_dim=32, num_hidden_layers=3, sliding_window=9)
QWEN35 = decoder(
    "qwen3_5_text",
    head_dim=32,
    num_hidden_layers=3,
    linear_num_key_heads=2,
    linear_num_value_heads=4,
    linear_key_head_dim=16,
    linear_value_head_dim=8,
)
VISION = {"hidden_size": 8, "intermediate_size": 8}

# Most are spelled as transformers 4 wrote them, and leave out the keys that have defaults.
DECODERS = {
    "llama": without(decoder("llama"), "num_key_value_heads", "max_position_embeddings"),
    "llama 3": decoder(
        "llama",
        head_dim=32,
        rope_theta=500.0,
        rope_scaling={"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0}
        | {"high_freq_factor": 4.0}
        | ORIGINAL,
        tie_word_embeddings=True,
        torch_dtype="bfloat16",
    ),
    "llama with biases": decoder(
        "llama",
        attention_bias=True,
        mlp_bias=True,
        hidden_act="gelu",
        rms_norm_eps=0.01,
        rope_scaling={"type": "linear", "factor": 3.0},
        torch_dtype="float16",
    ),
    "smollm2": decoder(
        "llama",
        is_llama_config=True,
        rope_interleaved=False,
        rope_scaling=None,
        rope_theta=100000,
        pretraining_tp=1,
        tie_word_embeddings=True,
        **{"transformers.js_config": {"kv_cache_dtype": {"fp16": "float16"}}},
    ),
    "mistral": decoder("mistral", sliding_window=11, head_dim=24, hidden_act="relu2"),
    "mistral without a window": decoder("mistral", sliding_window=None, head_dim=None),
    "ministral": decoder(
        "mistral",
        head_dim=16,
        sliding_window=7,
        layer_types=["full_attention", "sliding_attention"],
    ),
    "smollm3": decoder("smollm3", num_hidden_layers=4),
    "smollm3 with a window": decoder(
        "smollm3",
        no_rope_layers=[0, 1],
        use_sliding_window=True,
        sliding_window=6,
        tie_word_embeddings=False,
    ),
    "qwen2": decoder(
        "qwen2",
        sliding_window=5,
        max_window_layers=0,
        use_sliding_window=False,
        use_mrope=False,
        max_position_embeddings=32,
        rope_scaling={"type": "yarn", "factor": 4.0} | ORIGINAL,
    ),
    "qwen2 with a window": decoder(
        "qwen2", sliding_window=5, max_window_layers=1, use_sliding_window=True
    ),
    "qwen3": decoder("qwen3", tie_word_embeddings=True),
    "qwen3 with yarn": decoder(
        "qwen3",
        head_dim=32,
        attention_bias=True,
        hidden_act="quick_gelu",
        dtype="bfloat16",
        rope_parameters={"rope_type": "yarn", "rope_theta": 300.0, "factor": 4.0, "truncate": False}
        | {"beta_fast": 3.0, "beta_slow": 0.5, "mscale": 2.0, "mscale_all_dim": 0.5}
        | ORIGINAL,
    ),
    "gemma3": GEMMA
    | {"sliding_window_pattern": 2, "query_pre_attn_scalar": 20, "final_logit_softcapping": 3.0}
    | {"rope_theta": 5000.0, "rope_local_base_freq": 50.0, "cache_implementation": "hybrid"},
    "gemma3 with vision": {
        "model_type": "gemma3",
        "text_config": GEMMA
        | {"num_hidden_layers": 6, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
        "vision_config": VISION
        | {"num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 4, "patch_size": 2},
        "mm_tokens_per_image": 4,
    },
    "phi3": decoder("phi3", sliding_window=13, attention_bias=False, resid_pdrop=0.1),
    "phi3 with longrope": decoder(
        "phi3", partial_rotary_factor=0.75, rope_scaling=longrope(6, type="longrope"), **ORIGINAL
    ),
    "phi3 before the switch": decoder(
        "phi3",
        max_position_embeddings=400,
        original_max_position_embeddings=100,
        rope_scaling=longrope(8, type="su"),
    ),
    "granite": decoder(
        "granite",
        attention_multiplier=0.1,
        embedding_multiplier=12,
        residual_multiplier=0.3,
        logits_scaling=2.5,
        tie_word_embeddings=True,
    ),
    "lfm2": decoder(
        "lfm2",
        num_hidden_layers=3,
        full_attn_idxs=[1],
        block_ff_dim=100,
        block_multiple_of=16,
        block_ffn_dim_multiplier=1.3,
        block_use_swiglu=True,
        block_use_xavier_init=True,
        conv_dim=64,
        num_heads=4,
    ),
    "lfm2 with biases": decoder(
        "lfm2",
        layer_types=["conv", "full_attention"],
        block_auto_adjust_ff_dim=False,
        conv_bias=True,
        conv_L_cache=4,
        norm_eps=0.01,
        tie_embedding=False,
    ),
    "qwen3.5": QWEN35 | {"full_attention_interval": 2, "attention_bias": True},
    "qwen3.5 with vision": {
        "model_type": "qwen3_5",
        "text_config": QWEN35
        | {"layer_types": ["linear_attention", "linear_attention", "full_attention"]}
        | {"rms_norm_eps": 0.001}
        | {"linear_conv_kernel_dim": 3, "linear_num_key_heads": 4, "attn_output_gate": True}
        | {"mlp_only_layers": [], "mtp_num_hidden_layers": 1, "mamba_ssm_dtype": "float32"}
        | {
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e7}
            | {"partial_rotary_factor": 0.5, "mrope_interleaved": True, "mrope_section": [3, 3, 2]}
        },
        "vision_config": VISION
        | {"depth": 1, "num_heads": 1, "out_hidden_size": 64, "patch_size": 2}
        | {"num_position_embeddings": 4},
        "tie_word_embeddings": True,
    },
}
ENCODERS = {
    "bert": {"model_type": "bert", "position_embedding_type": "absolute"} | SIZES,
    "bert with its head": {"model_type": "bert", "architectures": ["BertForMaskedLM"]}
    | {"hidden_act": "relu", "layer_norm_eps": 0.01, "type_vocab_size": 3, "torch_dtype": "float16"}
    | SIZES,
    "xlm-roberta": {"model_type": "xlm-roberta", "type_vocab_size": 1} | SIZES,
    "roberta with its head": {"model_type": "roberta", "architectures": ["RobertaForMaskedLM"]}
    | {"pad_token_id": 5, "hidden_act": "gelu_new", "torch_dtype": "bfloat16"}
    | SIZES,
    # With a modules.json, a decoder gives its hidden states too.
    "qwen2 as an encoder": DECODERS["qwen2 with a window"],
    "lfm2 as an encoder": DECODERS["lfm2"],
}
CASES = DECODERS | ENCODERS


@cache
def recorded():
    return json.loads(lzma.decompress(RECORD.read_bytes()))


def seeded_weights(shapes, config):
    """Large enough that attention is sharp, and that no norm's weight or bias is negligible."""
    name = config.get("dtype", config.get("torch_dtype", "float32"))
    dtype = ml_dtypes.bfloat16 if name == "bfloat16" else np.dtype(name)
    weights = {}
    for tensor, shape in shapes.items():
        values = np.random.default_rng(zlib.crc32(tensor.encode())).uniform(-1, 1, shape)
        if len(shape) > 1:
            values *= 2 / np.sqrt(shape[-1])
        elif tensor.endswith("weight"):
            values = 1 + values / 2
        weights[tensor] = (values / 4 if tensor.endswith("bias") else values).astype(dtype)
    return weights


def write(folder, config, weights):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def weights_of(case):
    return seeded_weights(recorded()[case]["shapes"], CASES[case])


def encoder_inputs(case):
    """Two texts. The second is shorter, and padded."""
    ids = np.array([PROMPT, PROMPT[::-1]])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    inputs["attention_mask"][1, 50:] = 0
    if CASES[case]["model_type"] == "bert":
        inputs["token_type_ids"] = ids % 2
    return inputs


def compute(case, folder):
    # Imported here, so that the tests that only read the record need no torch.
    import torch
    import transformers

    config = CASES[case]
    (folder / "config.json").write_text(json.dumps(config))
    if case in ENCODERS:
        runs_as = transformers.AutoModel
    elif "text_config" in config:
        runs_as = transformers.AutoModelForImageTextToText
    else:
        runs_as = transformers.AutoModelForCausalLM
    saves_as = transformers.AutoModelForMaskedLM if "architectures" in config else runs_as
    saved = folder / "saved"
    saves_as.from_config(transformers.AutoConfig.from_pretrained(folder)).save_pretrained(saved)
    with safetensors.safe_open(saved / "model.safetensors", "pt") as file:
        names = file.keys()
        shapes = {name: file.get_slice(name).get_shape() for name in names}
    record = {"shapes": shapes, "saved_config": json.loads((saved / "config.json").read_text())}

    write(folder, config, seeded_weights(shapes, config))
    model = runs_as.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    with torch.no_grad():
        if case in ENCODERS:
            inputs = {name: torch.tensor(x) for name, x in encoder_inputs(case).items()}
            outputs = model(**inputs).last_hidden_state[:, :50][:, ROWS]
        else:
            outputs = model(torch.tensor([PROMPT])).logits[0, ROWS]
            tokens = list(PROMPT)
            for _ in range(NEW_TOKENS):
                tokens.append(model(torch.tensor([tokens])).logits[0, -1].argmax().item())
            record["tokens"] = tokens[len(PROMPT) :]
    return record | {"outputs": outputs.double().numpy().round(5).tolist()}


if __name__ == "__main__":
    records = {}
    for each in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            records[each] = compute(each, Path(scratch))
    RECORD.write_bytes(lzma.compress(json.dumps(records).encode()))
