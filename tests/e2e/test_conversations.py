"""Named conversations: managing them, a full context, and a change of model."""

import json

from harness import ids


def turn(daemon, name, prompt, *flags, model="tiny"):
    return daemon.generate(model, prompt, 6, f"--conversation={name}", *flags)


def test_list_fork_rewind_and_delete(daemon):
    first = turn(daemon, "a", ids(0, 70))
    held = daemon.status()["kv_bytes"]
    assert daemon.json("conversation", "fork", "tiny", "a", "b")["turns"] == 1
    assert daemon.status()["kv_bytes"] == held
    assert "exists already" in daemon.refusal("conversation", "fork", "tiny", "a", "b")
    second, other = turn(daemon, "a", [7]), turn(daemon, "b", [8, 9])
    assert other["cached_tokens"] == 70 + len(first["tokens"])
    # Of three pages, only the last was copied.
    assert daemon.status()["kv_bytes"] == held // 3 * 4
    listed = daemon.json("conversation", "list")["conversations"]
    assert [(each["id"], each["turns"], each["context_tokens"]) for each in listed] == [
        ("a", 2, second["prompt_tokens"] + len(second["tokens"])),
        ("b", 2, other["prompt_tokens"] + len(other["tokens"])),
    ]

    assert daemon.json("conversation", "rewind", "tiny", "b")["turns"] == 1
    assert turn(daemon, "b", [7])["tokens"] == second["tokens"]
    assert "only 2 turns" in daemon.refusal("conversation", "rewind", "tiny", "b", "--turns=3")
    daemon.run("conversation", "rewind", "tiny", "b", "--to=0")
    assert turn(daemon, "b", [7])["prompt_tokens"] == 1

    daemon.run("conversation", "delete", "tiny", "a")
    assert "no conversation 'a'" in daemon.refusal("conversation", "show", "tiny", "a")
    assert [
        each["id"] for each in daemon.json("conversation", "list", "tiny")["conversations"]
    ] == ["b"]


def test_a_chat_is_kept_as_messages_and_equals_one_that_is_sent_whole(daemon):
    flags = ("chat", "tiny", "--max-tokens=5", "--system", "Be brief.")
    whole = daemon.json(*flags, stdin="one\ntwo\nthree\n")
    daemon.run(*flags, "--conversation=c", stdin="one\ntwo\n")
    daemon.kill()
    (last,) = daemon.start().json(*flags, "--conversation=c", stdin="three\n")["turns"]
    for key in ("tokens", "prompt_tokens"):
        assert last[key] == whole["turns"][-1][key]
    shown = daemon.json("conversation", "show", "tiny", "c")
    assert (shown["turns"], shown["messages"]) == (3, whole["messages"])
    assert "is a chat" in daemon.refusal("generate", "tiny", "--tokens=5", "--conversation=c")


def test_a_full_context_drops_the_oldest_turns_only_on_request(daemon):
    turns = [ids(seed, 50) for seed in range(5)]
    for tokens in turns[:4]:
        tokens += turn(daemon, "a", tokens)["tokens"]
    given = ",".join(map(str, turns[4]))
    assert "256" in daemon.refusal("generate", "tiny", "--tokens", given, "--conversation=a")
    last = turn(daemon, "a", turns[4], "--drop-oldest-turns")
    dropped = turns[0][50:] + turns[1] + turns[2]
    assert (last["dropped_turns"], last["dropped_tokens"]) == (3, len(dropped))
    kept = turns[0][:50] + turns[3] + turns[4]
    assert last["tokens"] == daemon.generate("tiny", kept, 6)["tokens"]
    after = turn(daemon, "a", [5])
    assert (after["prompt_tokens"], after["dropped_turns"]) == (len(kept + last["tokens"]) + 1, 0)


def test_a_raw_conversation_goes_on_after_an_answer_that_filled_the_context(daemon):
    first = daemon.generate("tiny", ids(0, 20), 1000, "--conversation=a", "--logit-bias=7=100")
    assert first["finish_reason"] == "length"
    second = turn(daemon, "a", [5], "--drop-oldest-turns")
    assert (second["dropped_turns"], second["dropped_tokens"]) == (1, len(first["tokens"]))
    assert second["tokens"] == daemon.generate("tiny", [*ids(0, 20), 5], 6)["tokens"]
    assert turn(daemon, "a", [6])["prompt_tokens"] == 22 + len(second["tokens"])

    def roles():
        return [
            each["role"] for each in daemon.json("conversation", "show", "tiny", "a")["messages"]
        ]

    assert roles() == ["input", *["input", "answer"] * 2]
    daemon.run("conversation", "rewind", "tiny", "a", "--to=1")
    assert roles() == ["input", "answer"]


def test_a_chat_that_drops_turns_keeps_its_system_prompt(daemon):
    def answer(messages, *flags):
        history = daemon.folder / "history.json"
        history.write_text(json.dumps(messages))
        return daemon.json("chat", "tiny", "--max-tokens=5", "--messages", history, *flags)[
            "turns"
        ][0]

    system = [{"role": "system", "content": "Be brief."}]
    roles = ["user", "assistant"] * 10 + ["user"]
    rest = [{"role": role, "content": f"message {number}"} for number, role in enumerate(roles)]
    for flags in ([], ["--conversation=c"]):
        full = answer(system + rest, "--drop-oldest-turns", *flags)
        kept = system + rest[2 * full["dropped_turns"] :]
        assert 0 < full["dropped_turns"] < 10
        for key in ("tokens", "prompt_tokens"):
            assert full[key] == answer(kept)[key]
    assert daemon.json("conversation", "show", "tiny", "c")["messages"][:-1] == kept


def test_a_chat_without_a_conversation_leaves_dropped_turns_out(daemon):
    def turns(*flags):
        flags += ("--system=Be brief.", "--drop-oldest-turns", "--choice=Yes")
        chat = daemon.json("chat", "tiny", *flags, stdin="".join(f"{n}?\n" for n in range(30)))
        assert len(chat["messages"]) == 61
        return [(turn["prompt_tokens"], turn["dropped_turns"]) for turn in chat["turns"]]

    expected = turns("--conversation=c")
    assert sum(dropped > 0 for _, dropped in expected) > 1
    assert turns() == expected


def test_a_conversation_outlives_a_change_of_model(daemon, tiny_cases, smollm_package):
    first = turn(daemon, "a", "Hello there")
    daemon.run("add", "tiny", tiny_cases["qwen3-genai-fp32"]["package"])
    second = turn(daemon, "a", " and on")
    assert second["cached_tokens"] == 0
    assert second["prompt_tokens"] > first["prompt_tokens"] + len(first["tokens"])

    # This one has another tokenizer, and gets the text.
    daemon.run("add", "tiny", smollm_package("q8"))
    texts = ["Hello there", first["text"], " and on", second["text"], " again"]
    tokens = [id for text in texts for id in daemon.json("tokenize", "tiny", stdin=text)["tokens"]]
    assert turn(daemon, "a", " again")["tokens"] == daemon.generate("tiny", tokens, 6)["tokens"]
