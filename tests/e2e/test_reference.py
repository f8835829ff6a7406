"""Tokens that come through the socket equal those of other runtimes."""

import json
from pathlib import Path

import pytest
import reference_tokens

REFERENCE = json.loads(Path(__file__).with_name("reference_tokens.json").read_text())


@pytest.mark.parametrize("config", ["", 'kernel_set = "portable"\nstep_rows = 5'])
def test_tiny_models_give_their_expected_tokens(unstarted, tiny_cases, config):
    daemon = unstarted.start(config=config)
    for name, case in tiny_cases.items():
        daemon.run("add", name, case["package"])
        answer = daemon.generate(name, case["prompt"], len(case["tokens"]), "--temperature=0")
        assert answer["tokens"] == case["tokens"], name


def test_real_model_in_float32_equals_transformers(unstarted, smollm_package):
    daemon = unstarted.start()
    daemon.run("add", "smol", smollm_package("f32"))
    assert [len(case["tokens"]) for case in REFERENCE] == [32] * 5
    for case in REFERENCE:
        assert daemon.json("tokenize", "smol", stdin=case["prompt"]) == {
            "tokens": case["prompt_tokens"]
        }
        answer = daemon.generate("smol", case["prompt"], 32, "--temperature=0")
        assert answer["tokens"] == case["tokens"]
        assert answer["text"] == case["text"]


@pytest.mark.full
def test_the_committed_tokens_are_what_transformers_gives(smollm_dir):
    assert reference_tokens.compute(smollm_dir) == REFERENCE
