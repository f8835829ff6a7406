"""How the daemon chooses a GPU, shares its time and memory, and survives its failures."""

import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from decoders import decoder
from exports import HYBRIDS, exported, lift
from harness import DATA, answer_of, finish, ids, wait_until
from lavapipe import gpu_daemon, holding, inject, is_on_gpu, mend, placed

GREEDY = ("--temperature=0", "--logit-bias=0=-100", "--logit-bias=2=-100")
PROMPT = ids(0, 40)


@pytest.fixture
def serve(build_dir, convert):
    """Starts a daemon that has a model of float32 as "m", so that devices agree on its tokens."""
    with ExitStack() as daemons:

        def start(*flags, case="qwen3-genai-fp32", config="speculation = false", **options):
            daemon = daemons.enter_context(gpu_daemon(build_dir, **options))
            daemon.start(*flags, config=config).run("add", "m", convert(DATA / case, "--quant=f32"))
            return daemon

        yield start


def ask(daemon, *flags, prompt=PROMPT, tokens=24, model="m"):
    return daemon.generate(model, prompt, tokens, *GREEDY, *flags)


def restart(daemon, device=None):
    daemon.stop()
    daemon.flags = ["--device", device] if device else daemon.flags
    return daemon.start()


def has_vulkan_mapped(daemon, library="vulkan"):
    return library in Path(f"/proc/{daemon.process.pid}/maps").read_text()


# ---- Choosing


def test_without_a_gpu_no_vulkan_library_is_loaded(daemon, serve):
    on_cpu = serve(device="cpu")
    ask(on_cpu)
    assert placed(on_cpu, "m")["why"] == "the device is set to cpu"
    assert not has_vulkan_mapped(on_cpu)
    ask(daemon, model="tiny")
    assert has_vulkan_mapped(daemon) == ("no GPU is visible" not in placed(daemon, "tiny")["why"])


def test_auto_never_takes_a_software_device(serve):
    daemon = serve(device="auto")
    ask(daemon)
    assert placed(daemon, "m")["device"] == "cpu"
    assert placed(daemon, "m")["why"].endswith("is a software device")


def test_vulkan_without_a_device_is_refused(unstarted):
    env = unstarted.env | {"VK_DRIVER_FILES": "/dev/null"}
    result = subprocess.run(unstarted.command("--device=vulkan"), env=env, capture_output=True)
    assert result.returncode == 1
    assert b"the device is set to vulkan: no Vulkan driver is installed" in result.stderr


def test_auto_races_once_and_follows_the_remembered_outcome(serve):
    daemon = serve(device="auto", words="floor hardware slow")
    expected = ask(daemon)["tokens"]
    why = placed(daemon, "m")["why"]
    assert not is_on_gpu(daemon, "m") and "times as long for each token" in why
    assert daemon.status()["gpu_bytes"] == 0 and not has_vulkan_mapped(daemon, "libvulkan_lvp")
    assert (daemon.state / "gpu/pipelines").exists()

    inject(daemon, "crash")
    assert ask(restart(daemon))["tokens"] == expected
    assert placed(daemon, "m")["why"] == why
    mend(daemon, "crash")

    (verdict,) = (daemon.state / "gpu").glob("?" * 32)
    verdict.write_text(verdict.read_text().replace("cpu: ", "gpu: "))
    (daemon.state / "gpu/pipelines").write_text("A damaged cache is ignored.")
    assert ask(restart(daemon), tokens=3)["tokens"] == expected[:3]
    assert is_on_gpu(daemon, "m") and has_vulkan_mapped(daemon, "libvulkan_lvp")


@pytest.mark.parametrize("device", ["auto", "vulkan"])
def test_a_driver_that_crashes_gets_two_tries(device, serve):
    daemon = serve(device=device, words="floor hardware")
    inject(daemon, "crash")
    for _ in range(2):
        finish(daemon.spawn_generate("m", PROMPT, 1), status=1)
        assert daemon.process.wait() == -signal.SIGKILL
        daemon.start()
    ask(daemon)
    assert "two trials ended the process" in placed(daemon, "m")["why"]


@pytest.mark.parametrize("device", ["auto", "vulkan"])
def test_a_gpu_that_answers_wrongly_is_not_used(device, serve):
    daemon = serve(device=device, words="floor hardware")
    inject(daemon, "skip")
    assert ask(daemon)["tokens"] == ask(serve(device="cpu"))["tokens"]
    assert "differ from the converter's" in placed(daemon, "m")["why"]
    assert "device of m: cpu, since on the GPU" in daemon.run("smoke", status=1)[1]


def test_a_gpu_that_is_wrong_only_for_long_prompts_is_not_used(serve, convert):
    daemon = serve()
    inject(daemon, "skip_wide")
    assert ask(daemon)["tokens"] == ask(serve(device="cpu"))["tokens"]
    assert "its logits differ from the CPU's" in placed(daemon, "m")["why"]
    # The driver, which was closed, opens again for the next model.
    mend(daemon, "skip_wide")
    daemon.run("add", "next", convert(DATA / "llama-genai-int4"))
    ask(daemon, model="next")
    assert is_on_gpu(daemon, "next")


def test_the_status_and_smoke_name_each_device_and_why(serve, hearth):
    daemon = serve(words="discrete mixed")
    daemon.run("add", "unrolled", lift(hearth, exported("qwen35-hf", HYBRIDS))[0])
    checks = {each["name"]: each["detail"] for each in daemon.json("smoke")["checks"]}
    assert checks["device of m"].startswith("llvmpipe")
    why = "a GPU does not take its decoder, which is on the generic path"
    assert checks["device of unrolled"] == f"cpu, since {why}"
    assert why in daemon.run("status")[0] and daemon.status()["gpu_bytes"] > 0
    assert 'hearth_model_device{model="m",device="llvm' in daemon.run("status", "--prometheus")[0]


# ---- Sharing


def test_jobs_on_the_cpu_go_on_while_the_gpu_works(serve, hearth):
    daemon = serve()
    daemon.run("add", "on-cpu", lift(hearth, exported("qwen35-hf", HYBRIDS))[0])
    expected = ask(serve(device="cpu"))["tokens"]
    # First while the model is tried on the GPU, and then during its steps.
    for _ in range(2):
        with holding(daemon) as wait_for_gpu:
            client = daemon.spawn_generate("m", PROMPT, 24, *GREEDY)
            wait_for_gpu()
            assert len(ask(daemon, prompt=[5, 6], tokens=4, model="on-cpu")["tokens"]) == 4
            assert client.poll() is None
        assert answer_of(client)["tokens"] == expected
    assert is_on_gpu(daemon, "m")


@pytest.mark.parametrize("is_placed", [False, True])
@pytest.mark.parametrize("event", ["cancel", "remove", "stop"])
def test_a_request_may_end_while_the_gpu_has_it(event, is_placed, serve):
    daemon = serve(case="decoders/qwen35-genai", config="drain_seconds = 0")
    expected = ask(serve(case="decoders/qwen35-genai", device="cpu"))["tokens"]
    if is_placed:
        ask(daemon, prompt=PROMPT[:9])
    with holding(daemon) as wait_for_gpu:
        client = daemon.spawn_generate("m", PROMPT, 24, *GREEDY)
        wait_for_gpu()
        if event == "cancel":
            client.kill()
        elif event == "remove":
            daemon.run("remove", "m")
        else:
            daemon.process.terminate()
            wait_until(lambda: "stopping" in daemon.log())
    if event == "remove":
        assert answer_of(client)["tokens"] == expected
        wait_until(lambda: daemon.status()["gpu_bytes"] == 0)
        return
    client.communicate()
    if event == "stop":
        daemon.wait()
        daemon.start()
    assert ask(daemon)["tokens"] == expected
    assert is_on_gpu(daemon, "m")


@pytest.mark.parametrize("words", ["floor", "floor discrete"])
def test_saved_kv_serves_only_the_device_that_computed_it(words, serve):
    daemon = serve(words=words)
    answers = [ask(daemon, "--logprobs=1"), ask(daemon, "--logprobs=1")]
    answers.append(ask(restart(daemon), "--logprobs=1"))
    assert [each["cached_tokens"] for each in answers] == [0, len(PROMPT) - 1, 32]
    assert answers[0]["logprobs"] == answers[1]["logprobs"] == answers[2]["logprobs"]
    assert ask(restart(daemon, "cpu"))["cached_tokens"] == 0
    assert ask(restart(daemon, "vulkan"))["cached_tokens"] == 32


def test_a_fork_keeps_the_saved_kv_of_a_model_that_is_not_loaded(serve):
    daemon = serve()
    ask(daemon, "--conversation=a")
    restart(daemon).run("conversation", "fork", "m", "a", "b")
    daemon.run("conversation", "delete", "m", "a")
    assert ask(daemon, "--conversation=b", prompt=[5])["cached_tokens"] == len(PROMPT) + 23


def test_a_draft_model_guesses_on_the_cpu(serve, convert):
    daemon = serve(config='[models.m]\ndraft = "small"')
    daemon.run("add", "small", convert(DATA / "qwen3-genai-fp32", "--quant=q8"))
    answer = ask(daemon, tokens=60)
    assert answer["tokens"] == ask(daemon, "--no-speculation", tokens=60)["tokens"]
    assert is_on_gpu(daemon, "m") and placed(daemon, "small")["device"] == "cpu"


@pytest.mark.unsanitized
def test_a_model_stays_on_the_cpu_if_the_budget_lacks_room_for_the_gpu(serve):
    daemon = serve("--memory-budget=5MiB")
    ask(daemon)
    assert "runs on the CPU: " in daemon.log() and "the memory budget has no room" in daemon.log()


@pytest.mark.unsanitized
def test_a_request_that_fits_only_the_cpu_is_served_there(serve, hearth):
    daemon = serve("--memory-budget=768MiB", config='kv_type = "f32"')
    # A KV page has 16 MiB, and the second prompt takes 42 of them.
    daemon.run(
        "add",
        "big",
        hearth.convert(decoder(heads=256, kv_heads=256, head_size=128, hidden=16, context=1600)),
    )
    ask(daemon, model="big", prompt=[5], tokens=2)
    assert is_on_gpu(daemon, "big") and daemon.status()["gpu_bytes"] > 16 << 20
    assert len(ask(daemon, model="big", prompt=ids(1, 1340), tokens=2)["tokens"]) == 2
    assert "'big' moves to the CPU: a request needed the memory" in daemon.log()


# ---- Failing


@pytest.mark.parametrize("case", ["qwen3-genai-fp32", "decoders/qwen35-genai"])
def test_a_lost_device_in_mid_answer_ends_in_whole_answers(case, serve, convert):
    daemon, on_cpu = serve(case=case), serve(case=case, device="cpu")
    daemon.run("add", "idle", convert(DATA / "llama-genai-int4"))
    for model in ("m", "idle"):
        ask(daemon, model=model)
    prompts = [PROMPT, ids(1, 20), ids(2, 70)]
    with holding(daemon):
        inject(daemon, "lose", 12)
        clients = [daemon.spawn_generate("m", prompt, 24, *GREEDY) for prompt in prompts]
    for prompt, client in zip(prompts, clients, strict=True):
        assert answer_of(client)["tokens"] == ask(on_cpu, prompt=prompt)["tokens"]
    for model in ("m", "idle"):
        assert placed(daemon, model)["gpu_failed"]
        assert f"model '{model}' moves to the CPU" in daemon.log()
    assert daemon.status()["gpu_bytes"] == 0
    # The next model to load gets a new device.
    daemon.run("add", "next", convert(DATA / "decoders/lfm2-genai"))
    ask(daemon, model="next")
    assert is_on_gpu(daemon, "next")


def test_a_gpu_that_stops_answering_is_left_for_good(serve, convert):
    daemon = serve()
    expected = ask(daemon)["tokens"]
    inject(daemon, "hang")
    assert ask(daemon)["tokens"] == expected
    assert "it does not answer" in placed(daemon, "m")["why"]
    daemon.run("add", "next", convert(DATA / "llama-genai-int4"))
    ask(daemon, model="next")
    assert placed(daemon, "next")["why"] == "the GPU stopped answering"
    daemon.kill()  # The validation layers would report the device, which is never destroyed.


def test_a_failed_allocation_moves_the_request_to_the_cpu(serve, wide_package):
    daemon = serve()
    daemon.run("add", "wide", wide_package)
    ask(daemon)
    ask(daemon, model="wide", prompt=[5], tokens=2)
    inject(daemon, "refuse")
    assert len(ask(daemon, model="wide", prompt=ids(3, 250), tokens=12)["tokens"]) == 12
    assert "it is out of memory" in placed(daemon, "wide")["why"]
    assert is_on_gpu(daemon, "m")


def test_the_kv_of_a_device_that_was_lost_while_idle_is_not_saved(serve):
    daemon = serve()
    expected = [ask(daemon, "--logprobs=1") for _ in range(2)][0]
    inject(daemon, "lose", 0)
    answer = ask(restart(daemon), "--logprobs=1")
    assert (answer["cached_tokens"], answer["logprobs"]) == (0, expected["logprobs"])


# ---- Real models


def test_smollm_answers_and_its_logits_are_the_cpus(build_dir, smollm_package, smol):
    question = "What is the capital of France?"
    with gpu_daemon(build_dir) as daemon:
        daemon.start().run("add", "smol", smollm_package("q8"))
        flags = ("--temperature=0", "--max-tokens=9", "--logprobs=20")
        turns = [
            each.json("chat", "smol", *flags, stdin=question)["turns"][0] for each in (daemon, smol)
        ]
        assert is_on_gpu(daemon, "smol") and "Paris" in turns[0]["text"]
        assert turns[0]["tokens"] == turns[1]["tokens"]
        top = [[[t["logprob"] for t in each["top"]] for each in turn["logprobs"]] for turn in turns]
        # The tolerance of known answers where activations are rounded.
        assert np.linalg.norm(np.subtract(*top)) < 0.25 * np.linalg.norm(top[1])

        daemon.run("forget")
        inject(daemon, "lose", 1)
        assert "Paris" in daemon.run("chat", "smol", *flags[:2], stdin=question)[0]
        assert placed(daemon, "smol")["gpu_failed"]


@pytest.mark.parametrize("device", ["floor", "floor discrete"])
def test_whisper_gives_the_cpus_words_also_if_the_device_is_lost(device, build_dir, whisper):
    recording = "/usr/share/pocketsphinx/test/data/goforward.raw"
    with gpu_daemon(build_dir, device) as daemon:
        wav = daemon.folder / "said.wav"
        raw = ["-t", "raw", "-r", "16000", "-e", "signed", "-b", "16", "-c", "1"]
        subprocess.run(["sox", *raw, recording, wav], check=True)
        daemon.start().run("add", "whisper", whisper("tiny"))

        def words():
            answer = daemon.json("transcribe", "whisper", wav, "--words")
            return [(w["word"], w["start"]) for each in answer["segments"] for w in each["words"]]

        on_gpu = words()
        assert is_on_gpu(daemon, "whisper") and "forward" in str(on_gpu)
        inject(daemon, "lose", 9)
        on_cpu = words()
        assert placed(daemon, "whisper")["gpu_failed"]
        assert [text for text, _ in on_gpu] == [text for text, _ in on_cpu]
        np.testing.assert_allclose([at for _, at in on_gpu], [at for _, at in on_cpu], atol=0.05)
