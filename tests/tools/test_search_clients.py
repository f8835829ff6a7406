"""Reranking and an embedder's prompts, from each client."""

import numpy as np
import ollama
import pytest
from gateways import serving
from recorder import FINISH
from served_models import daemon_with
from task_references import DOCUMENTS, QUERIES, hub_folder, recorded

RERANK = "/v1/rerank"
BODY = {"model": "reranker", "query": QUERIES[0], "documents": DOCUMENTS}
SCORES = recorded()["scores"][0]
pytestmark = pytest.mark.unsanitized


@pytest.fixture(scope="module")
def daemon(build_dir, convert):
    with daemon_with(
        build_dir, reranker=convert(hub_folder("reranker"), "--quant", "f32")
    ) as daemon:
        yield daemon


def test_the_command_gives_sentence_transformers_scores(daemon):
    # Lines as Windows saves them.
    text = "\ufeff" + "".join(document.rstrip("\r\n") + "\r\n" for document in DOCUMENTS)
    flags = ("rerank", "reranker", "--query", QUERIES[0], "--priority=background")
    printed = daemon.json(*flags, stdin=text)
    np.testing.assert_allclose(printed["scores"], SCORES, atol=1e-3)
    assert [cut > 0 for cut in printed["dropped_tokens_by_text"]] == [False] * 5 + [True]
    output, notes = daemon.run(*flags, stdin=text)
    score, document = output.splitlines()[1].split("\t")
    assert (float(score), document) == (printed["scores"][1], DOCUMENTS[1]) and "text 6" in notes
    assert "document 6" in daemon.refusal(*flags, "--no-truncate", stdin=text)
    assert len(daemon.json(*flags, stdin="a\n" * 300)["scores"]) == 300
    assert "UTF-8" in daemon.refusal(*flags, stdin=b"caf\xe9")
    daemon.run("rerank", "reranker", status=2)


def test_list_show_and_smoke_know_the_task(daemon):
    assert daemon.run("list")[0].split()[-1] == "rerank"
    assert "tasks            rerank\n" in daemon.run("show", "reranker")[0]
    assert "ok    rerank with reranker" in daemon.run("smoke")[0]


def test_python(daemon, connect, fails):
    client = connect(daemon.socket)
    scores = client.rerank("reranker", QUERIES[0], DOCUMENTS, priority="interactive")
    np.testing.assert_allclose(scores, SCORES, atol=1e-3)
    assert scores.dropped_tokens[-1] > 0
    with fails("context_overflow"):
        client.rerank("reranker", QUERIES[0], DOCUMENTS, truncate=False)
    with pytest.raises(TypeError, match="list"):
        client.rerank("reranker", "a", "b")


def test_the_gateway_ranks(gateway):
    def results(path, **fields):
        return gateway.client.post(path, body=BODY | fields, cast_to=object)["results"]

    best_first = np.argsort(SCORES)[::-1].tolist()
    found = results("/rerank")
    assert [each["index"] for each in found] == best_first
    np.testing.assert_allclose(
        [each["relevance_score"] for each in found], sorted(SCORES)[::-1], atol=1e-3
    )
    assert [each["index"] for each in found if "dropped_tokens" in each] == [5]
    objects = [{"text": document} for document in DOCUMENTS]
    top = results(f"{gateway.url}/v2/rerank", documents=objects, top_n=2, return_documents=True)
    assert [each["document"] for each in top] == [objects[index] for index in best_first[:2]]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"query": None}, "query is missing"),
        ({"documents": []}, "at least one"),
        ({"documents": [1]}, "must be strings"),
        ({"top_n": 0}, "top_n"),
        ({"rank_fields": ["title"]}, "rank_fields"),
        ({"truncate": False}, "document 6"),
        ({"priority": "urgent"}, "priority"),
    ],
)
def test_the_gateways_refusals(gateway, fields, cause):
    assert cause in gateway.refusal(400, "POST", RERANK, BODY | fields)["message"]


def test_each_client_names_the_prompt(recorder, connect):
    recorder.events = [{"embedding": {"values": [1]}}, FINISH]
    recorder.daemon.run("embed", "m", "--prompt-name=query", "--priority=background", stdin="a")
    assert (recorder.task.prompt_name, recorder.task.priority) == ("query", 3)
    connect(recorder.daemon.socket).embed("m", ["a"], prompt_name="document")
    assert recorder.task.prompt_name == "document"
    with serving(recorder.daemon) as gateway:
        for fields, sent in [
            ({"prompt_name": "sts"}, "sts"),
            ({"input_type": "search_query"}, "query"),
            ({"input_type": "passage"}, "document"),
        ]:
            gateway.client.embeddings.create(model="m", input="a", extra_body=fields)
            assert recorder.task.prompt_name == sent
        ollama.Client(gateway.url).embed("m", "a")
        assert not recorder.task.HasField("prompt_name")
