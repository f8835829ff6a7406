"""What each fuzz target starts from."""

import base64
import io
import itertools
import json
import random
import re
import struct
import subprocess
import tempfile
from pathlib import Path

import checkpoint_cases
import numpy as np
import safetensors.numpy
import tiny_models
import wire
from answer_cases import prompt_and_answer, random_message
from decoders import decoder
from onnx import TensorProto, defs, helper
from picture_models import Export, make_processor
from PIL import ExifTags, Image
from random_networks import Network
from schemas import SCHEMAS
from test_answer_forms import FORMS, template_of
from test_encoders import encoder
from test_hybrids import one_recurrence
from test_images import PUBLISHED
from test_jinja import EXPRESSIONS, STATEMENTS, VARIABLES
from test_loops import filled_list, recurrence
from test_networks import small_quantized_network
from test_reranking import write_reranker
from test_schemas import REACHABLE, random_pattern
from test_text_to_text import write_export
from tokenizer_families import FAMILIES, SAMPLE
from tokenizers import BertWordPieceTokenizer
from voice.voices import save_echo
from wyoming.event import Event, write_event

TESTS = Path(__file__).parents[1]
SMALL = {"vocabulary": 20, "hidden": 32, "ffn": 32, "heads": 2, "kv_heads": 1, "context": 16}


def one_node(name, complete):
    """With made-up operands. Those that do not fit are a mutation or two from ones that do."""
    schema = defs.get_schema(name, 23)
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    inputs, constants = [], []
    for at, port in enumerate(schema.inputs):
        types = allowed.get(port.type_str, [port.type_str])
        kind = next((k for k in ("float", "int64", "bool") if f"tensor({k})" in types), "uint8")
        kind = getattr(TensorProto, kind.upper())
        if at > 0 and kind == TensorProto.INT64:
            constants.append(helper.make_tensor(port.name, kind, [1], [1]))
        elif complete or port.option != defs.OpSchema.FormalParameterOption.Optional:
            inputs.append(helper.make_tensor_value_info(port.name, kind, [2, 2, 2]))
    given = {each.name for each in inputs + constants}
    node = helper.make_node(name, [p.name * (p.name in given) for p in schema.inputs], ["out"])
    for key, attribute in schema.attributes.items():
        if attribute.default_value.name:
            node.attribute.append(attribute.default_value)
        elif attribute.type.name in ("INT", "INTS") and (attribute.required or complete):
            value = 1 if attribute.type.name == "INT" else [1] * (2 if key == "pads" else 1)
            node.attribute.append(helper.make_attribute(key, value))
    graph = helper.make_graph(
        [node], "", inputs, [helper.make_empty_tensor_value_info("out")], constants
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=10)


def graphs(bin_dir, variants=(False, True)):
    table = subprocess.check_output([bin_dir / "hearth-convert", "--list-operators"], text=True)
    names = [name for name in re.findall(r"^\| `(\w+)`", table, re.MULTILINE) if defs.has(name, 23)]
    yield from (one_node(name, v).SerializeToString() for name in names for v in variants)
    for options in ({}, {"bits": 4, "zeros": "packed"}, {"experts": 2, "window": 4, "half": True}):
        yield decoder(**SMALL, **options).SerializeToString()
    yield one_recurrence("com.microsoft.", "gated_delta", (1, 1), False)[0].SerializeToString()
    for source in (encoder(False), encoder(True), recurrence()[0], filled_list()[0]):
        yield source.SerializeToString()
    yield from (Network(seed).model().SerializeToString() for seed in range(3))
    yield small_quantized_network().SerializeToString()


def packages(bin_dir):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def convert_folder(source, *flags):
            command = [bin_dir / "hearth-convert", source, "-o", folder / "out", *flags]
            if subprocess.run(command, capture_output=True).returncode == 0:
                yield (folder / "out").read_bytes()

        def convert(graph):
            (folder / "model.onnx").write_bytes(graph)
            return convert_folder(folder)

        for make in (tiny_models.embedder, tiny_models.listener):
            with tempfile.TemporaryDirectory() as source:
                [package] = convert_folder(make(Path(source)))
                yield package
        for write in (
            Export,
            lambda folder: write_reranker(folder, {}),
            lambda folder: write_export(folder, "t5", "decoder_model"),
        ):
            with tempfile.TemporaryDirectory() as source:
                write(Path(source))
                [package] = convert_folder(source)
                yield package
        with tempfile.TemporaryDirectory() as source:
            config, _, tensors = next(adapters(bin_dir)).partition(b"\0")
            Path(source, "adapter_config.json").write_bytes(config)
            Path(source, "adapter_model.safetensors").write_bytes(tensors)
            [base] = convert_folder(TESTS / "data/qwen3-genai-fp32")
            Path(source, "base").write_bytes(base)
            [package] = convert_folder(source, "--base", Path(source, "base"))
            yield package
        for graph in graphs(bin_dir, [False]):
            yield from convert(graph)
        for file in ("tokenizer.json", "chat_template.jinja"):
            (folder / file).symlink_to(TESTS / "data/qwen3-genai-fp32" / file)
        yield from convert(decoder(**SMALL | {"vocabulary": 512}).SerializeToString())
        unigram = next(seed for seed in tokenizers(bin_dir) if b"Unigram" in seed)
        (folder / "tokenizer.json").unlink()
        (folder / "tokenizer.json").write_bytes(unigram.partition(b"\0")[0])
        [package] = convert(decoder(**SMALL | {"vocabulary": 1024}).SerializeToString())
        yield package


def checkpoints(_):
    """config.json, and after a NUL the safetensors, if there are any."""
    for case, config in checkpoint_cases.CASES.items():
        text = json.dumps(config).encode()
        yield text + b"\0" + safetensors.numpy.save(checkpoint_cases.weights_of(case))
        yield json.dumps(checkpoint_cases.recorded()[case]["saved_config"]).encode()


def adapters(_):
    """adapter_config.json, and after a NUL the safetensors."""
    name = "base_model.model.model.layers.0.self_attn.o_proj.lora_{}.weight"
    patterns = {"use_rslora": True, "alpha_pattern": {"[qo]_proj": 2}}
    for rank, kind, options in itertools.product(
        (1, 2), ("f2", "f4"), ({}, patterns, {"target_modules": ["o_proj"]})
    ):
        tensors = {
            name.format("A"): np.ones((rank, 128), kind),
            name.format("B"): np.ones((64, rank), kind),
        }
        config = json.dumps({"peft_type": "LORA", "r": rank, "target_modules": ".*"} | options)
        yield config.encode() + b"\0" + safetensors.numpy.save(tensors)


def character_map():
    """It replaces "a" with "é": a root, the node for that byte, and the node's leaf."""
    units = np.zeros(4, "<u4")
    units[0] = (ord("a") ^ 1) << 10
    units[1] = (1 ^ 2) << 10 | 1 << 8 | ord("a")
    units[2] = 1 << 31
    table = units.nbytes.to_bytes(4, "little") + units.tobytes() + "é\0".encode()
    return {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(table).decode()}


def tokenizers(_):
    for family in FAMILIES.values():
        spec = json.loads(family().to_str())
        model = spec["model"]
        if model["type"] == "Unigram":
            model["vocab"] = model["vocab"][:2] + [
                [piece, -1.5] for piece in ("t", "th", "he", "é")
            ]
            spec["normalizer"] = character_map()
        else:
            merges = model["merges"] = model["merges"][:4]
            kept = {"<unk>", "<s>", "a", "b"} | {t for a, b in merges for t in (a, b, a + b)}
            model["vocab"] = {token: id for token, id in model["vocab"].items() if token in kept}
        spec["added_tokens"] = spec["added_tokens"][:4]
        yield f"{json.dumps(spec, separators=(',', ':'))}\0{SAMPLE}".encode()
    pieces = ["[UNK]", "[CLS]", "[SEP]", "the", "cafe", "##s", "x"]
    bert = BertWordPieceTokenizer({piece: at for at, piece in enumerate(pieces)})
    yield f"{bert.to_str()}\0{SAMPLE}".encode()


def templates(_):
    for path in TESTS.glob("**/*.jinja"):
        yield path.read_bytes()
    given = "".join(f"{{% set {key} = {value!r} %}}" for key, value in VARIABLES.items())
    yield from (f"{given}{{{{ {expression} }}}}".encode() for expression in EXPRESSIONS)
    yield from (f"{given}{statement}".encode() for statement in STATEMENTS)


def arrays():
    for kind in ("<f4", ">f8", "<f2", "?", "<i8", "u1", "V2"):
        yield from (np.zeros(shape, kind) for shape in [(), (0, 2), (2, 3, 2)])


def npy_files(_):
    for array in arrays():
        for version in [(1, 0), (3, 0)]:
            file = io.BytesIO()
            np.lib.format.write_array(file, array.T, version)
            yield file.getvalue()


def safetensors_files(_):
    for array in arrays():
        if array.dtype.kind != "V":
            yield safetensors.numpy.save({"a": array, "b.c": np.ones(2, "f4")}, {"format": "pt"})


def exchanges(_):
    model, name = {1: "tiny"}, {1: "tiny", 2: "c"}
    chat = {1: {1: "user", 2: "Hi"}, 3: '[{"function":{"name":"f"}}]', 4: 3}
    generate = [{2: "ab", 8: "x"}, {3: {1: b"\1\2"}, 12: 1}, {4: chat}, {2: "a", 13: "{}", 18: 2}]
    bodies = [(wire.GENERATE, model | each | {7: 2, 9: "c"}) for each in generate]
    bodies += [(kind, model) for kind in (3, 4, 5, 6, 7, 8, 12, 13, 21, 22, 24, 25)]
    bodies += [(14, name), (15, {1: name, 2: "d"}), (16, {1: name, 2: 1}), (17, name)]
    bodies += [(kind, model | {2: "ab"}) for kind in (wire.TOKENIZE, 20)]
    bodies += [(wire.RUN, model | {2: {1: "input_ids", 2: 7, 3: b"\1\1", 4: bytes(8)}})]
    bodies += [(wire.TRANSCRIBE, model | {2: 8000}), (wire.AUDIO, {1: bytes(8), 2: 1})]
    picture = {1: 1, 2: 1, 3: b"rgb", 5: 1, 6: 1}
    bodies += [(wire.GENERATE, model | {4: {1: {1: "user", 2: "Hi", 6: picture}}, 7: 2})]
    bodies += [(26, model | {2: "a", 3: "b"}), (27, model | {2: "a", 3: 1}), (28, {1: "b", 2: 1})]
    for first, second in zip(bodies, bodies[1:] + bodies[:1], strict=True):
        requests = [(wire.HELLO, {1: 1, 2: "app"}), first, second]
        messages = [wire.encode({1: at + 1, k: body}) for at, (k, body) in enumerate(requests)]
        yield b"".join(bytes([len(message)]) + message for message in messages)


def backups(_):
    """The target fills in the checksums."""
    content_hash, turn = "ab" * 16, {1: {1: "user", 2: "Hi"}, 3: b"\1\2"}
    package = [{3: {1: content_hash, 2: 70}}, {4: bytes(64)}, {4: bytes(6)}]
    versions = [{5: {1: "tiny", 2: content_hash, 4: 70, 18: number}} for number in (1, 2)]
    for numbers in ([], [0], [0, 1], [0, 3, 4]):
        head = {1: {1: 1000, 2: "tiny", 3: "c", 4: max(numbers, default=-1) + 1}}
        conversation = [head, *({2: {1: number, 2: turn}} for number in numbers)]
        for rest in ([], conversation, package + versions):
            records = map(wire.frame, [*conversation, *rest, {6: 1}])
            yield bytes(8).join([b"\x89HEARTH BACKUP\r\n\1\0\0\0", *records, b""])


def answers(_):
    for name, (form, _, most_calls) in FORMS.items():
        message = random_message(random.Random(name), most_calls)
        template = template_of(form)
        yield f"{template}\0{prompt_and_answer(template, message, ['</s>'])[1]}".encode()


def forms(_):
    part = b"--b\r\nContent-Disposition: form-data; name=%s\r\n\r\n1\r\n"
    for boundary, name, count in itertools.product(
        (b"b", b'"b"'), (b"a", b'"a"; filename="x"'), range(3)
    ):
        yield b"multipart/form-data; boundary=%s\n%s--b--" % (boundary, count * (part % name))


def sentences(_):
    texts = [
        "It is 3.5 km, Dr. Lee. Turn!",
        '"Aé?" a... 10:30',
        "你好。a！",
        "a, aé " * 90,
        "é" * 200,
    ]
    for text, end in itertools.product(texts, ("", " ", "\r\n\r\n")):
        yield (text + end + text).encode()


def piper_voices(_):
    plain = {"audio": {"sample_rate": 16000}, "espeak": {"voice": "en-us"}}
    plain["phoneme_id_map"] = {symbol: [at] for at, symbol in enumerate([*"_^$aé.", "aé"])}
    for speakers, more in itertools.product(
        (1, 2),
        [
            {},
            {"phoneme_type": "text"},
            {"vowel_clusters": [["a", "é"]]},
            {"phoneme_map": {"b": ["a"]}},
            {"inference": {"length_scale": 1.5}, "speaker_id_map": {"ann": 0}},
        ],
    ):
        config = plain | more | {"num_speakers": speakers}
        with tempfile.TemporaryDirectory() as folder:
            graph = save_echo(Path(folder), config, speakers).read_bytes()
        yield json.dumps(config).encode() + b"\0" + graph


def picture_processors(_):
    changes = [{}, {"do_normalize": False}, {"resample": 2}, {"image_mean": 0.25}]
    for kind, change in itertools.product(("grid", "crop", "square"), changes):
        processor = make_processor(kind)
        own = processor.to_dict()
        images = own.pop("image_processor") | change
        files = [
            json.dumps(images),
            json.dumps(own),
            processor.tokenizer.backend_tokenizer.to_str(),
        ]
        yield "\0".join([*files, '{"image_token_id": 3}']).encode()
    labels = json.dumps({"id2label": {"0": "cat", "2": "dog"}})
    for family, settings in PUBLISHED:
        images = json.dumps(settings | {"image_processor_type": f"{family}ImageProcessor"})
        yield f"{images}\0{{}}\0{{}}\0{labels}".encode()
    timm = {"input_size": [3, 8, 8], "crop_pct": 0.9, "mean": [0.5] * 3, "crop_mode": "center"}
    yield b"{}\0" * 3 + json.dumps({"pretrained_cfg": timm, "label_names": ["a"]}).encode()


def wavs(_):
    for coding, bits in [(1, 8), (1, 16), (1, 24), (3, 32), (3, 64), (6, 8), (7, 8), (0xFFFE, 32)]:
        form = struct.pack("<IHHIIHH8xH", 26, coding, 2, 8000, 0, bits // 4, bits, 1)
        for size in (0, 48):
            yield b"RIFF0000WAVEfmt " + form + b"data" + struct.pack("<I", size) + bytes(range(48))


def pictures(_):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    modes = {"JPEG": "L RGB CMYK", "PNG": "1 P LA RGBA I;16", "WEBP": "RGB RGBA"}
    for kind, names in modes.items():
        for mode, flag in itertools.product(names.split(), (False, True)):
            file = io.BytesIO()
            image = Image.linear_gradient("L").resize((9, 7)).convert(mode)
            image.save(file, kind, exif=exif, progressive=flag, lossless=flag)
            yield file.getvalue()


def wyoming_events(_):
    for data, payload in itertools.product(({}, {"text": "é"}, {"a": [{}]}), (None, b"\n\0")):
        file = io.BytesIO()
        write_event(Event("synthesize", data, payload), file)
        yield 2 * file.getvalue()
        yield json.dumps({"type": "ping", "data": data}).encode() + b"\r\n" + file.getvalue()


SEEDS = {
    "adapter": adapters,
    "backup": backups,
    "checkpoint": checkpoints,
    "npy": npy_files,
    "onnx": graphs,
    "package": packages,
    "protocol": exchanges,
    "safetensors": safetensors_files,
    "schema": lambda _: (
        json.dumps(schema).encode() for schema in [*SCHEMAS.values(), *(s for s, _ in REACHABLE)]
    ),
    "pattern": lambda _: (random_pattern(random.Random(seed), 3).encode() for seed in range(20)),
    "answer": answers,
    "multipart": forms,
    "sentences": sentences,
    "voice": lambda _: (bytes(at) + b"\1" for at in range(0, 400, 8)),
    "piper": piper_voices,
    "processor": picture_processors,
    "wav": wavs,
    "picture": pictures,
    "wyoming": wyoming_events,
    "template": templates,
    "tokenizer": tokenizers,
}
