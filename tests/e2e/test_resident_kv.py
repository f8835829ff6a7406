"""KV that stays between requests."""

import json
import shutil
from pathlib import Path

from harness import finish

DATA = Path(__file__).parents[1] / "data"


def prompt(first, count):
    return [3 + (first + 7 * step) % 300 for step in range(count)]


def test_a_conversation_continues_its_tokens(daemon):
    first = daemon.generate("tiny", prompt(0, 40), 8, "--conversation=a")
    assert daemon.generate("tiny", [9], 1, "--conversation=b")["prompt_tokens"] == 1
    second = daemon.generate("tiny", [11, 12], 8, "--conversation=a")
    earlier = prompt(0, 40) + first["tokens"]
    assert second["prompt_tokens"] == len(earlier) + 2
    assert second["cached_tokens"] == len(earlier) - 1

    daemon.kill()
    cold = daemon.start().generate("tiny", [*earlier, 11, 12], 8)
    assert (cold["cached_tokens"], cold["tokens"]) == (0, second["tokens"])


def test_a_refused_turn_leaves_the_conversation_as_it_was(daemon):
    first = daemon.generate("tiny", prompt(0, 200), 1, "--conversation=a")
    too_many = ",".join(map(str, prompt(0, 100)))
    errors = daemon.refusal("generate", "tiny", "--tokens", too_many, "--conversation=a")
    assert "301" in errors and "256" in errors
    after = daemon.generate("tiny", [5], 1, "--conversation=a")
    assert after["prompt_tokens"] == first["prompt_tokens"] + 2


def test_simultaneous_turns_of_one_conversation_take_turns(daemon):
    command = ("generate", "tiny", "--json", "--tokens=5,6", "--max-tokens=20", "--conversation=a")
    clients = [daemon.spawn(*command) for _ in range(6)]
    turns = [json.loads(finish(client)[0]) for client in clients]
    length = 0
    for turn in sorted(turns, key=lambda turn: turn["prompt_tokens"]):
        assert turn["prompt_tokens"] == length + 2
        length += 2 + len(turn["tokens"])


def test_the_configured_kv_type_decides_the_size_of_a_page(daemon):
    sizes = []
    for kv_type in ("q8", "f16", "f32"):
        daemon.stop()
        daemon.start(config=f'kv_type = "{kv_type}"').generate("tiny", [5, 6], 1)
        sizes.append(daemon.status()["kv_bytes"])
    assert sizes[0] < sizes[1] == sizes[2] / 2


def test_history_that_renders_differently_rewinds_to_the_first_other_token(
    unstarted, convert, tmp_path
):
    export = shutil.copytree(DATA / "qwen3-genai-fp32", tmp_path / "export")
    # As Qwen3's does with reasoning, it drops a part of all but the last message.
    (export / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.content if loop.last else m.content.split('#')[0] }};"
        "{% endfor %}"
    )
    daemon = unstarted.start()
    daemon.run("add", "m", convert(export))
    history = daemon.folder / "history.json"

    def turn(*contents):
        history.write_text(json.dumps([{"role": "user", "content": text} for text in contents]))
        return daemon.json("chat", "m", "--max-tokens=6", "--messages", history)["turns"][0]

    kept = "one two three four five six seven eight nine ten " * 2 + "eleven"
    turn(f"{kept}#dropped later")
    warm = turn(f"{kept}#dropped later", "next")
    assert warm["cached_tokens"] == len(daemon.json("tokenize", "m", stdin=kept)["tokens"])
    daemon.kill()
    daemon.start(config="snapshot_quota = 0")
    assert turn(f"{kept}#dropped later", "next")["tokens"] == warm["tokens"]
