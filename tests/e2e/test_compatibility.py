"""Each release's stored data opens whole, and its clients keep working."""

import json
import re
import tarfile

import pytest
from harness import DATA
from releases import describe, exchange, symbols

IPC = DATA.parents[1] / "ipc"


@pytest.fixture(params=sorted((DATA / "releases").iterdir()), ids=lambda path: path.name)
def release(request):
    return request.param


def test_its_state_gives_its_client_the_same_answers(release, unstarted):
    with tarfile.open(release / "state.tar.xz") as archive:
        archive.extractall(unstarted.folder, filter="data")
    recorded = [json.loads(line) for line in (release / "exchange.jsonl").read_text().splitlines()]
    requests = [bytes.fromhex(each["request"]) for each in recorded]
    answers = exchange(unstarted.start(), release / "hearth.proto.txt", requests)
    assert list(answers) == [each["events"] for each in recorded]


def test_the_protocol_only_grows(release):
    def facts(scope, prefix=""):
        for enum in scope.enum_type:
            yield from ((prefix, enum.name, value.name, value.number) for value in enum.value)
        for message in getattr(scope, "message_type", None) or scope.nested_type:
            for f in message.field:
                yield prefix, message.name, f.number, f.label, f.type, f.type_name, f.default_value
            yield from facts(message, f"{prefix}{message.name}.")

    old, new = (
        set(facts(describe(p))) for p in (release / "hearth.proto.txt", IPC / "hearth.proto")
    )
    assert old and old - new == set()


def test_libhearth_only_grows(release, build_dir):
    assert set((release / "symbols.txt").read_text().split()) - set(symbols(build_dir)) == set()

    def declarations(path):
        """Functions as they are; structs and enums up to their closing brace."""
        text = re.sub(r"\s+", " ", re.sub(r"//.*|#.*", "", path.read_text()))
        return text, re.findall(r"typedef \w+ \w+ \{[^}]*[^} ]|[\w *]+\([^)]*\);", text)

    new, old = declarations(IPC / "client/hearth.h")[0], declarations(release / "hearth.h.txt")[1]
    assert len(old) > 60
    assert [each for each in old if each.strip() not in new] == []
