"""Greedy continuations of SmolLM2-135M-Instruct from transformers, in float32.

python tests/e2e/reference_tokens.py MODEL_DIR > tests/e2e/reference_tokens.json
"""

import json
import sys

NEW_TOKENS = 32
PROMPTS = [
    "The three most important inventions of the last century are",
    "def fibonacci(n):\n",
    "Once upon a time, in a café in São Paulo,",
    "<|im_start|>user\nExplain how rain forms.<|im_end|>\n<|im_start|>assistant\n",
    (
        "A train leaves at 9:40 and travels 312 km at 104 km/h. It stops twice, for 5 minutes each "
        "time, and then waits outside the last station for a quarter of an hour. To find when it "
        "arrives, we first"
    ),
]


def compute(model_dir):
    # Imported here, so that the tests that do not regenerate the file need no torch.
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model_dir)
    model = AutoModelForCausalLM.from_pretrained(model_dir, dtype=torch.float32)
    cases = []
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        prompt_tokens = inputs["input_ids"][0].tolist()
        output = model.generate(**inputs, do_sample=False, max_new_tokens=NEW_TOKENS)
        tokens = output[0, len(prompt_tokens) :].tolist()
        text = tokenizer.decode(tokens)
        cases.append(
            {"prompt": prompt, "prompt_tokens": prompt_tokens, "tokens": tokens, "text": text}
        )
    return cases


if __name__ == "__main__":
    print("[\n" + ",\n".join(json.dumps(case) for case in compute(sys.argv[1])) + "\n]")
