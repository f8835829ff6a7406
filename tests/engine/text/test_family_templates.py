"""Templates built like those of each family of models render as in transformers."""

import itertools
import json
from pathlib import Path

import pytest
from jinja2 import TemplateError
from text_driver import ask, chat
from tokenizer_families import FAMILIES
from transformers import PreTrainedTokenizerFast

TEMPLATES = sorted((Path(__file__).parent / "templates").glob("*.jinja"))

FUNCTION = {"name": "météo", "description": "a < b & 'c'", "parameters": {"z": 1.0, "a": [None]}}
TOOLS = [{"type": "function", "function": FUNCTION | {"return": {}}}]
CALL = {"id": "123456789", "function": {"name": "météo", "arguments": {"z": "<é>", "a": [True]}}}


def turn(role, content, **fields):
    return {"role": role, "content": content, **fields}


RULES, QUESTION = turn("system", " Be <b>rief\n"), turn("user", "Où ? \n")
ANSWER, RESULT = turn("assistant", "<think>\nHm\n</think>\n\nHere"), turn("tool", '22 "°"')
CONVERSATIONS = [
    [QUESTION],
    [QUESTION, QUESTION],
    [RULES, QUESTION, ANSWER],
    [RULES | {"tools": json.dumps(TOOLS)}, QUESTION, ANSWER, turn("user", "Why?")],
    [QUESTION, turn("assistant", "Here", reasoning_content="\nHm\n")],
    [QUESTION, ANSWER, turn("user", "<result>1</result>")],
    [RULES, QUESTION, turn("assistant", None, tool_calls=[CALL]), RESULT],
    [QUESTION, turn("assistant", "Wait", tool_calls=[CALL, CALL]), RESULT, RESULT, ANSWER],
    [QUESTION, turn("assistant", "", tool_calls=[CALL | {"id": "1"}])],
]
PARTS = [turn("user", [{"type": "image"}, {"type": "text", "text": " This? "}])]
OPTIONS = [{}, {"enable_thinking": True, "tools": TOOLS}, {"enable_thinking": False}]


def save(reference, folder, file):
    """Leaves the template in `file` alone."""
    reference.save_pretrained(folder, save_jinja_files=file != "tokenizer_config.json")
    if file == "chat_template.json":
        (folder / "chat_template.jinja").unlink()
        (folder / file).write_text(json.dumps({"chat_template": reference.chat_template}))
    assert [path.name for path in folder.iterdir() if "Built as" in path.read_text()] == [file]


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda path: path.stem)
def test_from_each_file(build_dir, tmp_path, template):
    reference = PreTrainedTokenizerFast(
        tokenizer_object=FAMILIES[template.stem](), bos_token="<s>", eos_token="<|end|>"
    )
    reference.chat_template = template.read_text()
    conversations = CONVERSATIONS + [PARTS] * (template.stem == "gemma")
    cases = [
        (messages, options | {"add_generation_prompt": prompt})
        for messages, options, prompt in itertools.product(conversations, OPTIONS, [False, True])
    ]
    for file in ["chat_template.jinja", "tokenizer_config.json", "chat_template.json"]:
        save(reference, tmp_path / file, file)
        answers = ask(build_dir, tmp_path / file, [chat(m, **options) for m, options in cases])
        assert sum("ids" in answer for answer in answers) > len(cases) / 2
        for (messages, options), answer in zip(cases, answers, strict=True):
            try:
                text = reference.apply_chat_template(messages, tokenize=False, **options)
            except TemplateError as refusal:
                assert answer.get("error", "").endswith(str(refusal)), messages
                continue
            assert answer.get("text", answer) == text
            assert answer["ids"] == reference.encode(text, add_special_tokens=False), text
