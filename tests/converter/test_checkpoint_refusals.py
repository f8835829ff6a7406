"""What a checkpoint asks for is applied, or refused by name."""

import numpy as np
import pytest
from checkpoint_cases import CASES, longrope, weights_of, write

YARN = {"rope_type": "yarn", "factor": 2.0}
UP = "model.layers.1.mlp.up_proj.weight"


@pytest.mark.parametrize(
    ("case", "keys", "cause"),
    [
        ("llama", {"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ("llama", {"attention_chunk_size": 8}, "attention_chunk_size 8 in config.json is not"),
        ("llama", {"sliding_window": 8}, "sliding_window 8"),
        ("llama", {"is_causal": False}, "is_causal false"),
        ("llama", {"norm_type": "layer"}, "norm_type"),
        ("llama", {"rope_interleaved": True}, "rope_interleaved true"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor 0.5"),
        ("llama", {"auto_map": {"AutoModel": "own.Model"}, "flavour": "a"}, "flavour"),
        ("llama", {"hidden_act": "xielu"}, "hidden_act"),
        ("llama", {"layer_types": ["full_attention", "sliding_attention"]}, "layer 1 is of a type"),
        ("llama", {"layer_types": ["full_attention"]}, "not a list of 2 types"),
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2.0}}, 'type "dynamic"'),
        ("llama", {"rope_scaling": {"type": "linear"}}, "factor is not a number"),
        ("llama", {"rope_scaling": "linear"}, "rope_scaling is not an object"),
        ("llama", {"rope_parameters": YARN | {"llama_4_scaling_beta": 0.1}}, "llama_4_scaling"),
        ("llama", {"rope_parameters": YARN | {"factor": 1e6}}, "past the limit"),
        ("llama", {"rope_theta": 0}, "rope_theta is not a number"),
        ("llama", {"num_hidden_layers": 10**9}, "num_hidden_layers is not a whole number"),
        ("llama", {"hidden_size": 2**40}, "hidden_size is not a whole number"),
        ("llama", {"vocab_size": "40"}, "vocab_size is not a whole number"),
        ("llama", {"num_attention_heads": 0}, "num_attention_heads is not a whole number"),
        ("llama", {"num_attention_heads": 128}, "heads of size 0"),
        ("llama", {"num_key_value_heads": 3}, "no multiple of the 3 heads"),
        ("llama", {"head_dim": 15}, "cannot turn pairs"),
        ("llama", {"max_position_embeddings": 2**24}, "lower max_position_embeddings"),
        ("llama", {"attention_bias": True}, "lacks tensor model.layers.0.self_attn.q_proj.bias"),
        ("llama", {"intermediate_size": 97}, "is [96, 64], but config.json makes it [97, 64]"),
        ("llama", {"num_hidden_layers": 1}, "tensor model.layers.1.input_layernorm.weight has no"),
        ("smollm2", {"tie_word_embeddings": False}, "lacks tensor lm_head.weight"),
        ("smollm3", {"no_rope_layers": [1]}, "no_rope_layers"),
        ("qwen3", {"layer_types": ["sliding_attention"] * 2}, "no sliding_window is in use"),
        ("qwen3.5", {"attn_output_gate": False}, "attn_output_gate false"),
        ("qwen3.5", {"linear_num_key_heads": 3}, "linear_num_value_heads is 4"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention true"),
        ("gemma3 with vision", {"text_config": {"laurel_rank": 4}}, "4 in text_config of config"),
        ("phi3", {"rope_scaling": longrope(7, type="longrope")}, "is not 8 positive numbers"),
        ("phi3", {"rope_scaling": longrope(8, type="su", long_mscale=1.2)}, "long_mscale"),
        ("lfm2", {"block_ffn_dim_multiplier": 1e20}, "the limit is"),
        ("bert", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("bert", {"type_vocab_size": 2**24}, "type_vocab_size is not a whole number"),
        ("bert", {"is_decoder": True}, "is_decoder true"),
        ("bert", {"architectures": ["BertForSequenceClassification"]}, "optimum-cli export onnx"),
        ("xlm-roberta", {"pad_token_id": 127}, "max_position_embeddings"),
    ],
    ids=str,
)
def test_configurations(case, keys, cause, refusal, tmp_path):
    assert cause in refusal(write(tmp_path / "model", CASES[case] | keys, weights_of(case)))


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({UP: None}, f"lacks tensor {UP}"),
        ({UP: np.zeros((64, 96), np.float32)}, f"tensor {UP} is [64, 96]"),
        ({UP: np.zeros((96, 64), np.int8)}, f"tensor {UP} is not float32"),
        ({UP.replace("weight", "bias"): np.ones(96, np.float32)}, "up_proj.bias has no place"),
        ({UP.replace("weight", "lora_A.weight"): np.ones(1)}, "lora_A.weight has no place"),
    ],
)
def test_tensors(tensors, cause, hearth):
    weights = {name: x for name, x in (weights_of("llama") | tensors).items() if x is not None}
    [problem] = hearth.report(write(hearth.fresh(), CASES["llama"], weights), status=1)["problems"]
    assert problem["stage"] == "weights" and cause in problem["reason"]


def test_files_and_flags(refusal, hearth, tmp_path):
    folder = write(tmp_path / "model", CASES["llama"], weights_of("llama"))
    weights = folder / "model.safetensors"
    assert "name the checkpoint's folder" in refusal(weights)
    assert "--variant" in refusal(folder, "--variant", "q4")
    assert "--weights" in refusal(folder, "--weights", weights)
    assert "--bind names a" in refusal(folder, "--bind", "a=b")
    for own in (weights, folder / "config.json"):
        assert (
            "would replace" in hearth.command("hearth-convert", folder, "-o", own, status=1).stderr
        )

    (folder / "adapter_config.json").write_text("{}")
    assert "holds an adapter" in refusal(folder)
    (folder / "adapter_config.json").unlink()
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "truncated" in refusal(folder)
    weights.unlink()
    assert "no safetensors" in refusal(folder)
    (folder / "pytorch_model.bin").write_bytes(b"PK")
    assert "only pytorch_model.bin" in refusal(folder)
    (folder / "model.safetensors.index.json").write_text(
        '{"weight_map": {"a": "gone.safetensors"}}'
    )
    assert "gone.safetensors" in refusal(folder)


@pytest.mark.parametrize(
    ("model_type", "command"),
    [
        ("olmo2", "optimum-cli export onnx -m {} --task text-generation-with-past export"),
        ("gpt_oss", "onnxruntime_genai.models.builder -m {} -o export"),
        ("granitemoehybrid", "mobius build --model {} "),
        ("gemma3n", "export_for_generation"),
        ("mamba", "no exporter is known"),
    ],
)
def test_another_family_gets_its_export_command(model_type, command, refusal, tmp_path):
    config = {"model_type": model_type, "architectures": ["OtherForCausalLM"]}
    folder = write(tmp_path / "a model", config, {})
    message = refusal(folder)
    assert f"model_type {model_type} " in message and command.format(f"'{folder}'") in message


def test_keys_that_transformers_ignores_are_named_in_a_warning(hearth):
    keys = {"comment": "mine", "attn_logit_softcapping": 50.0, "unsloth_fixed": True}
    folder = write(hearth.fresh(), CASES["gemma3"] | keys, weights_of("gemma3"))
    warnings = hearth.report(folder)["warnings"]
    assert any(each.endswith("no effect: attn_logit_softcapping, comment") for each in warnings)
