"""No message vanishes between a client and the prompt."""

import json
import re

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
    "turns": "{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
    "{{ raise_exception('Take turns') }}{% endif %}" + TURN,
    "no question after a result": "{% if not loop.first and m.role == 'user' "
    "and loop.previtem.role == 'tool' %}{{ raise_exception('No') }}{% endif %}" + TURN,
    "first call": "{% if loop.first %}{% for t in tools %}"
    "{{ t.function.name + t.function.description }}{% endfor %}{% endif %}"
    "{% if m.tool_calls %}{% set f = m.tool_calls[0].function %}"
    "<c>{{ f.name }}:{{ f.arguments | tojson }}</c>{% endif %}" + TURN,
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


def test_a_message_that_is_not_rendered_is_refused(serve, client, library):
    serve("no system")
    # Finding its text in another message's must not pass for finding it.
    messages = [{"role": role, "content": "The same"} for role in ("user", "assistant", "tool")]
    with pytest.raises(library.HearthError, match="leaves out message 3, of the role 'tool'"):
        client.generate("m", messages, max_tokens=1, conversation="a")
    assert client.conversations() == []


@pytest.mark.parametrize(
    ("template", "given", "joined"),
    [
        ("no system", "system:A user:B", "user:A+B"),
        ("first system", "system:A user:B developer:C user:D", "system:A+C user:B user:D"),
        ("turns", "user:A user:B assistant:C assistant:D user:E", "user:A+B assistant:C+D user:E"),
        ("turns", "system:A system:B user:C", "user:A+B+C"),
        ("turns", "assistant:A user:B", "user: assistant:A user:B"),
        (
            "no question after a result",
            "system:A system:B tool:C user:D",
            "system:A system:B tool:C+D",
        ),
        ("any role", "system:A system:B user:C user:D", "system:A system:B user:C user:D"),
    ],
)
def test_messages_are_joined_only_as_far_as_the_template_needs(
    serve, client, template, given, joined
):
    def messages(words):
        pairs = (word.replace("+", "\n\n").split(":") for word in words.split())
        return [{"role": role, "content": content} for role, content in pairs]

    expected = serve(template).apply_chat_template(messages(joined))["input_ids"]
    assert client.tokenize("m", messages(given)) == expected


def test_no_call_is_lost_where_the_template_writes_one_a_message(serve, client, library):
    reference = serve("first call")
    calls = [library.ToolCall(name, "lamp", {"room": name}) for name in ("hall", "loft")]
    results = [{"role": "tool", "content": "On", "tool_call_id": call.id} for call in calls]
    messages = [QUESTION, {"role": "assistant", "content": "", "tool_calls": calls}, *results]
    prompt = reference.decode(client.tokenize("m", messages, tools=TOOLS))
    assert re.findall("<c>lamp:.*?(hall|loft)|On", prompt) == ["hall", "", "loft", ""]


def test_a_last_message_is_continued_as_in_transformers(serve, client):
    messages = [QUESTION, {"role": "assistant", "content": "I will"}]
    expected = serve("any role").apply_chat_template(messages, continue_final_message=True)
    answer = client.generate("m", messages, continue_last=True, max_tokens=4, temperature=0)
    assert (
        answer.tokens
        == client.generate("m", expected["input_ids"], max_tokens=4, temperature=0).tokens
    )
    assert answer.finish.prompt_tokens == len(expected["input_ids"])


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
