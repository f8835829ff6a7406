"""Tools and reasoning in OpenAI's chat and Responses, and the agent frameworks over them."""

import json
from typing import Literal

import openai
import pydantic
import pytest
from gateways import serving, validated
from huggingface_hub import snapshot_download
from served_models import CALLS, HISTORY, QUESTION, TOOLS, daemon_with

FLAT_TOOLS = [{"type": "function", "strict": False} | tool["function"] for tool in TOOLS]


def calls_of(functions):
    return [(function.name, json.loads(function.arguments)) for function in functions]


def test_a_chat_streams_each_calls_arguments(small_gateway):
    whole = validated(small_gateway.chat(model="caller", tools=TOOLS)).choices[0]
    assert (whole.message.reasoning_content, whole.message.content) == (
        "Let me see.",
        "One moment.",
    )
    assert calls_of(call.function for call in whole.message.tool_calls) == CALLS
    assert whole.finish_reason == "tool_calls"
    options = {"model": "caller", "messages": QUESTION, "tools": TOOLS}
    with small_gateway.client.chat.completions.stream(**options) as stream:
        joined = stream.get_final_completion().choices[0].message
    assert calls_of(call.function for call in joined.tool_calls) == CALLS
    cut = small_gateway.chat(model="caller", tools=TOOLS, stream=True, max_tokens=5)
    parts = [call for chunk in cut for call in validated(chunk).choices[0].delta.tool_calls or []]
    assert "".join(part.function.arguments for part in parts) == '{"city":"Ro'
    once = small_gateway.chat(model="caller", tools=TOOLS, parallel_tool_calls=False)
    assert calls_of(call.function for call in once.choices[0].message.tool_calls) == CALLS[:1]


@pytest.mark.parametrize(
    ("fields", "reasoning"),
    [
        ({}, "Let me see."),
        ({"reasoning_budget": 0}, "Let"),
        ({"reasoning_effort": "none"}, ""),
        ({"think": False}, ""),
    ],
)
def test_a_model_reasons_before_a_required_call_within_its_budget(small_gateway, fields, reasoning):
    named = {"type": "function", "function": {"name": "weather"}}
    options = {"model": "caller", "tools": TOOLS, "tool_choice": named, "max_tokens": 200}
    message = small_gateway.chat(**options, extra_body=fields).choices[0].message
    assert getattr(message, "reasoning_content", "").strip() == reasoning
    assert calls_of(call.function for call in message.tool_calls) == CALLS[:1]


def test_a_response_with_tools_and_its_history(small_gateway):
    responses = small_gateway.client.responses
    options = {"model": "caller", "instructions": "Be brief.", "tools": FLAT_TOOLS}
    whole = validated(responses.create(input=QUESTION[0]["content"], **options))
    reasoning, _, *calls = whole.output
    assert (reasoning.content[0].text, whole.output_text) == ("Let me see.", "One moment.")
    assert (whole.status, calls_of(calls)) == ("completed", CALLS)

    results = [
        {"type": "function_call_output", "call_id": call.call_id, "output": "done"}
        for call in calls
    ]
    history = [*QUESTION, *whole.output, *results]
    expected = small_gateway.chat(HISTORY, model="caller", tools=TOOLS).usage.prompt_tokens
    assert responses.create(input=history, **options).usage.input_tokens == expected
    counted = validated(responses.input_tokens.count(input=history, **options))
    assert counted.input_tokens == expected


def test_a_response_streamed(small_gateway):
    responses, options = small_gateway.client.responses, {"input": "Hi", "tools": FLAT_TOOLS}
    events = [validated(each) for each in responses.create(model="caller", stream=True, **options)]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (events[0].type, events[-1].type) == ("response.created", "response.completed")

    def joined(kind):
        return "".join(each.delta for each in events if each.type == f"response.{kind}.delta")

    assert (joined("reasoning_text"), joined("output_text")) == ("Let me see.", "One moment.")
    assert joined("function_call_arguments") == '{"city":"Rome"}{"on":true}'
    with responses.stream(model="caller", **options) as stream:
        assert calls_of(stream.get_final_response().output[2:]) == CALLS


def test_a_response_that_is_cut_short(small_gateway):
    cut = small_gateway.client.responses.create(model="thinker", input="Hi", max_output_tokens=4)
    assert (validated(cut).status, cut.incomplete_details.reason) == (
        "incomplete",
        "max_output_tokens",
    )


def test_a_call_that_is_cut_short_is_not_done(small_gateway):
    options = {"model": "caller", "input": "Hi", "tools": FLAT_TOOLS, "max_output_tokens": 5}
    events = small_gateway.client.responses.create(**options, stream=True)
    statuses = [each.item.status for each in events if each.type == "response.output_item.done"]
    assert statuses == ["completed", "completed", "incomplete"]


def test_only_allowed_tools_are_shown_and_each_once(small_gateway):
    def prompt_tokens(**options):
        return small_gateway.chat(model="thinker", **options).usage.prompt_tokens

    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "lamp"}}] * 3}
    choice = {"type": "allowed_tools", "allowed_tools": allowed}
    assert prompt_tokens(tools=TOOLS, tool_choice=choice) == prompt_tokens(tools=TOOLS[1:])


def test_a_response_in_a_schema(gateway):
    class Place(pydantic.BaseModel):
        city: Literal["Paris", "Rome"]
        code: str = pydantic.Field(pattern=r"^[A-Z]{2}$")

    options = {"model": "smol", "input": QUESTION, "temperature": 0}
    assert (
        gateway.client.responses.parse(**options, text_format=Place).output_parsed.city == "Paris"
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"previous_response_id": "resp_1"}, "send the whole history"),
        ({"background": True}, "background"),
        ({"include": ["message.output_text.logprobs"]}, "logprobs"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "item_reference"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input_image"),
    ],
)
def test_what_a_response_cannot_do_is_refused(small_gateway, fields, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        small_gateway.client.responses.create(**{"model": "thinker", "input": "Hi"} | fields)


def with_openai_agents(question, tool):
    import agents

    agents.set_tracing_disabled(True)
    agent = agents.Agent(name="helper", model="large", tools=[agents.function_tool(tool)])
    return agents.Runner.run_sync(agent, question).final_output


def with_pydantic_ai(question, tool):
    import pydantic_ai

    return pydantic_ai.Agent("openai:large", tools=[tool]).run_sync(question).output


@pytest.mark.full
@pytest.mark.unsanitized
def test_agent_frameworks_finish_a_tool_loop(build_dir, convert, monkeypatch):
    files = ["*.json", "model.safetensors"]
    folder = snapshot_download("HuggingFaceTB/SmolLM2-1.7B-Instruct", allow_patterns=files)
    asked = []

    def get_temperature(city: str) -> str:
        """Gives the temperature in a city now."""
        asked.append(city)
        return "31 degrees"

    with (
        daemon_with(build_dir, large=convert(folder, "--quant", "q8")) as daemon,
        serving(daemon) as gateway,
    ):
        monkeypatch.setenv("OPENAI_BASE_URL", f"{gateway.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "any")
        for run in (with_openai_agents, with_pydantic_ai):
            assert "31" in run("What is the temperature in Rome?", get_temperature)
            assert asked.pop() == "Rome"
