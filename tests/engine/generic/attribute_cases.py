"""For each attribute and optional input that Hearth takes, a node whose result it changes."""

from dataclasses import dataclass, field

import numpy as np
from decoders import pack
from graphs import floats, ints
from onnx import TensorProto


class Given:
    """A value that tells only beside other settings. Those may include `opset` and `outputs`."""

    def __init__(self, value, **others):
        self.value, self.others = value, others


class Misfit(Given):
    """A value that contradicts the operands, or that Hearth lacks. It must be refused."""


@dataclass
class Case:
    """Settings are attributes, or inputs by their names in the schema."""

    operands: list
    variants: dict
    settings: dict = field(default_factory=dict)


def case(*operands, base=None, **variants):
    return Case([np.asarray(x) for x in operands], variants, base or {})


def small(*shape, dtype=np.uint8, below=100):
    return np.random.default_rng(shape).integers(0, below, shape).astype(dtype)


X, IMAGE, KERNEL = floats(3, 4, 5), floats(2, 4, 7, 6), floats(4, 4, 3, 2)
PLACES = np.argsort(floats(3, 3, seed=1) + floats(3, 3), 0)
HEADS = [floats(1, 4, 32, seed=seed) for seed in range(3)]
PAST = floats(1, 2, 3, 16)
COS, SIN = np.cos(floats(9, 8)), np.sin(floats(9, 8))
PADDING = np.int32([[1, 1, 1, 0]])
ORDER = ints(5, 3, 1, 0)[None]
WINDOW = {"auto_pad": "SAME_LOWER", "dilations": [2, 1], "pads": [1, 0, 2, 1], "strides": [2, 2]}
CONV = WINDOW | {"kernel_shape": Misfit([2, 2])}
POOL = WINDOW | {"kernel_shape": [2, 2], "ceil_mode": Given(1, strides=[3, 3])}
LINEAR = {"mode": "linear"}
SIZED = {"scales": None, "sizes": ints(2, 4, 5, 11)}
CROP = LINEAR | {"coordinate_transformation_mode": "tf_crop_and_resize"}
WHOLE = np.float32([0, 0, 0, 0, 1, 1, 1, 1])
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
EXPERTS = {"activation_alpha": 1.7, "activation_beta": 1.0, "swiglu_limit": 0.5, "k": 2}
EXPERTS |= {"fc1_experts_bias": floats(3, 64), "fc2_experts_bias": floats(3, 32)}
MASKED = {"mask_filter_value": -1.0, "num_heads": 4, "scale": 0.7, "unidirectional": 1}
MASKED |= {"attention_bias": floats(1, 2, 4, 4)}


def recurrent(gates, functions, weights=None, base=None, **more):
    def all_are(name):
        return {"activations": [name] * functions}

    return case(
        X,
        *(weights or [floats(1, 3 * gates, 5), floats(1, 3 * gates, 3)]),
        base={"hidden_size": 3} | (base or {}),
        activations=[Given(["Softsign"] * functions), Misfit(["Odd"] * functions)],
        activation_alpha=Given(
            [0.3, 0.1, 0.6][:functions],
            **all_are("HardSigmoid"),
            activation_alpha=[0.2] * functions,
            activation_beta=[0.5] * functions,
        ),
        activation_beta=Given(
            [0.3, 0.1, 0.6][:functions],
            **all_are("ScaledTanh"),
            activation_alpha=[0.9] * functions,
            activation_beta=[0.5] * functions,
        ),
        clip=0.5,
        direction="reverse",
        hidden_size=Misfit(4),
        B=floats(1, 6 * gates),
        sequence_lens=np.int32([1, 3, 2, 3]),
        initial_h=floats(1, 4, 3),
        **more,
    )


def reduction():
    last = {"axes": ints(2), "opset": 18}
    return case(
        np.abs(X),
        axes=[Given([1], opset=11), Given(ints(1), opset=18)],
        keepdims=Given(0, **last),
        noop_with_empty_axes=Given(1, opset=18),
    )


def causal_conv(opset, **more):
    return case(
        X,
        floats(4, 1, 3),
        base={"opset": opset, "outputs": "y state"},
        activation="silu",
        bias=floats(4),
        past_state=floats(3, 4, 2),
        **more,
    )


def linear_attention(opset, **more):
    gates = {"decay": -np.abs(floats(1, 4, 2)), "beta": np.abs(floats(1, 4, 2, seed=1)) / 4}
    return case(
        *(x / 4 for x in HEADS),
        base={"opset": opset, "outputs": "y state", "q_num_heads": 2, "kv_num_heads": 2} | gates,
        q_num_heads=Misfit(3),
        kv_num_heads=Misfit(3),
        scale=0.7,
        past_state=floats(1, 2, 16, 16),
        decay=-np.abs(floats(1, 4, 32)),
        beta=np.abs(floats(1, 4, 1)) / 4,
        **more,
    )


REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
AFTER_PAST = {"past_key": PAST, "past_value": PAST, "seqlens_k": np.int32([6])}
AFTER_PAST |= {"total_sequence_length": np.int32(7)}
TURNED = {"do_rotary": 1, "cos_cache": COS, "sin_cache": SIN}
CELL = {"initial_c": floats(1, 4, 3, seed=1), "P": floats(1, 9), "input_forget": 1}
SCALED = {f"{name}_scale": np.abs(floats(1, 12)) / 50 for name in "WR"}
SCALED |= {f"{name}_zero_point": np.full((1, 12), 50, np.uint8) for name in "WR"}
WINDOWS = {"output_datatype": TensorProto.DOUBLE, "periodic": 0}
GRID = floats(2, 5, 3, 2)
BOXES = np.abs(floats(2, 30, 4))
REGIONS = np.float32([[0.5, 1, 4, 5.5], [-3, 2, 9, 2.2]])


def quantized(*shape, scale=0.0137, zero=40):
    """Codes, their scale and their zero point. The scales are such that no result is a tie."""
    return [small(*shape), np.float32(scale), np.uint8(zero)]


def with_optional_zeros(operands, *names, **variants):
    """With zero points of 0, and a variant of each. ONNX Runtime fails if one is left out."""
    found = case(*operands, **variants, **dict.fromkeys(names, np.uint8(7)))
    found.operands = [0 * x if x.dtype == np.uint8 and x.ndim == 0 else x for x in found.operands]
    return found


CODES, Y_CODES = quantized(2, 4, 7, 4), quantized(scale=0.0191, zero=90)[1:]
QLINEAR_CONV = [*CODES, *quantized(4, 4, 3, 2, scale=0.00113), *Y_CODES]
QLINEAR_SETTINGS = CONV | {"B": np.int32([900, -4000, 7, 2500]), "group": Misfit(2)}
QLINEAR_PAIR = [*CODES, *quantized(7, 1, scale=0.0171), *Y_CODES]
PAIR_ZEROS = "A_zero_point", "B_zero_point", "C_zero_point"

CASES = {
    **{f"{kind}Window": case(np.int64(9), **WINDOWS) for kind in ("Blackman", "Hann")},
    "AffineGrid": case(floats(2, 2, 3), ints(2, 1, 3, 4), align_corners=1),
    "CumProd": case(X, np.int64(1), base={"opset": 26}, exclusive=1, reverse=1),
    "DFT": case(
        floats(2, 7, 6, 1),
        axis=[Given(2, opset=17), Given(np.int64(1))],
        inverse=1,
        onesided=1,
        dft_length=[Given(np.int64(4)), Given(np.int64(11))],
    ),
    "GeGLU": case(X, X * X, base={"opset": 29}, approximate="tanh"),
    "GridSample": case(
        IMAGE,
        GRID,
        align_corners=1,
        mode=[Given("nearest"), Given("cubic")],
        padding_mode=[Given("border"), Given("reflection"), Given("reflection", align_corners=1)],
    ),
    "HammingWindow": case(
        np.int64(9), alpha=Given(0.7, opset=29), beta=Given(0.1, opset=29), **WINDOWS
    ),
    "LogCumSumExp": case(X, base={"opset": 29}, axis=1),
    "MelWeightMatrix": case(
        *ints(20, 400, 16000), *np.float32([60, 7600]), output_datatype=TensorProto.DOUBLE
    ),
    "NonMaxSuppression": case(
        BOXES,
        floats(2, 3, 30),
        base={"max_output_boxes_per_class": ints(9)},
        center_point_box=1,
        max_output_boxes_per_class=ints(2),
        iou_threshold=[Given(np.float32([0.3])), Misfit(np.float32([1.5]))],
        score_threshold=np.float32([0.8]),
    ),
    "ReverseSequence": case(
        floats(3, 3, 2),
        ints(3, 1, 2),
        batch_axis=Misfit(0),
        time_axis=Misfit(1),
    ),
    "RoiAlign": case(
        IMAGE,
        REGIONS,
        ints(1, 0),
        base={"output_height": 2},
        coordinate_transformation_mode="output_half_pixel",
        mode="max",
        output_height=3,
        output_width=2,
        sampling_ratio=2,
        spatial_scale=0.5,
    ),
    "SwiGLU": case(X, X * X, base={"opset": 28}, alpha=0.3),
    "Unique": case(
        small(6, 2, below=2) + np.float32(1),
        base={"outputs": "y at back n"},
        axis=0,
        sorted=Given(0, axis=0),
    ),
    "com.microsoft.DynamicQuantizeLSTM": recurrent(
        4, 3, [small(1, 5, 12), small(1, 3, 12)], SCALED, **CELL
    ),
    **{f"Reduce{kind}": reduction() for kind in REDUCTIONS},
    **{
        op: case(np.round(X), axis=1, keepdims=0, select_last_index=1)
        for op in ("ArgMax", "ArgMin")
    },
    **{op: case(X, axis=0) for op in ("Hardmax", "LogSoftmax", "Softmax", "Flatten")},
    **{
        op: case(X, alpha=0.3)
        for op in ("Celu", "Elu", "LeakyRelu", "ThresholdedRelu", "com.microsoft.QuickGelu")
    },
    "Attention": case(
        *HEADS,
        base={"q_num_heads": 2, "kv_num_heads": 2, "opset": 25},
        is_causal=1,
        q_num_heads=Misfit(3),
        kv_num_heads=Misfit(3),
        left_window_size=1,
        right_window_size=1,
        qk_matmul_output_mode=Given(3, outputs="y - - scores"),
        scale=[Given(0.7), Given(0.0)],
        softcap=0.5,
        attn_mask=floats(4, 4),
        past_key=Given(PAST * 2, past_key=PAST, past_value=PAST, outputs="y k v"),
        past_value=Given(PAST * 2, past_key=PAST, past_value=PAST, outputs="y k v"),
        nonpad_kv_seqlen=ints(2),
    ),
    "AveragePool": case(
        IMAGE, base={"kernel_shape": [3, 2]}, **POOL, count_include_pad=Given(1, pads=[1] * 4)
    ),
    "BatchNormalization": case(IMAGE, *(np.abs(floats(4, seed=s)) for s in range(4)), epsilon=0.5),
    "BitShift": case(small(4), small(4, below=3), base={"direction": "LEFT"}, direction="RIGHT"),
    "Cast": case(X * 9, base={"to": TensorProto.DOUBLE}, to=TensorProto.INT32),
    "Clip": case(
        X,
        min=[Given(0.1, opset=10), Given(np.float32(0.1))],
        max=[Given(0.1, opset=10), Given(np.float32(0.1))],
    ),
    "Compress": case(X, [True, False, True], axis=1),
    "Concat": case(X, X, base={"axis": 0}, axis=1),
    "Conv": case(IMAGE, KERNEL, **CONV, group=Misfit(2), B=floats(4)),
    "ConvInteger": case(
        small(1, 4, 7, 6),
        small(4, 4, 3, 2),
        **CONV,
        group=Misfit(2),
        x_zero_point=np.uint8(3),
        w_zero_point=np.uint8(5),
    ),
    "ConvTranspose": case(
        IMAGE,
        KERNEL,
        **CONV,
        group=2,
        output_padding=Given([1, 0], strides=[2, 2]),
        output_shape=Given([14, 11], strides=[2, 2]),
        B=floats(4),
    ),
    "CumSum": case(X, np.int64(1), exclusive=1, reverse=1),
    "DepthToSpace": case(floats(1, 16, 2, 3), base={"blocksize": 2}, blocksize=4, mode="CRD"),
    "DequantizeLinear": case(
        small(4, 4),
        floats(4),
        base={"opset": 23},
        axis=0,
        block_size=Given(2, x_scale=floats(4, 2), block_size=3),
        output_dtype=Given(TensorProto.FLOAT16, x_scale=np.float32([1, 2, 4, 8])),
        x_zero_point=small(4),
    ),
    "Einsum": case(X, base={"equation": "ijk->i"}, equation="ijk->kj"),
    "EyeLike": case(X[0], dtype=TensorProto.INT64, k=1),
    "GRU": recurrent(3, 2, layout=1, linear_before_reset=1),
    "Gather": case(X, ints(2, 0), axis=1),
    "GatherElements": case(floats(3, 3), PLACES, axis=1),
    "GatherND": case(X, ints(2, 0, 1)[:, None], batch_dims=1),
    "Gelu": case(X, approximate="tanh"),
    "Gemm": case(
        floats(4, 4),
        floats(4, 4, seed=1),
        alpha=0.5,
        beta=Given(0.5, C=floats(4)),
        transA=1,
        transB=1,
        C=floats(4),
    ),
    "GroupNormalization": case(
        IMAGE,
        floats(4),
        floats(4, seed=1),
        base={"num_groups": 2, "opset": 21},
        epsilon=0.5,
        num_groups=1,
    ),
    "HardSigmoid": case(X, alpha=0.3, beta=0.1),
    "InstanceNormalization": case(IMAGE, floats(4), floats(4, seed=1), epsilon=0.5),
    "IsInf": case(np.float32([1, np.inf, -np.inf]), detect_negative=0, detect_positive=0),
    "LRN": case(IMAGE, base={"size": 3, "alpha": 0.5}, alpha=0.1, beta=0.5, bias=2.0, size=1),
    "LSTM": recurrent(4, 3, layout=1, **CELL),
    "LayerNormalization": case(X, floats(5), axis=1, epsilon=0.5, B=floats(5, seed=1)),
    "LpNormalization": case(X, axis=0, p=1),
    "MatMulInteger": case(
        small(3, 4), small(4, 5), a_zero_point=np.uint8(3), b_zero_point=np.uint8(5)
    ),
    "MaxPool": case(
        IMAGE, base={"kernel_shape": [3, 2]}, **POOL, storage_order=Given(1, outputs="y at")
    ),
    "MeanVarianceNormalization": case(IMAGE, axes=[1], epsilon=Given(0.5, opset=29)),
    "Mod": case(ints(-7, 7), ints(3, -3), fmod=1),
    "OneHot": case(ints(0, 2), np.int64(3), np.float32([0, 1]), axis=0),
    "Pad": case(
        X,
        base={"pads": ints(0, 1, 0, 0, 2, 1)},
        mode="edge",
        value=Given(2.0, opset=10, pads=[0, 1, 0, 0, 2, 1]),
        pads=Given([1, 0, 0, 0, 0, 0], opset=10, pads=[0, 1, 0, 0, 2, 1]),
        constant_value=np.float32(2),
        axes=ints(2, 0, 1),
    ),
    "QuantizeLinear": case(
        np.abs(floats(4, 4)) * 900,
        np.float32([0.11, 0.13, 0.17, 0.19]),
        base={"opset": 23, "output_dtype": TensorProto.UINT16},
        axis=0,
        block_size=Given(2, y_scale=np.abs(floats(4, 2)) + 1, block_size=3),
        output_dtype=TensorProto.INT8,
        y_zero_point=small(4, dtype=np.uint16),
    ),
    "RMSNormalization": case(X, floats(5), base={"opset": 23}, axis=1, epsilon=0.5),
    "RNN": recurrent(1, 1, layout=1),
    "Reshape": case(floats(0, 3, 4), ints(0, 3, 0), allowzero=1),
    "Resize": case(
        IMAGE,
        base={"scales": np.float32([1, 1, 0.6, 1.7])},
        antialias=Given(1, **LINEAR),
        axes=Given([3, 2], axes=[2, 3], scales=np.float32([0.6, 1.7])),
        coordinate_transformation_mode=Given("asymmetric", **LINEAR),
        cubic_coeff_a=Given(-0.5, mode="cubic"),
        exclude_outside=Given(1, mode="cubic"),
        extrapolation_value=Given(3.0, **CROP, **SIZED, roi=WHOLE * np.float32([1] * 7 + [2])),
        keep_aspect_ratio_policy=Given("not_larger", scales=None, sizes=ints(5, 11), axes=[2, 3]),
        mode="linear",
        nearest_mode="ceil",
        roi=Given(WHOLE * np.float32([1] * 7 + [0.5]), **CROP, **SIZED, roi=WHOLE),
        scales=np.float32([1, 1, 2, 2]),
        sizes=Given(ints(2, 4, 3, 3), **SIZED),
    ),
    "RotaryEmbedding": case(
        HEADS[0],
        COS,
        SIN,
        base={"opset": 23, "num_heads": 2, "position_ids": ORDER},
        interleaved=1,
        num_heads=Misfit(3),
        rotary_embedding_dim=Misfit(32),
        position_ids=ORDER + 1,
    ),
    "STFT": case(
        floats(1, 16, 1),
        np.int64(2),
        base={"frame_length": np.int64(8)},
        onesided=0,
        window=floats(8),
        frame_length=np.int64(4),
    ),
    "Scatter": case(floats(3, 3), [[1], [2], [0]], floats(3, 1), base={"opset": 10}, axis=1),
    "ScatterElements": case(floats(3, 3), [[1], [2], [0]], floats(3, 1), axis=1, reduction="add"),
    "ScatterND": case(X, [[1]], floats(1, 4, 5), reduction="mul"),
    "Selu": case(X, alpha=0.3, gamma=2.0),
    "Shape": case(X, start=1, end=1),
    "Shrink": case(X, bias=0.3, lambd=1.0),
    "SimplifiedLayerNormalization": case(X, floats(5), axis=1, epsilon=0.5),
    "Slice": case(
        X,
        base={"starts": ints(1), "ends": ints(3)},
        starts=Given([0], opset=9, starts=[1], ends=[3]),
        ends=Given([2], opset=9, starts=[1], ends=[3]),
        axes=[Given([1], opset=9, starts=[1], ends=[3]), Given(ints(1))],
        steps=Given(ints(2), axes=ints(1)),
    ),
    "SpaceToDepth": case(
        floats(1, 2, 4, 4), base={"blocksize": 2}, blocksize=4, mode=Given("CRD", opset=28)
    ),
    "Split": case(
        floats(4, 6),
        base={"outputs": "y z", "opset": 13},
        axis=1,
        split=[Given([1, 3], opset=11), Given(ints(1, 3))],
        num_outputs=Misfit(3, opset=18),
    ),
    "Squeeze": case(floats(1, 3, 1), axes=[Given([0], opset=11), Given(ints(0))]),
    "Swish": case(X, base={"opset": 24}, alpha=0.3),
    "TensorScatter": case(
        floats(1, 4, 4),
        floats(1, 2, 4),
        base={"opset": 24},
        axis=Misfit(2),
        mode=Misfit("linear", mode="circular", write_indices=ints(3)),
        write_indices=ints(1),
    ),
    "TopK": case(
        X,
        base={"outputs": "y at", "K": ints(2)},
        axis=1,
        largest=0,
        k=Given(3, opset=9, K=None, k=2),
    ),
    "Transpose": case(X, perm=[1, 0, 2]),
    "Trilu": case(X, upper=0, k=np.int64(1)),
    "Unsqueeze": case(X, axes=Given([0], opset=11, axes=[1])),
    "Upsample": case(IMAGE, np.float32([1, 1, 2, 2]), base={"opset": 9}, mode="linear"),
    "com.microsoft.Attention": case(
        HEADS[0],
        floats(32, 96) / 6,
        base={"num_heads": 2, "bias": floats(96), "mask_index": PADDING},
        **MASKED,
        qkv_hidden_sizes=Misfit([16, 16, 16]),
        bias=floats(96, seed=1),
        mask_index=np.int32([2]),
    ),
    "com.microsoft.FastGelu": case(X, bias=floats(5)),
    "com.microsoft.FusedMatMul": case(
        floats(4, 4), floats(4, 4, seed=1), alpha=0.5, transA=1, transB=1
    ),
    "com.microsoft.GatherBlockQuantized": case(
        small(4, 32),
        ints(3, 0),
        floats(4, 2),
        base={"block_size": 32},
        bits=Misfit(8),
        block_size=Misfit(16),
        quantize_axis=Misfit(0),
        zero_points=small(4, 1),
    ),
    "com.microsoft.GroupQueryAttention": case(
        *HEADS,
        base={
            "num_heads": 2,
            "kv_num_heads": 2,
            "seqlens_k": np.int32([3]),
            "total_sequence_length": np.int32(4),
            "outputs": "y k v",
        },
        num_heads=Misfit(3),
        kv_num_heads=Misfit(3),
        key=HEADS[0],
        value=HEADS[0],
        past_key=Given(PAST * 2, **AFTER_PAST),
        past_value=Given(PAST * 2, **AFTER_PAST),
        local_window_size=2,
        scale=0.7,
        smooth_softmax=1,
        softcap=0.5,
        do_rotary=Given(1, **TURNED | {"do_rotary": 0}),
        rotary_interleaved=Given(1, **TURNED),
        cos_cache=Given(SIN, **TURNED),
        sin_cache=Given(COS, **TURNED),
        position_ids=Given(ORDER, **TURNED, **AFTER_PAST),
        attention_bias=floats(1, 2, 4, 4),
        head_sink=floats(2),
    ),
    "com.microsoft.MatMulNBits": case(
        floats(3, 64),
        small(5, 2, 16),
        floats(5, 2),
        base={"K": 64, "N": 5, "block_size": 32},
        K=Misfit(32),
        N=Misfit(4),
        bits=Misfit(8),
        block_size=Misfit(16),
        zero_points=small(5, 1),
        g_idx=Misfit(np.int32([1, 0] * 32)),
        bias=floats(5),
    ),
    "com.microsoft.MoE": case(
        floats(4, 32),
        floats(4, 3),
        floats(3, 64, 32) / 6,
        base=SWIGLU | {"k": 1, "fc2_experts_weights": floats(3, 32, 32) / 6},
        **EXPERTS,
        normalize_routing_weights=0,
        activation_type=Given(
            "silu",
            activation_type="relu",
            swiglu_fusion=0,
            fc1_experts_weights=floats(3, 32, 32) / 6,
        ),
    ),
    "com.microsoft.MultiHeadAttention": case(
        *HEADS,
        base={"num_heads": 2, "key_padding_mask": PADDING},
        **MASKED,
        key=HEADS[0],
        value=HEADS[0],
        bias=floats(96),
        key_padding_mask=np.int32([2]),
        **{
            name: Given(
                PAST * 2, past_key=PAST, past_value=PAST, key_padding_mask=None, outputs="y k v"
            )
            for name in ("past_key", "past_value")
        },
    ),
    "com.microsoft.QMoE": case(
        floats(4, 32),
        floats(4, 3),
        pack(small(3, 64, 32, below=16), 4),
        base=SWIGLU
        | {"k": 1, "fc2_experts_weights": pack(small(3, 32, 32, below=16), 4)}
        | {"fc1_scales": np.abs(floats(3, 64)) / 20, "fc2_scales": np.abs(floats(3, 32)) / 20},
        **EXPERTS,
        **{f"{layer}expert_weight_bits": Misfit(8) for layer in ("", "fc1_", "fc2_")},
        fc1_scales=np.abs(floats(3, 64, seed=1)) / 20,
        fc2_scales=np.abs(floats(3, 32, seed=1)) / 20,
        fc1_zero_points=small(3, 32),
        fc2_zero_points=small(3, 16),
        router_weights=Given(np.abs(floats(4, 3, seed=1)), k=2),
    ),
    "CausalConvWithState": causal_conv(27, dilation=Given(2, opset=29)),
    "LinearAttention": linear_attention(
        27, v_num_heads=Given(4, opset=29, update_rule="linear", decay=None, beta=None)
    ),
    "com.microsoft.CausalConvWithState": causal_conv(
        20, dilation=2, channels_last=Given(1, weight=floats(4, 1, 3), input=floats(3, 4, 4))
    ),
    "com.microsoft.LinearAttention": linear_attention(20),
    "com.microsoft.LinearAttentionGate": case(
        X, floats(5), floats(5, seed=1), base={"b": X, "outputs": "y beta"}, b=X * X
    ),
    "com.microsoft.GatedAdd": case(X, X * X, floats(3, 4, 1)),
    "com.microsoft.GatedRMSNorm": case(X, floats(5), X * X, epsilon=0.5, activation="sigmoid"),
    "com.microsoft.MRotaryEmbedding": case(
        HEADS[0],
        np.stack([ORDER, ORDER + 1, ORDER + 2]),
        COS,
        SIN,
        base={"num_heads": 2, "mrope_section": [4, 2, 2]},
        interleaved=1,
        mrope_layout=1,
        mrope_section=[2, 3, 3],
        num_heads=Misfit(3),
        rotary_embedding_dim=Misfit(8),
    ),
    "com.microsoft.RotaryEmbedding": case(
        HEADS[0],
        ORDER,
        COS,
        SIN,
        base={"num_heads": 2},
        interleaved=1,
        num_heads=Misfit(3),
        rotary_embedding_dim=Misfit(8),
    ),
    "com.microsoft.SkipLayerNormalization": case(
        X, X * X, floats(5), epsilon=0.5, beta=floats(5, seed=1), bias=floats(5, seed=2)
    ),
    "com.microsoft.SkipSimplifiedLayerNormalization": case(
        X, X * X, floats(5), epsilon=0.5, bias=floats(5, seed=2)
    ),
    "QLinearConv": case(*QLINEAR_CONV, **QLINEAR_SETTINGS),
    "com.microsoft.QLinearConv": case(*QLINEAR_CONV, **QLINEAR_SETTINGS, channels_last=1),
    "com.microsoft.QGemm": case(
        *quantized(5, 5),
        small(5, 5, below=120),
        np.float32([0.011, 0.013, 0.017, 0.019, 0.023]),
        np.uint8([60, 50, 40, 70, 65]),
        C=Given(np.int32([900, -4000, 7, 2500, 1]), alpha=0.7),
        alpha=0.3,
        transA=1,
        transB=1,
    ),
    "com.microsoft.QLinearAdd": with_optional_zeros(QLINEAR_PAIR, *PAIR_ZEROS),
    "com.microsoft.QLinearMul": with_optional_zeros(QLINEAR_PAIR, *PAIR_ZEROS),
    "com.microsoft.QLinearSigmoid": with_optional_zeros(
        CODES + Y_CODES, "X_zero_point", "Y_zero_point"
    ),
    "com.microsoft.QLinearLeakyRelu": with_optional_zeros(
        CODES + Y_CODES,
        "X_zero_point",
        "Y_zero_point",
        alpha=Given(0.3, X_zero_point=np.uint8(50), Y_zero_point=np.uint8(50)),
    ),
    "com.microsoft.QLinearAveragePool": with_optional_zeros(
        CODES + Y_CODES,
        "x_zero_point",
        "y_zero_point",
        base={"kernel_shape": [3, 2]},
        **{name: value for name, value in POOL.items() if name != "dilations"},
        channels_last=1,
        count_include_pad=Given(1, pads=[1, 1, 1, 1]),
    ),
    "com.microsoft.QLinearGlobalAveragePool": case(*CODES, *Y_CODES, channels_last=1),
    "com.microsoft.QLinearConcat": case(
        *Y_CODES, *CODES, *quantized(2, 4, 7, 4, scale=0.0171), base={"axis": 0}, axis=-1
    ),
    "com.microsoft.NhwcMaxPool": case(small(2, 7, 6, 4), base={"kernel_shape": [3, 2]}, **POOL),
    "com.microsoft.DynamicQuantizeMatMul": case(
        X, small(5, 3), np.float32([0.011, 0.013, 0.017]), b_zero_point=small(3), bias=floats(3)
    ),
    "com.microsoft.MatMulIntegerToFloat": case(
        small(2, 4, 5),
        small(5, 3),
        np.float32(0.1),
        np.float32([0.011, 0.013, 0.017]),
        a_zero_point=np.uint8(9),
        b_zero_point=small(3),
        bias=floats(3),
    ),
}
