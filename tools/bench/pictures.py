#!/usr/bin/env python3
"""How soon the first token follows a question about a picture, in Hearth and in other engines.

    pictures.py MODEL.hearth CHECKPOINT [--llama SERVER MODEL.gguf MMPROJ.gguf]
                [--onnx VISION_ENCODER.onnx DECODER.onnx] [--rounds 5]

Each round has a new picture of 640 by 480 pixels, so that no engine has it cached. The time runs
from the pixels (for llama.cpp, a BMP file's bytes) to the first token, with the models loaded.
CHECKPOINT is SmolVLM's folder, whose processor and embeddings ONNX Runtime needs. Its encoder takes
one tile, and its decoder is onnxruntime-genai's, with exclude_embeds=true. Each peer's flag may be
repeated. This needs the Python client, Pillow, transformers and PyTorch.
"""

import argparse
import base64
import io
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import hearth
import numpy as np
from PIL import Image
from service import daemon

THREADS = len(os.sched_getaffinity(0))
QUESTION = "What is in this picture?"

# Gives the length of the prompt, in tokens.
Engine = Callable[[Image.Image], int]


def in_hearth(client: hearth.Client, max_tiles: int | None = None) -> Engine:
    def ask(image: Image.Image) -> int:
        picture = hearth.Picture(*image.size, image.tobytes(), max_tiles=max_tiles)
        message = hearth.Message(role="user", content=QUESTION, pictures=[picture])
        finish = client.generate("model", [message], max_tokens=1).finish
        assert finish is not None
        return finish.prompt_tokens

    return ask


@contextmanager
def in_llama(server: Path, model: Path, encoder: Path) -> Iterator[Engine]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [str(server), "-m", str(model), "--mmproj", str(encoder), "--port", str(port)]
    command += ["-t", str(THREADS), "-fa", "on", "-c", "2048", "-np", "1", "--cache-ram", "0"]

    def ask(image: Image.Image) -> int:
        file = io.BytesIO()
        image.save(file, "BMP")
        url = "data:image/bmp;base64," + base64.b64encode(file.getvalue()).decode()
        content = [
            {"type": "image_url", "image_url": {"url": url}},
            {"type": "text", "text": QUESTION},
        ]
        body = json.dumps({"messages": [{"role": "user", "content": content}], "max_tokens": 1})
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/v1/chat/completions",
            body.encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request) as answer:
            return int(json.load(answer)["usage"]["prompt_tokens"])

    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            while b"listening on" not in Path(log.name).read_bytes():
                if process.poll() is not None:
                    raise SystemExit(Path(log.name).read_text())
                time.sleep(0.1)
            yield ask
        finally:
            process.terminate()


def in_onnxruntime(checkpoint: Path, encoder_file: Path, decoder_file: Path) -> Engine:
    import onnxruntime
    import safetensors.torch
    import transformers

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    # Otherwise its idle threads would take time from the next engine.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    encoder = onnxruntime.InferenceSession(encoder_file, options)
    decoder = onnxruntime.InferenceSession(decoder_file, options)
    processor = transformers.Idefics3Processor.from_pretrained(checkpoint)
    weights = safetensors.torch.load_file(checkpoint / "model.safetensors")
    table = weights["model.text_model.embed_tokens.weight"].float().numpy()
    text = f"<|im_start|>User:<image>{QUESTION}<end_of_utterance>\nAssistant:"
    text_config = json.loads((checkpoint / "config.json").read_text())["text_config"]
    past = np.zeros((1, text_config["num_key_value_heads"], 0, text_config["head_dim"]), np.float32)

    def ask(image: Image.Image) -> int:
        inputs = processor(text=text, images=[image], return_tensors="np")
        ids = inputs["input_ids"]
        rows = table[ids]
        tiles = [encoder.run(None, {"pixel_values": x[None]})[0] for x in inputs["pixel_values"][0]]
        rows[ids == processor.image_token_id] = np.concatenate(tiles, 1)[0]
        feeds = {port.name: past for port in decoder.get_inputs()}
        decoder.run(
            ["logits"], feeds | {"inputs_embeds": rows, "attention_mask": np.ones_like(ids)}
        )
        return int(ids.size)

    return ask


def compare(engines: dict[str, Engine], rounds: int) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in engines}
    tokens = {}
    for seed in range(rounds + 1):
        coarse = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)
        image = Image.fromarray(coarse).resize((640, 480))
        for name, ask in engines.items():
            start = time.monotonic()
            tokens[name] = ask(image)
            # The first round warms the engines up.
            seconds[name] += [time.monotonic() - start] if seed > 0 else []
    print("| Engine | Prompt tokens | Seconds | Over Hearth's |\n|---|---|---|---|")
    for name, times in seconds.items():
        ratios = [own / ours for own, ours in zip(times, seconds["Hearth"], strict=True)]
        spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {name} | {tokens[name]} | {median(times):.2f} | {spread} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("package", type=Path)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--llama", type=Path, nargs=3, action="append", default=[])
    parser.add_argument("--onnx", type=Path, nargs=2, action="append", default=[])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as state, ExitStack() as running:
        running.enter_context(daemon({"model": args.package}, Path(state)))
        client = hearth.Client(Path(state) / "socket")
        engines = {"Hearth": in_hearth(client), "Hearth, one tile": in_hearth(client, 1)}
        for server, model, encoder in args.llama:
            engine = running.enter_context(in_llama(server, model, encoder))
            engines[f"llama.cpp, {model.stem}, {encoder.stem}"] = engine
        for encoder, decoder in args.onnx:
            name = f"ONNX Runtime, {encoder.stem}, {decoder.parent.name}"
            engines[name] = in_onnxruntime(args.checkpoint, encoder, decoder)
        compare(engines, args.rounds)


if __name__ == "__main__":
    main()
