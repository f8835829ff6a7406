"""transformers' greedy tokens for the clips, in float32.

python tests/speech/reference.py TINY_DIR BASE_DIR > tests/speech/reference.json
"""

import json
import sys

from clips import CLIPS, RATE, read

PROMPT = "Mr. John Dashwood <|0.00|> and Mrs. Ferrars."
# By name: the flags of `hearth transcribe`, and the same as arguments of `generate`.
MODES = {
    "plain": (["--no-timestamps"], {}),
    "timed": ([], {"return_timestamps": True}),
    "german": (["--no-timestamps", "--language=DE"], {"language": "de"}),
    "translated": (["--language=fr-FR", "--translate"], {"language": "fr", "task": "translate"}),
    "prompted": (["--no-timestamps", f"--prompt={PROMPT}"], {}),
}
MODES["translated"][1]["return_timestamps"] = True


def compute(folder):
    # Imported here, so that the tests that do not regenerate the file need no torch.
    import torch
    from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration
    from transformers import WhisperTokenizer as Tokenizer

    model = WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    extractor = WhisperFeatureExtractor.from_pretrained(folder)
    tokenizer = Tokenizer.from_pretrained(folder)
    # The prompt's timestamp is text, as a user's words always are.
    before, after = f" {PROMPT}".split("<")
    prompt = tokenizer.convert_tokens_to_ids(["<|startofprev|>"])
    for piece in (before + "<", after):
        prompt += tokenizer.encode(piece, add_special_tokens=False)

    def tokens(clip, mode):
        features = extractor(read(clip) / 32768, sampling_rate=RATE, return_tensors="pt")
        more = {"prompt_ids": torch.tensor(prompt)} if mode == "prompted" else {}
        more |= MODES[mode][1]
        ids = model.generate(features["input_features"], force_unique_generate_call=True, **more)
        ids = ids[0].tolist()
        ids = ids[ids.index(model.generation_config.decoder_start_token_id) :]
        last_special = model.generation_config.no_timestamps_token_id
        return [id for id in ids if not tokenizer.eos_token_id <= id <= last_special]

    return {
        mode: [tokens(clip, mode) for clip in CLIPS[: 5 if mode in ("plain", "timed") else 1]]
        for mode in MODES
    }


if __name__ == "__main__":
    print(json.dumps({"tiny": compute(sys.argv[1]), "base": compute(sys.argv[2])}))
