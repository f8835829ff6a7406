"""Convolutions along one axis, with what the converter fuses into them, against ONNX Runtime."""

import re

import numpy as np
import pytest
from graphs import floats, model, node, npy_name, onnxruntime_outputs


def operators(hearth, source):
    summary = hearth.command("hearth-convert", hearth.save(source), "--check").stdout
    listed = ", ".join(re.findall(r"parts?: (.*)", summary))
    return {name: int(count) for count, name in re.findall(r"(\d+) (\w+)", listed)}


def check(hearth, nodes, channels, weights, lengths=(1, 50, 1100), outputs="y"):
    feeds = [{"x": floats(2, channels, length)} for length in lengths]
    source = model(nodes, feeds[0], weights, outputs, open_axes=(2,))
    hearth.assert_matches_onnxruntime(source, *feeds)
    return source


@pytest.mark.parametrize(
    ("kernel", "settings", "fused"),
    [
        (16, {"strides": [8], "pads": [4, 4]}, True),
        (7, {"strides": [3], "pads": [1, 3], "output_padding": [2]}, True),
        (3, {"pads": [0, 1]}, True),
        (5, {"strides": [5]}, True),
        (4, {"strides": [2], "output_padding": [1]}, False),
        (2, {"strides": [3]}, False),
        (3, {"strides": [2], "dilations": [2]}, False),
    ],
)
def test_transposed(hearth, kernel, settings, fused):
    nodes = [node("LeakyRelu", "x", "a"), node("ConvTranspose", "a w b", **settings)]
    source = check(hearth, nodes, 6, {"w": floats(6, 45, kernel), "b": floats(45)})
    assert ("ConvTranspose" not in operators(hearth, source)) == fused


def test_a_vocoders_blocks_become_convolutions_alone_and_still_dump_every_value(hearth):
    nodes, weights = [], {"three": np.float32(3), "post": floats(1, 20, 7) / 9}
    for block, (kernel, dilation) in enumerate([(3, 1), (5, 6), (7, 12)]):
        weights |= {f"w{block}": floats(20, 20, kernel) / 9, f"b{block}": floats(20, seed=block)}
        settings = {"dilations": [dilation], "pads": [kernel // 2 * dilation] * 2}
        nodes += [
            node("LeakyRelu", "x", f"a{block}", alpha=0.1),
            node("Conv", f"a{block} w{block} b{block}", f"c{block}", **settings),
            node("Add", f"c{block} x", f"r{block}"),
        ]
    nodes += [node("Add", "r0 r1", "two"), node("Add", "two r2", "sum")]
    nodes += [node("Div", "sum three", "mean"), node("LeakyRelu", "mean", "last")]
    nodes += [node("Conv", "last post", pads=[3, 3])]
    source = check(hearth, nodes, 20, weights)
    assert operators(hearth, source) == {"Conv1d": 4}

    feed = {"x": floats(2, 20, 9)}
    names = [each.output[0] for each in nodes]
    dumped = hearth.run(hearth.convert(source), feed, into="--dump")
    for name, expected in onnxruntime_outputs(
        model(nodes, feed, weights, " ".join(names)), feed
    ).items():
        np.testing.assert_allclose(dumped[npy_name(name)[:-4]], expected, 1e-4, 1e-4)


def test_addends_may_broadcast_either_way_and_a_shared_result_stays(hearth):
    weights = {"w": floats(5, 4, 1), "row": floats(5, 1), "more": floats(3, 1, 1, 1)}
    nodes = [node("Conv", "x w", "c"), node("Add", "c row", "d"), node("Add", "more d", "y")]
    nodes += [node("Conv", "x w", "e"), node("Add", "e e", "z")]
    check(hearth, nodes, 4, weights, outputs="y z")


@pytest.mark.parametrize(
    "settings", [{"pads": [700, 0]}, {"pads": [9, 40]}, {"dilations": [300], "pads": [300, 300]}]
)
def test_long_pads_and_spans(hearth, settings):
    check(hearth, [node("Conv", "x w", **settings)], 3, {"w": floats(130, 3, 3)})
