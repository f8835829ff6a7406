"""The configuration's settings for each model, and what the log says of unloads and refusals."""

import os
import signal

import numpy as np
import pytest
import wire
from graphs import node
from harness import NOBODY, ids, wait_until
from loads import on_planes


@pytest.fixture
def start(unstarted, tiny_package):
    def with_config(config, *flags):
        unstarted.share_programs().start(*flags, config=config).run("add", "tiny", tiny_package)
        return unstarted

    return with_config


@pytest.fixture
def ballast(hearth):
    """A package of 16 MiB."""
    weights = {"w": np.eye(2048, dtype=np.float32)}
    return hearth.convert(on_planes(node("MatMul", "x w"), weights=weights), "--quant", "f32")


def loaded(daemon):
    return set(daemon.status()["loaded_models"])


def test_a_model_is_preloaded_when_it_is_added_and_at_each_start(start):
    daemon = start("models.tiny.preload = true")
    wait_until(lambda: loaded(daemon) == {"tiny"})
    daemon.stop()
    daemon.start(config="models.tiny.preload = true\nmodels.absent.pin = true")
    wait_until(lambda: loaded(daemon) == {"tiny"})
    assert "cannot pin model 'absent'" in daemon.log()


@pytest.mark.unsanitized
def test_a_pinned_model_stays_until_it_is_unpinned(unstarted, start_wide, ballast):
    pipe = unstarted.folder / "pressure"
    os.mkfifo(pipe)
    unstarted.env["MEMORY_PRESSURE_WATCH"] = str(pipe)
    daemon = start_wide("--memory-budget=40MiB", config="models.ballast.pin = true")
    daemon.run("add", "ballast", ballast)
    wait_until(lambda: loaded(daemon) == {"ballast"})
    long = ",".join(map(str, ids(0, 1500)))
    assert "memory budget" in daemon.refusal("generate", "wide", "--tokens", long)
    daemon.generate("wide", ids(0, 700), 1)
    wait_until(lambda: pipe.write_text("!") and loaded(daemon) == {"ballast"})
    assert "unloaded model 'wide': the system is short of memory" in daemon.log()

    (daemon.folder / "hearthd.toml").write_text("")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in daemon.log())
    daemon.generate("wide", ids(0, 1500), 1)
    assert "unloaded model 'ballast': to make room in the memory budget" in daemon.log()


def test_a_pinned_model_can_be_replaced_and_removed(start, ballast):
    daemon = start("models.tiny.pin = true")
    size = daemon.json("add", "tiny", ballast)["file_bytes"]
    wait_until(lambda: daemon.status()["model_bytes"] == size)
    daemon.run("remove", "tiny")
    wait_until(lambda: loaded(daemon) == set())


def test_an_alias_is_the_model_with_its_conversations(start, tiny_package):
    daemon = start('models.tiny.aliases = ["default", "gpt-4o"]')
    first = daemon.generate("default", [5, 6], 3, "--conversation=a")
    assert first["tokens"] == daemon.generate("tiny", [5, 6], 3)["tokens"]
    assert daemon.generate("gpt-4o", [7], 1, "--conversation=a")["prompt_tokens"] == 6
    assert daemon.json("show", "default")["name"] == "tiny"
    daemon.run("conversation", "delete", "default", "a")
    assert daemon.json("conversation", "list")["conversations"] == []
    assert "alias of 'tiny'" in daemon.refusal("add", "default", tiny_package)
    daemon.refusal("remove", "default")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
def test_an_alias_is_no_way_round_the_access_list(start):
    daemon = start('access.tiny = []\nmodels.tiny.aliases = ["default"]')
    assert "access list" in daemon.refusal("generate", "default", "--tokens=5", **NOBODY)
    assert f"refused uid {NOBODY['user']}: PERMISSION_DENIED" in daemon.log()


def test_the_system_prompt_is_for_chats_that_have_none(start, library, tiny_package):
    daemon = start('models.tiny.system_prompt = "Be brief."')
    daemon.run("add", "plain", tiny_package)
    client, question = library.Client(daemon.socket), [{"role": "user", "content": "Hi"}]
    brief, own = ([{"role": "system", "content": text}, *question] for text in ("Be brief.", "No."))
    assert client.tokenize("tiny", question) == client.tokenize("plain", brief)
    assert client.tokenize("tiny", own) == client.tokenize("plain", own)
    options = {"max_tokens": 4, "temperature": 1, "seed": 1}
    expected = client.generate("plain", brief, **options).tokens
    assert client.generate("tiny", question, **options).tokens == expected
    for _ in range(2):
        client.generate("tiny", question, conversation="a", **options)
    roles = [message["role"] for message in client.messages("tiny", "a")]
    assert roles == ["system", *["user", "assistant"] * 2]


def test_configured_sampling_stands_between_the_requests_and_the_packages(start, tiny_package):
    daemon = start("[models.tiny]\ntemperature = 2\ntop_k = 7")
    daemon.run("add", "plain", tiny_package)

    def answer(name, *flags):
        return daemon.generate(name, [5], 20, "--seed=1", *flags)["tokens"]

    assert answer("tiny") == answer("plain", "--temperature=2", "--top-k=7") != answer("plain")
    assert answer("tiny", "--top-k=3") == answer("plain", "--temperature=2", "--top-k=3")
    assert daemon.json("show", "tiny")["default_sampling"]["top_k"] == 7


def test_refusals_are_logged_without_the_users_text_and_not_without_end(daemon):
    with wire.Connection(daemon) as connection:
        for _ in range(100):
            connection.send(
                2, wire.GENERATE, {1: "tiny", 2: "a", 13: '{"secret": 1, "type": "secret"}'}
            )
            assert "secret" in wire.error_of(connection.receive_last(2))[1]
    assert daemon.log().count(f"refused uid {os.geteuid()}: ") == 20
    assert "secret" not in daemon.log()
