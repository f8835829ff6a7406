"""Every attribute and optional input in the schemas of onnx and ONNX Runtime is applied or refused.

Each either has a case in attribute_cases.py, or is listed here with a reason, or must be refused by
name. So one that is accepted and never read fails, as does one that a new schema adds unnoticed.
"""

import re
from collections import defaultdict
from functools import cache

import numpy as np
import onnx
import pytest
from attribute_cases import CASES, COS, HEADS, IMAGE, SIN, Case, Given, Misfit
from graphs import floats, model, node, onnxruntime_outputs
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi._pybind_state import get_all_operator_schema

# These cannot change the result of anything that Hearth runs.
NO_EFFECT = {
    "BatchNormalization": "momentum",  # Only in training.
    "Dropout": "ratio seed",
    "Cast": "saturate round_mode",  # Only to 8-bit floats.
    "CastLike": "saturate round_mode",
    "QuantizeLinear": "saturate",
    "LinearAttention": "chunk_size",  # A hint for speed.
    "com.microsoft.LinearAttention": "chunk_size",
    "Range": "stash_type",  # Each element is computed afresh, and wider than either type.
    "SequenceEmpty": "dtype",  # A sequence has the type of its items.
    "TopK": "sorted",  # Unsorted results may have any order.
}
# A change in one setting alone does not show these, or no other runtime computes the same.
TESTED_APART = {
    # Below.
    "Attention": "softmax_precision",
    "QuantizeLinear": "precision",
    "Dropout": "training_mode",
    "GroupNormalization": "stash_type",
    "LayerNormalization": "stash_type",
    "RMSNormalization": "stash_type",
    "SimplifiedLayerNormalization": "stash_type",
    "com.microsoft.GroupQueryAttention": "sliding_window_cache q_norm_weight k_norm_weight "
    "q_norm_epsilon k_norm_epsilon qk_norm_epsilon",
    "RandomNormal": "dtype mean scale seed shape",
    "RandomNormalLike": "dtype mean scale seed",
    "RandomUniform": "dtype high low seed shape",
    "RandomUniformLike": "dtype high low seed",
    # test_networks.py.
    "com.microsoft.QGemm": "y_scale y_zero_point",
    "com.microsoft.QLinearSoftmax": "axis opset x_zero_point",
    # test_onnx_suite.py: their attributes are tensors and graphs.
    "Constant": "value value_float value_floats value_int value_ints",
    "ConstantOfShape": "value",
    "If": "then_branch else_branch",
    # test_loops.py
    "Loop": "body M cond v_initial",
    "Scan": "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
    "scan_output_directions",
    "ConcatFromSequence": "axis new_axis",
    "SequenceErase": "position",
    "SequenceInsert": "position",
    "SplitToSequence": "axis keepdims split",
    # test_accuracy.py, test_experts.py and test_hybrids.py, in tests/converter.
    "LinearAttention": "update_rule",
    "com.microsoft.LinearAttention": "update_rule",
    "com.microsoft.MatMulNBits": "accuracy_level",
    "com.microsoft.MoE": "swiglu_fusion fc3_experts_weights fc3_experts_bias",
    "com.microsoft.QMoE": "accuracy_level activation_type block_size normalize_routing_weights "
    "swiglu_fusion fc3_experts_weights fc3_experts_bias fc3_scales fc3_zero_points "
    "fc3_expert_weight_bits weights_prepacked",
}
UNUSUAL = {
    "INT": 7,
    "FLOAT": 7.0,
    "STRING": "odd",
    "INTS": [7],
    "FLOATS": [7.0],
    "STRINGS": ["odd"],
}


@cache
def schemas():
    """By operator, then by the opset from which each holds."""
    found = defaultdict(dict)
    for schema in [*get_all_operator_schema(), *onnx.defs.get_all_schemas_with_history()]:
        name = f"{schema.domain}.{schema.name}".lstrip(".")
        found[name][schema.since_version] = schema
    return found


def schema_at(op, opset):
    return schemas()[op][max(since for since in schemas()[op] if since <= opset)]


def one_node(op, case, *changes, constant=False):
    """Gives a model and its inputs. With `constant`, one operand is an input, the rest weights."""
    settings = {"opset": 20, "outputs": "y"} | case.settings
    for change in changes:
        settings |= change
    opset, outputs = settings.pop("opset"), settings.pop("outputs")
    operands = dict(enumerate(case.operands))
    for index, port in enumerate(schema_at(op, opset).inputs):
        if port.name in settings:
            operands[index] = settings.pop(port.name)
    given = {f"x{index}": np.asarray(x) for index, x in operands.items() if x is not None}
    names = [f"x{index}" if f"x{index}" in given else "-" for index in range(len(operands) + 20)]
    while names and names[-1] == "-":
        names.pop()
    attributes = {name: value for name, value in settings.items() if value is not None}
    varying = ["x0", "x1"] if "MoE" in op else ["x1"] if "BlockQuantized" in op else ["x0"]
    inputs = {name: given.pop(name) for name in (varying if constant else list(given))}
    nodes = [node(op, " ".join(names), outputs, **attributes)]
    return model(nodes, inputs, given, outputs.replace("-", ""), opset), inputs


def reference_outputs(source, inputs):
    names = [port.name for port in source.graph.output]
    return dict(zip(names, ReferenceEvaluator(source).run(None, inputs), strict=True))


def expected_outputs(source, inputs):
    """ONNX Runtime's, unless it lacks the case, or departs from the specification there."""
    if source.graph.node[0].op_type == "Attention" and not source.graph.node[0].domain:
        return reference_outputs(source, inputs)
    try:
        return onnxruntime_outputs(source, inputs)
    except Exception:
        if source.graph.node[0].domain:
            raise
        return reference_outputs(source, inputs)


def agree(actual, expected):
    return all(
        (actual[name].shape, actual[name].dtype) == (x.shape, x.dtype)
        and np.allclose(actual[name], x, 1e-4, 1e-4)
        for name, x in expected.items()
    )


def variants_of(case):
    for name, given in case.variants.items():
        several = isinstance(given, list) and isinstance(given[0], Given)
        for each in given if several else [given]:
            yield name, each if isinstance(each, Given) else Given(each)


def fails(hearth, source, inputs):
    package = hearth.fresh() / "model.hearth"
    done = hearth.command("hearth-convert", hearth.save(source), "-o", package, status=None)
    return done.returncode == 1 or hearth.invoke(package, inputs, status=None).returncode == 1


@pytest.mark.parametrize("op", CASES)
def test_each_setting_changes_the_result_as_it_does_elsewhere(op, hearth):
    case = CASES[op]
    # Weights take a node through the converter's passes. A mixture needs them.
    kinds = [True] if "MoE" in op else [False]
    kinds += (
        [True]
        if re.search(
            "^Conv$|QLinear|Nhwc|Integer|QuantizeMatMul|Gemm|NBits|Gather$|BlockQuantized", op
        )
        else []
    )
    for name, given in variants_of(case):
        for constant in kinds:
            source, inputs = one_node(
                op, case, given.others, {name: given.value}, constant=constant
            )
            if isinstance(given, Misfit):
                assert fails(hearth, source, inputs), name
                continue
            expected = expected_outputs(source, inputs)
            without = expected_outputs(*one_node(op, case, given.others, constant=constant))
            assert not agree(without, expected), f"{name} makes no difference in this case"
            actual = hearth.run(hearth.convert(source, "--quant", "f32"), inputs)
            assert agree(actual, expected), name


def settings_without_a_test(op, first_opset):
    """Gives each with its schema, and an unusual value for it."""
    listed = f"{NO_EFFECT.get(op, '')} {TESTED_APART.get(op, '')}".split()
    known = {*listed, *(CASES[op].variants if op in CASES else ())}
    oldest = max([since for since in schemas()[op] if since <= first_opset], default=0)
    for since, schema in sorted(schemas()[op].items(), reverse=True):
        if since < oldest:
            break
        opset = max(since, first_opset)
        for name, attribute in schema.attributes.items():
            if name not in known:
                yield name, name, opset, UNUSUAL.get(attribute.type.name, "odd")
        for index, port in enumerate(schema.inputs):
            if port.option.name == "Optional" and port.name not in known:
                yield port.name, f"input {index}", opset, np.int32([1])
        known |= {*schema.attributes}
        known |= {port.name for port in schema.inputs if port.option.name == "Optional"}


def test_every_other_setting_is_refused_by_name(hearth):
    table = hearth.command("hearth-convert", "--list-operators").stdout
    operators = dict(re.findall(r"^\| `(\S+)` \| (\d+) ", table, re.M))
    operators |= {"com.microsoft.MoE": 1, "com.microsoft.QMoE": 1}
    accepted = []
    for op, since in operators.items():
        for name, cause, opset, value in settings_without_a_test(op, int(since)):
            case = CASES.get(op, Case([], {}))
            change = {name: value} | ({} if "." in op else {"opset": opset})
            source, _ = one_node(op, case, change, constant="MoE" in op)
            report = hearth.command("hearth-convert", hearth.save(source), "--check", status=None)
            if report.returncode != 1 or not re.search(rf"\b({cause}|{name})\b", report.stderr):
                accepted.append(f"{op} {name}")
    assert accepted == []


def test_the_newest_opset_is_taken(hearth):
    inputs, opset = {"x": floats(2, 3, 4)}, onnx.defs.onnx_opset_version()
    nodes = [node("Gemm", "x w b", "h"), node("Relu", "h")]
    source = model(nodes, inputs, {"w": floats(4, 5), "b": floats(5)}, opset=opset)
    assert agree(hearth.run(hearth.convert(source), inputs), reference_outputs(source, inputs))


def test_an_attribute_of_the_wrong_type_is_refused(hearth):
    for attributes in ({"axis": 1.0}, {"axis": "1"}):
        source = model([node("Softmax", "x", **attributes)], {"x": IMAGE})
        assert "axis has the wrong type" in hearth.report(source, status=1)["problems"][0]["reason"]


def test_a_fusion_does_not_swallow_an_unknown_attribute(hearth):
    nodes = [node("Transpose", "w", "t", conjugate=1), node("MatMul", "x t")]
    source = model(nodes, {"x": floats(2, 3)}, {"w": floats(4, 3)})
    assert "conjugate" in hearth.report(source, status=1)["problems"][0]["reason"]


def assert_matches_reference(hearth, op, case, *changes):
    source, inputs = one_node(op, case, *changes)
    expected = reference_outputs(source, inputs)
    assert not agree(reference_outputs(*one_node(op, case, *changes[:-1])), expected)
    assert agree(hearth.run(hearth.convert(source), inputs), expected)


@pytest.mark.parametrize("kind", [TensorProto.FLOAT16, TensorProto.BFLOAT16])
def test_quantizing_divides_in_its_precision(kind, hearth):
    assert_matches_reference(hearth, "QuantizeLinear", CASES["QuantizeLinear"], {"precision": kind})


def test_a_softmax_has_its_precision(hearth):
    # Scores of 4,096 and 4,097 are equal as half floats.
    q, k, v = (np.float32(x).reshape(1, 1, -1, 1) for x in ([1], [4096, 4097], [0, 1]))
    case = Case([q, k, v], {}, {"opset": 23, "scale": 1.0})
    source, inputs = one_node("Attention", case, {"softmax_precision": TensorProto.FLOAT16})
    assert hearth.run(hearth.convert(source), inputs)["y"].item() == 0.5


def test_a_mean_variance_norm_adds_its_epsilon_to_the_deviation(hearth):
    x = IMAGE * np.float32(1e-9)
    source, inputs = one_node("MeanVarianceNormalization", Case([x], {}))
    centered = x - x.mean((0, 2, 3), keepdims=True)
    expected = centered / (x.std((0, 2, 3), keepdims=True) + np.float32(1e-9))
    assert agree(hearth.run(hearth.convert(source), inputs), {"y": expected})


def test_an_undefined_stash_type_is_the_default(hearth):
    operands = [np.float32([[1, 2, 4]]), np.float32([1, 2, 3])]
    source, inputs = one_node("LayerNormalization", Case(operands, {}, {"stash_type": 0}))
    actual, expected = (
        hearth.run(hearth.convert(source), inputs),
        onnxruntime_outputs(source, inputs),
    )
    for name, tensor in expected.items():
        np.testing.assert_allclose(actual[name], tensor, rtol=1e-5)


@pytest.mark.parametrize("kind", ["Group", "Layer", "RMS", "SimplifiedLayer"])
def test_a_norm_has_its_stash_type(kind, hearth):
    # The squares of these overflow float32.
    x, weights = np.float32([[[3e30, -3e30]]]), [np.float32([1])]
    settings = {"opset": 23, "stash_type": TensorProto.DOUBLE}
    if kind == "Group":
        weights, settings = [*weights, np.float32([0])], settings | {"num_groups": 1}
    source, inputs = one_node(f"{kind}Normalization", Case([x, *weights], {}, settings))
    assert agree(hearth.run(hearth.convert(source), inputs), {"y": np.sign(x)})


def test_dropout_refuses_to_train(hearth):
    source, inputs = one_node("Dropout", Case([IMAGE], {}), {"training_mode": np.array(True)})
    assert "training mode" in hearth.invoke(hearth.convert(source), inputs, status=1).stderr


@pytest.mark.parametrize("op", ["Normal", "NormalLike", "Uniform", "UniformLike"])
def test_random_numbers_follow_their_attributes(op, hearth):
    like, shape = op.endswith("Like"), [50, 200]
    settings = {"mean": 3.0, "scale": 3**-0.5} if "Normal" in op else {"low": 2.0, "high": 4.0}
    settings |= {"dtype": TensorProto.DOUBLE} | ({} if like else {"shape": shape})
    case = Case([floats(*shape)] if like else [], {}, settings)
    sources = [one_node(f"Random{op}", case, {"seed": seed}) for seed in (1.0, 2.0)]
    first, second = (hearth.run(hearth.convert(source), x)["y"] for source, x in sources)
    assert (first.shape, first.dtype) == ((50, 200), np.float64)
    # Five standard errors of 10,000 draws.
    assert (first.mean(), first.std()) == pytest.approx((3, 3**-0.5), abs=0.03)
    assert (first != second).any()


GQA = "com.microsoft.GroupQueryAttention"


@pytest.mark.parametrize("name", ["q_norm_epsilon", "k_norm_epsilon", "qk_norm_epsilon"])
def test_grouped_attention_normalizes_its_heads(name, hearth):
    """ONNX Runtime has these norms only for CUDA, so it is given the normalized heads."""
    weights = {"q_norm_weight": floats(16), "k_norm_weight": floats(16, seed=1)}
    normalized = {}
    for port, x, (label, weight) in zip(("query", "key"), HEADS, weights.items(), strict=False):
        heads, epsilon = x.reshape(1, 4, 2, 16), 0.5 if label[0] in name.split("_")[0] else 1e-6
        root = np.sqrt((heads**2).mean(-1, keepdims=True) + np.float32(epsilon))
        normalized[port] = (heads / root * weight).reshape(x.shape)
    source, inputs = one_node(GQA, CASES[GQA], weights, {name: 0.5})
    expected = onnxruntime_outputs(*one_node(GQA, CASES[GQA], normalized))
    assert agree(hearth.run(hearth.convert(source), inputs), expected)


@pytest.mark.parametrize(("capacity", "steps"), [(3, [4, 1, 4]), (5, [1, 4, 1, 1, 1, 1])])
def test_a_sliding_window_cache_keeps_the_latest_positions(capacity, steps, hearth):
    settings = {"sliding_window_cache": 1, "local_window_size": 3}
    settings |= {"do_rotary": 1, "cos_cache": COS, "sin_cache": SIN}
    past, total = dict.fromkeys("kv", np.zeros((1, 2, capacity, 16), np.float32)), 0
    for tokens in steps:
        total += tokens
        step = {name: floats(1, tokens, 32, seed=total + len(name)) for name in ("query", "key")}
        step |= {"value": floats(1, tokens, 32), "past_key": past["k"], "past_value": past["v"]}
        step |= {"seqlens_k": np.int32([total - 1]), "total_sequence_length": np.int32(total)}
        source, inputs = one_node(GQA, CASES[GQA], settings, step)
        actual, past = (
            hearth.run(hearth.convert(source), inputs),
            onnxruntime_outputs(source, inputs),
        )
        # The schema's count of the rows that are specified.
        dropped = capacity - 2
        rows = total - dropped * max(-((capacity - total) // dropped), 0)
        assert actual["k"].shape == past["k"].shape
        for name, x in past.items():
            own = np.s_[:] if name == "y" else np.s_[:, :, :rows]
            np.testing.assert_allclose(actual[name][own], x[own], 1e-4, 1e-4)
