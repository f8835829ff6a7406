"""Small tokenizers of each family, trained by `tokenizers` on seeded text in many scripts."""

import base64
import functools
import json
import random

from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, models, trainers
from tokenizers import decoders as dec
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from tokenizers import processors as post

SAMPLE = (
    "the quick brown fox It's they'RE we'll I'd don't camelCase HTTPServer snake_case x=f(y); "
    "3.14159 2024 1,000,000 ١٢٣ ²½ Ⅷ naïve café cafe\u0301 Ångström \u212b ﬁne İstanbul Straße "
    "ΟΔΟΣ привет мир שלום مرحبا नमस्ते \u0958 สวัสดี 你好世界 こんにちは ｶﾞ 한국어 \u1112\u1161\u11ab "
    "q\u0307\u0323 😀 👩‍👩‍👧 🇩🇪 ... !? -- $5 “so” a/b ▁ ▁▁x \ufffd \ufeff \x00 \x04 \x1f \x7f \xad"
)
WORDS = SAMPLE.split(" ")
GAPS = [" "] * 9 + ["", "", "  ", "    ", "\n", "\n\n", "\r\n", "\t", " \n ", "\xa0", "\u3000"]
RARE_GAPS = ["\u180e", "\x85", "\u2028", "\u200b", "\x0b", "\x1c"]
# Blocks whose characters have the same properties in every Unicode version in use.
BLOCKS = [
    (0x00, 0x7F),
    (0x80, 0x24F),
    (0x300, 0x357),
    (0x391, 0x45F),
    (0x5D0, 0x5EA),
    (0x621, 0x669),
    (0x901, 0x970),
    (0x2000, 0x205F),
    (0x3041, 0x30FF),
    (0x4E00, 0x9FA5),
    (0xAC00, 0xD7A3),
    (0xFF01, 0xFF9F),
    (0x1F600, 0x1F64F),
    (0x20000, 0x2A6D6),
]


@functools.cache
def sample_texts(seed, count, markers=()):
    rng = random.Random(seed)

    def piece():
        roll = rng.random()
        if roll < 0.12 and markers:
            marker = rng.choice(markers)
            return marker if roll < 0.1 else marker[:-1]
        if roll < 0.3:
            block = rng.choice(BLOCKS)
            return "".join(chr(rng.randint(*block)) for _ in range(rng.randint(1, 4)))
        return rng.choice(RARE_GAPS if roll < 0.33 else WORDS)

    def text():
        return "".join(rng.choice(GAPS) + piece() for _ in range(rng.randint(0, 6)))

    return tuple(text() + rng.choice(GAPS) for _ in range(count))


def words_pattern(digits):
    return (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
        + digits
        + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


def cased_pattern(but=""):
    """Splits camelCase. `but` narrows the classes of letters."""
    upper, lower = (
        rf"[{case}\p{{Lm}}\p{{Lo}}\p{{M}}{but}]" for case in (r"\p{Lu}\p{Lt}", r"\p{Ll}")
    )
    lead, ending = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    return (
        f"{lead}{upper}*{lower}+{ending}|{lead}{upper}+{lower}*{ending}|"
        r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


POSSESSIVE_PATTERN = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|"
    r"\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
SYMBOLS_PATTERN = (
    r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|"
    r"\s*[\r\n]+|\s+(?!\S)|\s+"
)

ADDED = [
    AddedToken("<|user|>", special=True, rstrip=True, normalized=False),
    AddedToken("<|assistant|>", special=True, rstrip=True, normalized=False),
    AddedToken("<|end|>", special=True, normalized=False),
    AddedToken("<|end|>!", special=True, normalized=False),
    AddedToken("<mask>", special=True, lstrip=True, normalized=False),
    AddedToken("[Sep]", special=True, normalized=True),
    AddedToken("<think>", normalized=False),
    AddedToken("</think>", normalized=False),
    AddedToken("own", single_word=True, normalized=False),
    AddedToken("Ångström", normalized=True),
    AddedToken("\n\n", normalized=False),
]


def train(normalizer, splitter, decoder, alphabet=(), bos=False, **bpe):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        limit_alphabet=300,
        initial_alphabet=list(alphabet),
        special_tokens=["<unk>", "<s>"],
        show_progress=False,
        **{key: value for key, value in bpe.items() if key.endswith(("prefix", "suffix"))},
    )
    tokenizer.train_from_iterator(sample_texts(0, 1500), trainer)
    tokenizer.decoder = decoder
    if bos:
        adds_bos = post.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
        tokenizer.post_processor = post.Sequence([post.ByteLevel(), adds_bos])

    spec = json.loads(tokenizer.to_str())
    model = spec["model"]
    model.update(bpe)
    if model["byte_fallback"]:
        # One byte is left out, so that some characters are still unknown.
        for byte in set(range(256)) - {0xAA}:
            model["vocab"][f"<0x{byte:02X}>"] = len(model["vocab"])
    if model["ignore_merges"]:
        del model["merges"][::5]  # Leaves tokens that only a whole word can reach.
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.add_tokens(ADDED)
    return tokenizer


def byte_level(*splitters, normalizer=None, prefix=False, regex=False, after=(), **options):
    to_bytes = pre.ByteLevel(add_prefix_space=prefix, use_regex=regex)
    steps = pre.Sequence([*splitters, to_bytes, *after])
    options.setdefault("alphabet", pre.ByteLevel.alphabet())
    return train(normalizer, steps, dec.ByteLevel(), **options)


def byte_fallback(normalizer, splitter, strip=True):
    steps = [dec.Replace("▁", " "), dec.ByteFallback(), dec.Fuse()]
    decoder = dec.Sequence(steps + [dec.Strip(" ", 1, 0)] * strip)
    options = {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
    return train(normalizer, splitter, decoder, bos=True, **options)


def unigram(normalizer, splitter, decoder, byte_fallback=False):
    """Its pieces are a BPE model's. Their scores are whole numbers, so that many cuts tie."""
    tokenizer = train(normalizer, splitter, decoder, bos=True)
    vocabulary = tokenizer.get_vocab(with_added_tokens=False)
    pieces = sorted(vocabulary, key=vocabulary.get)
    if byte_fallback:
        pieces += [f"<0x{byte:02X}>" for byte in range(256) if byte != 0xAA]
    rng = random.Random(0)
    scored = [(piece, -float(rng.randint(2, 9))) for piece in pieces]
    spec = json.loads(tokenizer.to_str())
    spec["model"] = {
        "type": "Unigram",
        "vocab": scored,
        "unk_id": 0,
        "byte_fallback": byte_fallback,
    }
    spec["added_tokens"] = spec["added_tokens"][:2]
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.add_tokens(ADDED)
    return tokenizer


def sentencepiece_normalizer():
    with open(hf_hub_download("FacebookAI/xlm-roberta-base", "tokenizer.json")) as file:
        table = json.load(file)["normalizer"]["precompiled_charsmap"]
    return norm.Precompiled(base64.b64decode(table))


def isolate(pattern):
    return pre.Split(Regex(pattern), "isolated")


FAMILIES = {
    "qwen": lambda: byte_level(isolate(words_pattern(r"\p{N}")), normalizer=norm.NFC()),
    "llama3": lambda: byte_level(
        isolate(words_pattern(r"\p{N}{1,3}")), bos=True, ignore_merges=True
    ),
    "gpt4": lambda: byte_level(isolate(POSSESSIVE_PATTERN)),
    # Also Phi-4-mini and gpt-oss.
    "gpt4o": lambda: byte_level(pre.Split(Regex(cased_pattern()), "removed", invert=True)),
    "kimi": lambda: byte_level(isolate(r"[\p{Han}]+|" + cased_pattern(r"&&[^\p{Han}]"))),
    "deepseek2": lambda: byte_level(
        *map(
            isolate, [r"[\r\n]", r"\s?[A-Za-zµÀ-Öά-ώ]+", r"\s?[!-/:-~！-／]+", r"\s+$", "[ࠀ-龥]+"]
        ),
        pre.Digits(individual_digits=True),
    ),
    "deepseek3": lambda: byte_level(
        *map(isolate, [r"\p{N}{1,3}", "[一-龥ぁ-ヿ]+", SYMBOLS_PATTERN])
    ),
    "bloom": lambda: byte_level(isolate(r" ?[^(\s|[.,!?…。，、।۔،])]+")),
    "falcon": lambda: byte_level(
        pre.Punctuation("contiguous"),
        regex=True,
        after=[pre.Digits(individual_digits=False), isolate("[0-9][0-9][0-9]")],
    ),
    "neox": lambda: byte_level(normalizer=norm.NFC(), regex=True),
    "phi3": lambda: byte_fallback(norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]), None),
    "mistral": lambda: byte_fallback(None, pre.Metaspace(prepend_scheme="first", split=False)),
    "gemma": lambda: byte_fallback(
        norm.Replace(" ", "▁"), pre.Split(" ", "merged_with_previous"), strip=False
    ),
    "metaspace": lambda: train(
        norm.Sequence([norm.NFKC(), norm.Replace(Regex(" {2,}"), " ")]),
        pre.Metaspace(),
        dec.Metaspace(),
        unk_token="<unk>",
    ),
    "split_behaviors": lambda: byte_level(
        pre.Punctuation("contiguous"),
        pre.Digits(individual_digits=False),
        pre.Split("e", "merged_with_previous"),
        pre.Split(Regex("[ao]"), "merged_with_next"),
        pre.Split(Regex("x*"), "contiguous"),
        normalizer=norm.Sequence([norm.NFD(), norm.Lowercase()]),
        prefix=True,
        regex=True,
    ),
    "stripped": lambda: byte_level(
        pre.CharDelimiterSplit("e"), pre.Whitespace(), normalizer=norm.Strip(), prefix=True
    ),
    "unigram": lambda: unigram(
        norm.Sequence([sentencepiece_normalizer(), norm.Replace(Regex(" {2,}"), " ")]),
        pre.Metaspace(),
        dec.Metaspace(),
    ),
    "unigram_fallback": lambda: unigram(
        norm.Replace(" ", "▁"),
        None,
        dec.Sequence([dec.Replace("▁", " "), dec.ByteFallback(), dec.Fuse()]),
        byte_fallback=True,
    ),
    "unigram_bytes": lambda: unigram(None, pre.ByteLevel(), dec.ByteLevel()),
    "clip": lambda: byte_level(
        pre.Whitespace(), normalizer=norm.Lowercase(), end_of_word_suffix="</w>", unk_token="<unk>"
    ),
    "word_suffix": lambda: train(
        None, pre.BertPreTokenizer(), dec.BPEDecoder(), end_of_word_suffix="</w>", unk_token="<unk>"
    ),
    "no_decoder": lambda: train(
        None, pre.Whitespace(), None, end_of_word_suffix="</w>", unk_token="<unk>"
    ),
    "both_affixes": lambda: train(
        None,
        pre.WhitespaceSplit(),
        dec.WordPiece(cleanup=False),
        continuing_subword_prefix="##",
        end_of_word_suffix="@",
        ignore_merges=True,
    ),
    "missing_bytes": lambda: byte_level(
        pre.WhitespaceSplit(), normalizer=norm.NFKD(), alphabet=(), unk_token="<unk>", fuse_unk=True
    ),
}
