"""Each key of transformers' GenerationConfig is applied, refused, or without effect."""

import json
import shutil
from pathlib import Path

import pytest
from generation_cases import (
    BASE,
    GREEDY,
    GREEDY_CASES,
    PROMPT,
    SAMPLED,
    SAMPLED_CASES,
    TINY,
    compute,
)
from harness import PATIENCE_SECONDS, private_daemon
from tokenizers import Tokenizer
from transformers import GenerationConfig

EXPECTED = json.loads(Path(__file__).with_name("generation_cases.json").read_text())
TOKENIZER = Tokenizer.from_file(str(TINY / "tokenizer.json"))

APPLIED = {*GREEDY_CASES, *SAMPLED_CASES, "do_sample", "stop_strings"}
REFUSED = {
    "num_beams": 4,
    "num_return_sequences": 2,
    "penalty_alpha": 0.6,
    "dola_layers": "high",
    "constraints": [[5]],
    "force_words_ids": [[5]],
    "guidance_scale": 1.5,
    "watermarking_config": {"bias": 2.0},
    "token_healing": True,
    "max_time": 1.0,
    "is_assistant": True,
    "assistant_ensemble_weight": 0.5,
}
WITHOUT_EFFECT = {
    "only for beams": "early_stopping length_penalty diversity_penalty num_beam_groups low_memory",
    "how it is computed": """use_cache cache_implementation cache_config max_cache_len
        compile_config disable_compile continuous_batching_config prefill_chunk_size""",
    "speculation, which keeps the distribution": """use_mtp num_assistant_tokens speculation_type
        num_assistant_tokens_schedule assistant_confidence_threshold prompt_lookup_num_tokens
        max_matching_ngram_size assistant_early_exit assistant_lookbehind target_lookbehind""",
    "what else is returned": """output_attentions output_hidden_states output_scores output_logits
        return_dict_in_generate renormalize_logits""",
    "only where Hearth fails the request": "remove_invalid_values",
    "for padding, no prompt, or an encoder": "pad_token_id bos_token_id decoder_start_token_id",
    "about the file": "transformers_version _from_model_config",
}


@pytest.fixture(scope="module")
def client(library, build_dir):
    with private_daemon(build_dir) as daemon:
        yield library.Client(daemon.start().socket, PATIENCE_SECONDS)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(TINY, tmp_path / "model")


@pytest.fixture
def serve(client, hearth, folder):
    """Adds the tiny model as "m", with this configuration."""

    def add(config, file="generation_config.json"):
        (folder / file).write_text(json.dumps(config))
        client.add_model("m", hearth.convert(folder, "--quant=f32"))

    return add


def test_every_key_is_accounted_for():
    keys = [*APPLIED, *REFUSED, *" ".join(WITHOUT_EFFECT.values()).split()]
    assert sorted(keys) == sorted(vars(GenerationConfig()))


@pytest.mark.parametrize("key", GREEDY_CASES)
def test_greedy_answers_are_transformers(client, serve, key):
    config, prompt = GREEDY_CASES[key]
    serve(BASE | config)
    for options in ({"speculate": False}, {"speculate": True}, {"top_logprobs": 1}):
        assert client.generate("m", prompt, **options).tokens == EXPECTED[key], options


@pytest.mark.parametrize("key", SAMPLED_CASES)
def test_the_same_tokens_can_be_drawn(client, serve, key):
    serve(SAMPLED | SAMPLED_CASES[key])
    drawn = {client.generate("m", PROMPT, seed=seed).tokens[0] for seed in range(100)}
    assert sorted(drawn) == EXPECTED[key]


@pytest.mark.parametrize(("key", "value"), [*REFUSED.items(), ("bad_words_ids", [[320]])])
def test_refusals_name_the_key(hearth, folder, key, value):
    (folder / "generation_config.json").write_text(json.dumps({key: value}))
    [problem] = hearth.report(folder, status=1)["problems"]
    assert key in problem["reason"] and "generation_config.json" in problem["reason"]
    assert "remove it" in problem["reason"] or key not in REFUSED


def test_neutral_values_change_nothing(hearth, folder):
    plain = hearth.convert(folder).read_bytes()
    filler = vars(GenerationConfig()) | GenerationConfig._get_default_generation_params()
    filler |= {"guidance_scale": 1.0, "token_healing": False, "suppress_tokens": [], "top_p": 0.5}
    (folder / "generation_config.json").write_text(json.dumps(filler))
    assert hearth.convert(folder).read_bytes() == plain


@pytest.mark.parametrize("section", [None, "text_config", "search"])
def test_the_files_that_stand_in(client, serve, folder, section):
    config = BASE | GREEDY_CASES["no_repeat_ngram_size"][0]
    (folder / "genai_config.json").unlink()
    serve(
        {section: config} if section else config,
        "genai_config.json" if section == "search" else "config.json",
    )
    assert client.generate("m", PROMPT).tokens == EXPECTED["no_repeat_ngram_size"]


def test_a_request_sets_its_own_length(library, client, serve):
    serve({"max_length": len(PROMPT), "forced_eos_token_id": 2})
    with pytest.raises(library.HearthError, match="max_length of 21; set max_tokens"):
        client.generate("m", PROMPT)
    answer = client.generate("m", PROMPT, max_tokens=4)
    assert (answer.tokens, answer.finish.reason) == ([*GREEDY[:3], 2], "length")


def test_the_oldest_turns_are_dropped_to_fit_a_max_length(client, serve):
    serve({"max_length": 100, "min_length": 100})
    options = {"conversation": "rolling", "drop_oldest_turns": True}
    question = [{"role": "user", "content": "Is it warm?"}]
    finishes = [client.generate("m", question, **options).finish for _ in range(3)]
    assert [finish.dropped_turns for finish in finishes] == [0, 1, 1]


def test_only_a_package_that_an_older_hearth_would_misread_has_format_2(hearth, folder):
    for config, version in [({"repetition_penalty": 1.1}, 1), ({"suppress_tokens": [5]}, 2)]:
        (folder / "generation_config.json").write_text(json.dumps(config))
        assert hearth.convert(folder).read_bytes()[8] == version


def test_stop_strings(client, serve, hearth, folder):
    stop = TOKENIZER.decode(GREEDY[1:3])
    serve({"stop_strings": [stop, "im_start"]})
    answer = client.generate("m", PROMPT, stop=[f"never {n}" for n in range(64)])
    assert (answer.tokens, answer.finish.reason) == (GREEDY[:3], "stop")
    assert stop not in answer.text
    special = TOKENIZER.token_to_id("<|im_start|>")
    assert client.generate("m", PROMPT, logit_bias={special: 100}).tokens == [special]
    (folder / "generation_config.json").write_text('{"stop_strings": "<|im_start|>user"}')
    assert "stop_strings" in hearth.report(folder, status=1)["problems"][0]["reason"]


def test_rules_hold_with_a_grammar(library, client, serve):
    x, y = map(TOKENIZER.token_to_id, "XY")
    serve({"suppress_tokens": [x], "no_repeat_ngram_size": 2, "forced_eos_token_id": 2})
    options = {"logit_bias": {x: 100, 2: 50}}
    assert client.generate("m", PROMPT, choices=["X", "Y"], max_tokens=1, **options).tokens == [y]
    with pytest.raises(library.HearthError, match="forbids them all"):
        client.generate("m", PROMPT, choices=["YYY"])
    serve({"min_new_tokens": 2})
    assert client.generate("m", PROMPT, choices=["X", "XY", "XYY"], **options).text == "XY"


def test_cleaning_up_spaces_is_refused_where_it_has_an_effect(hearth, folder):
    key = "clean_up_tokenization_spaces"
    config = {key: True, f"{key}_for_bpe_even_though_it_will_corrupt_output": True}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    assert key in hearth.report(folder, status=1)["problems"][0]["reason"]


@pytest.mark.full
def test_the_expected_tokens_are_transformers():
    assert compute() == EXPECTED
