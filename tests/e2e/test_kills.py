"""SIGKILL at random moments of adding, removing, generating and saving KV."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE_SECONDS, ids

# So small that pages are always being written and deleted.
CONFIG = 'snapshot_idle_seconds = 0\nsnapshot_quota = "12MiB"'
SCRIPTS, TURNS = 6, 4


def turn(client, script, number, conversation):
    options = {"conversation": conversation, "max_tokens": 3, "temperature": 1, "seed": number}
    return client.generate("wide", ids(script * TURNS + number, 33), **options).tokens


class Actor:
    """`state` is what was acknowledged. What was asked for last may have been done too."""

    def __init__(self, client, state):
        self.client, self.state, self.asked, self.acknowledged = client, state, state, 0
        self.random = random.Random(1)

    def act_until_killed(self):
        while True:
            self.act()
            self.state = self.asked
            self.acknowledged += 1

    def check(self):
        stored = self.stored()
        assert stored in (self.state, self.asked)
        self.state = self.asked = stored


class Administrator(Actor):
    def __init__(self, client, packages):
        super().__init__(client, {})
        self.packages = packages

    def act(self):
        name = self.random.choice("abc")
        self.asked = dict(self.state)
        if name in self.state and self.random.random() < 0.5:
            del self.asked[name]
            self.client.remove_model(name)
        else:
            self.asked[name] = self.random.choice(list(self.packages))
            self.client.add_model(name, self.packages[self.asked[name]])

    def stored(self):
        return {m.name: m.content_hash for m in self.client.models() if m.name in "abc"}


class Talker(Actor):
    def __init__(self, client, name, expected):
        super().__init__(client, 0)
        self.name, self.expected, self.script = name, expected, 0
        self.random.seed(name)

    def act(self):
        self.asked = (self.state + 1) % (TURNS + 1)
        if self.state == TURNS:
            return self.client.delete_conversation("wide", self.name)
        if self.state == 0:
            self.script = self.random.randrange(SCRIPTS)
        answer = turn(self.client, self.script, self.state, self.name)
        assert answer == self.expected[self.script][self.state]

    def stored(self):
        return sum(c.turns for c in self.client.conversations() if c.id == self.name)


def make_actors(client, tiny_cases):
    expected = [[turn(client, s, n, str(s)) for n in range(TURNS)] for s in range(SCRIPTS)]
    paths = [case["package"] for case in tiny_cases.values()]
    packages = {client.add_model("other", path).content_hash: path for path in paths}
    return [Administrator(client, packages), *(Talker(client, n, expected) for n in "xy")]


def check_after_restart(daemon, actors):
    for actor in actors:
        actor.check()
    assert not list(daemon.state.glob("packages/incoming*"))


@pytest.mark.parametrize("kills", [20, pytest.param(200, marks=pytest.mark.full)])
def test_nothing_acknowledged_is_lost(kills, library, start_wide, tiny_cases):
    daemon = start_wide(config=CONFIG)
    client = library.Client(daemon.socket, PATIENCE_SECONDS)
    actors = make_actors(client, tiny_cases)
    moments = random.Random(2)
    # On a slow machine, it goes on until each has got somewhere.
    while kills > 0 or min(actor.acknowledged for actor in actors) <= TURNS:
        with ThreadPoolExecutor(len(actors)) as pool:
            acting = [pool.submit(actor.act_until_killed) for actor in actors]
            time.sleep(moments.uniform(0, 0.15 - min(kills, 0) * 0.05))
            daemon.kill()
        for each in acting:
            assert getattr(each.exception(), "code", None) == "unavailable", each.result()
        daemon.start(config=CONFIG)
        check_after_restart(daemon, actors)
        kills -= 1
    print("acknowledged:", [actor.acknowledged for actor in actors])
    assert daemon.json("smoke")["ok"]
