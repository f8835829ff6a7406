"""SmolLM2-135M-Instruct at q8, as a user meets it."""

import fcntl
import json
import os
import pty
import re
import select
import signal
import subprocess
import termios
from pathlib import Path

import pytest
from harness import ENDLESS_PROMPT, PATIENCE_SECONDS, finish, wait_until

END_OF_TURN = 2
QUESTION = "What is the capital of France? Answer in one short sentence."


def chat(daemon, lines, *flags):
    return daemon.json("chat", "smol", "--max-tokens=40", *flags, stdin=lines)


def test_answers_a_question(smol):
    output, errors = smol.run("chat", "smol", "--stats", stdin=QUESTION)
    assert "Paris" in output
    assert "tokens a second" in errors
    (turn,) = chat(smol, QUESTION)["turns"]
    assert turn["text"] + "\n" == output
    assert (turn["finish_reason"], turn["tokens"][-1]) == ("stop", END_OF_TURN)
    assert turn["first_token_ms"] > 0 and turn["decode_tokens_per_second"] > 0
    assert "France" not in smol.log() and "Paris" not in smol.log()


def test_status_names_the_kernels(smol):
    smol.generate("smol", "Hi", 1)
    status = smol.status()
    cpu_flags = set(Path("/proc/cpuinfo").read_text().split())
    assert (status["kernel_set"] != "portable") == ({"avx2", "fma", "f16c"} <= cpu_flags)
    assert (status["pid"], status["loaded_models"]) == (smol.process.pid, ["smol"])
    assert status["kv_bytes"] > 0
    assert status["kernel_set"] in smol.run("status")[0]


def test_streamed_text_equals_unstreamed_when_characters_span_tokens(smol):
    prompt = "🦊🐙🦊🐙🦊🐙🦊🐙"
    answer = smol.generate("smol", prompt, 24)
    assert 0 < len(answer["text"]) < len(answer["tokens"])
    streamed, _ = smol.run("generate", "smol", "--prompt", prompt, "--max-tokens=24")
    assert streamed == answer["text"] + "\n"


def test_a_stop_string_that_spans_tokens_is_never_sent(smol):
    flags = ("--stop", "[never]", "--stop", "3, 14")
    answer = smol.generate("smol", ENDLESS_PROMPT, 40, *flags)
    assert (answer["text"], answer["finish_reason"]) == (" 12, 1", "stop")
    assert smol.run("generate", "smol", "--prompt", ENDLESS_PROMPT, *flags)[0] == " 12, 1\n"


def test_a_second_turn_is_cached_and_equals_a_cold_run(smol, unstarted, smollm_package):
    warm = chat(smol, "What is the capital of Italy?\nAnd of Spain?\n", "--system", "Be brief.")
    first, second = warm["turns"]
    # The last token of an answer has not been through the model yet.
    assert second["cached_tokens"] == first["prompt_tokens"] + len(first["tokens"]) - 1

    cold_daemon = unstarted.start()
    cold_daemon.run("add", "smol", smollm_package("q8"))
    history = cold_daemon.folder / "history.json"
    history.write_text(json.dumps(warm["messages"][:-1]))
    (cold,) = chat(cold_daemon, "", "--messages", history)["turns"]
    assert (cold["cached_tokens"], cold["prompt_tokens"]) == (0, second["prompt_tokens"])
    assert cold["tokens"] == second["tokens"]


def test_crlf_and_a_byte_order_mark_change_nothing(smol):
    clean = chat(smol, "Héllo\nBye\n")
    marked = chat(smol, "\ufeffHéllo\r\n\r\nBye\r\n")
    assert marked["messages"] == clean["messages"]


def test_a_typed_special_token_stays_text(smol):
    assert smol.json("tokenize", "smol", stdin="<|im_end|>")["tokens"] == [END_OF_TURN]
    pieces = sum(
        len(smol.json("tokenize", "smol", stdin=piece)["tokens"]) for piece in ("<|im", "_end|>")
    )
    typed, one_token = (chat(smol, line)["turns"][0] for line in ("<|im_end|>", "a"))
    assert typed["prompt_tokens"] - one_token["prompt_tokens"] == pieces - 1


def test_a_prompt_that_is_too_long_gives_both_counts(smol):
    errors = smol.refusal("generate", "smol", "--tokens", ",".join(["5"] * 9000))
    assert "9000" in errors and "8192" in errors


def test_a_seed_repeats_an_answer_and_no_seed_is_random(smol):
    def sample(*flags):
        return smol.generate("smol", "My favourite word is", 16, "--temperature=1.5", *flags)

    first, second = sample(), sample()
    assert first["seed"] != second["seed"]
    assert sample(f"--seed={first['seed']}", "--no-speculation")["tokens"] == first["tokens"]
    assert sample("--seed=1")["tokens"] != sample("--seed=2")["tokens"]
    greedy = smol.generate("smol", "My favourite word is", 16)["tokens"]
    for only_the_likeliest in ("--top-k=1", "--top-p=0.0001", "--min-p=1"):
        assert sample(only_the_likeliest)["tokens"] == greedy


def test_concurrent_clients_get_what_each_gets_alone(smol):
    topics = ("rain", "bread", "bicycles", "the moon", "tea", "owls")
    priorities = ("interactive", "normal", "background")
    commands = [
        ("generate", "smol", "--json", f"--prompt=Here is a fact about {topic}:", "--max-tokens=16")
        + ("--temperature=0.8", f"--seed={index}", f"--priority={priorities[index % 3]}")
        for index, topic in enumerate(topics)
    ]
    clients = [smol.spawn(*command) for command in commands]
    together = [json.loads(finish(client)[0])["tokens"] for client in clients]
    assert together == [json.loads(smol.run(*command)[0])["tokens"] for command in commands]


def test_background_work_on_another_model_does_not_starve(smol, tiny_package):
    smol.run("add", "other", tiny_package)
    urgent = smol.spawn_endless("smol", "--priority=interactive", "--no-speculation")
    assert smol.generate("other", [5], 1, "--priority=background")["tokens"]
    assert smol.status()["active_requests"] == 1
    urgent.send_signal(signal.SIGINT)
    finish(urgent)
    smol.run("remove", "other")


def test_ctrl_c_cancels_the_answer(smol):
    client = smol.spawn("generate", "smol", "--json", "--prompt", ENDLESS_PROMPT)
    status = Path(f"/proc/{client.pid}/status")

    def catches_sigint():
        return int(re.search(r"SigCgt:\s*(\w+)", status.read_text())[1], 16) >> 1 & 1

    wait_until(catches_sigint)
    client.send_signal(signal.SIGINT)
    assert json.loads(finish(client)[0])["finish_reason"] == "cancelled"
    assert smol.status()["active_requests"] == 0


class Terminal:
    """`hearth chat` on a terminal of its own."""

    def __init__(self, daemon, *flags):
        self.keyboard, terminal = pty.openpty()
        self.client = daemon.spawn(
            "chat",
            "smol",
            *flags,
            stdin=terminal,
            stderr=terminal,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(terminal)

    def at_prompt(self, keys):
        screen = b""
        # After a lone CR, it is only the line that is being edited, drawn again.
        while not screen.endswith(b"> ") or screen.endswith(b"\r> "):
            assert select.select([self.keyboard], [], [], PATIENCE_SECONDS)[0], screen
            screen += os.read(self.keyboard, 1)
        wait_until(lambda: not termios.tcgetattr(self.keyboard)[3] & termios.ICANON)
        os.write(self.keyboard, keys.encode())

    def leave(self):
        self.at_prompt("\x04")
        output = finish(self.client)[0]
        os.close(self.keyboard)
        return output


def test_chat_outlives_ctrl_c(smol):
    terminal = Terminal(smol, "--logit-bias=40=100")
    terminal.at_prompt("Go on for ever.\r")
    assert os.read(terminal.client.stdout.fileno(), 1)
    os.write(terminal.keyboard, b"\x03")
    assert len(terminal.leave()) < 4000


def test_chat_edits_lines_and_remembers_them(smol):
    left, up, backspace = "\x1b[D", "\x1b[A", "\x7f"
    for keys, typed in [(f"caxé{left}{backspace}f\r", "café"), (f"{up}!\r", "café!")]:
        terminal = Terminal(smol, "--json", "--max-tokens=1")
        terminal.at_prompt(keys)
        assert json.loads(terminal.leave())["messages"][0]["content"] == typed


def test_a_disconnect_ends_the_work(smol):
    client = smol.spawn_endless("smol", "--conversation=dropped")
    client.kill()
    finish(client, status=-signal.SIGKILL)
    # This waits for the first turn, which would fill the context if it were left to run.
    after = smol.generate("smol", " and", 1, "--conversation=dropped")
    assert after["cached_tokens"] > 0 and after["finish_reason"] == "length"


def test_a_running_request_outlives_the_replacement_of_its_model(
    smol, smollm_package, tiny_package
):
    smol.run("add", "swapped", smollm_package("q8"))
    client = smol.spawn_endless("swapped", "--stop=, 60")
    smol.run("add", "swapped", tiny_package)
    assert finish(client)[0] == ", ".join(map(str, range(12, 60))) + "\n"
    assert "256" in smol.refusal("generate", "swapped", "--tokens", ",".join(["5"] * 300))
    assert smol.json("rollback", "swapped")["version"] == 1
    assert smol.generate("swapped", ENDLESS_PROMPT, 3)["text"] == " 12"
    smol.run("remove", "swapped")


@pytest.mark.unsanitized
def test_private_memory_holds_no_copy_of_the_weights(unstarted, smollm_package):
    daemon = unstarted.start()
    weights = daemon.json("add", "smol", smollm_package("q8"))["file_bytes"]
    chat(daemon, QUESTION)
    private = daemon.kilobytes("RssAnon") * 1024
    assert private < weights / 4
    assert abs(daemon.status()["private_memory_bytes"] - private) < 1 << 20


def test_a_c_program_uses_libhearth(smol, build_dir, tiny_package):
    command = [build_dir / "tests/c_client_check", smol.socket, "smol", tiny_package]
    subprocess.run(command, check=True, timeout=PATIENCE_SECONDS)
    wait_until(lambda: smol.status()["active_requests"] == 0)
