"""What the report says that a GPU would take."""

import json

import onnx
import pytest
from decoders import decoder
from exports import HYBRIDS, exported, lift
from graphs import floats, ints, model, node
from picture_models import Export
from test_text_to_text import write_export

FLOAT = 4
SAMPLE_TOKENS = 32


def write_config(folder, **sizes):
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 1000}
    config |= {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4}
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 2} | sizes))
    return folder


def gpu_lines(hearth, source, *flags):
    text = hearth.command("hearth-convert", hearth.save(source), "--check", *flags).stdout
    return [line.split(maxsplit=1)[1] for line in text.splitlines() if line.startswith("GPU ")]


def taken(encoder):
    keys = ("products", "attentions", "undecided_nodes", "upload_bytes", "download_bytes")
    return tuple(encoder[key] for key in keys)


def test_a_decoder_goes_whole_and_only_its_logits_come_back(hearth):
    source = decoder(vocabulary=101)
    gpu = hearth.report(source, "--quant=f32")["gpu"]
    assert gpu.keys() == {"why_not", "decoder"} and gpu["why_not"] == ""
    step = gpu["decoder"]
    # The token goes up as its id, in tables that are smaller than its embedding.
    assert 0 < step["upload_bytes"] < 64 * FLOAT and step["download_bytes"] == 101 * FLOAT
    assert lift(hearth, source)[1]["gpu"] == gpu
    line = "the decoder: {dispatches} dispatches, {upload_bytes} bytes up and 404 bytes down"
    assert gpu_lines(hearth, source, "--quant=f32") == [
        line.format(**step) + " for a token, at most"
    ]


def test_each_layer_adds_the_same_dispatches_and_no_bytes(hearth):
    one, two, five = (
        hearth.report(write_config(hearth.fresh(), num_hidden_layers=layers))["gpu"]["decoder"]
        for layers in (1, 2, 5)
    )
    each = two["dispatches"] - one["dispatches"]
    assert each > 0 and five == one | {"dispatches": one["dispatches"] + 4 * each}


def test_a_node_that_keeps_the_decoder_on_the_cpu_is_named(hearth):
    # In float32, the output head has just over 1 GiB.
    folder = write_config(hearth.fresh(), hidden_size=1024, vocab_size=2**18 + 64)
    gpu = hearth.report(folder, "--quant=f32")["gpu"]
    assert list(gpu) == ["why_not"] and gpu["why_not"].startswith("it does not take node ")
    assert gpu["why_not"].endswith("it has a tensor of over 1 GiB")
    assert hearth.report(folder, "--quant=q8")["gpu"]["why_not"] == ""


def test_without_a_fused_decoder_it_takes_nothing(hearth):
    product = model([node("MatMul", "x w")], {"x": floats(64, 64)}, {"w": floats(64, 64)})
    for source, why in [
        (product, "the package has no decoder"),
        (exported("qwen35-hf", HYBRIDS), "the decoder is on the generic path"),
    ]:
        assert hearth.report(source)["gpu"] == {"why_not": why}
        assert gpu_lines(hearth, source) == [f"nothing, because {why}"]


def test_whispers_encoder(hearth, checkpoint, request):
    source = request.config.rootpath / "tools/models/whisper-tiny"
    flags = ("--weights", checkpoint("tiny") / "model.safetensors")
    gpu = hearth.report(source, *flags)["gpu"]
    layers, states = 4, 1500 * 384 * FLOAT
    # Four products of attention, two of the MLP, which is four times as wide, and attention itself.
    up, down = 4 + (1 + 4) + 3, 4 + (4 + 1) + 1
    assert taken(gpu["encoder"]) == (
        6 * layers,
        layers,
        0,
        *(n * layers * states for n in (up, down)),
    )
    assert gpu["cross_kv"] == {"upload_bytes": states}
    assert gpu["decoder"]["download_bytes"] == 51865 * FLOAT
    assert gpu_lines(hearth, source, *flags)[1:] == [
        "the cross-attention KV: 2.3 MB up for an audio window",
        "24 products and 4 attentions of the encoder: 110.6 MB up and 92.2 MB down for an audio "
        f"window; {gpu['encoder']['cpu_nodes']} nodes stay on the CPU",
    ]


def test_attention_with_a_bias_stays_on_the_cpu(hearth):
    gpu = hearth.report(write_export(hearth.fresh(), "t5", "decoder_model"))["gpu"]
    layers, width, inner = 2, 32, 40
    each_way = layers * SAMPLE_TOKENS * (5 * width + inner) * FLOAT
    assert taken(gpu["encoder"]) == (6 * layers, 0, 0, each_way, each_way)
    assert gpu["encoder"]["run"] == "a text of 32 tokens"
    assert gpu["cross_kv"] == {"upload_bytes": SAMPLE_TOKENS * width * FLOAT}


@pytest.mark.parametrize("queries", [31, 32])
def test_a_node_needs_32_rows(queries, hearth):
    nodes = [
        node("Gather", "table input_ids", "x"),
        node("Slice", "x start end axis", "some"),
        node("MatMul", "some w", "q"),
        node("Transpose", "x", "k", perm=[0, 2, 1]),
        node("MatMul", "q k", "scores"),
        node("Softmax", "scores", "shares", axis=-1),
        node("MatMul", "shares x", "last_hidden_state"),
    ]
    weights = {"table": floats(96, 32), "w": floats(32, 32)}
    weights |= {"start": ints(0), "end": ints(queries), "axis": ints(1)}
    encoder = model(nodes, {"input_ids": ints([1])}, weights, "last_hidden_state", open_axes=(0, 1))
    folder = write_export(hearth.fresh(), "t5", "decoder_model")
    onnx.save(encoder, folder / "encoder_model.onnx")
    found = hearth.report(folder)["gpu"]["encoder"]
    rows = SAMPLE_TOKENS * 32 * FLOAT
    expected = (1, 1, 0, (1 + 3) * rows, (1 + 1) * rows) if queries == 32 else (0,) * 5
    # The lookup and the slice stay in either case.
    assert (taken(found), found["cpu_nodes"]) == (expected, 2 if queries == 32 else 4)


def test_a_vision_encoder_has_no_cross_attention(hearth):
    gpu = hearth.report(Export(hearth.fresh()).folder)["gpu"]
    assert gpu.keys() == {"why_not", "decoder", "encoder"}
    # This one is a convolution.
    assert (gpu["encoder"]["run"], taken(gpu["encoder"])) == ("a tile", (0,) * 5)
