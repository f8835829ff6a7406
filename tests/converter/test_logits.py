"""Converted decoders against ONNX Runtime, and against themselves however they are batched."""

import numpy as np
import pytest
from decoders import decoder, onnxruntime_logits

# Past two boundaries between attention's spans, and many between KV pages.
TOKENS = np.random.default_rng(2).integers(0, 101, 600).tolist()

FLOAT = {
    "plain": {},
    "float16": {"half": True},
    "packed": {"packed_qkv": True, "biases": True},
    "tied": {"tied": True},
    "contrib rotary": {"rotary": "contrib"},
    "standard rotary": {"rotary": "standard", "interleaved": 1},
    "partial rotary": {"rotary": "contrib", "head_size": 32, "rotated": 16},
    "partial inside": {"head_size": 32, "rotated": 16, "interleaved": 1},
    "short window": {"window": 5},
    "long window": {"window": 270, "heads": 8, "kv_heads": 1},
    "soft caps": {"softcap": 2.0, "activation": "com.microsoft.FastGelu"},
    "layer norm": {"layer_norm": True, "activation": "Gelu", "kv_heads": 4},
    "odd widths": {"hidden": 50, "ffn": 77, "heads": 3, "kv_heads": 1, "activation": "Relu"},
    "quick gelu": {"activation": "com.microsoft.QuickGelu"},
    "sinks": {"sinks": "learned", "window": 5},
    "smooth softmax": {"sinks": "smooth"},
}
QUANTIZED = {
    "int4": {"bits": 4},
    "int4 float16": {"bits": 4, "half": True, "biases": True, "packed_qkv": True},
    "int4 tied": {"bits": 4, "tied": True, "zeros": "packed"},
    "int4 by 16": {"bits": 4, "block": 16, "zeros": "packed", "hidden": 72},
    "int4 by 128": {"bits": 4, "block": 128, "zeros": "packed", "ffn": 300},
    "int4 by 256": {"bits": 4, "block": 256, "ffn": 300},
    "int4 float zeros": {"bits": 4, "zeros": "float"},
    "int8": {"bits": 8, "zeros": "packed"},
    "int2": {"bits": 2},
}
CASES = FLOAT | QUANTIZED

# Rounding a block to 8 bits leaves a relative error of about 2.4 / 127 / sqrt(12), as the largest
# of 32 normal values is near 2.4 deviations. Two layers and the head round both operands of 15
# products, and the errors add in squares. At 4 bits the weights' steps are 1 / 8, not 1 / 127.
Q8_ERROR = 2.4 / 127 / np.sqrt(12) * np.sqrt(2 * 15)
Q4_ERROR = 2.4 / 8 / np.sqrt(12) * np.sqrt(15)


def relative_error(logits, expected):
    return np.linalg.norm(logits - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("case", CASES)
def test_logits_match_onnxruntime(case, save, convert, logits_of):
    model = decoder(**CASES[case])
    expected = onnxruntime_logits(model, TOKENS)
    source = save(model)
    precise = logits_of(convert(source, "--quant", "f32"), TOKENS)
    np.testing.assert_allclose(precise, expected, atol=1e-4, rtol=1e-4)
    assert relative_error(logits_of(convert(source), TOKENS), expected) < Q8_ERROR


@pytest.mark.parametrize("case", ["plain", "tied", "odd widths", "int8"])
def test_q4_is_as_close_as_its_bits_allow(case, save, convert, logits_of):
    model = decoder(**CASES[case])
    logits = logits_of(convert(save(model), "--quant", "q4"), TOKENS)
    assert relative_error(logits, onnxruntime_logits(model, TOKENS)) < Q4_ERROR


def test_the_8_bit_cache_and_the_portable_kernels_are_as_close(save, convert, logits_of):
    model = decoder()
    expected = onnxruntime_logits(model, TOKENS)
    package = convert(save(model))
    for flags in (["--kv-type", "q8"], ["--kernel-set", "portable"]):
        assert relative_error(logits_of(package, TOKENS, *flags), expected) < Q8_ERROR


@pytest.mark.parametrize("flags", [[], ["--kv-type", "q8"], ["--kernel-set", "portable"]], ids=str)
@pytest.mark.parametrize(
    ("case", "quant"),
    [
        ("plain", "q8"),
        ("long window", "q4"),
        ("short window", "q4"),
        ("int4 by 16", "auto"),
        ("odd widths", "f32"),
    ],
)
def test_bits_depend_on_neither_chunks_threads_nor_batch_mates(
    case, quant, flags, save, convert, logits_of
):
    package = convert(save(decoder(**CASES[case])), "--quant", quant)
    runs = [
        logits_of(package, TOKENS, "--step-rows", chunk, "--threads", threads, *mates, *flags)
        for chunk, threads, mates in [
            (64, 1, []),
            (1, 1, []),
            (1, 2, []),
            (7, 3, []),
            (64, 2, []),
            (300, 2, []),
            (1, 2, ["--streams", 4]),
            (7, 1, ["--streams", 3]),
        ]
    ]
    assert len({logits.tobytes() for logits in runs}) == 1


@pytest.mark.parametrize("quant", ["q8", "q4"])
def test_the_real_model_gives_the_same_bits_too(quant, smollm_package, logits_of):
    tokens = [token * 400 for token in TOKENS[:70]]
    package = smollm_package(quant)
    together = logits_of(package, tokens, "--step-rows", 64, "--threads", 1).tobytes()
    for flags in (["--step-rows", 1], ["--step-rows", 7, "--streams", 3]):
        assert logits_of(package, tokens, *flags).tobytes() == together


@pytest.mark.parametrize("quant", ["q8", "q4"])
def test_the_real_model_verifies(quant, smollm_package):
    assert smollm_package(quant, "--verify").read_bytes() == smollm_package(quant).read_bytes()
