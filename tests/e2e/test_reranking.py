"""Cross-encoders score as in sentence-transformers."""

import json

import numpy as np
import onnx
import pytest
from graphs import floats, ints, model, node
from sentence_cases import write_model
from task_references import DOCUMENTS, QUERIES, hub_folder, recorded
from tokenizers import Tokenizer

WEIGHTS = {"words": floats(259, 1), "types": floats(2, 1), "places": floats(64, 1), "axis": ints(1)}


def write_reranker(folder, files):
    """Its score depends on each token's id, type and place."""
    bare = dict.fromkeys(("modules.json", "1_Pooling/config.json"))
    write_model(folder, bare | files)
    nodes = [
        node("Gather", "words input_ids", "a"),
        node("Gather", "types token_type_ids", "b"),
        node("Gather", "places position_ids", "c"),
        node("Add", "a b", "typed"),
        node("Mul", "typed c", "placed"),
        node("ReduceSum", "placed axis", "logits", keepdims=0),
    ]
    inputs = dict.fromkeys(("input_ids", "token_type_ids", "position_ids"), ints([0]))
    onnx.save(model(nodes, inputs, WEIGHTS, "logits", open_axes=(0, 1)), folder / "model.onnx")
    return folder


def raw_scores(folder, query, documents):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(20)
    pairs = [tokenizer.encode(query, document) for document in documents]
    typed = [WEIGHTS["words"][pair.ids] + WEIGHTS["types"][pair.type_ids] for pair in pairs]
    return np.array([(each * WEIGHTS["places"][: len(each)]).sum() for each in typed])


IDENTITY = "torch.nn.modules.linear.Identity"


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"config.json": {"sbert_ce_default_activation_function": IDENTITY}},
        {"config.json": {"sentence_transformers": {"activation_fn": IDENTITY}}},
        {
            "config_sentence_transformers.json": {
                "model_type": "CrossEncoder",
                "activation_fn": IDENTITY,
            }
        },
    ],
    ids=str,
)
def test_pairs_are_cut_and_scored(client, hearth, files):
    folder = write_reranker(hearth.fresh(), files)
    assert client.add_model("r", hearth.convert(folder)).tasks == ("rerank",)
    documents = ["the quick brown fox"[:length] for length in range(20)]
    for query in ("", "why", "ABCDEFGH", "ABCDEFGHI", "ABCDEFGHIJKLMNOP"):
        scores = raw_scores(folder, query, documents)
        expected = scores if files else 1 / (1 + np.exp(-scores))
        np.testing.assert_allclose(client.rerank("r", query, documents), expected, atol=1e-5)


def test_refusals(library, client, hearth):
    client.add_model("r", hearth.convert(write_reranker(hearth.fresh(), {})))
    with pytest.raises(library.HearthError, match="document 2 has 34 tokens with the query"):
        client.rerank("r", "a", ["b", "c" * 30], truncate=False)
    with pytest.raises(library.HearthError, match="2049 documents; the limit is 2048"):
        client.rerank("r", "a", ["b"] * 2049)
    with pytest.raises(library.HearthError, match="cannot embed; it can rerank"):
        client.embed("r", ["a"])
    with pytest.raises(library.HearthError, match="cannot rerank; it can generate"):
        client.rerank("tiny", "a", ["b"])

    tanh = {"config.json": {"sbert_ce_default_activation_function": "torch.nn.Tanh"}}
    described = client.add_model("r", hearth.convert(write_reranker(hearth.fresh(), tanh)))
    assert described.tasks == ()
    assert "sbert_ce_default_activation_function" in described.why_no_task
    with pytest.raises(library.HearthError, match="only runs on tensors.*because.*sbert_ce"):
        client.rerank("r", "a", ["b"])


@pytest.mark.unsanitized
def test_ms_marco(client, convert):
    client.add_model("r", convert(hub_folder("reranker")))
    for query, expected in zip(QUERIES, recorded()["scores"], strict=True):
        np.testing.assert_allclose(client.rerank("r", query, DOCUMENTS), expected, atol=1e-4)


@pytest.mark.full
def test_robertas_head(client, hearth):
    import torch
    import transformers
    from sentence_transformers import CrossEncoder

    folder = hearth.fresh()
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.XLMRobertaConfig(
        vocab_size=len(tokenizer),
        max_position_embeddings=514,
        num_labels=1,
        initializer_range=0.5,
        **sizes,
    )
    transformers.XLMRobertaForSequenceClassification(config).save_pretrained(folder / "plain")
    tokenizer.save_pretrained(folder / "plain")
    reference = CrossEncoder(str(folder / "plain"))
    reference.save_pretrained(str(folder / "saved"))
    assert json.loads((folder / "saved/modules.json").read_text())
    expected = reference.predict([(QUERIES[0], document) for document in DOCUMENTS])
    for name in ("plain", "saved"):
        client.add_model("r", hearth.convert(folder / name))
        np.testing.assert_allclose(client.rerank("r", QUERIES[0], DOCUMENTS), expected, atol=1e-4)
