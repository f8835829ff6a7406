"""Log probabilities, biases and penalties, against ONNX Runtime's logits."""

import numpy as np
import onnx
import pytest
from decoders import decoder, onnxruntime_logits

PROMPT = [5, 17, 42, 9]


@pytest.fixture
def scored(client, convert, tmp_path):
    """Adds the model "m". Gives the reference's log probabilities for each token of an answer."""
    source = tmp_path / "model.onnx"
    onnx.save(decoder(), source)
    client.add_model("m", convert(source, "--quant", "f32"))

    def logprobs(answer):
        logits = onnxruntime_logits(decoder(), PROMPT + answer.tokens)[len(PROMPT) - 1 : -1]
        return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)

    return logprobs


def test_logprobs_are_the_models_own(client, scored):
    options = {"temperature": 2, "logit_bias": {7: 3.0}, "repetition_penalty": 1.5, "seed": 1}
    answer = client.generate("m", PROMPT, max_tokens=12, top_logprobs=5, **options)
    assert [each.token for each in answer.logprobs] == answer.tokens
    for each, row in zip(answer.logprobs, scored(answer), strict=True):
        assert each.logprob == pytest.approx(row[each.token], abs=1e-3)
        assert [top.token for top in each.top] == list(np.argsort(-row)[:5])
        assert [top.logprob for top in each.top] == pytest.approx(np.sort(row)[:-6:-1], abs=1e-3)
    assert client.generate("m", PROMPT, max_tokens=12, **options).tokens == answer.tokens


def test_bias_and_penalties_follow_openais_formula(client, scored):
    options = {"logit_bias": {7: 9.0, 8: -100.0}, "presence_penalty": 1, "frequency_penalty": 2}
    answer = client.generate("m", PROMPT, max_tokens=30, temperature=0, **options)
    assert 1 < answer.tokens.count(7) < 30
    for at, row in enumerate(scored(answer)):
        counts = np.bincount(answer.tokens[:at], minlength=len(row))
        row[[7, 8]] += [9, -100]
        assert answer.tokens[at] == np.argmax(row - (counts > 0) - 2 * counts)


@pytest.mark.parametrize(
    "options",
    [
        {"logit_bias": {1 << 20: 1.0}},
        {"logit_bias": {1: float("nan")}},
        {"top_logprobs": 21},
        {"presence_penalty": 3},
    ],
)
def test_refusals(library, client, options):
    with pytest.raises(library.HearthError, match=next(iter(options))):
        client.generate("tiny", "a", **options)


def test_the_commands_flags(daemon):
    answer = daemon.generate("tiny", "a", 3, "--logit-bias", "40=100", "--logprobs", "2")
    assert answer["tokens"] == [each["token"] for each in answer["logprobs"]] == [40] * 3
    assert len(answer["logprobs"][0]["top"]) == 2
