"""Small random decoders in onnxruntime-genai's dialect, and their logits from ONNX Runtime."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

CONTRIB = "com.microsoft"


@dataclass
class Spec:
    vocabulary: int = 101
    hidden: int = 64
    ffn: int = 96
    heads: int = 4
    kv_heads: int = 2
    head_size: int = 16
    context: int = 700
    half: bool = False
    packed_qkv: bool = False
    rotary: str = "inside"  # Or "contrib" or "standard", for a node of its own.
    rotated: int = 0  # 0 for the whole head.
    interleaved: int = 0
    window: int = -1  # Of the first layer.
    softcap: float = 0.0
    activation: str = "silu"
    layer_norm: bool = False
    biases: bool = False
    tied: bool = False
    bits: int = 0  # 0 for float weights.
    block: int = 32
    zeros: str = ""  # "packed" or "float".
    experts: int = 0
    sinks: str = ""  # "learned" or "smooth".


def pack(codes, bits):
    """Along the last axis, from the low bits up, padded to whole bytes."""
    per_byte = 8 // bits
    padding = [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % per_byte)]
    groups = np.pad(codes, padding).reshape(*codes.shape[:-1], -1, per_byte)
    return (groups << (bits * np.arange(per_byte))).sum(-1).astype(np.uint8)


class Builder:
    def __init__(self, spec):
        self.spec = spec
        self.random = np.random.default_rng(1)
        self.float = np.float16 if spec.half else np.float32
        self.nodes, self.initializers, self.inputs, self.outputs = [], [], [], []

    def constant(self, array):
        name = f"weight{len(self.initializers)}"
        array = np.asarray(array)
        array = array.astype(self.float) if array.dtype.kind == "f" else array
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def normal(self, *shape, mean=0.0, deviation=0.2):
        return self.constant(self.random.normal(mean, deviation, shape))

    def node(self, op, *inputs, domain="", outputs=1, **attributes):
        name = f"{op}_{len(self.nodes)}"
        names = [f"{name}_{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
        self.nodes.append(helper.make_node(op, inputs, names, name, domain=domain, **attributes))
        return names[0] if len(names) == 1 else names

    def port(self, ports, name, dtype, shape):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        ports.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def quantized(self, rows, columns):
        spec = self.spec
        blocks, levels = -(-columns // spec.block), 1 << spec.bits
        codes = pack(self.random.integers(0, levels, (rows, blocks, spec.block)), spec.bits)
        scales = self.random.uniform(-4, 4, (rows, blocks)) / levels / np.sqrt(columns)
        zeros = self.random.integers(0, levels, (rows, blocks))
        names = [self.constant(codes), self.constant(scales.astype(np.float16)), ""]
        if spec.zeros:
            names[2] = self.constant(
                pack(zeros, spec.bits) if spec.zeros == "packed" else zeros / 2
            )
        return names

    def quantized_product(self, x, weights, rows, columns, bias=""):
        shape = {"N": rows, "K": columns, "bits": self.spec.bits, "block_size": self.spec.block}
        return self.node("MatMulNBits", x, *weights, "", bias, domain=CONTRIB, **shape)

    def linear(self, x, columns, rows):
        bias = self.normal(rows) if self.spec.biases else ""
        if self.spec.bits:
            return self.quantized_product(x, self.quantized(rows, columns), rows, columns, bias)
        y = self.node("MatMul", x, self.normal(columns, rows, deviation=columns**-0.5))
        return self.node("Add", bias, y) if bias else y

    def norm(self, x, skip=None):
        """Returns the normalized sum, and the sum."""
        spec = self.spec
        weights = [self.normal(spec.hidden, mean=1)]
        weights += [self.normal(spec.hidden)] if spec.layer_norm else []
        op = "LayerNormalization" if spec.layer_norm else "SimplifiedLayerNormalization"
        if skip is None:
            return self.node(op, x, *weights, axis=-1, epsilon=1e-5), x
        names = [f"normed{len(self.nodes)}", "", "", f"sum{len(self.nodes)}"]
        self.node(f"Skip{op}", x, skip, *weights, domain=CONTRIB, outputs=names, epsilon=1e-5)
        return names[0], names[3]

    def rotate(self, x, heads):
        spec = self.spec
        options = {"interleaved": spec.interleaved, "rotary_embedding_dim": spec.rotated}
        if spec.rotary == "standard":
            inputs = (x, *self.tables, "position_ids")
            return self.node("RotaryEmbedding", *inputs, num_heads=heads, **options)
        options["num_heads"] = heads if spec.rotated else 0
        inputs = (x, "position_ids", *self.tables)
        return self.node("RotaryEmbedding", *inputs, domain=CONTRIB, **options)

    def attention(self, x, layer):
        spec = self.spec
        widths = [count * spec.head_size for count in (spec.heads, spec.kv_heads, spec.kv_heads)]
        if spec.packed_qkv:
            qkv = [self.linear(x, spec.hidden, sum(widths)), "", ""]
        else:
            qkv = [self.linear(x, spec.hidden, width) for width in widths]
        inside = spec.rotary == "inside"
        if not inside:
            qkv[:2] = self.rotate(qkv[0], spec.heads), self.rotate(qkv[1], spec.kv_heads)
        shape = [1, spec.kv_heads, None, spec.head_size]
        past = [self.port(self.inputs, f"past{layer}{kind}", self.float, shape) for kind in "kv"]
        new = [self.port(self.outputs, f"new{layer}{kind}", self.float, shape) for kind in "kv"]
        attended, *_ = self.node(
            "GroupQueryAttention",
            *qkv,
            *past,
            *self.lengths,
            *(self.tables if inside else []),
            *(["", "", self.normal(spec.heads, deviation=2)] if spec.sinks == "learned" else []),
            domain=CONTRIB,
            outputs=[f"attended{layer}", *new],
            num_heads=spec.heads,
            kv_num_heads=spec.kv_heads,
            do_rotary=int(inside),
            rotary_interleaved=spec.interleaved,
            local_window_size=spec.window if layer == 0 else -1,
            softcap=spec.softcap,
            smooth_softmax=int(spec.sinks == "smooth"),
        )
        return self.linear(attended, widths[0], spec.hidden)

    def mixture(self, x):
        """As gpt-oss has it."""
        spec = self.spec
        logits = self.node("MatMul", x, self.normal(spec.hidden, spec.experts))
        inputs = [x, self.node("Reshape", logits, self.constant([-1, spec.experts]))]
        for rows, columns in ((2 * spec.ffn, spec.hidden), (spec.hidden, spec.ffn)):
            inputs.append(self.normal(spec.experts, rows, columns, deviation=columns**-0.5))
            inputs.append(self.normal(spec.experts, rows))
        curve = {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 1.5}
        curve |= {"activation_type": "swiglu", "swiglu_fusion": 1}
        return self.node("MoE", *inputs, domain=CONTRIB, k=2, normalize_routing_weights=1, **curve)

    def feed_forward(self, x):
        spec = self.spec
        if spec.experts:
            return self.mixture(x)
        if spec.packed_qkv:
            both = self.linear(x, spec.hidden, 2 * spec.ffn)
            gate, up = self.node("Split", both, self.constant([spec.ffn] * 2), outputs=2, axis=-1)
        else:
            gate, up = (self.linear(x, spec.hidden, spec.ffn) for _ in range(2))
        if spec.activation == "silu":
            gate = self.node("Mul", self.node("Sigmoid", gate), gate)
        else:
            domain, _, op = spec.activation.rpartition(".")
            gate = self.node(op, gate, domain=domain)
        return self.linear(self.node("Mul", gate, up), spec.ffn, spec.hidden)

    def read_mask(self):
        mask = self.port(self.inputs, "attention_mask", np.int64, [1, None])
        total = self.node("ReduceSum", mask, self.constant([1]), keepdims=0)
        last = self.node("Sub", total, self.constant([1]))
        length = self.node("Gather", self.node("Shape", mask), self.constant(1))
        return [self.node("Cast", x, to=TensorProto.INT32) for x in (last, length)]

    def embed(self):
        """Returns the embedded tokens, and a function that applies the head."""
        spec = self.spec
        ids = self.port(self.inputs, "input_ids", np.int64, [1, None])
        if spec.tied and spec.bits:
            weights = codes, *rest = self.quantized(spec.vocabulary, spec.hidden)
            flat = self.node("Reshape", codes, self.constant([spec.vocabulary, -1]))
            options = {"bits": spec.bits, "block_size": spec.block}
            x = self.node("GatherBlockQuantized", flat, ids, *rest, domain=CONTRIB, **options)
            return x, lambda y: self.quantized_product(y, weights, spec.vocabulary, spec.hidden)
        table = self.normal(spec.vocabulary, spec.hidden)
        x = self.node("Gather", table, ids)
        if spec.tied:
            return x, lambda y: self.node("MatMul", y, self.node("Transpose", table))
        return x, lambda y: self.linear(y, spec.hidden, spec.vocabulary)

    def build(self):
        spec = self.spec
        rotated = spec.rotated or spec.head_size
        angles = np.outer(np.arange(spec.context), 1e4 ** (-np.arange(0, rotated, 2) / rotated))
        self.tables = [self.constant(np.cos(angles)), self.constant(np.sin(angles))]
        self.lengths = self.read_mask()
        if spec.rotary != "inside":
            self.port(self.inputs, "position_ids", np.int64, [1, None])
        x, head = self.embed()
        normed, x = self.norm(self.node("Mul", x, self.constant(3.0)))
        for layer in range(2):
            normed, x = self.norm(x, self.attention(normed, layer))
            normed, x = self.norm(x, self.feed_forward(normed))
        logits = head(normed)
        if spec.softcap:
            cap = self.constant(30.0)
            logits = self.node("Mul", self.node("Tanh", self.node("Div", logits, cap)), cap)
        self.node("Cast", logits, outputs=["logits"], to=TensorProto.FLOAT)
        self.port(self.outputs, "logits", np.float32, [1, None, spec.vocabulary])
        graph = helper.make_graph(self.nodes, "tiny", self.inputs, self.outputs, self.initializers)
        opset = 23 if spec.rotary == "standard" else 21
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid(CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def decoder(**options):
    return Builder(Spec(**options)).build()


def widened(model):
    """A float16 model's very weights, in a float32 graph."""
    wide = onnx.ModelProto.FromString(model.SerializeToString())
    for tensor in wide.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT16:
            array = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    for port in (*wide.graph.input, *wide.graph.output, *wide.graph.value_info):
        if port.type.tensor_type.elem_type == TensorProto.FLOAT16:
            port.type.tensor_type.elem_type = TensorProto.FLOAT
    for node in wide.graph.node:
        for tensor in (
            each.t for each in node.attribute if each.t.data_type == TensorProto.FLOAT16
        ):
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32))
            )
        if node.op_type == "Cast" and node.attribute[0].i == TensorProto.FLOAT16:
            node.attribute[0].i = TensorProto.FLOAT
    return wide


def onnxruntime_session(model):
    options = onnxruntime.SessionOptions()
    # Its rewrites would round the activations of a product with quantized weights.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(widened(model).SerializeToString(), options)


def stepwise_logits(model, tokens, head_size=16):
    """ONNX Runtime's, a token at a time, from states of zeros."""
    session, rows = onnxruntime_session(model), []
    ports = {port.name: port for port in session.get_inputs()}
    names = [name for name in ports if "past" in name or "cache" in name]

    def size_of(dimension, axis):
        return int(dimension) if str(dimension).isdigit() else {0: 1, 3: head_size}.get(axis, 0)

    states = [
        np.zeros(
            [size_of(dimension, axis) for axis, dimension in enumerate(ports[name].shape)],
            np.float32 if "float" in ports[name].type else np.int64,
        )
        for name in names
    ]
    for position, token in enumerate(tokens):
        feed = {"input_ids": [[token]], "attention_mask": [[1] * (position + 1)]}
        feed = {name: np.array(x) for name, x in (feed | {"position_ids": [[position]]}).items()}
        feed = {name: x for name, x in feed.items() if name in ports}
        logits, *states = session.run(None, feed | dict(zip(names, states, strict=True)))
        rows.append(logits[0, -1])
    return np.array(rows)


def onnxruntime_logits(model, tokens, head_size=None):
    session = onnxruntime_session(model)
    known = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": np.arange(len(tokens))[None],
    }
    feed = {}
    for port in session.get_inputs():
        if port.name in known:
            feed[port.name] = known[port.name]
        else:
            feed[port.name] = np.zeros(
                (1, port.shape[1], 0, head_size or port.shape[3]), np.float32
            )
    return next(output for output in session.run(None, feed) if output.ndim == 3)[0]
