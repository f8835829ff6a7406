"""What `hearth bench` reports. No test here judges a speed."""

import json
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

TINY = Path(__file__).parents[1] / "data/qwen3-genai-fp32"


@pytest.fixture
def bench(build_dir, convert):
    def run(*flags, package=None):
        command = [build_dir / "bin/hearth", "bench", package or convert(TINY), *map(str, flags)]
        return subprocess.run(command, capture_output=True, text=True)

    return run


def test_json_has_each_figure_within_its_spread(bench):
    report = json.loads(bench("--json", "--streams", 3, "--depth", 40, "--profile").stdout)
    for figure in ("prefill_tokens_per_second", "decode_tokens_per_second", "first_token_ms"):
        lowest, highest = report["spread"][figure]
        assert 0 < lowest <= report[figure] <= highest
    # The default prompt is cut to what the context of 256 leaves.
    assert (report["prompt_tokens"], report["new_tokens"], report["streams"]) == (215, 64, 3)
    assert {"PagedAttention", "Linear 64 to 320"} <= report["profile_ms"]["decode"].keys()


def test_the_page_stands_alone_and_keeps_names_as_text(bench, convert, tmp_path):
    package, page = tmp_path / "<script>.hearth", tmp_path / "bench.html"
    package.symlink_to(convert(TINY))
    assert bench("--html", page, "--prompt-tokens", 20, package=package).returncode == 0
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page.read_text())
    assert [tag for tag, _ in tags].count("svg") == 5
    assert not [tag for tag, names in tags if tag == "script" or names.keys() & {"src", "href"}]


def test_refusals_name_their_cause(bench, tmp_path):
    for flags, cause in [
        (["--prompt-tokens", 512], "needs 513 tokens and the model's context has 256"),
        (["--kernel-set", "mmx"], 'no kernel set "mmx"'),
        (["--html", tmp_path / "absent/page.html"], "No such file"),
    ]:
        result = bench(*flags)
        assert (result.returncode, result.stdout) == (1, "")
        assert cause in result.stderr
    assert "not a Hearth package" in bench(package=TINY / "model.onnx").stderr
    assert bench("--threads", 0).returncode == 2
