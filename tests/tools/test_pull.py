"""hearth pull, against a mock of the hub."""

import fcntl
import json
import os
import ssl
import subprocess
from itertools import chain, repeat
from pathlib import Path

import checkpoint_cases
import picture_models
import pytest
import safetensors.numpy
import sentence_cases
from harness import finish, private_daemon
from mock_hub import BUSY, REPOSITORY, mock_hub
from served_models import piper_voice
from voice.voices import save_echo

SOURCE = Path(__file__).parents[1] / "data/qwen3-genai-fp32"
EXPECTED = json.loads((SOURCE / "expected.json").read_text())
WEIGHTS = "model.onnx.data"


def files_in(graphs=""):
    return {
        (graphs if ".onnx" in path.name else "") + path.name: path.read_bytes()
        for path in SOURCE.iterdir()
    }


@pytest.fixture(scope="module")
def daemon(build_dir):
    with private_daemon(build_dir) as daemon:
        yield daemon.start()


@pytest.fixture
def hub():
    with mock_hub(files_in()) as hub:
        yield hub


@pytest.fixture
def pull(daemon, hub, tmp_path, monkeypatch):
    """Gives standard output and standard error."""
    monkeypatch.setitem(daemon.env, "HF_ENDPOINT", hub.url + "/")
    monkeypatch.setitem(daemon.env, "XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(*flags, repository=REPOSITORY, quant="f32", status=0):
        client = daemon.spawn("pull", repository, "--quant", quant, *flags, cwd=tmp_path)
        return finish(client, status=status)

    return run


def left_in(folder):
    return {path.name for path in folder.rglob("*") if path.is_file()}


def test_downloads_converts_and_registers(pull, daemon, tmp_path):
    output, progress = pull()
    assert output == "added tiny\n"
    assert WEIGHTS in progress and "100%" in progress
    answer = daemon.generate("tiny", EXPECTED["prompt"], 16, "--temperature", "0")
    assert answer["tokens"] == EXPECTED["tokens"]
    assert not left_in(tmp_path)


def test_takes_only_the_chosen_variant_of_a_revision(pull, hub, daemon):
    wanted = files_in("onnx/") | {"notes é #1.json": b"{}", "empty.json": b""}
    graph = wanted.pop("onnx/model.onnx")
    # A name as long as the old one, so that the graph need not be parsed.
    wanted["onnx/m_fp32.onnx"] = graph.replace(WEIGHTS.encode(), b"m_fp32.onnx_dat")
    wanted["onnx/m_fp32.onnx_dat"] = wanted.pop(f"onnx/{WEIGHTS}")
    others = ["onnx/m_q4.onnx", "onnx/m_q4.onnx_data", "model.safetensors", "runs/a.json"]
    hub.files = wanted | dict.fromkeys(others, b"unwanted")
    hub.revision = "refs%2Fpr%2F1"
    flags = ("--revision", "refs/pr/1", "--name", "other", "--json")
    assert "--variant" in pull(*flags, status=1)[1]
    added = json.loads(pull(*flags, "--variant", "fp32")[0])
    assert added["content_hash"] == daemon.json("show", "other")["content_hash"]
    assert hub.downloads() == wanted.keys() - {"empty.json"}


def test_several_folders_need_a_choice(pull, hub):
    hub.files = files_in("cpu/fp32/") | {"cuda/model.onnx": b"unwanted"}
    assert "cpu/fp32, cuda" in pull(status=1)[1]
    pull("--folder", "cpu/fp32/")
    assert "cuda/model.onnx" not in hub.downloads()


def test_output_needs_no_daemon_and_a_kept_download_is_used_again(pull, hub, daemon, tmp_path):
    flags = ("-o", "a b.hearth", "--socket", tmp_path / "none")
    pull(*flags, "--keep")
    hub.seen.clear()
    pull(*flags)
    assert not hub.downloads()
    assert left_in(tmp_path) == {"a b.hearth"}
    daemon.run("add", "written", tmp_path / "a b.hearth")


def test_goes_on_after_each_cut(pull, hub):
    hub.faults[WEIGHTS] = repeat(100_000, 5)
    pull()
    assert hub.starts(WEIGHTS) == list(range(0, 500_001, 100_000))


def test_the_next_pull_resumes(pull, hub):
    hub.faults[WEIGHTS] = chain([123_456], repeat(BUSY))
    assert "status 503" in pull(status=1)[1]
    hub.faults.clear()
    hub.seen.clear()
    pull()
    assert hub.starts(WEIGHTS) == [123_456]


def test_starts_again_if_the_server_cannot_resume(pull, hub):
    hub.resumes = False
    hub.faults[WEIGHTS] = iter([1000])
    pull()
    assert hub.starts(WEIGHTS) == [0, 1000, 0]


@pytest.mark.parametrize(
    ("name", "extra", "cause"), [("tokenizer.json", 0, "checksum"), (WEIGHTS, 1, "is longer")]
)
def test_other_bytes_than_were_listed_are_not_kept(pull, hub, tmp_path, name, extra, cause):
    hub.faults[name] = repeat(bytes(len(hub.files[name]) + extra))
    assert cause in pull(status=1)[1]
    assert not any(left.startswith(name) for left in left_in(tmp_path))


def test_the_token_goes_only_to_the_hub(pull, hub, daemon, monkeypatch):
    hub.token = "hf_made_up"
    refusal = pull(status=1)[1]
    assert "401" in refusal and "HF_TOKEN" in refusal
    hub.seen.clear()
    monkeypatch.setitem(daemon.env, "HF_TOKEN", hub.token + "\n")
    with mock_hub(hub.files) as hub.store:
        assert hub.token not in "".join(pull())
    assert {each.authorization for each in hub.seen} == {"Bearer hf_made_up"}
    assert {each.authorization for each in hub.store.seen} == {None}


def test_an_unknown_repository(pull):
    assert "answers 404 for owner/other" in pull(repository="owner/other", status=1)[1]


@pytest.mark.parametrize("name", ["tiny", "a//c", "../a", "a/.", "/a", "a/b?c"])
def test_what_is_no_repository_is_not_asked_for(pull, hub, name):
    assert "is not OWNER/MODEL" in pull(repository=name, status=1)[1]
    assert not hub.seen


def checkpoint_files(folder=""):
    weights = safetensors.numpy.save(checkpoint_cases.weights_of("granite"))
    config = json.dumps(checkpoint_cases.CASES["granite"]).encode()
    return {f"{folder}config.json": config, f"{folder}model.safetensors": weights}


def assert_serves_the_checkpoint(daemon):
    expected = checkpoint_cases.recorded()["granite"]["tokens"]
    answer = daemon.generate("tiny", checkpoint_cases.PROMPT, len(expected), "--temperature", "0")
    assert answer["tokens"] == expected


def test_takes_a_checkpoint_and_no_second_copy_of_its_weights(pull, hub, daemon, tmp_path):
    others = ["consolidated.safetensors", "pytorch_model.bin", "original/params.json"]
    hub.files = checkpoint_files() | dict.fromkeys(others, b"unwanted")
    pull()
    assert hub.downloads() == checkpoint_files().keys()
    assert_serves_the_checkpoint(daemon)
    assert not left_in(tmp_path)


def test_a_calibration_text_is_checked_before_the_download(pull, hub, tmp_path):
    config = checkpoint_cases.CASES["granite"]
    hub.files = {"config.json": json.dumps(config).encode(), "model.safetensors": b"cut short"}
    flags = ["--calibrate", tmp_path / "my.txt"]
    assert "my.txt" in pull(*flags, quant="q4", status=1)[1]
    assert hub.downloads() == {"config.json"}
    flags[-1].write_text("Some text.")
    assert "hearth-convert failed" in pull(*flags, quant="q4", status=1)[1]
    assert "model.safetensors" in hub.downloads()


def test_a_pull_of_shards_resumes(pull, hub, daemon):
    weights = checkpoint_cases.weights_of("granite")
    shards = {name: f"model-{at % 2}-of-2.safetensors" for at, name in enumerate(weights)}
    hub.files = {"v2/config.json": checkpoint_files()["config.json"]}
    hub.files["v2/model.safetensors.index.json"] = json.dumps({"weight_map": shards}).encode()
    for shard in sorted(set(shards.values())):
        part = {name: weights[name] for name in weights if shards[name] == shard}
        hub.files[f"v2/{shard}"] = safetensors.numpy.save(part)
    hub.faults["v2/model-1-of-2.safetensors"] = repeat(BUSY)
    assert "status 503" in pull("--folder", "v2", status=1)[1]
    hub.faults.clear()
    hub.seen.clear()
    pull("--folder", "v2")
    assert hub.downloads() == {"v2/model-1-of-2.safetensors"}
    assert_serves_the_checkpoint(daemon)


def test_onnx_that_fits_comes_first(pull, hub, daemon):
    hub.files = files_in("onnx/") | checkpoint_files()
    pull()
    assert "model.safetensors" not in hub.downloads()
    hub.seen.clear()
    hub.files = {"onnx/model.onnx": b"unwanted"} | checkpoint_files()
    pull("--safetensors")
    assert hub.downloads() == checkpoint_files().keys()
    assert_serves_the_checkpoint(daemon)


@pytest.mark.parametrize("graphs", [["model.onnx", "model.onnx_data"], ["a.onnx", "b.onnx"]])
def test_onnx_that_does_not_fit_gives_way(pull, hub, daemon, graphs):
    hub.files = dict.fromkeys(graphs, b"no graph") | checkpoint_files()
    assert "the ONNX files do not fit" in pull()[1]
    assert graphs[1] not in hub.downloads()
    assert_serves_the_checkpoint(daemon)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model_type": "olmo2"}, f"optimum-cli export onnx -m {REPOSITORY} "),
        ({"model_type": "mamba2"}, f"mobius build --model {REPOSITORY} "),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
    ],
)
def test_a_checkpoint_is_refused_before_its_weights_are_downloaded(pull, hub, keys, cause):
    config = json.dumps(checkpoint_cases.CASES["granite"] | keys).encode()
    hub.files = {"config.json": config, "model.safetensors": b"unwanted"}
    assert cause in pull(status=1)[1]
    assert hub.downloads() == {"config.json"}


def test_without_onnx_or_safetensors_it_prints_the_export_command(pull, hub):
    hub.files = {"config.json": b"{}", "pytorch_model.bin": b"unwanted"}
    assert f"optimum-cli export onnx -m {REPOSITORY} " in pull(status=1)[1]
    hub.files = {"adapter_config.json": b"{}", "adapter_model.safetensors": b"unwanted"}
    assert "--base" in pull(status=1)[1]
    hub.files = checkpoint_files()
    assert "--variant chooses among ONNX files" in pull("--variant", "q4", status=1)[1]
    assert not hub.downloads()


@pytest.mark.parametrize("name", ["../a.json", "onnx/../../a.json", "{}/a.json", "..\0/a.json"])
def test_a_file_may_not_leave_the_folder(pull, hub, tmp_path, name):
    hub.files[name.format(tmp_path)] = b"{}"
    assert "cannot be stored" in pull(status=1)[1]
    assert not hub.downloads() and not left_in(tmp_path)


def test_a_list_of_files_past_the_limit_is_refused(pull, hub):
    hub.files["a" * (64 << 20)] = b""
    assert "limit of 67108864 bytes" in pull(status=1)[1]


def test_what_would_fail_at_the_end_fails_before_the_download(pull, hub, tmp_path):
    assert "is hearthd running?" in pull("--socket", tmp_path / "none", status=1)[1]
    assert "model name" in pull("--name", "a\tb", status=1)[1]
    assert not hub.downloads()


def test_a_failed_conversion_keeps_the_download(pull, hub, tmp_path):
    hub.files["model.onnx"] = b"no graph"
    assert "the download is in" in pull(status=1)[1]
    assert WEIGHTS in left_in(tmp_path)


def test_one_pull_of_a_repository_at_a_time(pull, tmp_path):
    folder = tmp_path / "cache/hearth/pull" / REPOSITORY
    folder.mkdir(parents=True)
    lock = os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    refusal = pull(status=1)[1]
    os.close(lock)
    assert "another pull" in refusal


@pytest.mark.parametrize(
    ("what", "status", "headers", "wait"),
    [
        ("revision", 503, {"Retry-After": "1"}, "1.0"),
        ("tree", 429, {"RateLimit": '"api"; r=0; t=0', "Retry-After": "9999"}, "1.0"),
        ("tree", 502, {}, "0.8"),
        (WEIGHTS, 429, {"RateLimit": '"resolvers";r=5;t=9999', "Retry-After": "0"}, "0.2"),
    ],
)
def test_waits_as_long_as_a_busy_hub_asks(pull, hub, what, status, headers, wait):
    hub.faults[what] = iter([(status, headers)])
    assert f"trying again in {wait} seconds" in pull()[1]


@pytest.mark.parametrize("wait", ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_very_long_wait_is_left_to_the_user(pull, hub, wait):
    hub.faults["revision"] = repeat((429, {"Retry-After": wait}))
    assert "status 429, and the hub asks to wait for" in pull(status=1)[1]
    assert len(hub.seen) == 1


def test_a_push_during_the_pull_changes_nothing(pull, hub):
    hub.pushed = dict.fromkeys(hub.files, b"newer")
    pull()


def test_a_mirror_that_serves_only_lists_and_files(pull, hub):
    hub.description = None
    pull()


@pytest.mark.parametrize(
    ("variable", "value", "file"),
    [
        ("HUGGING_FACE_HUB_TOKEN", "hf_made_up", None),
        ("HF_TOKEN", "", "cache/huggingface/token"),
        ("HF_HOME", "{}/home", "home/token"),
        ("HF_TOKEN_PATH", "{}/secret", "secret"),
    ],
)
def test_the_token_is_found_where_the_hubs_client_keeps_it(
    pull, hub, daemon, tmp_path, monkeypatch, variable, value, file
):
    hub.token = "hf_made_up"
    monkeypatch.setitem(daemon.env, variable, value.format(tmp_path))
    if file:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(hub.token + "\n")
    pull()
    monkeypatch.setitem(daemon.env, "HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    assert "401" in pull(status=1)[1]


def test_offline_it_asks_nothing(pull, hub, daemon, monkeypatch):
    monkeypatch.setitem(daemon.env, "HF_HUB_OFFLINE", "True")
    assert "HF_HUB_OFFLINE" in pull(status=1)[1]
    assert not hub.seen


def test_https_is_not_left_for_http(pull, hub, daemon, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setitem(daemon.env, "CURL_CA_BUNDLE", str(certificate))
    with mock_hub(hub.files, tls) as secure, mock_hub(hub.files, tls) as store:
        monkeypatch.setitem(daemon.env, "HF_ENDPOINT", secure.url)
        secure.store = hub
        assert "not https" in pull(status=1)[1]
        assert not hub.seen
        secure.store = store
        pull()


@pytest.fixture
def export(hub, tmp_path_factory):
    """Publishes an embedding model as an original, and as an export that lacks its settings."""

    def publish(case, name):
        folder = tmp_path_factory.mktemp("original")
        sentence_cases.write_model(folder, sentence_cases.CASES[case])
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}
        hub.others["maker/original"] = files
        hub.files = {
            "onnx/model.onnx": files["model.onnx"],
            "tokenizer.json": files["tokenizer.json"],
            "config.json": json.dumps({"_name_or_path": name}).encode(),
        }

    return publish


def assert_embeds_as(daemon, case):
    expected = json.loads(Path(sentence_cases.__file__).with_suffix(".json").read_text())[case]
    [vector] = daemon.json("embed", "tiny", stdin=sentence_cases.TEXTS[1])["embeddings"]
    assert vector == pytest.approx(expected[1], abs=1e-5)


@pytest.mark.parametrize(
    ("case", "name", "base_model"),
    [
        ("max, include_prompt false", "maker/original", None),
        ("the tokenizer's length", "/content/model", "maker/original"),
        ("older name", "maker/gone", ["maker/original"]),
    ],
)
def test_settings_come_from_the_original(pull, hub, daemon, export, case, name, base_model):
    export(case, name)
    hub.description = {"cardData": {"base_model": base_model}}
    assert "those of maker/original" in pull()[1]
    assert "model.safetensors" not in hub.downloads()
    assert_embeds_as(daemon, case)


@pytest.mark.parametrize("name", ["maker/original", "maker/../maker/original", "maker/original?"])
def test_without_an_original_it_asks_for_flags(pull, hub, daemon, export, name):
    export("plain", name)
    hub.description = {"tags": ["base_model:finetune:maker/original"]}
    assert "pass --pooling" in pull(status=1)[1]
    pull("--pooling", "mean", "--max-tokens", "20", "--no-normalize")
    assert "modules.json" not in hub.downloads()
    assert_embeds_as(daemon, "normalizing first")


@pytest.fixture
def voices(hub, tmp_path_factory):
    """The hub has three voices, laid out as Piper's are."""
    config = piper_voice().with_suffix(".onnx.json").read_bytes()
    graph = save_echo(tmp_path_factory.mktemp("echo"), json.loads(config)).read_bytes()
    hub.files = {}
    for path in ("en/ann/low/en-ann-low", "en/ann/high/en-ann-high", "de/bo/low/de-bo-low"):
        hub.files |= {f"{path}.onnx": graph, f"{path}.onnx.json": config, f"{path}.mp3": b"sample"}
    return hub


@pytest.mark.parametrize(
    "path",
    ["en-ann-low", "en-ann-low.onnx", "en/ann/low", "en/ann/low/", "en/ann/low/en-ann-low.onnx"],
)
def test_one_voice_of_many(pull, voices, daemon, path):
    assert pull(repository=f"{REPOSITORY}/{path}")[0] == "added en-ann-low\n"
    assert voices.downloads() == {"en/ann/low/en-ann-low.onnx", "en/ann/low/en-ann-low.onnx.json"}
    assert daemon.json("show", "en-ann-low")["tasks"] == ["speak"]


def test_a_voice_must_be_named(pull, voices):
    assert "de/bo/low, en/ann/high" in pull(status=1)[1]
    assert "named en-cy-low" in pull(repository=f"{REPOSITORY}/en-cy-low", status=1)[1]
    pull("--folder=de", repository=f"{REPOSITORY}/en-ann-low", status=2)
    assert not voices.downloads()


def test_kokoros_voices_come_with_its_graph(pull, hub):
    hub.files = files_in("onnx/") | {"voices/af_a.bin": b"a", "other/b.bin": b"b"}
    pull()
    assert {name for name in hub.downloads() if name.endswith(".bin")} == {"voices/af_a.bin"}


@pytest.mark.parametrize("layout", picture_models.LAYOUTS)
def test_the_three_graphs_of_a_model_that_sees(pull, hub, daemon, tmp_path_factory, layout):
    folder = picture_models.Export(tmp_path_factory.mktemp("export"), layout=layout).folder
    wanted = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    hub.files = wanted | {
        name.replace(".onnx", "_q4.onnx"): b"" for name in wanted if ".onnx" in name
    }
    pull("--name=sees")
    assert hub.downloads() == wanted.keys()
    assert daemon.json("show", "sees")["takes_pictures"]
