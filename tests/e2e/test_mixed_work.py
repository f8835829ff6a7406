"""Speech, embeddings and text at once, on models that are small enough for the sanitizers."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import tiny_models
from clips import CLIPS, read
from harness import PATIENCE_SECONDS


@pytest.mark.parametrize("fused", [True, False])
def test_each_gets_what_it_gets_alone(daemon, client, hearth, build_dir, fused):
    source = tiny_models.listener(hearth.fresh(), fused)
    assert hearth.report(source)["path"] == ("fused" if fused else "generic")
    client.add_model("w", hearth.convert(source))
    client.add_model("e", hearth.convert(tiny_models.embedder(hearth.fresh())))

    def from_c(piece):
        command = [build_dir / "tests/speech_client_check", daemon.socket, piece]
        audio = read(CLIPS[0]).tobytes()
        return subprocess.check_output(command, input=audio, timeout=PATIENCE_SECONDS)

    jobs = [
        partial(from_c, "4999"),
        lambda: client.transcribe("w", read(CLIPS[1])).text,
        partial(client.embed, "e", ["A cat", "A kitten on a mat"]),
        lambda: client.generate("tiny", "a", max_tokens=40, temperature=0).tokens,
    ]
    alone = [job() for job in jobs]
    assert all(alone)
    with ThreadPoolExecutor(2 * len(jobs)) as pool:
        assert list(pool.map(lambda job: job(), 2 * jobs)) == 2 * alone
