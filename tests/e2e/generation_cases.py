"""What transformers' `generate` makes of a generation_config.json, for a tiny model.

python tests/e2e/generation_cases.py > tests/e2e/generation_cases.json
"""

import json
from pathlib import Path

import numpy as np
import onnxruntime

TINY = Path(__file__).parents[1] / "data/qwen3-genai-fp32"
PLAIN = json.loads((TINY / "expected.json").read_text())
PROMPT, GREEDY = PLAIN["prompt"], PLAIN["tokens"]
# It holds the start of the answer, which the keys that look at the prompt need.
ECHO = PROMPT + GREEDY[:5]
END = {"eos_token_id": GREEDY[3]}
BASE = {"max_new_tokens": 24, "eos_token_id": 2}

# By the key that each is about: the configuration, and the prompt.
GREEDY_CASES = {
    "eos_token_id": (END, PROMPT),
    "max_new_tokens": ({"max_new_tokens": 5, "max_length": 23}, PROMPT),
    "max_length": ({"max_new_tokens": None, "max_length": len(PROMPT) + 7}, PROMPT),
    "min_new_tokens": (END | {"min_new_tokens": 5, "min_length": 99}, PROMPT),
    "min_length": (END | {"min_length": len(PROMPT) + 4}, PROMPT),
    "repetition_penalty": ({"repetition_penalty": 1.5}, PROMPT),
    "encoder_repetition_penalty": ({"encoder_repetition_penalty": 1.5}, PROMPT),
    "no_repeat_ngram_size": ({"no_repeat_ngram_size": 2}, PROMPT),
    "encoder_no_repeat_ngram_size": ({"encoder_no_repeat_ngram_size": 2}, ECHO),
    "suppress_tokens": ({"suppress_tokens": [GREEDY[1], GREEDY[3], 9999]}, PROMPT),
    "begin_suppress_tokens": ({"begin_suppress_tokens": GREEDY[:2]}, PROMPT),
    "bad_words_ids": ({"bad_words_ids": [GREEDY[2:5], [GREEDY[8]], [2]]}, PROMPT),
    "sequence_bias": (
        {"sequence_bias": [[[PROMPT[-1], 7], 50.0], [[GREEDY[3]], -np.inf], [[9], 0.5]]},
        PROMPT,
    ),
    "forced_bos_token_id": (
        {"forced_bos_token_id": 9, "begin_suppress_tokens": list(range(10, 300))},
        [5],
    ),
    "forced_eos_token_id": ({"forced_eos_token_id": 2}, PROMPT),
    "exponential_decay_length_penalty": (
        {"exponential_decay_length_penalty": [3, 1.6], "repetition_penalty": 1.2},
        [2, *PROMPT],
    ),
}
# Each leaves a few tokens to start the answer with.
SAMPLED_CASES = {
    "top_k": {"top_k": 3},
    "top_p": {"top_p": 0.4},
    "min_p": {"min_p": 0.15},
    "top_h": {"top_h": 0.25},
    "typical_p": {"typical_p": 0.3},
    "epsilon_cutoff": {"epsilon_cutoff": 0.035},
    "eta_cutoff": {"eta_cutoff": 0.12, "top_k": 8},
    "temperature": {"temperature": 2.0, "min_p": 0.35},
}
SAMPLED = {"do_sample": True, "max_new_tokens": 1}


def compute():
    # Imported here, so that the tests that do not regenerate the file need no torch.
    import torch
    from transformers import GenerationConfig, GenerationMixin, PreTrainedConfig, PreTrainedModel
    from transformers.modeling_outputs import CausalLMOutput

    session = onnxruntime.InferenceSession(TINY / "model.onnx")
    past = {port.name: np.zeros((1, 2, 0, 32), np.float32) for port in session.get_inputs()[2:]}

    class Tiny(PreTrainedModel, GenerationMixin):
        def __init__(self):
            super().__init__(PreTrainedConfig())
            self.gives_a_device = torch.nn.Parameter(torch.zeros(1))

        def forward(self, input_ids, attention_mask=None, **_):
            ids = input_ids.numpy()
            feeds = past | {"input_ids": ids, "attention_mask": np.ones_like(ids)}
            return CausalLMOutput(logits=torch.tensor(session.run(["logits"], feeds)[0]))

    def generate(config, prompt):
        model = Tiny()
        model.generation_config = GenerationConfig(**BASE | config, use_cache=False)
        return model.generate(
            torch.tensor([prompt]), return_dict_in_generate=True, output_scores=True
        )

    answers = {}
    for key, (config, prompt) in GREEDY_CASES.items():
        answers[key] = generate(config, prompt).sequences[0, len(prompt) :].tolist()
        without = generate(
            {name: config[name] for name in config.keys() - {key, "min_length", "max_length"}}
            | {"max_new_tokens": 24},
            prompt,
        )
        assert answers[key] != without.sequences[0, len(prompt) :].tolist(), key
    for key, config in SAMPLED_CASES.items():
        [[scores]] = generate(SAMPLED | config, PROMPT).scores
        answers[key] = scores.isfinite().nonzero().flatten().tolist()
    return answers


if __name__ == "__main__":
    print("{\n" + ",\n".join(f'"{key}": {ids}' for key, ids in compute().items()) + "\n}")
