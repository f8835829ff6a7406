"""What sentence-transformers makes of its own settings, for a BERT without layers.

python tests/e2e/sentence_cases.py > tests/e2e/sentence_cases.json
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

WIDTH, POSITIONS = 4, 32
TEXTS = ["    Return X\n", "A text that is longer than any of the limits here"]
MODEL, TRANSFORMER = "config_sentence_transformers.json", "sentence_bert_config.json"
POOLING, TOKENIZER = "1_Pooling/config.json", "tokenizer_config.json"
PROMPTS = {"prompts": {"query": "Q: ", "other": "O: "}, "default_prompt_name": "query"}
MODULES = [
    {
        "name": str(at),
        "path": f"{at}_{name}" if at else "",
        "type": f"sentence_transformers.models.{name}",
    }
    for at, name in enumerate(["Transformer", "Pooling", "Normalize"])
]
FILES = {
    "config.json": {
        "model_type": "bert",
        "vocab_size": 259,
        "hidden_size": WIDTH,
        "num_hidden_layers": 0,
        "num_attention_heads": 1,
        "max_position_embeddings": POSITIONS,
    },
    "modules.json": MODULES,
    POOLING: {"word_embedding_dimension": WIDTH, "pooling_mode_mean_tokens": True},
    TRANSFORMER: {"max_seq_length": 20},
    TOKENIZER: {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": "<pad>",
        "cls_token": "<s>",
        "sep_token": "</s>",
    },
}


def pooled(mode, **more):
    return {POOLING: {"pooling_mode": mode, **more}, "modules.json": MODULES[:2]}


# What each changes in FILES. None removes a file.
CASES = {
    "plain": {},
    "do_lower_case": {TRANSFORMER: {"do_lower_case": True}},
    "older name": {TRANSFORMER: None, "sentence_roberta_config.json": {"max_seq_length": 9}},
    "the model's length": {TRANSFORMER: {"max_seq_length": None}},
    "the tokenizer's length": {TRANSFORMER: None, TOKENIZER: {"model_max_length": 11}},
    "truncation_side": {TOKENIZER: {"truncation_side": "left"}},
    "tokenizer_args": {
        TRANSFORMER: {"tokenizer_args": {"truncation_side": "left", "model_max_length": 8}}
    },
    "processor_kwargs": {
        TRANSFORMER: {"processor_kwargs": {"add_eos_token": True, "eos_token": "</s>"}}
    },
    "processing_kwargs": {TRANSFORMER: {"processing_kwargs": {"text": {"max_length": 7}}}},
    "default_prompt_name": {MODEL: PROMPTS},
    "no default prompt": {MODEL: PROMPTS | {"default_prompt_name": None}},
    "truncate_dim": {MODEL: {"truncate_dim": 3}},
    "normalizing first": {"modules.json": [MODULES[0], MODULES[2], MODULES[1]]},
    **{
        f"{mode}, include_prompt false": pooled(mode, include_prompt=False) | {MODEL: PROMPTS}
        for mode in ("mean", "cls", "max", "lasttoken", "mean_sqrt_len_tokens", "weightedmean")
    },
}


def write_graph(folder):
    random = np.random.default_rng(0)
    weights = {
        "word_embeddings.weight": random.standard_normal((259, WIDTH)),
        "position_embeddings.weight": random.standard_normal((POSITIONS, WIDTH)),
        "token_type_embeddings.weight": np.zeros((2, WIDTH)),
        "LayerNorm.weight": np.ones(WIDTH),
        "LayerNorm.bias": np.zeros(WIDTH),
    }
    weights = {name: values.astype(np.float32) for name, values in weights.items()}
    save_file(
        {f"embeddings.{name}": w for name, w in weights.items()}, folder / "model.safetensors"
    )
    nodes = [
        helper.make_node("Gather", ["word_embeddings.weight", "input_ids"], ["words"]),
        helper.make_node("Gather", ["position_embeddings.weight", "position_ids"], ["places"]),
        helper.make_node("Add", ["words", "places"], ["sum"]),
        helper.make_node(
            "LayerNormalization", ["sum", "LayerNorm.weight"], ["last_hidden_state"], epsilon=1e-12
        ),
    ]
    inputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.INT64, ["batch", "length"])
        for name in ("input_ids", "attention_mask", "position_ids")
    ]
    output = helper.make_empty_tensor_value_info("last_hidden_state")
    tensors = [numpy_helper.from_array(w, name) for name, w in weights.items()]
    graph = helper.make_graph(nodes, "bert", inputs, [output], tensors)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), folder / "model.onnx"
    )


def write_model(folder, changes):
    write_graph(folder)
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: at for at, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>", "<pad>"])
    tokenizer.post_processor = processors.BertProcessing(("</s>", 257), ("<s>", 256))
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, content in (FILES | changes).items():
        if isinstance(content, dict):
            content = FILES.get(name, {}) | content
        if content is not None:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(content))
    return folder


def compute():
    # Imported here, so that the tests that do not regenerate the file need no torch.
    from sentence_transformers import SentenceTransformer

    vectors = {}
    for name, changes in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            model = SentenceTransformer(
                str(write_model(Path(folder), changes)), local_files_only=True
            )
            vectors[name] = model.encode(TEXTS).astype(float).round(6).tolist()
    return vectors


if __name__ == "__main__":
    print("{\n" + ",\n".join(f'"{name}": {each}' for name, each in compute().items()) + "\n}")
