"""64 clients at once, with cancels, disconnects, stalled readers, model swaps and costly loads."""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import pytest
import wire
from clips import CLIPS, read
from harness import PATIENCE_SECONDS, ids, wait_until
from loads import Loads

CLIENTS, PROMPTS = 64, 12
SPARE_TENSOR_BYTES = 32 << 20
CONFIG = 'snapshot_idle_seconds = 0\nsnapshot_quota = "32MiB"\nmax_kv_per_uid = "48MiB"'
BUDGET = "--memory-budget=512MiB"


class Soak:
    def __init__(self, library, daemon, packages):
        self.daemon, self.packages = daemon, packages
        self.client = library.Client(daemon.socket, 10 * PATIENCE_SECONDS)
        for name, path in packages.items():
            self.client.add_model(name, path)
        self.client.add_model("swapped", packages["wide"])
        self.expected = {(m, p): self.ask(m, p).tokens for m in packages for p in range(PROMPTS)}
        self.actions = [self.generate] * 4 + [self.converse, self.use_swapped, self.swap]
        self.actions += [self.disconnect, self.cancel, self.miss_deadline, self.stall]

    def ask(self, model, prompt, call="generate", **options):
        options |= {"max_tokens": 16, "temperature": 1, "seed": prompt}
        return getattr(self.client, call)(model, ids(prompt, 5 + 7 * prompt), **options)

    def choose(self, rng):
        return rng.choice(list(self.packages)), rng.randrange(PROMPTS)

    def generate(self, rng, **options):
        case = self.choose(rng)
        priority = rng.choice(["interactive", "normal", "background"])
        assert self.ask(*case, priority=priority, **options).tokens == self.expected[case]
        return case[0]

    def converse(self, rng):
        name = rng.randbytes(8).hex()
        self.client.delete_conversation(self.generate(rng, conversation=name), name)

    def use_swapped(self, rng):
        prompt = rng.randrange(PROMPTS)
        assert self.ask("swapped", prompt).tokens in [
            self.expected[m, prompt] for m in self.packages
        ]

    def swap(self, rng):
        self.client.add_model("swapped", self.packages[self.choose(rng)[0]])

    def disconnect(self, rng):
        case = self.choose(rng)
        with closing(self.ask(*case, call="stream")) as pieces:
            tokens = next(pieces).tokens
        assert tokens == self.expected[case][: len(tokens)]

    def miss_deadline(self, rng):
        case = self.choose(rng)
        tokens = self.ask(*case, deadline_ms=rng.randint(1, 300)).tokens
        assert tokens == self.expected[case][: len(tokens)]

    def cancel(self, rng):
        with wire.Connection(self.daemon) as connection:
            connection.send(2, wire.GENERATE, {1: "wide", 3: {1: rng.randrange(3, 100)}, 7: 500})
            time.sleep(rng.uniform(0, 0.1))
            connection.send(2, wire.CANCEL, {})
            assert wire.FINISH in connection.receive_last(2)

    def stall(self, rng):
        """Answers that fill the socket, with a generation behind them."""
        with wire.Connection(self.daemon) as connection:
            connection.send(2, wire.GENERATE, {1: "wide", 3: {1: 5}, 7: 40})
            connection.send(3, wire.TOKENIZE, {1: "qwen3-genai-fp32", 2: "\1" * 200_000})
            time.sleep(rng.uniform(0, 0.5))
            if rng.random() < 0.5:
                assert wire.FINISH in connection.receive_last(2)

    def repeat(self, action, rarity):
        """Adds an action whose result is always the same."""
        first = action()

        def other(rng):
            assert rng.randrange(rarity) > 0 or action() == first

        self.actions.append(other)

    def run(self, seed, seconds):
        """Gives the megabytes of private memory besides KV and spare tensors, once all is quiet."""
        end = time.monotonic() + seconds

        def client(number):
            rng, done = random.Random(seed * CLIENTS + number), Counter()
            while not done or time.monotonic() < end:
                action = rng.choice(self.actions)
                action(rng)
                done[action.__name__] += 1
            return done

        with ThreadPoolExecutor(CLIENTS) as pool:
            done = sum(pool.map(client, range(CLIENTS)), Counter())
        wait_until(lambda: self.daemon.status()["active_requests"] == 0)
        # These fill up to their limit whenever a larger batch of embeddings happens to come.
        wait_until(lambda: self.daemon.status()["tensor_bytes"] <= SPARE_TENSOR_BYTES)
        status = self.daemon.status()
        caches = status["kv_bytes"] + status["tensor_bytes"]
        megabytes = (status["private_memory_bytes"] - caches) / 1e6
        print(done.total(), dict(done), f"{megabytes:.1f} MB", descriptors(self.daemon))
        return megabytes


def descriptors(daemon, of_packages=False):
    """Each loaded model keeps its package open, so those are counted apart."""
    targets = []
    for link in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return sum((".hearth" in target) == of_packages for target in targets)


@pytest.fixture
def soak(library, unstarted, tiny_cases, wide_package):
    packages = {name: case["package"] for name, case in tiny_cases.items()} | {"wide": wide_package}
    soak = Soak(library, unstarted.start(BUDGET, config=CONFIG), packages)
    before = descriptors(unstarted)
    yield soak
    wait_until(lambda: descriptors(unstarted) <= before)
    assert unstarted.json("smoke")["ok"]
    for model in unstarted.json("list")["models"]:
        unstarted.run("remove", model["name"])
    wait_until(lambda: unstarted.status()["kv_bytes"] == 0)
    wait_until(lambda: descriptors(unstarted, of_packages=True) == 0)


def test_every_answer_is_right(soak):
    soak.run(0, seconds=5)


@pytest.mark.full
def test_memory_does_not_grow(soak, minilm_package, whisper, tiny_package, hearth):
    """For HEARTH_SOAK_SECONDS, in ten parts. The first fill its caches."""
    client = soak.client
    client.add_model("embedder", minilm_package)
    client.add_model("listener", whisper("tiny"))
    soak.repeat(partial(client.embed, "embedder", ["A cat", "A kitten on a mat"]), rarity=2)
    soak.repeat(partial(client.transcribe, "listener", read(CLIPS[1])), rarity=50)
    client.add_model("tiny", tiny_package)
    loads = Loads(soak.daemon, hearth).actions

    def load(rng):
        if rng.randrange(20) == 0:
            rng.choice(loads)(rng)

    soak.actions.append(load)
    seconds = float(os.environ.get("HEARTH_SOAK_SECONDS", "60"))
    megabytes = [soak.run(part, seconds / 10) for part in range(10)]
    assert min(megabytes[-3:]) < max(megabytes[:3]) + 1
