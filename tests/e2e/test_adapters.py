"""LoRA adapters over a base's package, against ONNX Runtime on the merged weights, and PEFT."""

import json
import re

import numpy as np
import onnx
import pytest
from decoders import onnxruntime_logits
from exports import exported
from harness import DATA, answer_of, ids, wait_until
from onnx import numpy_helper
from safetensors.numpy import save_file

QWEN, PHI = DATA / "qwen3-genai-fp32", DATA / "decoders/phi3long-genai"
PROMPT = ids(0, 24)
ALL = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


def linear_layers(source):
    """By the name of transformers' module: the initializer that has its weights, as [in, out]."""
    tensors = {tensor.name: tensor for tensor in source.graph.initializer}
    products = (each for each in source.graph.node if each.op_type == "MatMul")
    return {
        re.sub(
            r"\.attn\.", ".self_attn.", each.name[1:].replace("/", ".").removesuffix(".MatMul")
        ): tensors[each.input[1]]
        for each in products
        if each.input[1] in tensors
    }


def make_adapter(
    folder, source, targets, seed=0, scale_of=lambda name: 2, rank_of=lambda name: 4, **options
):
    """Writes the adapter, and returns `source` with it merged in. `targets` may also be a function
    that gives, for a layer of the graph, the modules in it and their columns."""
    merged, random, tensors = (
        onnx.ModelProto.FromString(source.SerializeToString()),
        np.random.default_rng(seed),
        {},
    )
    for layer, tensor in linear_layers(merged).items():
        weights = numpy_helper.to_array(tensor).copy()
        chosen = (
            {layer: np.s_[:]} if not callable(targets) and layer.split(".")[-1] in targets else {}
        )
        for name, columns in (targets(layer) if callable(targets) else chosen).items():
            inputs, outputs = weights[:, columns].shape
            down = random.normal(0, 0.1, (rank_of(name), inputs)).astype(np.float32)
            up = random.normal(0, 0.1, (outputs, rank_of(name))).astype(np.float32)
            tensors |= {f"base_model.model.{name}.lora_A.weight": down}
            tensors |= {f"base_model.model.{name}.lora_B.weight": up}
            if name == "lm_head":  # As PEFT does.
                tensors[f"base_model.model.{name}.base_layer.weight"] = weights.T.copy()
            weights[:, columns] += scale_of(name) * (up @ down).T
        tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "r": 4,
        "lora_alpha": 8,
        "use_dora": False,
    }
    config |= {"base_model_name_or_path": "some/model", "modules_to_save": None, "loftq_config": {}}
    config |= {"target_modules": ".*" if callable(targets) else targets}
    (folder / "adapter_config.json").write_text(json.dumps(config | options))
    return merged


def assert_matches(daemon, name, merged, prompt=PROMPT):
    answer = daemon.generate(name, prompt, 6, "--temperature=0", "--logprobs=1")
    head_size = merged.graph.input[-1].type.tensor_type.shape.dim[-1].dim_value or 16
    logits = onnxruntime_logits(merged, prompt + answer["tokens"], head_size)[len(prompt) - 1 : -1]
    assert answer["tokens"] == logits.argmax(1).tolist()
    expected = logits.max(1) - np.logaddexp.reduce(logits, 1)
    np.testing.assert_allclose(
        [each["logprob"] for each in answer["logprobs"]], expected, atol=1e-4
    )
    return answer


@pytest.fixture
def base(convert):
    return convert(QWEN, "--quant", "f32")


@pytest.fixture
def served(unstarted, hearth, base):
    """A daemon with "base", "one" and "two", and the graph that each stands for."""
    daemon, graphs = unstarted.start(), {"base": onnx.load(QWEN / "model.onnx")}
    daemon.run("add", "base", base)
    for seed, (name, targets) in enumerate({"one": ALL, "two": ["q_proj", "v_proj"]}.items()):
        folder = hearth.fresh()
        graphs[name] = make_adapter(folder, graphs["base"], targets, seed)
        daemon.run("add", name, hearth.convert(folder, "--base", base))
    return daemon, graphs


def test_each_name_gives_its_own_answer_and_has_its_own_kv(served):
    daemon, graphs = served
    for cached in (0, len(PROMPT) - 1):
        answers = [assert_matches(daemon, name, graph) for name, graph in graphs.items()]
        assert [answer["cached_tokens"] for answer in answers] == [cached] * 3
        assert len({str(answer["logprobs"]) for answer in answers}) == 3
    shown = {name: daemon.json("show", name) for name in graphs}
    assert [model["base"] for model in shown.values()] == ["", "base", "base"]
    assert shown["one"]["has_chat_template"]
    assert daemon.status()["model_bytes"] == sum(model["file_bytes"] for model in shown.values())
    daemon.run("smoke")


def test_batch_mates_of_other_adapters_change_no_bit(served):
    daemon, graphs = served
    flags = ("--temperature=1", "--seed=1", "--logprobs=1", "--logit-bias=2=-100")
    requests = [(name, ids(seed, 30)) for seed in range(2) for name in graphs]
    clients = [daemon.spawn_generate(name, prompt, 150, *flags) for name, prompt in requests]
    for (name, prompt), answer in zip(requests, list(map(answer_of, clients)), strict=True):
        daemon.run("forget")
        assert daemon.generate(name, prompt, 150, *flags)["logprobs"] == answer["logprobs"]


def test_a_base_stays_for_as_long_as_an_adapter_needs_it(served, convert):
    daemon, graphs = served
    assert "base of the adapter 'one'" in daemon.refusal("remove", "base")
    for quant in ("q8", "q4"):
        daemon.run("add", "base", convert(QWEN, "--quant", quant))
    daemon.stop()
    assert_matches(daemon.start(), "one", graphs["one"])
    for name in ("one", "two", "base"):
        daemon.run("remove", name)
    assert list((daemon.state / "packages").iterdir()) == []


def test_neither_a_restore_nor_a_rollback_leaves_an_adapter_without_its_base(
    unstarted, hearth, base, convert
):
    daemon, folder, backup = (
        unstarted.start(config="[models.one]\npin = true"),
        hearth.fresh(),
        hearth.fresh() / "backup",
    )
    merged = make_adapter(folder, onnx.load(QWEN / "model.onnx"), ALL)
    daemon.run("add", "base", convert(QWEN, "--quant", "q4"))
    daemon.run("backup", backup)
    for package in (base, convert(QWEN, "--quant", "q8")):
        daemon.run("add", "base", package)
        daemon.run("add", "one", hearth.convert(folder, "--base", package))
    assert "base of the adapter 'one'" in daemon.refusal("restore", backup)
    daemon.run("add", "base", convert(PHI))
    wait_until(lambda: "one" in daemon.status()["loaded_models"])
    daemon.run("rollback", "one")
    assert_matches(daemon, "one", merged)


def test_an_adapter_needs_its_very_base_and_a_name_of_its_own(daemon, hearth, base):
    folder = hearth.fresh()
    make_adapter(folder, onnx.load(QWEN / "model.onnx"), ALL)
    package = hearth.convert(folder, "--base", base)
    assert "which the daemon does not have" in daemon.refusal("add", "one", package)
    daemon.run("add", "base", base)
    assert "a name of its own" in daemon.refusal("add", "base", package)
    assert "is an adapter" in hearth.command("hearth-bench", package, status=1).stderr
    assert "--base" in hearth.command("hearth-convert", folder, "--check", status=1).stderr


def apart(layer):
    """The exporter has joined what the checkpoint has as three modules."""
    columns = {"q_proj": np.s_[:64], "k_proj": np.s_[64:96], "v_proj": np.s_[96:]}
    return {
        layer.replace("qkv_proj", name): part for name, part in columns.items() if "qkv" in layer
    }


@pytest.mark.parametrize(
    ("source", "targets", "options"),
    [
        (QWEN, ["lm_head", "down_proj"], {}),
        (QWEN, ALL, {"use_rslora": True, "scale_of": lambda _: 4}),
        (
            QWEN,
            ALL,
            {"r": 80, "lora_alpha": 20, "rank_of": lambda _: 80, "scale_of": lambda _: 0.25},
        ),
        (
            QWEN,
            ALL,
            {
                "rank_pattern": {"1.mlp.up_proj": 1},
                "alpha_pattern": {"[kq]_proj": 2},
                "rank_of": lambda name: 1 if name.endswith("1.mlp.up_proj") else 4,
                "scale_of": lambda name: (
                    8 if name.endswith("1.mlp.up_proj") else 0.5 if name[-6] in "kq" else 2
                ),
            },
        ),
        (PHI, ["qkv_proj"], {}),
        (PHI, apart, {}),
        ("llama", ALL, {}),
        ("phi3", ["qkv_proj", "gate_up_proj"], {}),
    ],
    ids=[
        "head",
        "rslora",
        "rank 80",
        "patterns",
        "joined",
        "joined by the exporter",
        "optimum",
        "split by Hearth",
    ],
)
def test_an_option_or_a_naming_is_followed(source, targets, options, hearth, unstarted):
    graph = exported(source) if isinstance(source, str) else onnx.load(source / "model.onnx")
    folder, base = hearth.fresh(), hearth.convert(graph, "--quant", "f32")
    merged = make_adapter(folder, graph, targets, **options)
    daemon = unstarted.start()
    daemon.run("add", "base", base)
    daemon.run("add", "one", hearth.convert(folder, "--base", base))
    assert_matches(daemon, "one", merged, [token % 96 for token in PROMPT])


def reason(hearth, folder, base):
    [problem] = hearth.report(folder, "--base", base, status=1)["problems"]
    return problem["reason"]


@pytest.mark.parametrize(
    "option",
    [
        {"use_dora": True},
        {"peft_type": "IA3"},
        {"task_type": "SEQ_CLS"},
        {"bias": "all"},
        {"lora_bias": True},
        {"modules_to_save": ["lm_head"]},
        {"init_lora_weights": "pissa"},
        {"layer_replication": [[0, 2]]},
        {"alora_invocation_tokens": [5]},
        {"target_parameters": ["experts.down_proj"]},
        {"an_option_of_next_year": 1},
        {"lora_alpha": "8"},
        {"alpha_pattern": {"q_proj": 1, ".*_proj": 2}},
        {"rank_pattern": {"(": 1}},
    ],
    ids=str,
)
def test_an_option_that_is_not_implemented_is_refused_by_name(option, hearth, base):
    folder = hearth.fresh()
    make_adapter(folder, onnx.load(QWEN / "model.onnx"), ALL, **option)
    assert next(iter(option)) in reason(hearth, folder, base)


def test_a_wrong_base_and_other_tensors_are_refused_by_name(hearth, base, convert):
    folder, graph = hearth.fresh(), onnx.load(QWEN / "model.onnx")
    make_adapter(folder, exported("llama"), ALL)
    assert re.search(
        r"wrong base.*some/model.*layers\.0\.mlp\.down_proj is \[64, ", reason(hearth, folder, base)
    )
    first_layer = lambda layer: {layer: np.s_[:]} if "0.mlp" in layer else {}  # noqa: E731
    make_adapter(folder, graph, first_layer, target_modules=ALL)
    assert re.search(r"wrong base.*layers\.1\.mlp", reason(hearth, folder, base))
    make_adapter(folder, graph, first_layer, target_modules=ALL, layers_to_transform=[0])
    assert hearth.report(folder, "--base", base)["ok"]
    other = make_adapter(folder, graph, ["lm_head"], scale_of=lambda _: 20)
    assert hearth.report(folder, "--base", convert(QWEN, "--quant", "q4"))["ok"]
    make_adapter(folder, other, ["lm_head"])
    assert re.search("wrong base.*lm_head has other weights", reason(hearth, folder, base))
    make_adapter(folder, graph, ALL, r=8)
    assert "the rank 8" in reason(hearth, folder, base)
    name = "base_model.model.model.embed_tokens.lora_embedding_A"
    save_file({name: np.zeros((4, 320), np.float32)}, folder / "adapter_model.safetensors")
    assert name in reason(hearth, folder, base)


@pytest.mark.full
def test_two_adapters_of_the_real_model_at_once_give_pefts_tokens(
    smollm_dir, smollm_package, convert, hearth, unstarted
):
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    daemon, expected = unstarted.start(), {}
    prompt = [504, 3575, 282, 4649, 314]
    # The checkpoint's own names, and an exporter's.
    bases = {"checkpoint": convert(smollm_dir, "--quant", "f32"), "export": smollm_package("f32")}
    for kind, base in bases.items():
        daemon.run("add", kind, base)
    for seed, options in enumerate(
        [
            {"r": 16, "target_modules": "all-linear"},
            {"use_rslora": True, "target_modules": ["q_proj", "v_proj", "lm_head"]},
        ]
    ):
        torch.manual_seed(seed)
        network = AutoModelForCausalLM.from_pretrained(smollm_dir, dtype=torch.float32)
        network = get_peft_model(
            network, LoraConfig(task_type="CAUSAL_LM", lora_alpha=16, **options)
        )
        for name, weight in network.named_parameters():
            if "lora_B" in name:
                torch.nn.init.normal_(weight, std=0.05)
        network.save_pretrained(folder := hearth.fresh())
        tokens = network.eval().generate(torch.tensor([prompt]), max_new_tokens=32, do_sample=False)
        for kind, base in bases.items():
            daemon.run("add", f"{kind}{seed}", hearth.convert(folder, "--base", base))
            expected[f"{kind}{seed}"] = tokens[0, len(prompt) :].tolist()
    clients = {
        name: daemon.spawn_generate(name, prompt, 32, "--temperature=0") for name in expected
    }
    assert {name: answer_of(client)["tokens"] for name, client in clients.items()} == expected
    assert expected["export0"] != expected["export1"]
