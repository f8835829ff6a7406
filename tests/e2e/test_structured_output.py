"""Constrained answers validate with `jsonschema`."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Literal

import jsonschema
import pytest
from harness import DATA
from pydantic import UUID4, HttpUrl, SecretStr, TypeAdapter
from schemas import SCHEMAS, Colour
from tokenizers import Tokenizer


def sample(client, model, name, seeds, **options):
    """Checks each answer that ended, and gives how many did."""
    schema = SCHEMAS[name]
    chat = [{"role": "user", "content": f"Give a short JSON example of: {name}"}]

    def ask(seed):
        return client.generate(model, chat, schema=schema, seed=seed, temperature=1, **options)

    with ThreadPoolExecutor(5) as pool:
        answers = list(pool.map(ask, range(seeds)))
    ended = [answer for answer in answers if answer.finish.reason != "length"]
    for answer in ended:
        assert answer.finish.reason == "stop"
        checker = jsonschema.FormatChecker()
        jsonschema.validate(json.loads(answer.text), schema, format_checker=checker)
    return len(ended)


def test_a_random_model_keeps_to_each_schema(client):
    """It tries every token. The bias only makes it close its strings and lists in time."""
    vocabulary = Tokenizer.from_file(str(DATA / "qwen3-genai-fp32/tokenizer.json")).get_vocab()
    bias = {vocabulary['"']: 4.0, vocabulary["]"]: 1.0, vocabulary["}"]: 1.0}
    assert len(SCHEMAS) == 20
    for name in SCHEMAS:
        options = {"top_k": 0, "top_p": 1, "logit_bias": bias, "max_tokens": 160}
        assert sample(client, "tiny", name, 20, **options) >= 10, name


@pytest.mark.full
def test_the_real_model_keeps_to_each_schema(smol_client):
    ended = sum(sample(smol_client, "smol", name, 10, max_tokens=120) for name in SCHEMAS)
    print(ended, "of 200 ended")
    assert ended >= 150


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": "integer", "minimum": -3, "exclusiveMaximum": 2}, [-3, -2, -1, 0, 1]),
        ({"type": "integer", "minimum": 8.5, "maximum": 11}, [9, 10, 11]),
        ({"enum": [1, 12, "1", None], "type": ["integer", "null"]}, [1, 12, None]),
        ({"items": {"const": 0}, "maxItems": 2}, [[], [0], [0, 0]]),
        (
            {"properties": {"a": {"const": 1}, "b": {"const": 2}}},
            [{}, {"a": 1}, {"b": 2}, {"a": 1, "b": 2}],
        ),
    ],
)
def test_every_valid_value_can_come(client, schema, expected):
    options = {"schema": schema, "temperature": 100, "top_k": 0, "top_p": 1}
    answers = [client.generate("tiny", "a", seed=seed, **options) for seed in range(120)]
    values = {json.dumps(json.loads(answer.text)) for answer in answers}
    assert values == set(map(json.dumps, expected))


@pytest.mark.parametrize(
    "kind", [dict[Colour, bool], dict[Literal["a"], None], UUID4, HttpUrl, timedelta, SecretStr]
)
def test_pydantic_takes_what_comes(client, kind):
    adapter, [quote] = TypeAdapter(kind), client.tokenize("tiny", '"')
    options = {
        "schema": adapter.json_schema(),
        "logit_bias": {quote: 4},
        "temperature": 1,
        "top_k": 0,
    }
    for seed in range(20):
        adapter.validate_json(client.generate("tiny", "a", seed=seed, **options).text)


def test_white_space_is_bounded(client):
    spaces = {token: 100.0 for text in " \n\t" for token in client.tokenize("tiny", text)}
    answer = client.generate("tiny", "a", schema=SCHEMAS["tuple"], logit_bias=spaces, seed=1)
    assert (answer.finish.reason, len(json.loads(answer.text))) == ("stop", 3)


def test_a_constraint_changes_nothing_that_fits_it(smol_client):
    prompt = "The capital of France is"
    free = smol_client.generate("smol", prompt, max_tokens=4, temperature=0)
    held = smol_client.generate("smol", prompt, choices=[" Rome", free.text], temperature=0)
    assert held.text == free.text


def test_speculation_changes_no_constrained_answer(smol_client):
    prompt = '{"name": "Ada", "age": 36, "home": {"city": "London"}}\n' * 3
    options = {"schema": SCHEMAS["nested"], "temperature": 0, "max_tokens": 40}
    plain, drafted = (
        smol_client.generate("smol", prompt, speculate=on, **options) for on in (False, True)
    )
    assert drafted.tokens == plain.tokens
    assert json.loads(plain.text)["name"] == "Ada"


def many(count, last):
    return [f"a{number}" for number in range(count)] + [last]


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"anyOf": [{"const": name} for name in many(8000, "z")]}, "z"),
        (
            {"properties": {key: {"const": 1} for key in many(3000, "z")}, "required": ["z"]},
            {"z": 1},
        ),
        (
            {
                "anyOf": [
                    {
                        "properties": {"s": {"type": "string", "maxLength": 1}, key: {"const": 1}},
                        "required": ["s", key],
                    }
                    for key in many(700, "z")
                ]
            },
            {"s": "z", "z": 1},
        ),
    ],
    ids=["constants", "keys", "objects"],
)
def test_the_last_of_many_alternatives_can_come(client, schema, expected):
    vocabulary = Tokenizer.from_file(str(DATA / "qwen3-genai-fp32/tokenizer.json")).get_vocab()
    bias = {vocabulary["z"]: 100.0, vocabulary['"']: 50.0, vocabulary["}"]: 50.0}
    answer = client.generate("tiny", "a", schema=schema, logit_bias=bias, temperature=0)
    assert json.loads(answer.text) == expected


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "string", "pattern": r"(a)\1"}, "backreference"),
        ({"properties": {"a": {"items": {"contains": {}}}}}, "/properties/a/items.*contains"),
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"type": "string", "format": "regex"}, "regex"),
        ({"oneOf": [{}, {}]}, "no value fits"),
        ({"$ref": "#/$defs/gone"}, "gone"),
        ({"$ref": "other.json"}, "must start with #"),
        ({"$ref": "#"}, "no value fits"),
        ({"type": "integer", "minimum": 3, "maximum": 2}, "no value fits"),
        ({"anyOf": [{"pattern": f"^{name}$"} for name in many(8200, "z")]}, "limit"),
        ({"anyOf": [{"type": "string"}] * 1000}, "limit is 8192"),
        ({"type": "text"}, "no type"),
        ({"description": "x" * 300_000}, "limit of 262144 bytes"),
    ],
)
def test_refusals(library, client, schema, cause):
    with pytest.raises(library.HearthError, match=cause):
        client.generate("tiny", "a", schema=schema)


def test_the_commands_flags(daemon):
    path = daemon.folder / "année.json"
    text = json.dumps({"const": "é"}, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    path.write_bytes(text.encode("utf-8-sig"))
    assert daemon.generate("tiny", "a", 20, "--schema", path)["text"] == '"é"'
    choices = ("--choice", "oui", "--choice", "non 😀")
    assert daemon.generate("tiny", "a", 20, *choices)["text"] in choices[1::2]
    cut = daemon.generate("tiny", "a", 1, "--schema", path)
    assert cut["finish_reason"] == "length"
    path.write_text("[" * 100_000)
    assert "64 levels" in daemon.refusal("generate", "tiny", "--prompt", "a", "--schema", path)
