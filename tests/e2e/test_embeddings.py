"""Embeddings equal those of ONNX Runtime's states, and of sentence-transformers."""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from exports import exported
from graphs import floats, node, onnxruntime_outputs
from picture_models import make_processor
from tokenizers import Tokenizer

TEXTS = [
    "A man is eating food.",
    "Ünïcödé, 你好, and an emoji 😀 in one LINE",
    "",
    "  padded\twith white space \r\n",
    "The quick brown fox jumps over the lazy dog. " * 40,
    "x" * 200,
    *(f"Sentence number {n} is " + "very " * n + "short." for n in range(30)),
]
POOLINGS = {
    "mean_tokens": lambda states: states.mean(0),
    "cls_token": lambda states: states[0],
    "max_tokens": lambda states: states.max(0),
    "lasttoken": lambda states: states[-1],
}


@pytest.fixture(scope="module")
def states(minilm_dir):
    """Of each text, run alone."""
    session = onnxruntime.InferenceSession(minilm_dir / "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(str(minilm_dir / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)

    def run(text):
        ids = np.array([tokenizer.encode(text).ids])
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        return session.run(None, feeds)[0][0]

    return [run(text) for text in TEXTS]


def with_files(minilm_dir, folder, **files):
    shutil.copytree(minilm_dir, folder, symlinks=True)
    for name, content in files.items():
        (folder / name).unlink()
        (folder / name).write_text(json.dumps(content))
    return folder


def test_batches_and_the_command(client, daemon, minilm_package, states):
    assert client.add_model("e", minilm_package).embedding_width == 384
    expected = np.array([each.mean(0) / np.linalg.norm(each.mean(0)) for each in states])
    np.testing.assert_allclose(client.embed("e", TEXTS), expected, atol=1e-5)

    lines = daemon.json("embed", "e", stdin=f"\ufeff{TEXTS[0]}\r\n{TEXTS[4]}\r\n")
    np.testing.assert_allclose(lines["embeddings"], expected[[0, 4]], atol=1e-5)
    assert (lines["prompt_tokens"], lines["dropped_tokens"]) == (len(states[0]) + 256, 402 - 256)


@pytest.mark.unsanitized
@pytest.mark.parametrize("mode", POOLINGS)
def test_pooling_and_no_normalizing(client, convert, minilm_dir, tmp_path, states, mode):
    files = {
        "modules.json": json.loads((minilm_dir / "modules.json").read_text())[:2],
        "1_Pooling/config.json": {f"pooling_mode_{each}": each == mode for each in POOLINGS},
    }
    client.add_model("e", convert(with_files(minilm_dir, tmp_path / "model", **files)))
    expected = [POOLINGS[mode](each) for each in states[:4]]
    np.testing.assert_allclose(client.embed("e", TEXTS[:4]), expected, atol=1e-4)


def test_a_decoder_that_asks_for_a_past_embeds(client, hearth):
    """As the published export of Qwen3-Embedding does."""
    source, folder = exported("qwen2"), hearth.fresh()
    head = next(each for each in source.graph.node if "logits" in each.output)
    head.CopyFrom(node("Identity", head.input[0], "last_hidden_state"))
    source.graph.output[0].CopyFrom(onnx.helper.make_empty_tensor_value_info("last_hidden_state"))
    onnx.save(source, folder / "model.onnx")
    tokenizer = make_processor("grid").tokenizer
    tokenizer.save_pretrained(folder)
    flags = ["--pooling=lasttoken", "--max-tokens=64", "--no-normalize"]
    report = hearth.report(folder, *flags, "-o", folder / "e.hearth")
    assert (report["tasks"], report["problems"], report["warnings"]) == (["embed"], [], [])
    client.add_model("e", folder / "e.hearth")

    def expected(text):
        ids = np.array([tokenizer.encode(text)])
        inputs = {port.name: floats(1, 2, 0, 8) for port in source.graph.input}
        inputs |= {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        inputs["position_ids"] = np.arange(ids.size)[None]
        return onnxruntime_outputs(source, inputs)["last_hidden_state"][0, -1]

    texts = ["a", "the quick brown fox", "jumps?"]
    np.testing.assert_allclose(client.embed("e", texts), list(map(expected, texts)), atol=1e-5)


def test_refusals(library, client, minilm_package):
    client.add_model("e", minilm_package)
    with pytest.raises(library.HearthError, match="embed"):
        client.embed("tiny", ["a"])
    with pytest.raises(library.HearthError, match="limit is 2048"):
        client.embed("e", ["a"] * 2049)
    with pytest.raises(library.HearthError, match="cannot generate; it can embed"):
        client.generate("e", "a")


@pytest.mark.full
def test_against_sentence_transformers(client, minilm_package):
    from sentence_transformers import SentenceTransformer

    expected = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(TEXTS)
    client.add_model("e", minilm_package)
    cosines = (np.array(client.embed("e", TEXTS)) * expected).sum(-1)
    assert cosines.min() >= 0.99999
