"""A model that answers every prompt with the same text."""

import json

import graphs
import numpy as np
import onnx
from answer_cases import write_tokenizer

TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}<b>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
    "{{ m.content }}{% for call in m.tool_calls %}<call>\n<fn={{ call.function.name }}>\n"
    "{% for k, v in call.function.arguments | items %}<p={{ k }}>\n{{ v }}\n</p>\n{% endfor %}"
    "</fn>\n</call>{% endfor %}</s>{% endfor %}{% if add_generation_prompt %}<b>assistant\n"
    "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
)


def write_scripted_model(folder, pieces):
    """Each of `pieces` is a token, and the likeliest after the one before it. The first follows any
    other token. Where a piece is forbidden, the later ones are likelier than the rest."""
    tokenizer = write_tokenizer(folder, TEMPLATE, ["<b>"])
    tokenizer.add_tokens(pieces)
    tokenizer.save(str(folder / "tokenizer.json"))
    size = tokenizer.get_vocab_size()
    script = [*map(tokenizer.token_to_id, pieces), tokenizer.token_to_id("</s>")]
    logits = np.zeros((size, size), np.float32)
    logits[:, script] = 100 - np.arange(len(script))
    for index, token in enumerate(script[:-1]):
        logits[token, script[: index + 1]] = -100
    lookup = graphs.node("Gather", "table input_ids", "logits")
    inputs = {"input_ids": np.zeros((1, 1), np.int64)}
    model = graphs.model([lookup], inputs, {"table": logits}, "logits", open_axes=(0, 1))
    onnx.save(model, folder / "model.onnx")
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": 4096}))
    return folder
