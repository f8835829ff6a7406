"""The settings of sentence-transformers are applied or refused, and none is guessed."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import floats, model, node
from harness import PATIENCE_SECONDS, private_daemon
from huggingface_hub import hf_hub_download
from sentence_cases import CASES, MODEL, MODULES, POOLING, TEXTS, TRANSFORMER, compute, write_model

EXPECTED = json.loads(Path(__file__).with_name("sentence_cases.json").read_text())
BARE = dict.fromkeys(("modules.json", POOLING, TRANSFORMER))


@pytest.fixture(scope="module")
def client(library, build_dir):
    with private_daemon(build_dir) as daemon:
        yield library.Client(daemon.start().socket, PATIENCE_SECONDS)


def refusal(hearth, folder, *flags):
    [problem] = hearth.report(folder, *flags, status=1)["problems"]
    return problem["reason"]


@pytest.mark.parametrize("name", CASES)
def test_vectors_are_sentence_transformers(client, hearth, name):
    package = hearth.convert(write_model(hearth.fresh(), CASES[name]))
    assert client.add_model("e", package).embedding_width == len(EXPECTED[name][0])
    np.testing.assert_allclose(client.embed("e", TEXTS), EXPECTED[name], atol=1e-5)


@pytest.mark.parametrize("name", ["default_prompt_name", "mean, include_prompt false"])
def test_a_request_names_its_prompt(library, client, hearth, name):
    """The recorded vectors have "Q: " as their default prompt."""
    prompts = {"query": "other", "passage": "Q: ", "own": "Q: "}
    changes = CASES[name] | {MODEL: {"prompts": prompts}}
    described = client.add_model("e", hearth.convert(write_model(hearth.fresh(), changes)))
    assert described.prompt_names == ("document", "own", "passage", "query")
    for prompt in ("own", "document"):
        vectors = client.embed("e", TEXTS, prompt_name=prompt)
        np.testing.assert_allclose(vectors, EXPECTED[name], atol=1e-5)
    assert client.embed("e", TEXTS, prompt_name="query") != vectors != client.embed("e", TEXTS)
    with pytest.raises(library.HearthError, match="no prompt 'x'; it has document, own"):
        client.embed("e", TEXTS, prompt_name="x")


@pytest.mark.parametrize(
    ("cause", "changes"),
    [
        ("transformer_task", {TRANSFORMER: {"transformer_task": "fill-mask"}}),
        ("modality_config", {TRANSFORMER: {"modality_config": {"message": {}}}}),
        ("is_causal", {TRANSFORMER: {"config_args": {"is_causal": False}}}),
        ("adapter_name", {TRANSFORMER: {"model_kwargs": {"adapter_name": "a"}}}),
        (
            "add_special_tokens",
            {TRANSFORMER: {"processing_kwargs": {"text": {"add_special_tokens": False}}}},
        ),
        ("default_prompt_name", {MODEL: {"default_prompt_name": "missing"}}),
        ("model_type", {MODEL: {"model_type": "SparseEncoder"}}),
        ("cls with mean", {POOLING: {"pooling_mode": ["cls", "mean"]}}),
        (
            "module_input_name",
            {"2_Normalize/config.json": {"module_input_name": "token_embeddings"}},
        ),
        ("own.Transformer", {"modules.json": [{"type": "own.Transformer"}, MODULES[1]]}),
        ("--pooling", {"modules.json": MODULES[:1]}),
    ],
)
def test_refusals_name_the_cause(hearth, cause, changes):
    assert cause in refusal(hearth, write_model(hearth.fresh(), changes))


def test_without_the_files_it_asks_for_flags(library, client, hearth):
    folder = write_model(hearth.fresh(), BARE)
    assert "pass --pooling (such as mean, cls or lasttoken) and --max-tokens" in refusal(
        hearth, folder
    )
    assert "pass --max-tokens" in refusal(hearth, folder, "--pooling=mean")
    client.add_model("e", hearth.convert(folder, "--pooling=mean", "--max-tokens=20"))
    np.testing.assert_allclose(client.embed("e", TEXTS), EXPECTED["plain"], atol=1e-5)
    assert "pass --pooling" in hearth.report(folder / "model.onnx")["warnings"][0]
    for graph in ([folder, "--pooling=none"], [folder / "model.onnx"]):
        client.add_model("e", hearth.convert(*graph))
        with pytest.raises(
            library.HearthError, match="cannot embed; it only runs on tensors.*because"
        ):
            client.embed("e", TEXTS)
    (folder / "tokenizer.json").unlink()
    assert "tokenizer.json" in refusal(hearth, folder, "--pooling=mean", "--max-tokens=20")


def test_flags_go_before_the_files(client, hearth):
    folder = write_model(
        hearth.fresh(), {POOLING: {"pooling_mode": "cls"}, TRANSFORMER: {"max_seq_length": 5}}
    )
    client.add_model(
        "e", hearth.convert(folder, "--pooling=mean", "--max-tokens=20", "--no-normalize")
    )
    np.testing.assert_allclose(client.embed("e", TEXTS), EXPECTED["normalizing first"], atol=1e-5)


def assert_same_alone(client, texts):
    assert client.embed("e", texts) == [client.embed("e", [text])[0] for text in texts]


@pytest.mark.parametrize("axis", [0, 1], ids=["over the batch", "over the padding"])
def test_a_graph_that_mixes_its_batch_runs_each_text_alone(client, hearth, axis):
    folder = write_model(hearth.fresh(), {})
    nodes = [
        node("Gather", "table input_ids", "states"),
        node("ReduceMean", "states axes", "mean"),
        node("Add", "states mean", "last_hidden_state"),
    ]
    inputs = dict.fromkeys(("input_ids", "attention_mask"), np.ones((1, 1), np.int64))
    weights = {"table": floats(259, 4), "axes": np.array([axis])}
    onnx.save(
        model(nodes, inputs, weights, "last_hidden_state", open_axes=(0, 1)), folder / "model.onnx"
    )
    client.add_model("e", hearth.convert(folder))
    assert_same_alone(client, TEXTS)


@pytest.mark.unsanitized
@pytest.mark.parametrize(("graph", "quant"), [("model_quantized", "auto"), ("model", "q8")])
def test_quantization_does_not_span_texts(client, hearth, graph, quant):
    folder = hearth.fresh()
    for name in (f"onnx/{graph}.onnx", "tokenizer.json"):
        (folder / Path(name).name).symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))
    client.add_model(
        "e", hearth.convert(folder, "--pooling=mean", "--max-tokens=256", "--quant", quant)
    )
    assert_same_alone(client, [*TEXTS, "A man is eating food."])


@pytest.mark.full
def test_the_expected_vectors_are_sentence_transformers():
    for name, vectors in compute().items():
        np.testing.assert_allclose(vectors, EXPECTED[name], atol=2e-6)
