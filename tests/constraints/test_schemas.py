"""The grammars of schemas and patterns, against the JSON Schema Test Suite, jsonschema and re."""

import itertools
import json
import random
import re
from decimal import Decimal
from pathlib import Path

import jsonschema
import pytest

SUITE = Path("/usr/share/json-schema-test-suite/tests")


def text_of(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


@pytest.mark.parametrize("draft", [3, 4, 6, 7])
def test_the_suite_has_no_invalid_instance_accepted(check, draft):
    reached = valid = 0
    for file in (SUITE / f"draft{draft}").rglob("*.json"):
        for group in json.loads(file.read_text()):
            schema = group["schema"]
            if isinstance(schema, dict):
                schema = {"$schema": f"http://json-schema.org/draft-0{draft}/schema#"} | schema
            reply = check(schema=schema, texts=[text_of(test["data"]) for test in group["tests"]])
            for test, accepted in zip(group["tests"], reply.get("accepted", []), strict=False):
                assert test["valid"] or not accepted, (file.name, schema, test)
                reached += accepted
                valid += test["valid"]
    # The others are in the subset's blind spots: keys that are not listed, or types not meant.
    assert reached > valid / 2 > 40


COLOURS = ["red", "green", "blue"]
ON_OR_OFF = [
    {"type": "object", "properties": {"kind": {"const": kind}}, "required": ["kind"]}
    for kind in ("on", "off")
]
# A schema, and values that it must be able to give.
REACHABLE = [
    ({"type": "string", "pattern": r"^[A-Z]{2}-\d{3}$"}, ["AB-123"]),
    ({"type": "string", "pattern": 'é"', "minLength": 3, "maxLength": 4}, ['xé"', 'aé"b']),
    ({"type": "string", "pattern": "^(aaa)*$", "minLength": 1, "maxLength": 7}, ["aaa", "a" * 6]),
    ({"type": "string", "pattern": r"^(?!\.)(?!.*\.\.)[a-z.]+@x$"}, ["a.b@x"]),
    ({"type": "string", "format": "nanoid", "pattern": "^[a-z]{3}$"}, ["abc"]),
    ({"type": "string", "format": "ipv6"}, ["::1", "1:2:3:4:5:6:7:8", "ab::"]),
    ({"type": "string", "format": "date"}, ["2024-02-29", "2000-02-29", "0001-12-31"]),
    ({"type": "string", "format": "email", "maxLength": 12}, ["a@b.de"]),
    ({"type": "string", "format": "date", "pattern": r"^\d{4}-\d\d-\d\d$"}, ["2026-01-02"]),
    ({"type": "string", "format": "email", "pattern": r"@corp\.com$"}, ["a.b@corp.com"]),
    (
        {
            "format": "email",
            "pattern": r"^(?!\.)(?!.*\.\.)[\w'+.-]*[\w+-]@"
            r"([A-Za-z0-9][A-Za-z0-9-]*\.)+[A-Za-z]{2,}$",
        },
        ["ann.lee+x@mail.example.org"],
    ),
    (
        {"type": "string", "format": "uri"},
        ["http://localhost:3000/C%2B%2B_(a)#b", "https://a.com?q=1", "http://127.0.0.1/@x"],
    ),
    ({"type": "string", "format": "duration"}, ["P1W", "P1Y2M", "P3DT4H"]),
    ({"oneOf": ON_OR_OFF}, [{"kind": "on"}, {"kind": "off"}]),
    ({"oneOf": [{"const": n, "title": "T"} for n in range(3000)]}, [0, 2999]),
    ({"oneOf": [{"type": "integer"}, {"minimum": 2}]}, [1, 2.5]),
    ({"oneOf": [{"type": "string", "maxLength": 2}, {"pattern": "^a"}]}, ["b", "abc"]),
    (
        {"properties": {"a": {}, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": 1}, {"b": 1}],
    ),
    (
        {"oneOf": [{"properties": {key: {}}, "additionalProperties": False} for key in "ab"]},
        [{"a": 1}, {"b": 1}],
    ),
    ({"type": "string", "anyOf": [{"const": "on"}, {"const": 1}]}, ["on"]),
    ({"enum": ["on", "dimmed"], "maxLength": 2}, ["on"]),
    (
        {"allOf": [{"properties": {"a": {"minimum": 1}}}, {"required": ["a", "b"]}]},
        [{"a": 1, "b": None}],
    ),
    ({"propertyNames": {"type": "string"}, "additionalProperties": {"const": 1}}, [{"k": 1}]),
    (
        {"patternProperties": {"^x": {"type": "null"}}, "additionalProperties": False},
        [{"x1": None, "x2": None}],
    ),
    ({"properties": {"a": {"const": 1}}, "additionalProperties": {"const": 2}}, [{"a": 1, "b": 2}]),
    ({"properties": dict.fromkeys("abc", True), "minProperties": 2, "maxProperties": 2}, []),
    ({"type": "integer", "multipleOf": 7, "minimum": -15}, [-14, 0, 700000000007]),
    ({"type": "number", "multipleOf": 0.25, "maximum": 2}, [1.75, -0.5, 2, 2.0]),
    ({"allOf": [{"multipleOf": 4}, {"multipleOf": 6}], "type": "integer"}, [12, 36]),
    ({"items": {"enum": COLOURS}, "uniqueItems": True}, list(itertools.permutations(COLOURS, 2))),
    ({"items": {"enum": list(range(30))}, "uniqueItems": True, "minItems": 2}, [[3, 29]]),
    ({"not": {"enum": ["a", 1, True]}, "type": ["string", "integer", "boolean"]}, ["b", 2, False]),
    (
        {
            "properties": {"a": {"type": "boolean"}, "b": {"type": "integer"}},
            "if": {"properties": {"a": {"const": True}}},
            "then": {"required": ["b"]},
        },
        [{"a": False}, {"a": True, "b": 1}],
    ),
    ({"properties": {"a": {}, "b": {}}, "dependentRequired": {"a": ["b"]}}, [{}, {"a": 1, "b": 1}]),
    ({"$defs": {"a/b c~": {"const": 1}}, "$ref": "#/$defs/a~1b%20c~0"}, [1]),
    ({"$id": "Node", "type": "array", "items": {"$ref": "Node"}, "maxItems": 2}, [[[], [[]]]]),
    ({"$defs": {"n": {"$anchor": "n", "type": "integer"}}, "$ref": "#n", "minimum": 5}, [5]),
]


@pytest.mark.parametrize(("schema", "values"), REACHABLE, ids=lambda each: text_of(each)[:60])
def test_what_is_written_is_valid_and_what_is_valid_can_be_written(check, schema, values):
    reply = check(schema=schema, texts=list(map(text_of, values)), walks=40)
    assert reply.get("accepted") == [True] * len(values), reply
    assert len(reply["written"]) >= 10
    exact = json.loads(json.dumps(schema), parse_float=Decimal)
    validator = jsonschema.Draft202012Validator(exact, format_checker=jsonschema.FormatChecker())
    for text in reply["written"]:
        validator.validate(
            json.loads(text, parse_float=Decimal if "multipleOf" in schema else float)
        )


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "maxLength": 1, "nullable": True}, [None, "a"], ["ab", 1]),
        ({"type": "integer", "minimum": 1, "exclusiveMinimum": True}, [2], [1]),
        ({"items": [{"const": 1}], "additionalItems": False}, [[1]], [[1, 1], [2]]),
        ({"type": "string", "format": "time", "pattern": r"^\d\d:\d\d$"}, ["12:30"], ["12"]),
        ({"type": "integer", "format": "uint8"}, [255], [256, -1]),
        (
            {"id": "A", "definitions": {"b": {"id": "B", "const": 1}}, "$ref": "#/definitions/b"},
            [1],
            [2],
        ),
        ({"type": "string", "pattern": r"^\p{Lu}\P{L}$"}, ["É1"], ["é1", "Éa"]),
    ],
)
def test_other_dialects(check, schema, good, bad):
    accepted = check(schema=schema, texts=list(map(text_of, good + bad)))["accepted"]
    assert accepted == [True] * len(good) + [False] * len(bad)


def random_schema(chance, depth):
    def part():
        return random_schema(chance, depth - 1)

    keywords = {
        "type": lambda: chance.sample(
            ["null", "integer", "number", "string", "object", "array"], 3
        ),
        "enum": lambda: chance.sample([None, True, 1, 2.5, "a", "ab"], 3),
        "minimum": lambda: chance.randint(-2, 2),
        "exclusiveMaximum": lambda: chance.randint(0, 4),
        "minLength": lambda: chance.randint(0, 2),
        "pattern": lambda: chance.choice(["^a", "b", "^[^b]{2}"]),
        "maxItems": lambda: chance.randint(0, 2),
        "required": lambda: chance.sample("ab", 1),
    }
    if depth > 0:
        keywords |= dict.fromkeys(["not", "items", "if", "then", "additionalProperties"], part)
        keywords |= dict.fromkeys(["allOf", "anyOf", "oneOf"], lambda: [part(), part()])
        keywords["properties"] = lambda: {key: part() for key in chance.sample("abc", 2)}
    return {key: keywords[key]() for key in chance.sample(sorted(keywords), chance.randint(1, 3))}


def test_random_schemas_give_only_valid_values(check):
    chance, written = random.Random(1), 0
    for _ in range(300):
        schema = random_schema(chance, 2)
        reply = check(schema=schema, walks=5)
        assert re.search("no value fits|not implemented|^$", reply.get("error", "")), schema
        for text in reply.get("written", []):
            assert jsonschema.Draft202012Validator(schema).is_valid(json.loads(text)), (
                schema,
                text,
            )
            written += 1
    assert written > 700


def random_pattern(chance, depth):
    if depth == 0:
        return chance.choice(["a", "b", ".", "[^a]", "[ac]", "^", "$"])
    one, other = (random_pattern(chance, depth - 1) for _ in range(2))
    forms = ["{}{}", "({}|{})", "({})*{}", "{}({})?", "({}){{1,2}}{}", "(?={}){}", "(?!{}){}"]
    return chance.choice(forms).format(one, other)


def test_random_patterns_match_as_pythons_do(check):
    chance = random.Random(1)
    texts = ["".join(each) for size in range(5) for each in itertools.product("abc", repeat=size)]
    for _ in range(200):
        pattern = random_pattern(chance, 3)
        expected = [bool(re.fullmatch(pattern, text)) for text in texts]
        reply = check(pattern=pattern, texts=texts)
        if "error" in reply:
            assert "too complex" in reply["error"] or not any(expected), pattern
        else:
            assert reply["accepted"] == expected, pattern


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (r"(a)\1", "backreference"),
        ("(?<=a)b", "lookbehind"),
        (r"\bx", "word boundary"),
        ("(?i)a", "flags"),
        (r"\p{Greek}", "Greek"),
        ("a)|(b", "closes no group"),
        ("[b-a]", "out of order"),
        ("(" * 99, "64 levels"),
        ("((a{999}){999}){999}", "too complex"),
        (".*a.{40}", "too complex"),
        ("a^b", "no text fits"),
    ],
)
def test_refused_patterns(check, pattern, cause):
    assert cause in check(pattern=pattern)["error"]
