"""Models with an encoder and a decoder generate like any other."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from exports import FOLDER, exported
from graphs import onnxruntime_outputs
from task_references import LONG_ANSWER, SOURCES, hub_folder, recorded

TEXTS = [np.random.default_rng(length).integers(3, 96, length).tolist() for length in (1, 7, 70)]


def graph(name):
    return exported(name, FOLDER.with_name("text_to_text"))


def write_export(folder, family, decoder):
    onnx.save(graph(f"{family}-encoder_model"), folder / "encoder_model.onnx")
    onnx.save(graph(f"{family}-{decoder}"), folder / f"{decoder}.onnx")
    config = {"decoder_start_token_id": 2}
    if family == "bart":
        config["max_position_embeddings"] = 128
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def logprobs_of(family, text, answer):
    """ONNX Runtime's, before each token of the answer."""
    ids = np.array([text])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    states = onnxruntime_outputs(graph(f"{family}-encoder_model"), inputs)["last_hidden_state"]
    inputs = {"input_ids": np.array([[2, *answer[:-1]]]), "encoder_hidden_states": states}
    inputs["encoder_attention_mask"] = np.ones_like(ids)
    logits = onnxruntime_outputs(graph(f"{family}-decoder_model"), inputs)["logits"][0]
    return logits - np.logaddexp.reduce(logits, -1, keepdims=True)


@pytest.fixture(scope="module")
def t5_package(convert, tmp_path_factory):
    folder = write_export(tmp_path_factory.mktemp("t5"), "t5", "decoder_model")
    return convert(folder, "--quant=f32")


@pytest.mark.parametrize(
    ("family", "decoder"),
    [("t5", "decoder_model"), ("t5", "decoder_model_merged"), ("bart", "decoder_model")],
)
def test_optimums_exports(client, daemon, hearth, family, decoder):
    folder = write_export(hearth.fresh(), family, decoder)
    report = hearth.report(folder, "-o", folder / "m.hearth", "--quant=f32", "--verify")
    assert (report["tasks"], report["path"], report["problems"]) == (["generate"], "fused", [])
    client.add_model("m", folder / "m.hearth")
    for text in TEXTS:
        answer = client.generate("m", text, seed=1, temperature=2, max_tokens=60, top_logprobs=0)
        assert (answer.finish.prompt_tokens, answer.finish.cached_tokens) == (len(text), 0)
        expected = logprobs_of(family, text, answer.tokens)[np.arange(60), answer.tokens]
        np.testing.assert_allclose([each.logprob for each in answer.logprobs], expected, atol=1e-4)


def test_batch_mates_and_pauses_change_no_bit(client, daemon, t5_package):
    client.add_model("m", t5_package)

    def ask(text):
        return client.generate(
            "m", text, seed=1, temperature=1, max_tokens=300, top_logprobs=0
        ).logprobs

    alone = [ask(text) for text in TEXTS]
    for config in ("", 'max_kv_per_uid = "512KiB"'):
        daemon.stop()
        daemon.start(config=config)
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(ask, TEXTS * 2)) == alone * 2
    assert daemon.status()["kv_bytes"] == 0


def test_refusals(library, client, hearth, t5_package):
    client.add_model("m", t5_package)
    for cause, text, options in [
        ("2049 tokens, but the model's encoder takes 2048", [5] * 2049, {}),
        ("outside the vocabulary", [96], {}),
        ("keeps no conversation", [5], {"conversation": "c"}),
    ]:
        with pytest.raises(library.HearthError, match=cause):
            client.generate("m", text, **options)

    folder = write_export(hearth.fresh(), "t5", "decoder_model")
    assert hearth.report(folder, "--pooling=none")["graphs"] == ["decoder_model", "encoder_model"]
    (folder / "config.json").unlink()
    assert "decoder_start_token_id" in hearth.report(folder)["why_no_task"]


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", ["flan-t5", pytest.param("t5", marks=pytest.mark.full)])
def test_checkpoints_give_transformers_tokens(client, daemon, hearth, name):
    folder = hearth.fresh()
    for file in hub_folder(name).iterdir():
        (folder / file.name).symlink_to(file)
    client.add_model("m", hearth.convert(folder, "--quant=f32"))
    *short, long = recorded()[name]
    for text, expected in zip(SOURCES, short, strict=True):
        answer = client.generate("m", text, temperature=0, max_tokens=40)
        assert {"tokens": answer.tokens, "text": answer.text} == expected
    choice = client.generate("m", SOURCES[2], temperature=0, choices=["hot", "cold"])
    assert choice.text in ("hot", "cold")
    daemon.run("smoke", "m")

    config = folder / "generation_config.json"
    settings = json.loads(config.read_text()) | LONG_ANSWER
    config.unlink()
    config.write_text(json.dumps(settings))
    client.add_model("m", hearth.convert(folder, "--quant=f32"))
    assert client.generate("m", SOURCES[3], temperature=0).tokens == long["tokens"]


@pytest.mark.full
@pytest.mark.unsanitized
def test_the_default_format_translates(client, convert):
    client.add_model("m", convert(hub_folder("t5")))
    answer = client.generate("m", SOURCES[0], temperature=0)
    assert answer.text == recorded()["t5"][0]["text"]
