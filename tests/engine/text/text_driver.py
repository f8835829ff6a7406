"""Runs text_driver.cpp's program."""

import json
import subprocess


def ask(build_dir, folder, requests):
    """The driver's answer to each request, with the tokenizer files in `folder`."""
    done = subprocess.run(
        [build_dir / "tests" / "text_driver", folder],
        input="".join(json.dumps(request) + "\n" for request in requests).encode(),
        capture_output=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr.decode()
    answers = [json.loads(line) for line in done.stdout.splitlines()[1:]]
    assert len(answers) == len(requests)
    return answers


def encode(text, starts_sequence=False):
    return {"encode": text, "starts_sequence": starts_sequence}


def render(template, **variables):
    return {"render": template, "variables": json.dumps(variables)}


def chat(messages, add_generation_prompt=True, **variables):
    def split(message):
        fields = dict(message)
        role = fields.pop("role")
        content = fields.pop("content") if isinstance(fields["content"], str) else ""
        return [role, content, json.dumps(fields) if fields else ""]

    return {
        "chat": [split(message) for message in messages],
        "add_generation_prompt": add_generation_prompt,
        "variables": json.dumps(variables),
    }
