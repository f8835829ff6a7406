"""Files as Windows saves them, with accents, in paths with spaces, give what clean ones give."""

import json
import shutil

import numpy as np
import onnx
import pytest
from graphs import floats, model, node
from harness import DATA, private_daemon

TINY = DATA / "qwen3-genai-fp32"
TEXT = "Où est\nle café ?\n"

ENCODINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mark": lambda text: "\ufeff" + text,
    "both": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
}


@pytest.fixture(params=ENCODINGS)
def saved(request):
    return ENCODINGS[request.param]


def write(folder, files, saved=str):
    """A file is text, or a value for JSON."""
    for name, content in files.items():
        text = content
        if not isinstance(content, str):
            text = json.dumps(content, indent=1, ensure_ascii=False)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(saved(text).encode())
    return folder


def tiny_files(*names):
    return {name: (TINY / name).read_text() for name in names}


def decoder_files():
    template = "{# Modèle #}\n{% for m in messages %}\n« {{ m.content }} »\n{% endfor %}\n"
    return tiny_files("tokenizer.json", "tokenizer_config.json", "genai_config.json") | {
        "special_tokens_map.json": {"additional_special_tokens": ["<é>"]},
        "config.json": {"_name_or_path": "mon modèle", "max_position_embeddings": 128},
        "generation_config.json": {"do_sample": True, "temperature": 0.5},
        "chat_template.jinja": template,
        "additional_chat_templates/tool_use.jinja": "{{ tools }}\n" + template,
    }


def embedder_files():
    modules = [{"type": "Transformer"}, {"type": "Pooling", "path": "1 Réduction"}]
    return tiny_files("tokenizer.json") | {
        "modules.json": modules,
        "1 Réduction/config.json": {"pooling_mode_max_tokens": True},
        "sentence_bert_config.json": {"max_seq_length": 40},
    }


def decoder(folder):
    for name in ("model.onnx", "model.onnx.data"):
        shutil.copy(TINY / name, folder)
    return folder


def embedder(folder):
    inputs = {"input_ids": np.ones((1, 1), np.int64)}
    nodes = [node("Gather", "table input_ids", "last_hidden_state")]
    source = model(nodes, inputs, {"table": floats(320, 16)}, "last_hidden_state", open_axes=(0, 1))
    onnx.save(source, folder / "model.onnx")
    return folder


@pytest.fixture(scope="module")
def daemon(build_dir, convert, tmp_path_factory):
    with private_daemon(build_dir) as daemon:
        daemon.start().run("add", "m", convert(TINY, "--quant", "q8"))
        folder = embedder(write(tmp_path_factory.mktemp("embedder"), embedder_files()))
        daemon.run("add", "e", convert(folder))
        yield daemon


@pytest.mark.parametrize(("graph", "files"), [(decoder, decoder_files), (embedder, embedder_files)])
def test_a_models_files(hearth, tmp_path, saved, graph, files):
    clean = graph(write(tmp_path / "clean", files()))
    other = graph(write(tmp_path / "mes modèles (1)", files(), saved))
    assert hearth.convert(other).read_bytes() == hearth.convert(clean).read_bytes()


def test_a_list_of_modules_that_cannot_be_read_is_not_passed_over(hearth, tmp_path):
    folder = embedder(write(tmp_path, tiny_files("tokenizer.json")))
    (folder / "modules.json").mkdir()
    assert "modules.json" in hearth.report(folder, status=1)["problems"][0]["reason"]


def test_the_configuration(build_dir, convert, saved):
    with private_daemon(build_dir) as daemon:
        config = '# Réglages\nthreads = 3\nmodel_dir = "mes modèles"\nmemory_budget = "1GiB"\n'
        write(daemon.folder, {"mes réglages.toml": config}, saved)
        (daemon.folder / "mes modèles").mkdir()
        shutil.copy(convert(TINY, "--quant", "q8"), daemon.folder / "mes modèles/à moi.HEARTH")
        status = daemon.start("--config", daemon.folder / "mes réglages.toml").status()
        assert (status["threads"], status["memory_budget_bytes"]) == (3, 1 << 30)
        assert daemon.json("show", "à moi")["read_only"]


def test_messages_and_a_schema(daemon, saved):
    messages = [{"role": "user", "content": TEXT}]
    files = {"mon échange.json": messages, "mon schéma.json": {"const": "thé"}}
    history, schema = (write(daemon.folder, files, saved) / name for name in files)
    chat = daemon.json("chat", "m", "--messages", history, "--schema", schema)
    assert chat["messages"] == [*messages, {"role": "assistant", "content": '"thé"'}]


@pytest.mark.parametrize("command", ["tokenize m", "embed e", "embed e --whole"])
def test_standard_input(daemon, saved, command):
    expected = daemon.json(*command.split(), stdin=TEXT)
    assert daemon.json(*command.split(), stdin=saved(TEXT)) == expected


def test_prompts_from_files(daemon, saved):
    def results(text):
        argument = text.rstrip("\n")  # As "$(cat FILE)" gives it.
        flags = ("--temperature=0", "--max-tokens=4")
        answer = daemon.json("generate", "m", "--prompt", argument, *flags)
        chat = daemon.json("chat", "m", "--system", argument, *flags, stdin=text)
        return answer["prompt_tokens"], answer["tokens"], chat["messages"]

    assert results(saved(TEXT)) == results(TEXT)


def test_a_file_to_embed_may_be_longer_than_a_request(daemon):
    lines = "".join(f"{at % 2}".ljust(20_000) + "\n" for at in range(300))
    pair = daemon.json("embed", "e", stdin=lines[: 2 * 20_001])["embeddings"]
    assert daemon.json("embed", "e", stdin=lines)["embeddings"] == pair * 150
