"""Decoders with a state of fixed size or a sliding window, through the daemon."""

import json

import numpy as np
import onnx
import pytest
from decoders import decoder, onnxruntime_logits, stepwise_logits
from exports import HYBRIDS, exported
from harness import DATA, HALVES, answer_of, ids
from test_hybrids import one_recurrence

CASES = sorted((DATA / "decoders").iterdir())
# A state beside KV pages, a state alone, and windows with shared KV.
KINDS = ["qwen35-genai", "mamba2-mobius", "gemma4e-mobius"]
GREEDY = ("--temperature=0", "--logit-bias=0=-100", "--logit-bias=2=-100")


@pytest.fixture
def serve(unstarted, convert):
    def start(case, config=""):
        unstarted.start(config=config).run(
            "add", "m", convert(DATA / "decoders" / case, "--quant", "f32")
        )
        return unstarted

    return start


def ask(daemon, prompt, *flags, tokens=8, model="m"):
    return daemon.generate(model, prompt, tokens, "--logprobs=2", *GREEDY, *flags)


def bits(answer):
    return answer["tokens"], answer["logprobs"]


def from_nothing(daemon, prompt, *flags, **options):
    daemon.run("forget")
    answer = ask(daemon, prompt, *flags, **options)
    assert answer["cached_tokens"] == 0
    return answer


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_a_case_is_fused_and_gives_onnxruntimes_tokens(case, hearth, unstarted):
    expected, package = (
        json.loads((case / "expected.json").read_text()),
        hearth.fresh() / "m.hearth",
    )
    report = hearth.report(case, "-o", package, "--quant", "f32", "--verify")
    assert (report["path"], report["warnings"]) == ("fused", [])
    daemon = unstarted.start()
    daemon.run("add", "m", package)
    answer = daemon.generate("m", expected["prompt"], 16, "--temperature=0")
    assert answer["tokens"] == expected["tokens"]


@pytest.mark.parametrize("case", KINDS)
def test_a_prefix_is_reused_from_a_checkpoint_and_changes_no_bit(case, serve):
    daemon, shared = serve(case), ids(0, 100)
    first = shared + ids(1, 60)
    longer = first + ask(daemon, first)["tokens"] + ids(2, 9)
    prompts = [longer, longer, shared + ids(3, 60), shared + ids(4, 60)]
    answers = [ask(daemon, prompt) for prompt in prompts]
    # The second prompt that parts from the first leaves a checkpoint for the third.
    cached = [answer["cached_tokens"] for answer in answers]
    assert (cached[0], cached[1], cached[3]) == (167, len(longer) - 1, 100)
    for prompt, answer in zip(prompts, answers, strict=True):
        assert bits(from_nothing(daemon, prompt)) == bits(answer)


@pytest.mark.parametrize("case", KINDS)
def test_batching_and_speculation_change_no_bit(case, serve):
    daemon = serve(case, "step_rows = 24")
    # With so few tokens to choose from, drafts are often right and often wrong.
    few = [f"--logit-bias={token}=30" for token in (5, 6, 7)]
    prompts = [[*ids(seed, 30), *[5, 6, 7, 7, 5, 5, 6, 6, 7, 6, 5, 7] * 2] for seed in range(4)]
    clients = [
        daemon.spawn_generate("m", prompt, 120, "--logprobs=2", *GREEDY, *few) for prompt in prompts
    ]
    for prompt, answer in zip(prompts, list(map(answer_of, clients)), strict=True):
        assert bits(from_nothing(daemon, prompt, *few, "--no-speculation", tokens=120)) == bits(
            answer
        )
        assert bits(from_nothing(daemon, prompt, *few, tokens=120)) == bits(answer)


@pytest.mark.parametrize("case", KINDS)
def test_a_conversation_forks_rewinds_and_restarts_warm(case, serve):
    daemon, history = serve(case), []
    turns = [ids(seed, 45) for seed in range(4)]

    def say(name, turn):
        return ask(daemon, turn, f"--conversation={name}")

    for turn in turns[:2]:
        history += turn + say("a", turn)["tokens"]
    daemon.run("conversation", "fork", "m", "a", "b")
    forked = say("b", turns[2])
    assert forked["cached_tokens"] == len(history) - 1
    daemon.run("conversation", "rewind", "m", "b")
    rewound = say("b", turns[2])
    daemon.stop()
    daemon.start()
    restarted = say("a", turns[3])
    assert restarted["cached_tokens"] == len(history) - 1
    expected = bits(from_nothing(daemon, history + turns[2]))
    assert (bits(forked), bits(rewound)) == (expected, expected)
    assert bits(restarted) == bits(from_nothing(daemon, history + turns[3]))


@pytest.mark.parametrize("case", KINDS)
def test_any_damaged_block_on_disk_costs_only_a_recompute(case, serve):
    daemon, prompt = serve(case), ids(0, 40)
    history = prompt + ask(daemon, prompt, "--conversation=a")["tokens"]
    daemon.stop()
    saved = {path: path.read_bytes() for path in (daemon.state / "kv").iterdir()}
    answers = []
    for damaged in saved:
        for path, content in saved.items():
            path.write_bytes(content[:-1] + bytes([content[-1] ^ (path == damaged)]))
        answers.append(bits(ask(daemon.start(), [*history, 5])))
        daemon.kill()
    assert answers == [bits(from_nothing(daemon.start(), [*history, 5]))] * len(saved) != []


def long_context(hearth, unstarted, name, config=""):
    """A traced model has no table of positions, so its context is as long as it is said to be."""
    path = hearth.save(exported(name, HYBRIDS))
    path.with_name("config.json").write_text('{"max_position_embeddings": 8192}')
    for file in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        path.with_name(file).symlink_to(DATA / "decoders/qwen35-genai" / file)
    package = path.with_name("m.hearth")
    report = hearth.report(path.parent, "-o", package, "--quant", "f32")
    unstarted.start(config=config).run("add", "m", package)
    return unstarted, report


@pytest.mark.parametrize("named", [False, True])
def test_a_long_chat_holds_four_states_and_recomputes_no_earlier_turn(
    named, hearth, unstarted, library
):
    daemon, report = long_context(hearth, unstarted, "lfm2moe-hf")
    client, messages, tokens = library.Client(daemon.socket), [], 0
    while tokens < 4000:
        messages.append({"role": "user", "content": f"Question {tokens}? " * 12})
        options = {"conversation": "a"} if named else {}
        answer = client.generate(
            "m", messages[-1:] if named else messages, max_tokens=20, seed=1, **options
        )
        messages.append({"role": "assistant", "content": answer.text})
        # A random answer's text tokenizes differently, so it is computed again, with its opening.
        assert answer.finish.cached_tokens >= tokens - 16
        tokens = answer.finish.prompt_tokens
        pages = -(-(tokens + answer.finish.generated_tokens) // 32)
        # The page that a checkpoint's turn ends in may be held twice.
        most = (pages + 2) * 32 * report["kv_bytes_per_token"] + 4 * report["state_bytes"]
        assert daemon.status()["kv_bytes"] <= most


def test_answering_one_prompt_again_keeps_no_more_states(serve, hearth):
    daemon = serve("mamba2-mobius")
    for seed in range(6):
        daemon.generate("m", ids(0, 40), 8, "--temperature=2", f"--seed={seed}")
    state = hearth.report(DATA / "decoders/mamba2-mobius")["state_bytes"]
    assert daemon.status()["kv_bytes"] <= 2 * (state + 4096)


def test_a_conversation_that_was_partly_evicted_stays_whole_on_disk(serve, hearth):
    report = hearth.report(DATA / "decoders/qwen35-genai", "--quant", "f32")
    room = 256 * report["kv_bytes_per_token"] + 4 * report["state_bytes"]
    daemon = serve("qwen35-genai", f"max_kv_per_uid = {room}")
    for seed in range(2):
        answer = ask(daemon, ids(seed, 50), "--conversation=a")
    ask(daemon, ids(5, 100), tokens=1)
    daemon.stop()
    assert (
        ask(daemon.start(), [5], "--conversation=a")["cached_tokens"] == answer["prompt_tokens"] + 7
    )


def test_a_state_larger_than_a_piece_is_saved_whole(hearth, unstarted):
    source, _ = one_recurrence("com.microsoft.", "gated", (256, 256), False)
    daemon, prompt = unstarted.start(), ids(0, 20)
    daemon.run("add", "m", hearth.convert(source, "--quant", "f32"))
    prompt = [token % 96 for token in prompt]
    history = prompt + ask(daemon, prompt, "--conversation=a")["tokens"]
    daemon.stop()
    answer = ask(daemon.start(), [5], "--conversation=a")
    assert answer["cached_tokens"] == 27
    assert bits(answer) == bits(from_nothing(daemon, [*history, 5]))


def test_a_sliding_window_gives_back_the_pages_behind_it(hearth, unstarted):
    package = hearth.fresh() / "m.hearth"
    report = hearth.report(decoder(window=40), "-o", package)
    daemon = unstarted.start(config=HALVES)
    daemon.run("add", "m", package)
    ask(daemon, ids(0, 632))
    # One of its two layers has the window, which spans at most three pages.
    assert daemon.status()["kv_bytes"] <= (20 + 3) * 32 * report["kv_bytes_per_token"] // 2


@pytest.mark.parametrize("case", ["qwen35-genai", "gemma4e-mobius"])
def test_jobs_that_are_paused_for_memory_give_the_same_bits(case, serve, hearth):
    report = hearth.report(DATA / "decoders" / case, "--quant", "f32")
    alone = 256 * report["kv_bytes_per_token"] + 4 * report["state_bytes"]
    daemon = serve(case, f"max_kv_per_uid = {alone}")
    prompts = [ids(seed, 20) for seed in range(6)]
    clients = [
        daemon.spawn_generate("m", prompt, 220, "--logprobs=2", *GREEDY) for prompt in prompts
    ]
    for prompt, answer in zip(prompts, list(map(answer_of, clients)), strict=True):
        assert daemon.status()["kv_bytes"] <= alone
        assert bits(from_nothing(daemon, prompt, tokens=220)) == bits(answer)
        assert len(answer["tokens"]) == 220


@pytest.mark.parametrize("name", ["falconh1-hf", "jamba-mobius", "qwen35-hf"])
def test_an_unrolled_recurrence_generates_with_its_state_kept(name, hearth, unstarted):
    source, daemon = exported(name, HYBRIDS), unstarted.start()
    daemon.run("add", "m", hearth.convert(source, "--quant", "f32"))
    prompt = ids(0, 70)
    prompt += [*daemon.generate("m", prompt, 8)["tokens"], 5]
    answer = daemon.generate("m", prompt, 8)
    logits = stepwise_logits(source, prompt + answer["tokens"])
    assert (answer["cached_tokens"], answer["tokens"]) == (77, logits[78:-1].argmax(1).tolist())


def test_longrope_keeps_the_kv_of_short_and_long_prompts_apart(serve):
    """A prompt past the switch has other tables from its first token on, as in ONNX Runtime."""
    daemon, source = serve("phi3long-genai"), onnx.load(DATA / "decoders/phi3long-genai/model.onnx")
    for length in (20, 60, 21, 61):
        prompt = ids(0, 61)[:length]
        answer = daemon.generate("m", prompt, 1, "--temperature=0", "--logprobs=1")
        logits = onnxruntime_logits(source, prompt, 16)[-1]
        logprob = logits.max() - np.logaddexp.reduce(logits)
        assert answer["logprobs"][0]["logprob"] == pytest.approx(logprob, abs=1e-4)
        assert (answer["cached_tokens"] > 0) == (length % 2 == 1)
