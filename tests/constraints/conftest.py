"""Runs tests/engine/tasks/generate/constraint_check.cpp."""

import json
import subprocess

import pytest
from answer_cases import write_tokenizer


@pytest.fixture(scope="module")
def check(build_dir, tmp_path_factory):
    bytes_only = tmp_path_factory.mktemp("bytes")
    write_tokenizer(bytes_only, "", [])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([build_dir / "tests/constraint_check"], **pipes) as process:

        def ask(**request):
            print(json.dumps({"folder": str(bytes_only)} | request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask
