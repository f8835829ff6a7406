"""An embedder and a listener with random weights, small enough to store and to sanitize."""

import json

import numpy as np
import onnx
import static_whisper
from graphs import floats, model, node
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SPECIAL = "endoftext startoftranscript translate transcribe startofprev nospeech notimestamps"
TIMESTAMPS = 1501


def save_tokenizer(folder):
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: at for at, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([f"<|{name}|>" for name in SPECIAL.split()])
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer.get_vocab_size()


def embedder(folder):
    table = {"table": floats(save_tokenizer(folder), 16)}
    nodes = [node("Gather", "table input_ids", "last_hidden_state")]
    inputs = {"input_ids": np.ones((1, 1), np.int64)}
    onnx.save(
        model(nodes, inputs, table, "last_hidden_state", open_axes=(0, 1)), folder / "model.onnx"
    )
    modules = [{"type": "Transformer"}, {"type": "Pooling", "path": "pooling"}]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "pooling").mkdir()
    (folder / "pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')
    return folder


def listener(folder, fused=True):
    """One layer on each side. The tables of positions and timestamps are zeros, which compress."""
    width, random = static_whisper.HEAD_SIZE, np.random.default_rng(0)
    texts = save_tokenizer(folder)
    shapes = {"encoder.conv1": (width, 80, 3), "encoder.conv2": (width, width, 3)}
    for part, attentions in [("encoder", ["self"]), ("decoder", ["self", "encoder"])]:
        layer = f"{part}.layers.0"
        shapes |= {f"{part}.layer_norm": (width,), f"{layer}.final_layer_norm": (width,)}
        shapes |= {f"{layer}.fc{number}": (width, width) for number in (1, 2)}
        for name in attentions:
            shapes[f"{layer}.{name}_attn_layer_norm"] = (width,)
            shapes |= {
                f"{layer}.{name}_attn.{x}_proj": (width, width) for x in ("q", "k", "v", "out")
            }
    weights = {}
    for name, shape in shapes.items():
        values = random.choice([-0.2, 0, 0.2], shape) if len(shape) > 1 else np.ones(shape)
        weights |= {f"model.{name}.weight": values, f"model.{name}.bias": np.zeros(width)}
    tokens = np.zeros((texts + TIMESTAMPS, width))
    tokens[:texts] = random.choice([-1, 0, 1], (texts, width))
    weights["model.decoder.embed_tokens.weight"] = tokens
    weights["model.decoder.embed_positions.weight"] = np.zeros((128, width))
    weights["model.encoder.embed_positions.weight"] = np.zeros((static_whisper.STATES, width))
    return static_whisper.export(weights, folder, open_length=fused)
