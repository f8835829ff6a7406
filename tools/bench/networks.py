#!/usr/bin/env python3
"""Time well-known networks against ONNX Runtime, in float32 and in int8, in interleaved rounds.

    networks.py FOLDER [NAME ...]

Exports each model into FOLDER unless it is there already, converts it, and prints a row of
Markdown: both medians in milliseconds, Hearth's time over ONNX Runtime's, and the relative error
of each against the float model in ONNX Runtime. It needs tests/requirements-full.txt.
"""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from compare_graph import RUN, Feed, relative_error, run_package, time_both

CALIBRATION_SAMPLES = 32
ERROR_SAMPLES = 16
MINILM = "Xenova/all-MiniLM-L6-v2"
LICENCE = Path("/usr/share/common-licenses/Apache-2.0")
Q8 = ("--quant", "q8")


def pictures(count: int, seed: int) -> list[Feed]:
    """Random crops of scikit-learn's two photographs, prepared as for ImageNet."""
    from PIL import Image
    from sklearn.datasets import load_sample_images

    photographs = [Image.fromarray(each) for each in load_sample_images().images]
    random = np.random.default_rng(seed)
    feeds = []
    for index in range(count):
        photograph = photographs[index % 2]
        edge = int(random.integers(160, photograph.height))
        left, top = (int(random.integers(size - edge)) for size in photograph.size)
        crop = photograph.crop((left, top, left + edge, top + edge)).resize((224, 224))
        pixels = (np.asarray(crop) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        feeds.append({"x": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)})
    return feeds


def passages(tokens: int, count: int, seed: int) -> list[Feed]:
    """Random stretches of the Apache licence, between BERT's two markers."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_truncation()
    first, *text, last = tokenizer.encode(LICENCE.read_text()).ids
    feeds = []
    for start in np.random.default_rng(seed).integers(len(text) - tokens, size=count):
        ids = np.array([[first, *text[start : start + tokens - 2], last]])
        feeds.append({"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids})
    return feeds


def download_minilm(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download(MINILM, "onnx/model.onnx"), path)


def export_dinov2(path: Path) -> None:
    import torch
    import transformers

    network = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(network, example, path, input_names=["x"], dynamo=False, opset_version=17)


def export_timm(name: str, path: Path) -> None:
    import timm
    import torch

    network = timm.create_model(name, pretrained=True).eval()
    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(network, example, path, input_names=["x"], external_data=False, verbose=False)


def quantize_static(source: Path, path: Path) -> None:
    """Unsigned activations and signed weights, which ONNX Runtime runs fastest on x86."""
    from onnxruntime import quantization

    class Reader:
        feeds = iter(pictures(CALIBRATION_SAMPLES, seed=1))

        def get_next(self) -> Feed | None:
            return next(self.feeds, None)

    quantization.quantize_static(
        source, path, Reader(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )


def quantize_dynamic(source: Path, path: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(source, path, op_types_to_quantize=["MatMul", "Attention"])


@dataclass
class Model:
    name: str
    export: Callable[[Path], None]  # Writes the float model.
    feeds: Callable[[int, int], list[Feed]]  # From a count and a seed.
    quantize: Callable[[Path, Path], None]  # Writes ONNX Runtime's int8 model.
    # If set, Hearth converts the float model with these flags, and not the int8 one.
    int8_flags: tuple[str, ...] = ()


MODELS = [
    Model("resnet18", partial(export_timm, "resnet18.a1_in1k"), pictures, quantize_static),
    Model(
        "mobilenetv3",
        partial(export_timm, "mobilenetv3_large_100.ra_in1k"),
        pictures,
        quantize_static,
    ),
    Model("minilm-16", download_minilm, partial(passages, 16), quantize_dynamic, Q8),
    Model("minilm-128", download_minilm, partial(passages, 128), quantize_dynamic, Q8),
    Model("dinov2", export_dinov2, pictures, quantize_dynamic, Q8),
]


def first_outputs(graph: Path, feeds: list[Feed]) -> np.ndarray:
    session = onnxruntime.InferenceSession(graph)
    return np.stack([session.run(None, feed)[0] for feed in feeds])


def print_row(model: Model, floats: Path, graph: Path, args: argparse.Namespace) -> None:
    flags = model.int8_flags if graph != floats else ()
    package = graph.with_suffix(".hearth")
    convert: list[str | Path] = [
        RUN.with_name("hearth-convert"),
        floats if flags else graph,
        "-o",
        package,
        *flags,
    ]
    subprocess.run(convert, check=True, stdout=subprocess.DEVNULL)
    feeds = model.feeds(ERROR_SAMPLES, 2)
    with tempfile.TemporaryDirectory() as folder:
        ours = np.stack([run_package(package, feed, Path(folder))[0] for feed in feeds])
    expected = first_outputs(floats, feeds)
    errors = [relative_error(each, expected) for each in (ours, first_outputs(graph, feeds))]
    times = time_both(package, graph, feeds[0], args.rounds, args.runs, args.threads)
    print(f"| {graph.stem} | {times} | {errors[0]:.3g} | {errors[1]:.3g} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only the rows whose names contain one of these")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    print("| Model | Hearth, ms | ONNX Runtime, ms | Ratio | Hearth's error | ONNX Runtime's |")
    print("|---|---|---|---|---|---|")
    for model in MODELS:
        floats, int8 = (args.folder / f"{model.name}-{kind}.onnx" for kind in ("f32", "int8"))
        for graph in floats, int8:
            if args.names and not any(name in graph.stem for name in args.names):
                continue
            if not floats.exists():
                model.export(floats)
            if not graph.exists():
                model.quantize(floats, graph)
            print_row(model, floats, graph, args)


if __name__ == "__main__":
    main()
