"""Tools go through each model's template, and calls and reasoning come apart from the text."""

import json
import re

import jsonschema
import onnx
import pytest
from decoders import decoder
from harness import DATA
from transformers import AutoTokenizer

WEATHER = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Lima"]}, "days": {"type": "integer", "maximum": 7}},
    "required": ["city", "days"],
}
PARAMETERS = {"weather": WEATHER, "now": {"type": "object", "properties": {}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "<é>", "parameters": schema}}
    for name, schema in PARAMETERS.items()
]
QUESTION = {"role": "user", "content": "Will it rain in Oslo?"}
ARGUMENTS = {"city": "Oslo", "days": 1}

# How each family writes a call: the template's part, and that call as the model would write it.
FORMS = {
    "tagged": (
        '<tool_call>\n{"name": "{{ f.name }}", '
        '"arguments": {{ f.arguments | tojson }}}\n</tool_call>',
        '<tool_call>\n{"name": "weather", "arguments": %s}\n</tool_call>',
    ),
    "bare": (
        '{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}}',
        '{"name": "weather", "parameters": %s}',
    ),
    "listed": (
        '[TOOL_CALLS][{{ (f | tojson)[:-1] }}, "id": "{{ call.id }}"}]',
        '[TOOL_CALLS][{"name": "weather", "arguments": %s, "id": "abcdefghi"}]',
    ),
}
TEMPLATE = (
    "{% if tools %}Tools: {{ tools | tojson }}{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}{{ m.tool_call_id }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}{% set f = call.function %}CALL{% endfor %}"
    "<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{{ opening }}{% endif %}"
)


@pytest.fixture(scope="module", params=FORMS)
def form(request, convert, tmp_path_factory):
    """A package with that template, transformers' tokenizer of it, and some texts by name. Each
    text is a token, so that a bias can make the model write it."""
    in_template, written = FORMS[request.param]
    call = written % json.dumps(ARGUMENTS)
    texts = {
        "call": f"<think>\nHm.\n</think>\n\n{call}",
        "unwanted": call,
        "unknown": call.replace("weather", "other"),
        "unfit": call.replace("Oslo", "Paris"),
        "cut": call[:-22],
        "opened": "Hm.</think>Rain.",
        "paragraphs": "<think>One.\n\nTwo.</think>\n\nRain.\n\nMore.",
        "no arguments": re.sub(r', "(argument|parameter)s": %s.*?(?=})', "", written),
    }
    reference = AutoTokenizer.from_pretrained(DATA / "qwen3-genai-fp32")
    reference.chat_template = TEMPLATE.replace("CALL", in_template)
    reference.add_tokens(list(texts.values()))
    folder = tmp_path_factory.mktemp(request.param)
    reference.save_pretrained(folder)
    onnx.save(decoder(vocabulary=len(reference)), folder / "model.onnx")
    return convert(folder), reference, texts


def test_tools_and_results_render_as_in_transformers(library, client, form):
    package, reference, _ = form
    client.add_model("m", package)
    result = {"role": "tool", "content": "Sun", "tool_call_id": "123456789"}
    ours = library.ToolCall("123456789", "weather", ARGUMENTS)
    theirs = {"id": ours.id, "function": {"name": ours.name, "arguments": ARGUMENTS}}

    def history(call):
        return [QUESTION, {"role": "assistant", "content": "", "tool_calls": [call]}, result]

    expected = reference.apply_chat_template(history(theirs), TOOLS, add_generation_prompt=True)
    assert client.tokenize("m", history(ours), tools=TOOLS) == expected["input_ids"]


def test_calls_are_parsed(client, form):
    package, reference, texts = form
    client.add_model("m", package)

    def say(name, **options):
        bias = {reference.convert_tokens_to_ids(texts[name]): 100}
        return client.generate(
            "m", [QUESTION], tools=TOOLS, logit_bias=bias, max_tokens=1, **options
        )

    answer = say("call")
    assert [(c.name, c.arguments) for c in answer.tool_calls] == [("weather", ARGUMENTS)]
    assert (answer.text, answer.reasoning.strip()) == ("", "Hm.")

    for name, choice in [("unwanted", "none"), ("cut", "auto")]:
        answer = say(name, tool_choice=choice)
        assert (answer.text, answer.tool_calls) == (texts[name], [])

    # A call that does not fit its tool cannot be written. Without a tag, it may be mere text.
    for name in ("unknown", "unfit", "no arguments"):
        answer = say(name)
        is_text = name == "unknown" and texts[name].startswith("{")
        assert (answer.text == texts[name], answer.tool_calls) == (is_text, [])

    stopped = say("paragraphs", stop="\n\n")
    assert (stopped.reasoning, stopped.text) == ("One.\n\nTwo.", "Rain.")

    opened = say("opened", template_variables={"opening": "<think>\n"})
    assert (opened.reasoning, opened.text) == ("Hm.", "Rain.")


def test_a_required_call_fits_its_schema(client, form):
    client.add_model("m", form[0])
    names = set()
    for seed in range(12):
        answer = client.generate(
            "m",
            [QUESTION],
            tools=TOOLS,
            tool_choice="required",
            stop=",",
            temperature=100,
            seed=seed,
        )
        [call] = answer.tool_calls
        jsonschema.validate(call.arguments, PARAMETERS[call.name])
        assert (answer.text, answer.finish.reason) == ("", "tool_calls")
        names.add(call.name)
    assert names == set(PARAMETERS)


def test_what_the_model_is_shown(client, form):
    package, reference, _ = form
    client.add_model("m", package)
    plain = client.tokenize("m", [QUESTION])
    assert client.tokenize("m", [QUESTION], tools=TOOLS, tool_choice="none") == plain
    rules = [[{"role": role, "content": "Be brief."}, QUESTION] for role in ("system", "developer")]
    assert client.tokenize("m", rules[0]) == client.tokenize("m", rules[1])
    opened = {"template_variables": {"opening": "<think>\n"}, "choices": ["a"]}
    closed = reference.decode(plain) + "<think>\n\n</think>\n\n"
    extra = client.generate("m", [QUESTION], **opened).finish.prompt_tokens
    assert extra == len(reference.encode(closed))


def test_a_template_that_takes_only_turns_of_the_user_and_the_assistant(
    library, client, convert, tmp_path
):
    reference = AutoTokenizer.from_pretrained(DATA / "qwen3-genai-fp32")
    reference.chat_template = (
        "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
        "{{ raise_exception('Take turns') }}{% endif %}{{ m.content }}|{% endfor %}"
    )
    reference.save_pretrained(tmp_path)
    onnx.save(decoder(vocabulary=len(reference)), tmp_path / "model.onnx")
    client.add_model("m", convert(tmp_path))
    calls = [library.ToolCall("1", "weather", {"city": "東京"})]
    history = [QUESTION, {"role": "assistant", "content": None, "tool_calls": calls}]
    history += [{"role": "tool", "content": "Sun"}, {"role": "user", "content": "Thanks"}]
    turns = reference.decode(client.tokenize("m", history, tools=TOOLS)).split("|")
    assert turns[0].startswith(QUESTION["content"]) and '"weather"' in turns[0]
    assert "東京" in turns[1]
    assert turns[2] == "<tool_response>\nSun\n</tool_response>\nThanks"


def test_a_template_without_tools_and_a_conversation(smol_client):
    options = {"tools": TOOLS, "conversation": "weather", "temperature": 0, "max_tokens": 40}
    first = smol_client.generate("smol", [QUESTION], required_tool="weather", **options)
    [call] = first.tool_calls
    assert call.arguments["city"] == "Oslo"
    result = {"role": "tool", "content": "Heavy rain", "tool_call_id": call.id}
    second = smol_client.generate("smol", [result], **options | {"max_tokens": 1})
    smol_client.delete_conversation("smol", "weather")
    whole = smol_client.tokenize("smol", [QUESTION, first.message(), result], tools=TOOLS)
    # The client writes the arguments with other white space than the model did.
    assert abs(second.finish.prompt_tokens - len(whole)) <= 4
    assert second.finish.cached_tokens >= first.finish.prompt_tokens - 32


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tools": TOOLS * 2}, "tool 3 needs a function with a name of its own"),
        ({"tools": [{"function": {"name": 'a"'}}]}, "tool 1"),
        ({"tools": TOOLS, "required_tool": "other"}, "no tool other"),
        ({"tool_choice": "required"}, "no tool"),
        (
            {
                "tools": [{"function": {"name": "f", "parameters": {"contains": {}}}}],
                "tool_choice": "required",
            },
            "tool f.*keyword contains",
        ),
    ],
)
def test_refusals(library, client, options, cause):
    with pytest.raises(library.HearthError, match=cause):
        client.generate("tiny", [QUESTION], **options)
