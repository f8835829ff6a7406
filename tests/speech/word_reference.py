"""The times that openai-whisper gives to the words of transformers' transcripts, with whisper-tiny.

python tests/speech/word_reference.py TINY_DIR > tests/speech/word_reference.json
"""

import json
import sys
from pathlib import Path

import numpy as np
from clips import CLIPS, read

RENAMED = {
    "model.": "",
    "layers": "blocks",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "encoder.layer_norm": "encoder.ln_post",
    "layer_norm": "ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_tokens": "token_embedding",
    "embed_positions.weight": "positional_embedding",
}


def compute(folder):
    """For the model's own alignment heads, and for the default ones: each clip's list of the
    characters up to a word's end, its start and its end. Punctuation is a word of its own."""
    # Imported here, so that the tests that do not regenerate the file need no torch.
    import torch
    import whisper
    from safetensors.torch import load_file
    from whisper.timing import find_alignment

    weights = {}
    for name, tensor in load_file(Path(folder) / "model.safetensors").items():
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        weights[name] = tensor
    model = whisper.Whisper(whisper.ModelDimensions(80, 1500, 384, 6, 4, 51865, 448, 384, 6, 4))
    model.load_state_dict(weights)
    tokenizer = whisper.tokenizer.get_tokenizer(True, language="en", task="transcribe")
    transcripts = json.loads(Path(__file__).with_name("reference.json").read_text())["tiny"][
        "plain"
    ]

    def times(clip, tokens):
        samples = (read(clip) / 32768).astype(np.float32)
        features = whisper.log_mel_spectrogram(whisper.pad_or_trim(samples))
        words = find_alignment(model, tokenizer, tokens, features, len(samples) // 160)
        ends = np.cumsum([len(each.word) for each in words])
        return [[int(at), each.start, each.end] for at, each in zip(ends, words, strict=True)]

    result = {"default": list(map(times, CLIPS, transcripts))}
    heads = torch.zeros(4, 6, dtype=torch.bool)
    config = json.loads((Path(folder) / "generation_config.json").read_text())
    for layer, head in config["alignment_heads"]:
        heads[layer, head] = True
    model.alignment_heads = heads.to_sparse()
    return result | {"own": list(map(times, CLIPS, transcripts))}


if __name__ == "__main__":
    print(json.dumps(compute(sys.argv[1])))
