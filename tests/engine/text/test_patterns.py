"""Patterns match what they match in Oniguruma, the engine of `tokenizers`."""

import random

import pytest
from text_driver import ask, encode
from tokenizer_families import sample_texts
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

PATTERNS = r"""
\w+  \W  [\w]+  [^\w\s]+  [\W\d]  \b  \B.  \b\w{2}\b  \h+  [\H]  \d+  [^\D1]  \S\s  [^\S\n]
[^a[b-d]]+  [a[^\p{L}]]+  [\p{L}&&[^\p{Han}]]+  [^a-z&&[^aeiou]&&\S]  [[ab][bc]]+1  [a-]  []a]  [-a]
[a-c-1]  [\--\]]  [a&b]  [a:]  \p{Han}+  \p{Hiragana}  \p{^Latin}  \P{^Greek}  \p{Alphabetic}
\d{1,3}+  a{2}?b  a{,2}b  a{1,2}?  a{2,}  a{2}{2}  a+?  a++a  a?+a  a*?b  a{  a{,}  a{b}  }  ]
(?m:.)1  .1  a(?i)b|c  (?i:'s|[dk])a  (?>a|ab)c  (?<=a)b|(?<!a)c  (.)\1  (?=(\d{3})+(?!\d))
^.  .$  \A.  .\z  .\Z  \s+$  \u4e16|\x{1F600}|\x61  [\t\v\f\e\a\x00-\x08]  \.\é\-  a|  (?:)
"""
DENSE = "aaaabbcABCK\u212a\u017fs'1111 \n\r\v{},]-&:.é²ⓐ\u200d、ー世"
TEXTS = [text for text in sample_texts(6, 60) if text]
TEXTS += ["".join(random.Random(seed).choices(DENSE, k=12)) for seed in range(200)]


@pytest.mark.parametrize("pattern", PATTERNS.split())
def test_matches(build_dir, tmp_path, pattern):
    """Each match becomes §, and each byte is a token."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    reference = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
    reference.normalizer = normalizers.Replace(Regex(pattern), "§")
    reference.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    reference.decoder = decoders.ByteLevel()
    reference.save(str(tmp_path / "tokenizer.json"))
    answers = ask(build_dir, tmp_path, [encode(text) for text in TEXTS])
    for text, answer in zip(TEXTS, answers, strict=True):
        assert reference.decode(answer["ids"]) == reference.normalizer.normalize_str(text), text
