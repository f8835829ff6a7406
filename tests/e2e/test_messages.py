"""No message vanishes between a client and the prompt."""

import json

import onnx
import pytest
from decoders import decoder
from harness import DATA
from transformers import AutoTokenizer

TURN = "<|im_start|>{{ m.role }}\n{{ m.content | trim }}<|im_end|>"
# What stands in the loop over the messages.
TEMPLATES = {
    "any role": TURN,
    "no system": "{% if m.role in ['user', 'assistant'] %}" + TURN + "{% endif %}",
    "first system": "{% if m.role != 'system' or loop.first %}" + TURN + "{% endif %}",
    "system in the last": "{% if m.role == 'user' and loop.last and messages[0].role == 'system' %}"
    "{{ messages[0].content }}\n\n{% endif %}"
    "{% if m.role != 'system' %}{{ m.content }};{% endif %}",
    "own role": "{% if m.role == 'ipython' %}Result: {% endif %}" + TURN,
    "reasoning": "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    + TURN,
}
THOUGHT = "<think>Hm.</think>Yes."
QUESTION = {"role": "user", "content": "Well?"}
TOOLS = [{"type": "function", "function": {"name": "lamp", "parameters": {"type": "object"}}}]


@pytest.fixture
def serve(client, convert, tmp_path):
    """Adds the model "m" with that template, and gives transformers' tokenizer of it."""

    def add(template):
        reference = AutoTokenizer.from_pretrained(DATA / "qwen3-genai-fp32")
        reference.chat_template = f"{{% for m in messages %}}{TEMPLATES[template]}{{% endfor %}}"
        reference.add_tokens([THOUGHT])
        reference.save_pretrained(tmp_path)
        onnx.save(decoder(vocabulary=len(reference)), tmp_path / "model.onnx")
        client.add_model("m", convert(tmp_path))
        return reference

    return add


def chat(*roles):
    return [{"role": role, "content": f" Text {number} "} for number, role in enumerate(roles)]


def test_a_role_in_another_letter_case_is_that_role(serve, client, daemon, tmp_path):
    expected = serve("any role").apply_chat_template(chat("system", "user"))["input_ids"]
    for roles in [("System", "USER"), ("Developer", "User")]:
        assert client.tokenize("m", chat(*roles)) == expected
    (tmp_path / "chat.json").write_text(json.dumps(chat("SYSTEM", "User")))
    [turn] = daemon.json("chat", "m", "--max-tokens=1", "--messages", tmp_path / "chat.json")[
        "turns"
    ]
    assert turn["prompt_tokens"] == len(expected)


@pytest.mark.parametrize("template", ["any role", "no system", "own role"])
@pytest.mark.parametrize("role", ["human", "function"])
def test_an_unknown_role_is_refused(serve, client, library, template, role):
    serve(template)
    with pytest.raises(library.HearthError, match=f"the role '{role}' is unknown"):
        client.generate("m", chat("user", role), max_tokens=1)


def test_a_role_that_the_template_has_a_case_for_is_taken(serve, client):
    messages = chat("user", "assistant", "ipython")
    expected = serve("own role").apply_chat_template(messages)["input_ids"]
    assert client.tokenize("m", messages) == expected


@pytest.mark.parametrize(
    ("template", "roles", "named"),
    [
        ("no system", ("system", "user"), "message 1, of the role 'system'"),
        ("no system", ("user", "assistant", "tool"), "message 3, of the role 'tool'"),
        ("first system", ("system", "user", "system", "user"), "message 3, of the role 'system'"),
    ],
)
def test_a_message_that_is_not_rendered_is_refused(serve, client, library, template, roles, named):
    serve(template)
    # Finding its text in another message's must not pass for finding it.
    messages = [{"role": role, "content": "The same"} for role in roles]
    with pytest.raises(library.HearthError, match=f"leaves out {named}"):
        client.generate("m", messages, max_tokens=1, conversation="a")
    assert client.conversations() == []


def test_a_system_prompt_stays_with_the_last_question_when_a_result_follows(serve, client):
    reference = serve("system in the last")
    messages = chat("system", "user", "assistant", "user", "assistant", "tool")
    asked = reference.apply_chat_template(messages[:4], tokenize=False)
    assert reference.decode(client.tokenize("m", messages)) == asked + " Text 4 ; Text 5 ;"


def test_tools_are_explained_where_the_template_drops_a_system_prompt(serve, client):
    reference = serve("no system")
    assert "lamp" in reference.decode(client.tokenize("m", [QUESTION], tools=TOOLS))


@pytest.mark.parametrize("tools", [None, TOOLS])
def test_reasoning_reaches_the_template(serve, client, tools):
    reference = serve("reasoning")
    answer = {"role": "assistant", "content": "Yes.", "reasoning_content": "Let me see."}
    messages = [QUESTION, answer, QUESTION]
    expected = reference.apply_chat_template(messages)["input_ids"]
    assert client.tokenize("m", messages, tools=tools)[-len(expected) :] == expected


def test_an_answers_reasoning_comes_back_in_the_next_turn(serve, client, daemon, tmp_path):
    reference = serve("reasoning")
    token = reference.convert_tokens_to_ids(THOUGHT)
    thinking = {"logit_bias": {token: 100}, "max_tokens": 1}
    first = client.generate("m", [QUESTION], conversation="a", **thinking).message()
    assert (first["reasoning_content"], first["content"]) == ("Hm.", "Yes.")
    assert client.messages("m", "a")[1]["reasoning_content"] == "Hm."
    expected = len(client.tokenize("m", [QUESTION, first, QUESTION]))
    assert expected > len(
        client.tokenize("m", [QUESTION, {**first, "reasoning_content": ""}, QUESTION])
    )
    second = client.generate("m", [QUESTION], conversation="a", **thinking)
    assert second.finish.prompt_tokens == expected

    flags = ("chat", "m", "--max-tokens=1", f"--logit-bias={token}=100")
    typed = daemon.json(*flags, stdin="Well?\nWell?\n")
    assert typed["turns"][1]["prompt_tokens"] == expected
    (tmp_path / "chat.json").write_text(json.dumps(typed["messages"][:3]))
    again = daemon.json(*flags, "--messages", tmp_path / "chat.json")
    assert again["turns"][0]["prompt_tokens"] == expected
