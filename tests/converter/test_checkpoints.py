"""Checkpoints without ONNX give what transformers gives."""

import json

import checkpoint_cases
import numpy as np
import pytest
import reference_tokens
import safetensors.numpy
from checkpoint_cases import (
    CASES,
    DECODERS,
    ENCODERS,
    NEW_TOKENS,
    PROMPT,
    ROWS,
    encoder_inputs,
    recorded,
    weights_of,
    write,
)
from harness import private_daemon
from huggingface_hub import snapshot_download
from tiny_models import save_tokenizer

TOLERANCE = {"atol": 1e-4, "rtol": 1e-4}
SENTENCES = [
    "A man is eating food.",
    "Ünïcödé, 你好世界, привет мир, مرحبا, नमस्ते, สวัสดี, ｶﾞ ﬁne and 😀",
    "",
    "The quick brown fox jumps over the lazy dog. " * 40,
]


@pytest.fixture(scope="module")
def daemon(build_dir):
    with private_daemon(build_dir) as daemon:
        yield daemon.start()


def from_hub(repository):
    return snapshot_download(repository, allow_patterns=["*.json", "model.safetensors"])


def precise(hearth, config, weights):
    return hearth.convert(write(hearth.fresh(), config, weights), "--quant", "f32")


@pytest.mark.parametrize("case", DECODERS)
def test_decoders(case, hearth, daemon, logits_of, tmp_path):
    expected, weights = recorded()[case], weights_of(case)
    package = tmp_path / "model.hearth"
    folder = write(hearth.fresh(), CASES[case], weights)
    report = hearth.report(folder, "-o", package, "--quant", "f32", "--verify")
    assert (report["path"], report["problems"]) == ("fused", [])
    assert not any("no effect" in warning for warning in report["warnings"])
    logits = logits_of(package, PROMPT)
    np.testing.assert_allclose(logits[ROWS], expected["outputs"], **TOLERANCE)

    daemon.run("add", "tiny", package)
    answer = daemon.generate("tiny", PROMPT, NEW_TOKENS, "--temperature=0")
    assert answer["tokens"] == expected["tokens"]

    # As transformers 5 spells the same model, with every default written out.
    resaved = precise(hearth, expected["saved_config"], weights)
    np.testing.assert_array_equal(logits_of(resaved, PROMPT), logits)


@pytest.mark.parametrize("flags", [[], ["--no-speculation"]], ids=str)
def test_an_answer_that_crosses_longropes_switch_is_computed_again(
    flags, hearth, daemon, logits_of
):
    """Each token then has the logits of its whole text as a prompt, as in transformers."""
    case, prompt = "phi3 with longrope", PROMPT[:13] * 2
    package = precise(hearth, CASES[case], weights_of(case))
    daemon.run("add", "tiny", package)
    answer = daemon.generate("tiny", prompt, 12, "--temperature=0", "--logprobs=0", *flags)
    assert len(answer["tokens"]) == 12
    for count, chosen in enumerate(answer["logprobs"]):
        logits = logits_of(package, prompt + answer["tokens"][:count])[-1]
        assert chosen["logprob"] == pytest.approx(
            logits.max() - np.logaddexp.reduce(logits), abs=1e-4
        )
    assert daemon.generate("tiny", [*prompt, *answer["tokens"], 5], 1)["cached_tokens"] == 37


@pytest.mark.parametrize("case", ENCODERS)
def test_encoders(case, hearth):
    expected, inputs = recorded()[case], encoder_inputs(case)
    for config in (CASES[case], expected["saved_config"]):
        folder = write(hearth.fresh(), config, weights_of(case))
        if "as an encoder" in case:
            (folder / "modules.json").write_text("[]")
            positions = np.indices(inputs["input_ids"].shape)[1]
            inputs = {"input_ids": inputs["input_ids"], "position_ids": positions}
        package = hearth.convert(folder, "--pooling", "none", "--verify")
        states = hearth.run(package, inputs)["last_hidden_state"]
        np.testing.assert_allclose(states[:, :50][:, ROWS], expected["outputs"], **TOLERANCE)


@pytest.mark.parametrize(
    ("case", "context"), [("llama", 2048), ("qwen2", 128), ("phi3 with longrope", 128)]
)
def test_the_context_is_the_familys_default_or_what_scaling_makes_it(case, context, hearth):
    folder = write(hearth.fresh(), CASES[case], weights_of(case))
    assert hearth.report(folder)["context_length"] == context
    (folder / "model.safetensors").unlink()
    report = hearth.report(folder)
    assert (report["path"], report["context_length"]) == ("fused", context)
    assert any("converting will need weight" in warning for warning in report["warnings"])


def test_other_layouts_of_the_files_give_the_same_package(hearth):
    config, weights = CASES["qwen3"], weights_of("qwen3")
    expected = hearth.convert(write(hearth.fresh(), config, weights)).read_bytes()

    folder = hearth.fresh()
    text = json.dumps(config, indent=2).replace("\n", "\r\n")
    (folder / "config.json").write_bytes(b"\xef\xbb\xbf" + text.encode())
    shards = {name: f"model-0000{at % 3}-of-00003.safetensors" for at, name in enumerate(weights)}
    for shard in set(shards.values()):
        part = {name: weights[name] for name in weights if shards[name] == shard}
        safetensors.numpy.save_file(part, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    safetensors.numpy.save_file({"other.name": np.ones(1)}, folder / "consolidated.safetensors")
    assert hearth.convert(folder).read_bytes() == expected

    (folder / "model.onnx").write_text(
        "A folder's ONNX comes first, unless the user says otherwise."
    )
    assert "not an ONNX model" in hearth.report(folder, status=1)["problems"][0]["reason"]
    assert hearth.convert(folder / "config.json").read_bytes() == expected


def test_a_stored_head_counts_even_if_the_configuration_ties_it(hearth, logits_of):
    weights = weights_of("smollm2")
    table = weights["model.embed_tokens.weight"]
    expected = np.array(recorded()["smollm2"]["outputs"])
    extra = {"lm_head.weight": -table, "model.layers.0.self_attn.rotary_emb.inv_freq": table[0]}
    untied = precise(hearth, CASES["smollm2"], weights | extra)
    np.testing.assert_allclose(logits_of(untied, PROMPT)[ROWS], -expected, **TOLERANCE)

    weights["lm_head.weight"] = weights.pop("model.embed_tokens.weight")
    head_alone = precise(hearth, CASES["smollm2"], weights)
    np.testing.assert_allclose(logits_of(head_alone, PROMPT)[ROWS], expected, **TOLERANCE)


def test_berts_oldest_names(hearth):
    def older(name):
        return name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    weights = {older(name): tensor for name, tensor in weights_of("bert").items()}
    weights["embeddings.position_ids"] = np.arange(128)
    package = precise(hearth, CASES["bert"], weights)
    states = hearth.run(package, encoder_inputs("bert"))["last_hidden_state"]
    np.testing.assert_allclose(states[:, :50][:, ROWS], recorded()["bert"]["outputs"], **TOLERANCE)


def test_a_text_is_cut_to_the_positions_that_roberta_has(hearth):
    folder = write(hearth.fresh(), CASES["xlm-roberta"], weights_of("xlm-roberta"))
    save_tokenizer(folder)
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    (folder / "modules.json").write_text('[{"type": "Transformer"}]')
    assert hearth.report(folder, "--pooling", "cls")["context_length"] == 126
    report = hearth.report(folder, "--pooling", "cls", "--max-tokens", 127, status=1)
    assert "126 positions" in report["problems"][0]["reason"]


def test_a_sentence_transformer_embeds_as_its_export_does(daemon, convert, minilm_package):
    daemon.run("add", "export", minilm_package)
    daemon.run("add", "checkpoint", convert(from_hub("sentence-transformers/all-MiniLM-L6-v2")))
    lines = "\n".join(SENTENCES)
    ours, theirs = (daemon.json("embed", name, stdin=lines) for name in ("checkpoint", "export"))
    np.testing.assert_allclose(ours["embeddings"], theirs["embeddings"], atol=1e-5)
    assert ours["dropped_tokens"] == theirs["dropped_tokens"] > 0


@pytest.mark.full
@pytest.mark.parametrize("case", CASES)
def test_the_record_is_what_transformers_gives(case, tmp_path):
    live, kept = checkpoint_cases.compute(case, tmp_path), dict(recorded()[case])
    np.testing.assert_allclose(live.pop("outputs"), kept.pop("outputs"), **TOLERANCE)
    assert live == kept


@pytest.mark.full
@pytest.mark.unsanitized
def test_smollm2_360m_gives_the_greedy_tokens_of_transformers(daemon, convert):
    folder = from_hub("HuggingFaceTB/SmolLM2-360M-Instruct")
    daemon.run("add", "smol", convert(folder, "--quant", "f32"))
    for case in reference_tokens.compute(folder):
        flags = (reference_tokens.NEW_TOKENS, "--temperature=0")
        answer = daemon.generate("smol", case["prompt_tokens"], *flags)
        # An end token is transformers' last, and not part of Hearth's answer.
        assert answer["tokens"] == [token for token in case["tokens"] if token != 2]


@pytest.mark.full
@pytest.mark.unsanitized
def test_a_multilingual_model_embeds_as_in_sentence_transformers(daemon, convert):
    from sentence_transformers import SentenceTransformer

    folder = from_hub("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    daemon.run("add", "multilingual", convert(folder))
    texts = [
        *SENTENCES,
        "Wie lange müssen Eier kochen?",
        "Сколько варить яйца?",
        "鸡蛋要煮多久？",
        "كم من الوقت يُسلق البيض؟",
        "अंडे कितनी देर उबालें?",
        "Πόση ώρα βράζουν τα αυγά;",
        "달걀은 얼마나 삶아야 하나요?",
    ]
    vectors = daemon.json("embed", "multilingual", stdin="\n".join(texts))["embeddings"]
    np.testing.assert_allclose(vectors, SentenceTransformer(folder).encode(texts), atol=1e-5)
