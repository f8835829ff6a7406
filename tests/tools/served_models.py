"""What the tests of the gateway and of the Python client share."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from harness import private_daemon, wait_until
from speech.clips import CLIPS, SAID, word_errors, words

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]

# The example in sentence-transformers' README, with the similarities that it prints.
SENTENCES = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
SIMILARITIES = [[1, 0.6660, 0.1046], [0.6660, 1, 0.1411], [0.1046, 0.1411, 1]]

CLIP = min(CLIPS, key=lambda clip: clip.stat().st_size)

# Far more than can be generated before a cancellation arrives.
LONG_ANSWER = 4000
# SmolLM2 can then neither end, nor go quickly by speculating on what it repeats.
ENDLESS = {"max_tokens": LONG_ANSWER, "logit_bias": {0: -100, 2: -100}, "temperature": 1.5}


def function(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {
        "type": "function",
        "function": {"name": name, "description": "Does it", "parameters": parameters},
    }


TOOLS = [
    function("weather", city={"enum": ["Paris", "Rome"]}),
    function("lamp", on={"type": "boolean"}),
]

# What the scripted models write, a token at a time.
THOUGHT = ["<think>\nLet ", "me see.", "\n</think>\n\n"]
SCRIPTS = {
    "thinker": [*THOUGHT, "It is ", "warm."],
    "caller": [
        *THOUGHT,
        "One moment.",
        "<call>\n<fn=weather>\n<p=city>\nRo",
        "me\n</p>\n</fn>\n</call><call>\n<fn=lamp>\n",
        "<p=on>\nTrue\n</p>\n</fn>\n</call>",
    ],
}
CALLS = [("weather", {"city": "Rome"}), ("lamp", {"on": True})]

# The same tool loop in OpenAI's chat, to compare other dialects' prompts with.
HISTORY = [
    {"role": "system", "content": "Be brief."},
    *QUESTION,
    {
        "role": "assistant",
        "reasoning_content": "Let me see.",
        "content": "One moment.",
        "tool_calls": [
            {"id": name, "function": {"name": name, "arguments": json.dumps(arguments)}}
            for name, arguments in CALLS
        ],
    },
    *({"role": "tool", "tool_call_id": name, "content": "done"} for name, _ in CALLS),
]


def piper_voice():
    fetch = Path(__file__).parents[2] / "tools/models/fetch"
    folder = subprocess.check_output([fetch, "piper-ljspeech"], text=True).strip()
    return Path(folder) / "en_US-ljspeech-medium.onnx"


def ffmpeg(*arguments, stdin=b""):
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


@contextmanager
def daemon_with(build_dir, **packages):
    with private_daemon(build_dir) as daemon:
        daemon.start()
        for name, package in packages.items():
            daemon.run("add", name, package)
        yield daemon


def assert_similarities(vectors):
    vectors = np.array(vectors)
    np.testing.assert_allclose(vectors @ vectors.T, SIMILARITIES, atol=1e-3)


def assert_heard(text):
    assert word_errors(SAID[CLIP], text) <= len(words(SAID[CLIP])) // 2, text


def total(daemon, field):
    return sum(app[field] for app in daemon.status()["apps"])


def wait_until_running(daemon):
    wait_until(lambda: total(daemon, "running_requests") == 1)


@contextmanager
def cancels(daemon):
    """Checks that the one request of the block ends, and short of its LONG_ANSWER."""
    before = total(daemon, "generated_tokens")
    yield
    wait_until(lambda: daemon.status()["active_requests"] == 0)
    assert total(daemon, "generated_tokens") - before < LONG_ANSWER // 2
