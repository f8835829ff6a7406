"""A smaller model guesses for a larger one: the same answers, within the budget, or not at all."""

import os
import signal

import onnx
import pytest
from decoders import decoder
from exports import insert_after
from harness import DATA, NOBODY, WIDE_PAGE_BYTES, answer_of, ids, wait_until
from test_adapters import ALL, QWEN, make_adapter
from test_generic_decoders import SOFTSIGN
from test_integrity import flip, weights_offset
from tiny_models import embedder, save_tokenizer

CONFIG = 'models.m.draft = "small"\n'
NO_END = ("--logit-bias=0=-100", "--logit-bias=2=-100")
GREEDY, SAMPLED = ("--temperature=0",), ("--temperature=0.8", "--top-k=20", "--seed=3")
# KV pages alone, a state beside them, a state alone, sliding windows, and two position tables.
KINDS = ["qwen3-hf", "qwen35-genai", "mamba2-mobius", "gemma4e-mobius", "phi3long-genai"]
WIDE = {"heads": 16, "kv_heads": 16, "head_size": 128, "context": 1300}


@pytest.fixture
def serve(unstarted):
    """Serves `target` as "m", with `draft` as its draft model, and as "plain" without."""

    def start(target, draft, *flags, config=""):
        daemon = unstarted.share_programs().start(*flags, config=CONFIG + config)
        for name, package in {"small": draft, "m": target, "plain": target}.items():
            daemon.run("add", name, package)
        return daemon

    return start


@pytest.fixture
def pair(convert):
    """A model, and its own weights in 8 bits, which mostly guess right."""
    return lambda source: [convert(source, "--quant", quant) for quant in ("f32", "q8")]


@pytest.fixture
def built(hearth):
    return lambda quant="q8", **options: hearth.convert(decoder(**options), "--quant", quant)


@pytest.fixture(scope="session")
def wide_source(tmp_path_factory):
    source = tmp_path_factory.mktemp("wide") / "model.onnx"
    onnx.save(decoder(**WIDE), source)
    return source


def ask(daemon, prompt, *flags, model="m", tokens=100, **options):
    return daemon.generate(model, prompt, tokens, "--logprobs=1", *NO_END, *flags, **options)


def checked(daemon, prompt, *flags, **options):
    """The answer with the draft model, having compared it with the one without."""
    answer = ask(daemon, prompt, *flags, **options)
    without = ask(daemon, prompt, *flags, "--no-speculation", **options)
    assert (answer["logprobs"], without["draft_guesses"]) == (without["logprobs"], 0)
    return answer


@pytest.mark.parametrize("kind", KINDS)
def test_guesses_are_mostly_right_and_change_no_bit(kind, serve, pair):
    daemon = serve(*pair(DATA / "decoders" / kind))
    answers = [checked(daemon, ids(0, 8), *flags) for flags in (GREEDY, SAMPLED)]
    for answer in answers:
        assert answer["draft_guesses"] >= answer["draft_hits"] > answer["draft_guesses"] / 2
    [app] = [app for app in daemon.status()["apps"] if app["draft_guesses"]]
    for figure in ("draft_guesses", "draft_hits"):
        assert app[figure] == sum(answer[figure] for answer in answers)


@pytest.mark.parametrize("kind", KINDS[:4])
def test_concurrent_requests_get_their_own_answers(kind, serve, pair):
    daemon = serve(*pair(DATA / "decoders" / kind), config="step_rows = 24")
    requests = [(ids(seed, 9 + 20 * seed), (GREEDY, SAMPLED)[seed % 2]) for seed in range(5)]
    clients = [
        daemon.spawn_generate("m", prompt, 150, "--logprobs=1", *NO_END, *flags)
        for prompt, flags in requests
    ]
    for (prompt, flags), answer in zip(requests, list(map(answer_of, clients)), strict=True):
        alone = ask(daemon, prompt, *flags, model="plain", tokens=150)
        assert answer["logprobs"] == alone["logprobs"]


def test_an_adapter_has_a_draft_model_of_its_own(serve, pair, hearth):
    base, small = pair(QWEN)
    daemon, folder = serve(base, small, config='models.tuned.draft = "small"'), hearth.fresh()
    make_adapter(folder, onnx.load(QWEN / "model.onnx"), ALL)
    daemon.run("add", "tuned", hearth.convert(folder, "--base", base))
    assert checked(daemon, ids(0, 8), *SAMPLED, model="tuned")["draft_guesses"] > 0
    daemon.run("add", "small", hearth.convert(folder, "--base", base))
    assert "it is an adapter" in daemon.json("show", "m")["draft_refusal"]


def test_it_backs_off_from_an_unrelated_model(serve, built):
    daemon = serve(built("f32", hidden=128), built(context=300))
    answer = checked(daemon, ids(0, 8), "--temperature=1", "--seed=1", tokens=600)
    assert "small" in daemon.status()["loaded_models"]
    assert answer["draft_guesses"] < 40


def test_a_shorter_context_ends_only_the_guessing(serve, built):
    daemon = serve(built("f32"), built(context=64))
    assert 0 < checked(daemon, ids(0, 8), *SAMPLED, tokens=200)["draft_hits"] < 64
    assert checked(daemon, ids(1, 80), *SAMPLED)["draft_guesses"] == 0
    assert "goes on without" not in daemon.log()


def test_the_figures_reach_every_client(serve, pair, library):
    daemon = serve(*pair(QWEN))
    finish = library.Client(daemon.socket).generate("m", ids(0, 8), max_tokens=60, seed=1).finish
    assert finish.draft_guesses >= finish.draft_hits > 0
    assert f"{100 * finish.draft_hits / finish.draft_guesses:.0f}%" in daemon.run("status")[0]
    assert "hearth_draft_hits_total{" in daemon.run("status", "--prometheus")[0]
    assert ["draft", "small"] in [line.split() for line in daemon.run("show", "m")[0].splitlines()]


def test_refusals_name_the_draft_and_the_cause(serve, pair, built, hearth, convert):
    target, small = pair(QWEN)
    daemon = serve(target, small)
    expected = checked(daemon, ids(0, 8), *GREEDY)["tokens"]
    assert daemon.json("show", "m")["draft_refusal"] == ""

    def assert_refused(cause):
        refusal = daemon.json("show", "m")["draft_refusal"]
        assert refusal.startswith("'small' cannot draft for 'm': ") and cause in refusal
        assert refusal in daemon.log()
        answer = ask(daemon, ids(0, 8), *GREEDY)
        assert (answer["tokens"], answer["draft_guesses"]) == (expected, 0)

    other_text = hearth.fresh()
    onnx.save(decoder(vocabulary=save_tokenizer(other_text)), other_text / "model.onnx")
    for package, cause in [
        (convert(other_text), "another vocabulary: token"),
        (built(vocabulary=320), "only one of the two has a tokenizer"),
        (target, "the target's own weights"),
        (convert(DATA / "llama-genai-int4", "--quant", "f32"), "too large"),
        (convert(embedder(hearth.fresh())), "does not generate text"),
        (hearth.convert(insert_after(decoder(), "Sigmoid", SOFTSIGN)), "the generic path"),
    ]:
        daemon.run("add", "small", package)
        assert_refused(cause)
    daemon.run("remove", "small")
    assert_refused("unknown model")


def test_models_without_tokenizers_need_equal_logits(serve, built):
    daemon = serve(built("f32"), built(vocabulary=100))
    assert "100 tokens, not 101" in daemon.json("show", "m")["draft_refusal"]


def test_the_setting_is_reloaded_and_may_name_an_alias(serve, pair):
    daemon = serve(*pair(QWEN))
    config = 'models.plain.draft = "helper"\nmodels.small.aliases = ["helper"]'
    (daemon.folder / "hearthd.toml").write_text(config)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in daemon.log())
    assert ask(daemon, ids(0, 8), *SAMPLED)["draft_guesses"] == 0
    assert ask(daemon, ids(0, 8), *SAMPLED, model="plain")["draft_guesses"] > 0


def test_a_damaged_draft_model_fails_no_request(serve, pair):
    daemon = serve(*pair(QWEN))
    path = daemon.state / "packages" / f"{daemon.json('show', 'small')['content_hash']}.hearth"
    daemon.stop()
    flip(path, weights_offset(path))
    daemon.start(config=CONFIG)
    assert checked(daemon, ids(0, 8), *SAMPLED)["draft_guesses"] == 0
    assert "goes on without its draft model 'small'" in daemon.log()
    assert "the package is damaged" in daemon.log()


def test_it_may_be_removed_during_an_answer(serve, pair, wide_source):
    daemon = serve(*pair(wide_source))
    client = daemon.spawn_generate("m", ids(0, 8), 1200, *SAMPLED)
    wait_until(lambda: "small" in daemon.status()["loaded_models"])
    daemon.run("remove", "small")
    assert answer_of(client)["tokens"] == daemon.generate("m", ids(0, 8), 1200, *SAMPLED)["tokens"]
    assert daemon.status()["loaded_models"] == ["m"]


def test_its_kv_is_kept_for_the_next_turn_and_erased_with_the_conversation(
    serve, pair, wide_source
):
    target, small = pair(wide_source)
    daemon = serve(target, small, config='kv_type = "f16"')
    ask(daemon, ids(0, 100), *SAMPLED, "--conversation=a", tokens=120)
    status = daemon.status()
    assert status["kv_bytes"] == 2 * 7 * WIDE_PAGE_BYTES
    assert status["model_bytes"] == target.stat().st_size + small.stat().st_size
    # So short an answer would not repay a prefill of the whole history.
    assert ask(daemon, [5], *SAMPLED, "--conversation=a", tokens=12)["draft_guesses"] > 0
    daemon.run("conversation", "delete", "m", "a")
    assert daemon.status()["kv_bytes"] == 0
    assert ask(daemon, ids(0, 221), *SAMPLED, tokens=12)["draft_guesses"] == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
def test_its_kv_is_private_and_never_saved(serve, pair, wide_source):
    daemon, prompt = serve(*pair(wide_source)), ids(0, 220)
    ask(daemon, prompt, *SAMPLED, tokens=200)
    assert ask(daemon, prompt, *SAMPLED, tokens=12, **NOBODY)["draft_guesses"] == 0
    assert ask(daemon, prompt, *SAMPLED, tokens=12)["draft_guesses"] > 0
    assert ask(daemon, prompt, model="small", tokens=1)["cached_tokens"] == 0
    daemon.stop()
    daemon.start(config=CONFIG)
    after = ask(daemon, prompt, *SAMPLED, tokens=12)
    assert after["cached_tokens"] > 0 and after["draft_guesses"] == 0


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("setting", "most_kv"),
    [('memory_budget = "40MiB"', 36 << 20), ('max_kv_per_uid = "20MiB"', 20 << 20)],
)
def test_it_gives_its_memory_up_to_the_request(setting, most_kv, serve, pair, wide_source):
    daemon = serve(*pair(wide_source), config=f'kv_type = "f16"\n{setting}')
    # The target's KV alone comes to 19 MiB.
    client = daemon.spawn_generate("m", ids(0, 8), 1200, *SAMPLED)
    while client.poll() is None:
        assert daemon.status()["kv_bytes"] <= most_kv
    answer = answer_of(client)
    assert len(answer["tokens"]) == 1200 and 0 < answer["draft_hits"] < 700
    assert answer["tokens"] == daemon.generate("plain", ids(0, 8), 1200, *SAMPLED)["tokens"]
    assert ask(daemon, ids(1, 1100), *SAMPLED, tokens=100)["draft_guesses"] == 0
