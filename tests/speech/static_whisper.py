"""Whisper as three graphs of fixed shapes, with the interface of those made for WebNN."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SLOTS, HEAD_SIZE, STATES = 127, 64, 1500
HALF, INT32, INT64 = TensorProto.FLOAT16, TensorProto.INT32, TensorProto.INT64


class Builder:
    def __init__(self, weights, appends=False):
        self.weights, self.appends = weights, appends
        self.width = len(weights["model.encoder.conv1.bias"])
        self.heads = self.width // HEAD_SIZE
        self.nodes, self.inputs, self.outputs, self.constants = [], [], [], []

    def layers(self, part):
        count = sum(key.startswith(f"model.{part}") and "fc1.bias" in key for key in self.weights)
        return [(index, f"{part}.layers.{index}") for index in range(count)]

    def input(self, name, type, *shape):
        self.inputs.append(helper.make_tensor_value_info(name, type, shape))
        return name

    def output(self, name, value):
        self.nodes.append(helper.make_node("Identity", [value], [name], name))
        self.outputs.append(helper.make_tensor_value_info(name, HALF, None))

    def op(self, op, *inputs, **attributes):
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value)
                array = array.astype(np.float16) if array.dtype.kind == "f" else array
                value = f"constant{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(array, value))
            names.append(value)
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def weight(self, name, kind="weight"):
        return self.weights.get(f"model.{name}.{kind}")

    def linear(self, x, name):
        y = self.op("MatMul", x, self.weight(name).T)
        return (
            y if self.weight(name, "bias") is None else self.op("Add", y, self.weight(name, "bias"))
        )

    def norm(self, x, name):
        return self.op("LayerNormalization", x, self.weight(name), self.weight(name, "bias"))

    def split(self, x, name):
        heads = self.op("Reshape", self.linear(x, name), [1, -1, self.heads, HEAD_SIZE])
        return self.op("Transpose", heads, perm=[0, 2, 1, 3])

    def keys_and_values(self, x, name):
        return [self.split(x, f"{name}.{part}_proj") for part in "kv"]

    def attend(self, x, name, keys, values, mask=None):
        queries = self.op("Mul", self.split(x, f"{name}.q_proj"), HEAD_SIZE**-0.5)
        scores = self.op("MatMul", queries, self.op("Transpose", keys, perm=[0, 1, 3, 2]))
        scores = scores if mask is None else self.op("Add", scores, mask)
        y = self.op("MatMul", self.op("Softmax", scores), values)
        y = self.op("Reshape", self.op("Transpose", y, perm=[0, 2, 1, 3]), [1, -1, self.width])
        return self.linear(y, f"{name}.out_proj")

    def feed_forward(self, x, layer):
        y = self.linear(self.norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return self.op("Add", x, self.linear(self.op("Gelu", y), f"{layer}.fc2"))

    def encoder(self):
        x = self.input("input_features", HALF, 1, 80, 3000)
        for stride in (1, 2):
            weights = (self.weight(f"encoder.conv{stride}", kind) for kind in ("weight", "bias"))
            x = self.op("Gelu", self.op("Conv", x, *weights, pads=[1, 1], strides=[stride]))
        x = self.op("Transpose", x, perm=[0, 2, 1])
        x = self.op("Add", x, self.weight("encoder.embed_positions"))
        for _, layer in self.layers("encoder"):
            y, name = self.norm(x, f"{layer}.self_attn_layer_norm"), f"{layer}.self_attn"
            x = self.op("Add", x, self.attend(y, name, *self.keys_and_values(y, name)))
            x = self.feed_forward(x, layer)
        self.output("last_hidden_state", self.norm(x, "encoder.layer_norm"))

    def mask(self, steps, four_axes):
        queries, keys = (1, SLOTS + 1) if steps else (4, 4)
        if four_axes:
            return self.input("attention_mask", HALF, 1, 1, queries, keys)
        given = self.input("attention_mask", INT64 if steps else INT32, 1, keys)
        shown = self.op("Mul", self.op("Cast", given, to=HALF), np.tri(keys)[-queries:])
        return self.op("Mul", self.op("Sub", 1.0, shown), -65500.0)

    def pasts(self, index, part, length):
        names = (f"past_key_values.{index}.{part}.{kind}" for kind in ("key", "value"))
        return [self.input(name, HALF, 1, self.heads, length, HEAD_SIZE) for name in names]

    def present(self, index, part, tensors, prefix=""):
        for kind, tensor in zip(("key", "value"), tensors, strict=True):
            self.output(f"{prefix}present_key_values.{index}.{part}.{kind}", tensor)

    def fixed_inputs(self, steps, four_axes):
        ids = self.input("input_ids", INT32, 1, 1 if steps else 4)
        mask = self.mask(steps, four_axes)
        return ids, mask, self.input("position_ids", INT32, 1) if steps else np.arange(4)

    def open_inputs(self):
        ids = self.input("input_ids", INT32, 1, "length")
        positions = self.op("Range", 0, self.op("Gather", self.op("Shape", ids), 1), 1)
        hidden = self.op("Less", self.op("Unsqueeze", positions, [1]), positions)
        return ids, self.op("Where", hidden, -65500.0, 0.0), positions

    def decoder(self, ids, mask, positions, steps, whole_caches):
        states = None if steps else self.input("encoder_hidden_states", HALF, 1, STATES, self.width)
        table = self.weight("decoder.embed_tokens")
        x = self.op("Gather", self.weight("decoder.embed_positions"), positions)
        x = self.op("Add", self.op("Gather", table, ids), x)
        for index, layer in self.layers("decoder"):
            y, name = self.norm(x, f"{layer}.self_attn_layer_norm"), f"{layer}.self_attn"
            seen = fresh = self.keys_and_values(y, name)
            if steps:
                pairs = list(zip(self.pasts(index, "decoder", SLOTS), fresh, strict=True))
                seen = [self.op("Concat", past, row, axis=2) for past, row in pairs]
            if not whole_caches:
                self.present(index, "decoder", seen if self.appends else fresh)
            elif steps:
                slot = self.op("Equal", np.arange(SLOTS, dtype=np.int32)[:, None], positions)
                updated = [self.op("Where", slot, row, past) for past, row in pairs]
                self.present(index, "decoder", updated, "updated_")
            else:
                padded = [self.op("Pad", rows, [0] * 6 + [SLOTS - 4, 0]) for rows in fresh]
                self.present(index, "decoder", padded, "padded_")
            x = self.op("Add", x, self.attend(y, name, *seen, mask))
            y, name = self.norm(x, f"{layer}.encoder_attn_layer_norm"), f"{layer}.encoder_attn"
            if steps:
                cross = self.pasts(index, "encoder", STATES)
            else:
                cross = self.keys_and_values(states, name)
                self.present(index, "encoder", cross)
            x = self.feed_forward(self.op("Add", x, self.attend(y, name, *cross)), layer)
        self.output("logits", self.op("MatMul", self.norm(x, "decoder.layer_norm"), table.T))
        self.outputs.insert(0, self.outputs.pop())

    def save(self, path):
        graph = helper.make_graph(self.nodes, "whisper", self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid("", 20)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def export(weights, folder, four_axes=False, whole_caches=False, open_length=False, appends=False):
    """`weights` are by transformers' names. With `open_length`, the first decoder takes any.

    With `appends`, the step decoder gives its past and then the new row.
    """
    ending = "_fp16_layernorm_gelu"
    encoder = Builder(weights)
    encoder.encoder()
    encoder.save(folder / f"whisper_encoder_lm{ending}.onnx")
    ending += "_4dmask" * four_axes + "_iobinding" * whole_caches
    for steps, name in enumerate(("non_kvcache", "kvcache_128")):
        decoder = Builder(weights, appends)
        is_open = open_length and not steps
        inputs = decoder.open_inputs() if is_open else decoder.fixed_inputs(steps, four_axes)
        decoder.decoder(*inputs, steps, whole_caches)
        decoder.save(folder / f"whisper_decoder_static_{name}_lm{ending}.onnx")
    return folder
