"""What a template writes for an answer parses back to that answer, and fits its grammar."""

import random
import re

import pytest
from answer_cases import (
    TOOLS,
    expected_parts,
    prompt_and_answer,
    random_message,
    write_tokenizer,
)

THINK = "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
EACH = "{% for call in m.tool_calls %}{% set f = call.function %}"
ARGUMENTS = "{% for k, v in f.arguments | items %}"
END = "{% endfor %}"
COMMA = "{{ '' if loop.last else ', ' }}"
TEXT_OR_JSON = "{{ v if v is string else v | tojson }}"
QUOTING = (
    "{% macro w(v) %}{% if v is string %}<q>{{ v }}<q>{% elif v is mapping %}{{ '{' }}"
    "{% for k, x in v | dictsort %}{{ k }}:{{ w(x) }}{{ '' if loop.last else ',' }}{% endfor %}}"
    "{% elif v is sequence %}[{% for x in v %}{{ w(x) }}{{ '' if loop.last else ',' }}{% endfor %}]"
    "{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"
)


def if_calls(text):
    return "{% if m.tool_calls %}" + text + "{% endif %}"


# For each form: the assistant's message, the special tokens, and the most calls in a message.
FORMS = {
    "json": (THINK + "{{ m.content }}" + EACH + "<call>\n{{ f | tojson }}\n</call>\n" + END, [], 3),
    "bare json": (
        "{{ m.content }}" + EACH + '{"name": "{{ f.name }}", "parameters": '
        "{{ f.arguments | tojson }}}" + END,
        [],
        1,
    ),
    "list with ids": (
        "{{ m.content }}"
        + if_calls(
            "[CALLS][" + EACH + '{{ (f | tojson)[:-1] }}, "id": "{{ call.id }}"}' + COMMA
            + END + "]"
        ),
        ["[CALLS]"],
        3,
    ),
    "numbered name": (
        "{{ m.content }}" + EACH + "<c>fn.{{ f.name }}:{{ loop.index }}<a>"
        "{{ f.arguments | tojson }}" + END,
        ["<c>", "<a>"],
        3,
    ),
    "xml": (
        THINK + "{{ m.content }}" + EACH + "<call>\n<fn={{ f.name }}>\n" + ARGUMENTS
        + "<p={{ k }}>\n{{ v | tojson if v is iterable and v is not string else v }}"
        + "\n</p>\n" + END + "</fn>\n</call>" + END,
        [],
        3,
    ),
    "typed xml": (
        "{{ m.content }}" + EACH + '<do name="{{ f.name }}">' + ARGUMENTS
        + '<p name="{{ k }}" text="{{ v is string }}">' + TEXT_OR_JSON + "</p>" + END
        + "</do>" + END,
        [],
        3,
    ),
    "keys and values": (
        "<r>{{ m.reasoning_content }}</r>{{ m.content }}" + EACH + "<c>{{ f.name }}" + ARGUMENTS
        + "<k>{{ k }}</k><v>" + TEXT_OR_JSON + "</v>" + END + "</c>" + END,
        ["<r>", "</r>", "<c>", "</c>", "<k>", "</k>", "<v>", "</v>"],
        3,
    ),
    "python": (
        "{{ m.content }}"
        + if_calls(
            "<c>[" + EACH + "{{ f.name }}(" + ARGUMENTS
            + """{{ k }}={{ "'" ~ v ~ "'" if v is string else v }}""" + COMMA + END + ")" + COMMA
            + END + "]</c>"
        ),
        ["<c>", "</c>"],
        3,
    ),
    "python with escapes": (
        "{{ m.content }}" + EACH + "<c>{{ f.name }}(" + ARGUMENTS + "{{ k }}={{ v | tojson }}"
        + COMMA + END + ")</c>" + END,
        [],
        3,
    ),
    "own quotes": (
        "{% if m.reasoning_content %}<ch>thought\n{{ m.reasoning_content }}\n</ch>{% endif %}"
        "{{ m.content }}" + EACH + "<c>call:{{ f.name }}{{ w(f.arguments) }}</c>" + END,
        ["<ch>", "</ch>", "<c>", "</c>", "<q>"],
        3,
    ),
    "channels": (
        "{% if m.reasoning_content %}<ch>notes<m>{{ m.reasoning_content }}<e><b>assistant"
        "{% endif %}{% if not m.tool_calls %}<ch>final<m>{{ m.content }}{% endif %}"
        + EACH + " to=tools.{{ f.name }}<ch>calls<m>{{ f.arguments | tojson }}" + END,
        ["<ch>", "<m>", "<e>"],
        1,
    ),
}  # fmt: skip


def template_of(answer, opening=""):
    return (
        QUOTING + "{{ tools | tojson }}{% for m in messages %}<b>{{ m.role }}\n"
        "{% if m.role == 'assistant' %}" + answer + "{% else %}{{ m.content }}{% endif %}</s>"
        "{% endfor %}{% if add_generation_prompt %}<b>assistant\n" + opening + "{% endif %}"
    )


@pytest.fixture
def parse(check, tmp_path):
    def with_form(name):
        answer, special, _ = FORMS[name]
        write_tokenizer(tmp_path, template_of(answer), ["<b>", *special])
        fixed = {"folder": str(tmp_path), "tools": TOOLS, "ends": "</s>", "variables": {}}
        return lambda answer, prompt="", **other: check(
            **fixed | other, prompt=prompt, answer=answer
        )

    return with_form


@pytest.mark.parametrize("name", FORMS)
def test_random_answers_parse_back_at_every_split(parse, name):
    chance, parts_of = random.Random(name), parse(name)
    for _ in range(25):
        message = random_message(chance, FORMS[name][2])
        prompt, answer = prompt_and_answer(template_of(FORMS[name][0]), message, ["</s>"])
        expected = expected_parts(message, answer) | {"refused": "", "writes_calls": True}
        assert parts_of(answer, prompt) == expected, answer


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("json", '<call>\n{"name": "', "o"),
        ("json", '<call>\n{"name": "get", "arguments": {"count": ', '"'),
        ("xml", "<call>\n<fn=get>\n<p=", "z"),
        ("xml", "<call>\n<fn=get>\n<p=digits>\n1", "x"),
        ("python", "<c>[get(on=", "1"),
        ("own quotes", "<c>call:get{text:", '"'),
    ],
)
def test_an_open_call_is_held_to_its_tool(parse, name, good, bad):
    parts_of = parse(name)
    assert parts_of(good)["refused"] == "the end"
    assert parts_of(good + bad)["refused"].endswith(bad)


def test_a_channels_header_in_another_order(parse):
    answer = '<ch>notes<m>Hm<e><b>assistant<ch>calls to=tools.get<ch>calls<m>{"on": true}'
    assert parse("channels")(answer)["calls"] == [["get", {"on": True}]]


def test_an_answer_that_follows_its_role_directly(check, tmp_path):
    reasoning = "<ch>notes<m>{{ m.reasoning_content }}<e><b>assistant<ch>final<m>"
    template = template_of(
        "{% if m.reasoning_content %}" + reasoning + "{% endif %}{{ m.content }}"
    )
    write_tokenizer(
        tmp_path, re.sub(r"(role }}|assistant)\n", r"\1", template), ["<b>", *FORMS["channels"][1]]
    )
    answer = reasoning.replace("{{ m.reasoning_content }}", "Hm.") + "Four."
    parts = check(
        folder=str(tmp_path), tools=[], ends="</s>", variables={}, prompt="", answer=answer
    )
    assert (parts["reasoning"], parts["text"]) == ("Hm.", "Four.")


def tool(name, strict=False, **parameters):
    return {"function": {"name": name, "strict": strict, "parameters": parameters}}


def xml_call(name, **arguments):
    inside = "".join(f"<p={key}>\n{value}\n</p>\n" for key, value in arguments.items())
    return f"<call>\n<fn={name}>\n{inside}</fn>\n</call>"


@pytest.mark.parametrize(
    "odd", [{"enum": []}, {"type": "integer, string"}, {"pattern": ".*a.{40}"}], ids=str
)
def test_an_odd_tool_stays_callable_and_loosens_no_other(parse, odd):
    parts_of, text = parse("xml"), {"type": "string"}
    parameters = {"properties": {"a": odd, "zip": text}, "required": ["a"]}
    tools = [tool("odd", **parameters), tool("find", properties={"zip": text})]
    parts = parts_of(xml_call("odd", a="x", zip=10115) + xml_call("find", zip=10115), tools=tools)
    assert parts["calls"] == [["odd", {"a": "x", "zip": "10115"}], ["find", {"zip": "10115"}]]
    assert parts["refused"] == ""
    assert parts_of(xml_call("find", other=1), tools=tools)["refused"].endswith("<p=o")
    assert "tool odd" in parts_of("", tools=[tool("odd", True, **parameters), tools[1]])["error"]


def test_text_without_quotes_keeps_to_its_schema(parse):
    parts_of = parse("xml")
    tools = [tool("env", additionalProperties={"type": "string", "minLength": 1})]
    assert parts_of(xml_call("env", PORT=8080), tools=tools)["calls"] == [["env", {"PORT": "8080"}]]
    assert parts_of(xml_call("env", PORT=""), tools=tools)["refused"] != ""


def test_a_tool_that_is_not_strict_takes_any_uri(parse):
    tools = [tool("fetch", properties={"url": {"type": "string", "format": "uri"}})]
    assert parse("xml")(xml_call("fetch", url="file:///a"), tools=tools)["refused"] == ""


def test_a_known_tools_call_ends_reasoning_that_is_left_open(parse):
    parts = parse("xml")(f"<think>\nNot {xml_call('x')} but\n" + xml_call("get", on=True))
    assert (parts["calls"], parts["refused"]) == ([["get", {"on": True}]], "")
    assert parts["reasoning"] == f"Not {xml_call('x')} but"


def test_text_before_and_after_a_call(parse):
    parts = parse("xml")("First.\n<call>\n<fn=get>\n</fn>\n</call>\nThen.")
    assert (parts["text"], parts["calls"], parts["refused"]) == ("First.Then.", [["get", {}]], "")
