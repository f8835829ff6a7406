"""Ids and decoded text equal those of Hugging Face's `tokenizers`."""

import json
import random
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from text_driver import ask, encode
from tokenizer_families import FAMILIES, sample_texts
from tokenizers import Regex, Tokenizer, normalizers

# The others decode as Qwen does, and add no tokens around a sequence.
DISTINCT_ENDS = ["smollm", "qwen", "llama3", "falcon", "phi3", "mistral", "gemma", "metaspace"]
DISTINCT_ENDS += ["split_behaviors", "missing_bytes", "unigram", "unigram_fallback"]
DISTINCT_ENDS += ["clip", "word_suffix", "no_decoder"]


PUBLISHED = {
    "gpt2": "openai-community/gpt2",
    "bert-uncased": "google-bert/bert-base-uncased",
    "bert-multilingual": "google-bert/bert-base-multilingual-cased",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
}


@pytest.fixture(scope="module", params=["smollm", *PUBLISHED, *FAMILIES])
def family(request, tmp_path_factory):
    """A folder that has only a tokenizer.json, and that file as `tokenizers` loads it."""
    path = tmp_path_factory.mktemp(request.param) / "tokenizer.json"
    if request.param == "smollm":
        path.symlink_to(request.getfixturevalue("smollm_dir").resolve() / path.name)
    elif request.param in PUBLISHED:
        path.symlink_to(Path(hf_hub_download(PUBLISHED[request.param], path.name)))
    else:
        FAMILIES[request.param]().save(str(path))
    reference = Tokenizer.from_file(str(path))
    reference.no_padding()
    reference.no_truncation()
    return path.parent, reference


def assert_same_ids(build_dir, family, texts, starts_sequence=False):
    folder, reference = family
    answers = ask(build_dir, folder, [encode(text, starts_sequence) for text in texts])
    expected = reference.encode_batch_fast(texts, add_special_tokens=starts_sequence)
    for text, answer, encoding in zip(texts, answers, expected, strict=True):
        assert answer == {"ids": encoding.ids}, ascii(text[:200])


def test_seeded_strings(build_dir, family):
    markers = tuple(token.content for token in family[1].get_added_tokens_decoder().values())
    assert_same_ids(build_dir, family, sample_texts(1, 10_000, markers))


@pytest.mark.parametrize("family", [*DISTINCT_ENDS, "bert-uncased", "mpnet"], indirect=True)
def test_sequence_tokens(build_dir, family):
    assert_same_ids(build_dir, family, ["", *sample_texts(2, 50)], starts_sequence=True)


@pytest.mark.parametrize("family", ["bert-uncased", "mpnet", "xlm-roberta", "qwen"], indirect=True)
def test_pairs(build_dir, family):
    folder, reference = family
    pairs = list(zip(sample_texts(5, 100), sample_texts(6, 100), strict=True))
    for pair, answer in zip(
        pairs, ask(build_dir, folder, [{"pair": p} for p in pairs]), strict=True
    ):
        expected = reference.encode(*pair)
        assert answer == {"ids": expected.ids, "type_ids": expected.type_ids}, pair


def test_long_runs(build_dir, family):
    runs = ["a" * 131_072, "\n" * 50_000, " " * 50_000 + "x", "e" + "\u0301\u0323" * 5_000]
    assert_same_ids(build_dir, family, runs)


@pytest.mark.parametrize("family", DISTINCT_ENDS, indirect=True)
def test_decoding(build_dir, family):
    """Real texts, cut anywhere, and random ids, some of them past the vocabulary."""
    folder, reference = family
    rng = random.Random(3)
    size = reference.get_vocab_size()
    cases = [[rng.randrange(size + 9) for _ in range(rng.randrange(8))] for _ in range(1500)]
    for encoding in reference.encode_batch_fast(sample_texts(3, 1500)):
        cases.append(encoding.ids[rng.randrange(3) : rng.randrange(40)])
    cases += [[token, 300] for token in reference.get_added_tokens_decoder()]
    # `tokenizers` fails to skip a special token that its normalizer respells. Hearth skips it.
    added = reference.get_added_tokens_decoder().items()
    respelled = {i for i, t in added if t.special and reference.id_to_token(i) != t.content}
    answers = ask(build_dir, folder, [{"decode": ids} for ids in cases])
    for ids, answer in zip(cases, answers, strict=True):
        kept = [i for i in ids if i not in respelled]
        assert answer == {"text": reference.decode(kept, skip_special_tokens=True)}, ids


@pytest.mark.parametrize("family", ["xlm-roberta"], indirect=True)
def test_text_that_is_normalized_to_a_special_token_stays_text(build_dir, family):
    [answer] = ask(build_dir, family[0], [encode("a＜/s＞")])
    assert family[1].token_to_id("</s>") not in answer["ids"]
    assert family[1].decode(answer["ids"]) == "a</s>"


def test_bos_is_never_doubled(build_dir, tmp_path):
    reference = FAMILIES["llama3"]()
    reference.save(str(tmp_path / "tokenizer.json"))
    [answer] = ask(build_dir, tmp_path, [encode("<s>the fox", starts_sequence=True)])
    assert answer["ids"] == reference.encode("the fox").ids


def test_a_repeated_merge_takes_its_last_rank(build_dir, tmp_path):
    spec = json.loads(FAMILIES["qwen"]().to_str())
    spec["model"]["merges"] += spec["model"]["merges"][:100]
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    family = tmp_path, Tokenizer.from_str(json.dumps(spec))
    assert_same_ids(build_dir, family, sample_texts(4, 500))


@pytest.mark.parametrize(
    "normalizer",
    [normalizers.Strip(), normalizers.Replace(" ", ""), normalizers.Replace(Regex(r"\s+"), "x")],
    ids=["strip", "delete", "shorten"],
)
def test_a_start_that_is_normalized_away_gets_no_prefix(build_dir, tmp_path, normalizer):
    reference = FAMILIES["mistral"]()
    reference.normalizer = normalizer
    reference.save(str(tmp_path / "tokenizer.json"))
    family = tmp_path, Tokenizer.from_str(reference.to_str())
    assert_same_ids(build_dir, family, sample_texts(4, 500))
