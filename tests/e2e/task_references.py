"""What transformers and sentence-transformers give for the hub's reranker, T5 and SmolVLM.

python task_references.py    writes task_references.json, with PyTorch
"""

import json
from functools import cache
from pathlib import Path

from huggingface_hub import snapshot_download
from PIL import Image, ImageDraw

RECORD = Path(__file__).with_suffix(".json")
REPOSITORIES = {
    "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "flan-t5": "google/flan-t5-small",
    "t5": "google-t5/t5-small",
    "smolvlm": "HuggingFaceTB/SmolVLM-256M-Instruct",
}
LONG = "The quick brown fox jumps over the lazy dog. "
DOCUMENTS = [
    "Berlin had a population of 3,520,031 registered inhabitants in an area of 891 km².",
    "Berlin is well known for its museums.",
    "",
    "  Ünïcödé, 你好 😀\r\n",
    LONG * 20,
    LONG * 70,
]
QUERIES = ["How many people live in Berlin?", "Who jumps? " * 101]
SOURCES = [
    "translate English to German: The house is wonderful, and the kitchen is warm.",
    "translate English to French: Where is the next railway station?",
    "Answer the question: what is the boiling point of water?",
    "summarize: " + LONG * 3 + "The dog sleeps all day in the sun, while a cat hunts mice. " * 12,
]
# Long enough that a key is past the farthest bucket.
LONG_ANSWER = {"min_new_tokens": 150, "max_new_tokens": 150, "repetition_penalty": 1.3}
LONG_ANSWER |= {"encoder_repetition_penalty": 1.2, "encoder_no_repeat_ngram_size": 4}
# The picture's size, the most tiles, and the question.
PICTURE_CASES = {
    "one tile": ((640, 480), 1, "Describe the picture."),
    "a grid": ((500, 220), 3, "What colour is the circle?"),
}


@cache
def hub_folder(name):
    patterns = ["*.json", "model.safetensors"]
    return Path(snapshot_download(REPOSITORIES[name], allow_patterns=patterns))


@cache
def recorded():
    return json.loads(RECORD.read_text())


def scene(width, height):
    picture = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(picture)
    draw.ellipse((20, 20, height * 2 // 3, height * 2 // 3), "red")
    draw.rectangle((width * 3 // 5, height // 2, width - 30, height - 20), "blue")
    return picture


def compute():
    # Imported here, so that the tests that only read the record need no torch.
    import torch
    import transformers
    from sentence_transformers import CrossEncoder

    reranker = CrossEncoder(str(hub_folder("reranker")))
    record = {"scores": [reranker.predict([(q, d) for d in DOCUMENTS]).tolist() for q in QUERIES]}
    for name in ("flan-t5", "t5"):
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(hub_folder(name))
        tokenizer = transformers.AutoTokenizer.from_pretrained(hub_folder(name))
        record[name] = []
        for text, options in [
            *((s, {"max_new_tokens": 40}) for s in SOURCES),
            (SOURCES[3], LONG_ANSWER),
        ]:
            ids = model.generate(**tokenizer(text, return_tensors="pt"), **options)[0, 1:].tolist()
            record[name].append({"tokens": ids, "text": tokenizer.decode(ids, True)})

    folder = hub_folder("smolvlm")
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    record["pictures"] = {}
    for case, (size, max_tiles, question) in PICTURE_CASES.items():
        content = [{"type": "image"}, {"type": "text", "text": question}]
        text = processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        edge = {"longest_edge": 512 if max_tiles == 1 else 1024}
        inputs = processor(text=text, images=[scene(*size)], size=edge, return_tensors="pt")
        length = inputs["input_ids"].shape[1]
        tokens = model.generate(**inputs, max_new_tokens=32)[0, length:].tolist()
        record["pictures"][case] = {"prompt": length, "tokens": tokens}
    return record


if __name__ == "__main__":
    RECORD.write_text(json.dumps(compute()) + "\n")
