"""Tiny exports of three graphs that read pictures, and what ONNX Runtime and transformers'
processors make of a chat with them."""

import json

import numpy as np
import onnx
import onnxruntime
import transformers
from exports import exported
from graphs import floats, ints, model, node
from onnx import helper, numpy_helper
from PIL import Image
from tokenizers import Tokenizer, decoders, models

WIDTH, TILE, ROWS = 32, 16, 4
LETTERS = "abcdefghijklmnopqrstuvwxyz<>_-:?. \n"
SPECIAL = ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
SPECIAL += [f"<row_{row}_col_{column}>" for row in range(1, 5) for column in range(1, 5)]
PICTURE_TOKEN = len(LETTERS)
# Like SmolVLM's first template, it takes content only as a list of parts.
TEMPLATE = (
    "{% for message in messages %}{{ message.role }}:{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}<end_of_utterance>\n"
    "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)


def noise(width, height, seed=0):
    pixels = np.random.default_rng([seed, width, height]).integers(0, 256, (height, width, 3))
    return Image.fromarray(pixels.astype(np.uint8))


def make_processor(kind, **settings):
    tokenizer = Tokenizer(models.BPE({letter: at for at, letter in enumerate(LETTERS)}, []))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(SPECIAL)
    text = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)
    square = {"height": TILE, "width": TILE}
    if kind == "grid":
        sizes = {"size": {"longest_edge": 4 * TILE}, "max_image_size": {"longest_edge": TILE}}
        images = transformers.Idefics3ImageProcessorPil(**sizes | settings)
        return transformers.Idefics3Processor(images, text, ROWS, TEMPLATE)
    if kind == "crop":
        images = transformers.CLIPImageProcessorPil(size={"shortest_edge": 19}, crop_size=square)
    else:
        images = transformers.SiglipImageProcessorPil(size=square, **settings)
    return transformers.LlavaProcessor(images, text, TILE // 2, "full", TEMPLATE)


def vision_encoder(is_tiled):
    weights = {
        "filters": floats(WIDTH, 3, TILE // 2, TILE // 2) / 8,
        "tiles": ints(-1, 3, TILE, TILE),
        "rows": ints(0, WIDTH, -1),
        "colours": ints(2),
        "within": ints(1, 2, 3),
    }
    inputs = {"pixel_values": floats(*[1] * (1 + is_tiled), 3, TILE, TILE)}
    nodes = [node("Identity", "pixel_values", "shown")]
    if is_tiled:
        inputs["pixel_attention_mask"] = np.ones((1, 1, TILE, TILE), bool)
        nodes = [
            node("Cast", "pixel_attention_mask", "ones", to=onnx.TensorProto.FLOAT),
            node("Unsqueeze", "ones colours", "mask"),
            node("Mul", "pixel_values mask", "masked"),
            # As SmolVLM's export does, it leaves out tiles of zeros.
            node("Reshape", "masked tiles", "padded"),
            node("ReduceL1", "padded within", "sums", keepdims=0),
            node("NonZero", "sums", "found"),
            node("Transpose", "found", "kept"),
            node("GatherND", "padded kept", "shown"),
        ]
    nodes += [
        node("Reshape", "shown tiles", "x"),
        node("Conv", "x filters", "patches", strides=[TILE // 2] * 2),
        node("Reshape", "patches rows", "flat"),
        node("Transpose", "flat", "image_features", perm=[0, 2, 1]),
    ]
    return model(nodes, inputs, weights, "image_features", open_axes=range(1 + is_tiled))


def split_decoder():
    """optimum's Qwen2 without its embeddings, and their table."""
    decoder = exported("qwen2")
    graph = decoder.graph
    lookup = next(
        each for each in graph.node if each.op_type == "Gather" and "input_ids" in each.input
    )
    table = next(each for each in graph.initializer if each.name == lookup.input[0])
    lookup.CopyFrom(node("Identity", "inputs_embeds", lookup.output[0]))
    shape = ["batch_size", "sequence_length", WIDTH]
    graph.input[0].CopyFrom(helper.make_tensor_value_info("inputs_embeds", 1, shape))
    for each in graph.node:  # The rest read only the ids' first two sizes.
        each.input[:] = ["position_ids" if name == "input_ids" else name for name in each.input]
    return decoder, numpy_helper.to_array(table)


def embedding_graph(table, merges, scale=None):
    inputs, weights = {"input_ids": ints([1])}, {"table": table}
    nodes = [node("Gather", "table input_ids", "words" if scale or merges else "inputs_embeds")]
    if scale:
        weights["scale"] = np.float32(scale)
        nodes.append(node("Mul", "words scale", "scaled" if merges else "inputs_embeds"))
    if merges:
        inputs["image_features"] = floats(1, WIDTH)
        weights |= {"picture": np.int64(PICTURE_TOKEN)}
        nodes += [
            node("Equal", "input_ids picture", "is_picture"),
            node("NonZero", "is_picture", "found"),
            node("Transpose", "found", "places"),
            node("ScatterND", f"{nodes[-1].output[0]} places image_features", "inputs_embeds"),
        ]
    graph = model(nodes, inputs, weights, "inputs_embeds", open_axes=(0,))
    graph.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "length"
    return graph


# The files of the vision encoder, the embeddings and the decoder.
LAYOUTS = {
    "onnx-community": "onnx/vision_encoder onnx/embed_tokens onnx/decoder_model_merged",
    "liquid": "vision_encoder embeddings decoder",
    "mobius": "vision_encoder/model embedding/model decoder/model",
}


class Export:
    def __init__(self, folder, kind="grid", layout="onnx-community", scale=None, **settings):
        self.folder = folder
        self.processor = make_processor(kind, **settings)
        self.processor.save_pretrained(folder)
        config = {"image_token_id": PICTURE_TOKEN, "text_config": {"max_position_embeddings": 512}}
        (folder / "config.json").write_text(json.dumps(config))
        decoder, self.table = split_decoder()
        embedding = embedding_graph(self.table, layout != "onnx-community", scale)
        graphs = vision_encoder(kind == "grid"), embedding, decoder
        for name, graph in zip(LAYOUTS[layout].split(), graphs, strict=True):
            (folder / name).parent.mkdir(exist_ok=True)
            onnx.save(graph, folder / f"{name}.onnx")
        self.encoder, self.decoder = (
            onnxruntime.InferenceSession(graph.SerializeToString()) for graph in graphs[::2]
        )

    def expect(self, parts, **options):
        """For a user's message of texts and PIL images: its ids, and the next token's logprobs."""
        content = [
            {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}
            for part in parts
        ]
        text = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
        )
        images = [part for part in parts if not isinstance(part, str)]
        inputs = self.processor(text=text, images=images, return_tensors="np", **options)
        ids = inputs["input_ids"]
        feeds = {port.name: np.asarray(inputs[port.name]) for port in self.encoder.get_inputs()}
        if "pixel_attention_mask" in feeds:
            feeds["pixel_attention_mask"] = feeds["pixel_attention_mask"].astype(bool)
        rows = self.table[ids]
        rows[ids == PICTURE_TOKEN] = self.encoder.run(None, feeds)[0].reshape(-1, WIDTH)
        feeds = {port.name: floats(1, 2, 0, 8) for port in self.decoder.get_inputs()}
        feeds |= {"inputs_embeds": rows, "attention_mask": np.ones_like(ids)}
        feeds["position_ids"] = np.arange(ids.size)[None]
        logits = self.decoder.run(["logits"], feeds)[0][0, -1].astype(np.float64)
        return ids[0].tolist(), logits - np.logaddexp.reduce(logits)
