"""With a tokenizer_config.json, ids and decoded text equal those of transformers' AutoTokenizer."""

import functools
import json
import random
import subprocess

import pytest
from text_driver import ask, chat, encode
from tokenizer_families import FAMILIES, sample_texts
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import AutoTokenizer
from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES


@functools.cache
def tokenizer_json(family):
    if family == "xlm-roberta":
        # The class takes the fourth piece for the unknown token.
        spec = json.loads(tokenizer_json("unigram"))
        first = [[token, 0.0] for token in ("<s>", "<pad>", "</s>", "<unk>")]
        spec["model"].update(vocab=first + spec["model"]["vocab"][2:], unk_id=3)
        return json.dumps(spec | {"added_tokens": [], "post_processor": None})
    if family != "cased":
        return FAMILIES[family]().to_str()
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    trainer = trainers.WordPieceTrainer(vocab_size=900, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator(sample_texts(0, 500), trainer)
    return tokenizer.to_str()


def write(folder, family, config, **files):
    (folder / "tokenizer.json").write_text(tokenizer_json(family))
    for name, content in {"tokenizer_config": config, **files}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def assert_as_transformers(build_dir, folder, count=200):
    reference = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    markers = tuple(token.content for token in reference.added_tokens_decoder.values())
    # Hearth does not double a BOS, so no text starts with a marker.
    texts = ["x" + text for text in sample_texts(5, count, markers)] + [" a", "a\n\n1  2"]
    expected = reference(texts)["input_ids"]
    answers = ask(build_dir, folder, [encode(text, starts_sequence=True) for text in texts])
    for text, answer, ids in zip(texts, answers, expected, strict=True):
        assert answer == {"ids": ids}, (type(reference), ascii(text))
    return reference


def named(name, **more):
    return {"tokenizer_class": name, **more}


CASES = [
    ("phi3", named("LlamaTokenizer", legacy=False)),
    ("phi3", named("LlamaTokenizerFast", legacy=True)),
    ("phi3", named("LlamaTokenizer", add_prefix_space=False)),
    ("phi3", named("PreTrainedTokenizerFast", legacy=False, add_prefix_space=False)),
    ("mistral", named("LlamaTokenizer", add_bos_token=False, add_eos_token=True)),
    ("mistral", named("GemmaTokenizer")),
    ("mistral", named("ErgoTokenizer")),
    ("llama3", named("LlamaTokenizerFast")),
    ("llama3", named("GPT2Tokenizer", add_prefix_space=True, clean_up_tokenization_spaces=True)),
    ("llama3", named("GPTNeoXTokenizer", add_bos_token=True)),
    ("llama3", named("Qwen2Tokenizer")),
    ("llama3", named("Qwen3_5Tokenizer", add_prefix_space=True)),
    ("llama3", named("CohereTokenizerFast")),
    ("llama3", named("CodeGenTokenizer")),
    ("llama3", named("RobertaTokenizer", add_prefix_space=True)),
    ("llama3", named("DebertaTokenizer")),
    (
        "qwen",
        {
            "pad_token": "<new>",
            "bos_token": {"__type": "AddedToken", "content": "<newer>", "lstrip": True},
        },
    ),
    ("qwen", {"additional_special_tokens": ["<a>", "<b>"], "image_token": "<image>"}),
    ("unigram", named("PreTrainedTokenizerFast")),
    ("xlm-roberta", named("XLMRobertaTokenizer")),
    ("xlm-roberta", named("T5Tokenizer", extra_ids=0)),
    ("xlm-roberta", named("XLMRobertaTokenizerFast", add_prefix_space=False)),
    ("cased", named("BertTokenizer", do_lower_case=True)),
    ("cased", named("BertTokenizer")),
    ("cased", named("DistilBertTokenizerFast", do_lower_case=False, strip_accents=True)),
    ("cased", named("ElectraTokenizer", strip_accents=False, tokenize_chinese_chars=False)),
    ("cased", named("MPNetTokenizer", cls_token="[MASK]", mask_token="[MASK]")),
    ("cased", named("PreTrainedTokenizerFast", do_lower_case=True)),
]


@pytest.mark.parametrize(("family", "config"), CASES, ids=lambda each: str(each))
def test_classes_and_their_keys(build_dir, tmp_path, family, config):
    reference = assert_as_transformers(build_dir, write(tmp_path, family, config))
    ids = reference.encode("Hello the quick , fox", add_special_tokens=False)
    text = reference.decode(ids, skip_special_tokens=True)
    assert ask(build_dir, tmp_path, [{"decode": ids}]) == [{"text": text}]


def test_a_unigram_models_spaces_are_cleaned_up(build_dir, tmp_path):
    config = named("PreTrainedTokenizerFast", clean_up_tokenization_spaces=True)
    reference = AutoTokenizer.from_pretrained(write(tmp_path, "unigram", config))
    pieces = [" ", " ", " ", ".", "?", "!", ",", "'", "n", "t", "m", "s", "ve", "re", "a"]
    generator = random.Random(0)
    texts = ["".join(generator.choices(pieces, k=30)) for _ in range(300)]
    lists = reference(texts, add_special_tokens=False)["input_ids"]
    expected = reference.batch_decode(lists, skip_special_tokens=True)
    assert expected != reference.backend_tokenizer.decode_batch(lists)
    answers = ask(build_dir, tmp_path, [{"decode": ids} for ids in lists])
    assert [answer["text"] for answer in answers] == expected


def test_code_llama(build_dir, tmp_path):
    unused = dict.fromkeys(
        f"{part}_token" for part in ("prefix", "middle", "suffix", "eot", "fill")
    )
    assert_as_transformers(
        build_dir, write(tmp_path, "phi3", named("CodeLlamaTokenizer", **unused))
    )


@pytest.mark.parametrize(
    ("family", "model_type", "config"),
    [
        ("phi3", "llama", named("LlamaTokenizer")),
        ("phi3", "phi3", named("LlamaTokenizer")),
        ("phi3", "mistral", named("LlamaTokenizer")),
        ("phi3", "gemma2", named("LlamaTokenizer")),
        ("phi3", "gemma2", {}),
        (
            "phi3",
            "gemma2",
            named("OwnTokenizer", auto_map={"AutoTokenizer": ["own.OwnTokenizer", None]}),
        ),
        ("llama3", "qwen2", named("LlamaTokenizerFast")),
        ("llama3", "qwen3", named("PreTrainedTokenizerFast")),
        ("llama3", "granite", named("GPT2Tokenizer")),
        ("llama3", "gpt2", {}),
        ("cased", "bert", {"do_lower_case": True}),
        ("xlm-roberta", "xlm-roberta", {}),
        ("xlm-roberta", "bert", named("XLMRobertaTokenizer")),
    ],
)
def test_the_models_type_has_a_say(build_dir, tmp_path, family, model_type, config):
    write(tmp_path, family, config)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    assert_as_transformers(build_dir, tmp_path)


def test_every_type_that_takes_the_file_as_it_is(build_dir, tmp_path):
    """For any other type, a class that is not implemented is refused."""
    write(tmp_path, "phi3", named("HerbertTokenizer"))
    kept = [type for type, name in TOKENIZER_MAPPING_NAMES.items() if name == "TokenizersBackend"]
    expected = Tokenizer.from_str(tokenizer_json("phi3")).encode("a", add_special_tokens=False).ids
    assert len(kept) > 50
    for model_type in kept:
        (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
        assert ask(build_dir, tmp_path, [encode("a")]) == [{"ids": expected}], model_type


def test_added_tokens_of_every_file(build_dir, tmp_path):
    stored = json.loads(tokenizer_json("qwen"))["added_tokens"]
    size = 1 + max(token["id"] for token in stored)
    described = {token.pop("id"): token | {"rstrip": not token["rstrip"]} for token in stored}
    described[size] = {"content": "<only here>", "special": True}
    unread = {"bos_token": "<think>"}
    template = {"chat_template": "{{ bos_token }}", "bos_token": "<s>"}
    for name, config, files in [
        ("newer", {"added_tokens_decoder": described}, {}),
        ("older", {}, {"added_tokens": {"<only here>": size}}),
    ]:
        (tmp_path / name).mkdir()
        folder = write(
            tmp_path / name, "qwen", config | template, special_tokens_map=unread, **files
        )
        reference = assert_as_transformers(build_dir, folder)
        messages = [{"role": "user", "content": "a"}]
        [answer] = ask(build_dir, folder, [chat(messages)])
        assert answer["ids"] == reference.apply_chat_template(messages)["input_ids"]


@pytest.mark.parametrize("listed", [None, ["</think>"]])
def test_control_tokens_that_a_message_cannot_spell(build_dir, tmp_path, listed):
    config = {"chat_template": "<think>{{ messages[0].content }}", "sanitize_control_tokens": True}
    write(tmp_path, "qwen", config | {"chat_control_tokens": listed})
    reference = AutoTokenizer.from_pretrained(tmp_path)
    messages = [{"role": "user", "content": "<think></think>"}]
    expected = reference.apply_chat_template(messages)["input_ids"]
    [answer] = ask(build_dir, tmp_path, [chat(messages)])
    for token in reference.convert_tokens_to_ids(["<think>", "</think>"]):
        assert answer["ids"].count(token) == expected.count(token)


def test_the_mended_pattern_of_mistral(build_dir, tmp_path):
    write(tmp_path, "llama3", {"fix_mistral_regex": True})
    spec = json.loads(tokenizer_json("llama3"))
    vocabulary = spec["model"]["vocab"]
    vocabulary |= {f"<{id}>": id for id in range(len(vocabulary), 100_001)}
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec | {"added_tokens": []}))
    (tmp_path / "config.json").write_text('{"model_type": "mistral"}')
    assert "p{Lu}" in assert_as_transformers(build_dir, tmp_path).backend_tokenizer.to_str()


def test_smollm_keeps_the_split_at_digits_that_it_was_trained_with(build_dir, smollm_dir):
    stored = Tokenizer.from_file(str(smollm_dir / "tokenizer.json"))
    rebuilt = AutoTokenizer.from_pretrained(smollm_dir)
    texts = ["Steps:\n\n1. Stir", *sample_texts(5, 200)]
    assert stored.encode(texts[0]).ids != rebuilt.encode(texts[0])
    for text, answer in zip(
        texts, ask(build_dir, smollm_dir, list(map(encode, texts))), strict=True
    ):
        assert answer["ids"] == stored.encode(text).ids
        assert any(map(str.isnumeric, text)) or answer["ids"] == rebuilt.encode(text)


@pytest.mark.parametrize(
    "config",
    [
        named("HerbertTokenizer"),
        named("BertTokenizer"),
        {"split_special_tokens": True},
        {"fast_tokenizer_files": ["tokenizer.4.0.json"]},
        {"truncation_side": "middle"},
    ],
)
def test_refusals_name_the_key(build_dir, tmp_path, config):
    command = [build_dir / "tests/text_driver", write(tmp_path, "qwen", config)]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert done.returncode == 1
    assert next(iter(config)) in done.stdout + done.stderr


def test_the_model_type_of_a_genai_export_overrules_the_class_too(build_dir, tmp_path):
    """As for Phi-4-mini, which names GPT2's class and has a pattern of its own."""
    write(tmp_path, "llama3", named("GPT2Tokenizer"))
    (tmp_path / "config.json").write_text('{"model_type": "phi3"}')
    texts = ["x" + text for text in sample_texts(5, 200)]
    expected = AutoTokenizer.from_pretrained(tmp_path)(texts)["input_ids"]
    (tmp_path / "config.json").unlink()
    assert AutoTokenizer.from_pretrained(tmp_path)(texts)["input_ids"] != expected
    (tmp_path / "genai_config.json").write_text('{"model": {"type": "phi3"}}')
    answers = ask(build_dir, tmp_path, [encode(text, starts_sequence=True) for text in texts])
    assert [answer["ids"] for answer in answers] == expected
