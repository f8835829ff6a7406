"""Random answers, as transformers renders them with a chat template."""

import json
import os

from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers.utils.chat_template_utils import render_jinja_template

PROPERTIES = {
    "text": {"type": "string"},
    "digits": {"type": "string", "pattern": "^[0-9]+$"},
    "count": {"type": "integer"},
    "share": {"type": "number"},
    "on": {"type": "boolean"},
    "tags": {"type": "array", "items": {"type": "string"}},
    "place": {
        "type": "object",
        "properties": {"x": {"type": "number"}, "label": {"type": "string"}},
    },
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "Does a thing",
            "parameters": {
                "type": "object",
                "properties": {k: v | {"description": "It"} for k, v in PROPERTIES.items()},
                "required": [],
            },
        },
    }
    for name in ("get", "get_more", "set-2")
]
QUESTION = {"role": "user", "content": "What now?"}
WORDS = [
    "rain",
    "é東😀",
    "O'Brien",
    'a "b" c',
    "x\ny",
    "C:\\new",
    "<i>",
    "{1: [2]}",
    "a,b",
    "7",
    "true",
]


def write_tokenizer(folder, template, special):
    """A tokenizer of bytes and of the `special` tokens."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>", *special])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return tokenizer


def random_text(random):
    return " ".join(random.choices(WORDS, k=random.randint(1, 4)))


def random_call(random, number):
    values = {
        "text": random.choice([random_text(random), ""]),
        "digits": str(random.randint(0, 999)),
        "count": random.randint(-99, 99),
        "share": random.randint(-99, 99) / 8,
        "on": random.random() < 0.5,
        "tags": [random_text(random) for _ in range(random.randint(0, 2))],
        "place": {"x": random.randint(0, 9), "label": random_text(random)},
    }
    arguments = {key: values[key] for key in random.sample(list(values), random.randint(0, 7))}
    name = random.choice(TOOLS)["function"]["name"]
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def random_message(random, most_calls):
    calls = [random_call(random, n) for n in range(random.randint(0, most_calls))]
    message = {"role": "assistant", "content": "" if calls else "So: " + random_text(random)}
    if random.random() < 0.7:
        reasoning = "Hm: " + random_text(random)
        message |= {"reasoning_content": reasoning, "thinking": reasoning, "reasoning": reasoning}
    return message | ({"tool_calls": calls} if calls else {})


def render(template, messages, opens=False, **variables):
    tokens = {"bos_token": "<s>", "eos_token": "</s>"}
    options = {"tools": TOOLS, "chat_template": template, "add_generation_prompt": opens}
    return render_jinja_template([messages], **options, **tokens, **variables)[0][0]


def prompt_and_answer(template, message, ends, **variables):
    """Splits the rendered chat where the model would start, and cuts it where it would stop."""
    question = QUESTION["content"]
    prompt = render(template, [QUESTION], True, **variables).rpartition(question)[2]
    whole = render(template, [QUESTION, message], **variables).rpartition(question)[2]
    shared = os.path.commonprefix([prompt, whole])
    # A prompt may open or close reasoning where the history does not.
    if shared != prompt and shared.rfind("<") > shared.rfind(">"):
        shared = shared[: shared.rfind("<")]
    answer = whole[len(shared) :]
    for end in ends:
        answer = answer.partition(end)[0]
    return shared, answer


def expected_parts(message, answer):
    """The message, less what the template left out."""
    reasoning = message.get("reasoning", "")
    functions = [call["function"] for call in message.get("tool_calls", [])]
    return {
        "reasoning": reasoning if "Hm: " in answer else "",
        "text": message["content"],
        "calls": [[function["name"], function["arguments"]] for function in functions],
    }
