"""Decoders that cannot be lifted still generate, with ONNX Runtime's greedy tokens."""

import json

import numpy as np
import pytest
from decoders import decoder, onnxruntime_logits
from exports import TOKENS, exported, insert_after, lift
from graphs import floats, ints, model, node
from harness import finish

# An operator that the fused path lacks.
SOFTSIGN = [node("Softsign", "before", "after", name="softsign")]


def one_token_at_a_time():
    source = exported("llama")
    for port in source.graph.input:
        if port.name in ("input_ids", "position_ids"):
            port.type.tensor_type.shape.dim[1].dim_value = 1
    return source


def recurrent(with_state):
    """Its state is the sum of all embeddings so far, and so has a fixed size."""
    inputs = {"input_ids": ints(1, 2)[None]} | ({"sum": floats(1, 1, 16)} if with_state else {})
    nodes = [
        node("Gather", "table input_ids", "x"),
        node("CumSum", "x one", "partial"),
        node("Add", "partial sum" if with_state else "partial zero", "sums"),
        node("Slice", "sums minus end ones", "next"),
        node("Sin", "sums", "hidden"),
        node("MatMul", "hidden head", "logits"),
    ]
    weights = {"table": floats(96, 16), "head": floats(16, 96), "zero": np.float32(0)}
    weights |= {"one": np.int64(1), "ones": ints(1), "minus": ints(-1), "end": ints(1 << 30)}
    source = model(nodes, inputs, weights, "logits next")
    source.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "length"
    return source


# The graph, that for ONNX Runtime if it differs, and whether the package keeps a past.
CASES = {
    "alibi": (lambda: insert_after(exported("bloom"), "Tanh", SOFTSIGN), None, True),
    "contrib attention": (
        lambda: insert_after(decoder(sinks="learned"), "Sigmoid", SOFTSIGN),
        None,
        True,
    ),
    "window": (lambda: insert_after(exported("mistral"), "Sigmoid", SOFTSIGN), None, True),
    "one token": (one_token_at_a_time, lambda: exported("llama"), True),
    "no past": (lambda: insert_after(exported("gpt2-without-past"), "Gemm", SOFTSIGN), None, False),
    "recurrent": (lambda: recurrent(True), lambda: recurrent(False), True),
}


def assert_greedy(reference, prompt, answer):
    logits = onnxruntime_logits(reference, prompt + answer["tokens"])
    assert answer["tokens"] == logits[len(prompt) - 1 : -1].argmax(1).tolist()


@pytest.mark.parametrize("case", CASES)
def test_it_generates_and_reuses_its_pages(case, hearth, unstarted):
    make, make_reference, keeps_past = CASES[case]
    source, reference = make(), (make_reference or make)()
    package, report = lift(hearth, source)
    assert (report["path"], report["generates"]) == ("generic", True)
    assert report["problems"][0]["stage"] == "lift"
    assert (report["kv_bytes_per_token"] + report["state_bytes"] > 0) == keeps_past
    daemon = unstarted.start()
    assert daemon.json("add", "m", package)["context_length"] == 128

    # The later prompts leave the first within a page, and at a page's end.
    prompts = [TOKENS[:70], TOKENS[:45] + TOKENS[:9], TOKENS[:32] + TOKENS[:9]]
    expected = (0, 45, 32)
    if report["state_bytes"] > 0:
        # A state goes back only to a checkpoint, which the first prompt that forks leaves.
        prompts, expected = [*prompts, TOKENS[:45] + TOKENS[1:9]], (0, 0, 0, 45)
    for prompt, cached in zip(prompts, expected, strict=True):
        answer = daemon.generate("m", prompt, 12)
        assert (answer["cached_tokens"], len(answer["tokens"])) == (cached, 12)
        assert_greedy(reference, prompt, answer)

    prompts = [TOKENS[start : start + 40] for start in (1, 2, 3)]
    command = ("generate", "m", "--json", "--max-tokens=8", "--tokens")
    clients = [daemon.spawn(*command, ",".join(map(str, prompt))) for prompt in prompts]
    for prompt, client in zip(prompts, clients, strict=True):
        assert_greedy(reference, prompt, json.loads(finish(client)[0]))


def test_the_report_names_the_node_in_the_way(hearth):
    _, report = lift(hearth, insert_after(exported("gpt2-without-past"), "Gemm", SOFTSIGN))
    assert [problem["node"] for problem in report["problems"]] == ["softsign"]
    assert "whole text again" in report["warnings"][0]


def test_a_graph_that_looks_ahead_does_not_generate(hearth, unstarted):
    source = recurrent(False)
    source.graph.node[1].CopyFrom(node("CumSum", "x one", "partial", reverse=1))
    package, report = lift(hearth, source)
    assert (report["generates"], report["problems"]) == (False, [])
    daemon = unstarted.start()
    daemon.run("add", "m", package)
    assert "cannot generate" in daemon.refusal("generate", "m", "--tokens=5")
