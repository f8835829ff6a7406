"""Runs hearth gateway, and calls it."""

import http.client
import json
import re
from contextlib import closing, contextmanager

import openai
from harness import PATIENCE_SECONDS, finish
from served_models import QUESTION

CHAT = "/v1/chat/completions"


class Gateway:
    def __init__(self, process, port):
        self.process = process
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key="any",
            max_retries=0,
            timeout=PATIENCE_SECONDS,
        )

    def chat(self, messages=QUESTION, **options):
        usual = {"model": "smol", "temperature": 0, "max_tokens": 24}
        return self.client.chat.completions.create(messages=messages, **usual | options)

    def send(self, method, path, body=None, headers=()):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        connection.request(
            method, path, json.dumps(body) if isinstance(body, dict) else body, dict(headers)
        )
        return closing(connection)

    def ask(self, *request, **headers):
        """Gives the response, with its `body` read."""
        with self.send(*request, headers=headers) as connection:
            response = connection.getresponse()
            response.body = response.read()
        return response

    def refusal(self, status, *request, **headers):
        response = self.ask(*request, **headers)
        assert response.status == status, response.body
        error = json.loads(response.body)["error"]
        assert error.keys() == {"message", "type", "param", "code"}
        return error


@contextmanager
def serving(daemon, *flags, **options):
    with daemon.spawn("gateway", "--listen", "127.0.0.1:0", *flags, **options) as process:
        try:
            line = process.stderr.readline().decode()
            assert "listening on" in line, line
            yield Gateway(process, int(re.search(r":(\d+)/v1", line)[1]))
        finally:
            process.terminate()
            finish(process)


def validated(reply):
    """The clients of OpenAI and Anthropic build their types without checking them."""
    type(reply).model_validate(reply.to_dict(warnings=False))
    return reply
