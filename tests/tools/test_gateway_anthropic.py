"""Anthropic's routes, through its own client."""

from typing import Literal

import anthropic
import pydantic
import pytest
from gateways import validated
from served_models import CALLS, HISTORY, QUESTION, TOOLS

OWN_TOOLS = [
    {"name": each["name"], "description": each["description"], "input_schema": each["parameters"]}
    for each in (tool["function"] for tool in TOOLS)
]
THINKING = {"type": "enabled", "budget_tokens": 50}
CALLING = {"model": "caller", "system": "Be brief.", "tools": OWN_TOOLS, "thinking": THINKING}


def client_of(gateway):
    return anthropic.Anthropic(base_url=gateway.url, api_key="any", max_retries=0)


@pytest.fixture
def client(small_gateway):
    return client_of(small_gateway)


def assert_calls(message):
    thinking, text, *calls = message.content
    assert (thinking.thinking, text.text) == ("Let me see.", "One moment.")
    assert [(call.name, call.input) for call in calls] == CALLS
    assert message.stop_reason == "tool_use"


def test_models(client):
    listed = {model.id: validated(model) for model in client.models.list()}
    assert listed.keys() == {"tiny", "thinker", "caller"}
    assert client.models.retrieve("tiny") == listed["tiny"]


def test_a_tool_loop_and_its_count(client, small_gateway):
    first = validated(client.messages.create(**CALLING, messages=QUESTION, max_tokens=99))
    assert_calls(first)
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": "done"}
        for call in first.content[2:]
    ]
    history = [
        *QUESTION,
        {"role": "assistant", "content": first.content},
        {"role": "user", "content": results},
    ]
    usage = client.messages.create(**CALLING, messages=history, max_tokens=1).usage
    expected = small_gateway.chat(HISTORY, model="caller", tools=TOOLS).usage.prompt_tokens
    assert usage.input_tokens + usage.cache_read_input_tokens == expected
    counted = validated(client.messages.count_tokens(**CALLING, messages=history))
    assert counted.input_tokens == expected


def test_streamed(client):
    options = CALLING | {"messages": QUESTION, "max_tokens": 99}
    events = [validated(event) for event in client.messages.create(**options, stream=True)]
    assert (events[0].type, events[-1].type) == ("message_start", "message_stop")
    with client.messages.stream(**options) as stream:
        assert_calls(stream.get_final_message())


def test_each_reason_to_stop(client):
    def ending(**options):
        usual = {"model": "thinker", "messages": QUESTION, "max_tokens": 99, "thinking": THINKING}
        message = validated(client.messages.create(**usual | options))
        return message.content[-1].text, message.stop_reason, message.stop_sequence

    assert ending() == ("It is warm.", "end_turn", None)
    assert ending(max_tokens=4) == ("It is ", "max_tokens", None)
    assert ending(stop_sequences=["cold", "warm"]) == ("It is ", "stop_sequence", "warm")
    begun = [*QUESTION, {"role": "assistant", "content": "It is "}]
    assert ending(messages=begun) == ("warm.", "end_turn", None)


def test_there_is_no_thinking_unless_it_is_asked_for(client):
    (block,) = client.messages.create(model="thinker", messages=QUESTION, max_tokens=99).content
    assert block.text.endswith("It is warm.")


def test_a_schema_and_a_named_tool(gateway):
    class Place(pydantic.BaseModel):
        city: Literal["Paris", "Rome"]

    messages = client_of(gateway).messages
    options = {"model": "smol", "messages": QUESTION, "max_tokens": 64}
    assert messages.parse(**options, output_format=Place).parsed_output.city == "Paris"
    named = {"type": "tool", "name": "lamp"}
    (call,) = messages.create(**options, tools=OWN_TOOLS, tool_choice=named).content
    assert (call.name, call.input.keys()) == ("lamp", {"on"})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model": "other"}, "404.*not_found_error"),
        ({"tools": [{"type": "bash_20250124", "name": "bash"}]}, "400.*bash_20250124"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}]}, "400.*image"),
    ],
)
def test_refusals(client, fields, cause):
    with pytest.raises(anthropic.APIStatusError, match=cause):
        client.messages.create(
            **{"model": "thinker", "messages": QUESTION, "max_tokens": 9} | fields
        )
