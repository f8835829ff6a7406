// What the passes of this folder need to know of nodes and of their constant operands.
#pragma once

#include <optional>

#include "converter/network/graph_editor.h"
#include "engine/kernels/network_kernels.h"

namespace hearth {

// Whether each output element depends only on the inputs' elements at its place, after
// broadcasting.
bool IsElementwise(const Node& node);

// Whether the node only copies or picks elements of its first input, and so commutes with any
// rising function of them. A Pad also adds elements, and does not count.
bool MovesElements(const Node& node);

// Whether the value has one element and at most one axis, for all inputs.
bool IsOneNumber(const GraphEditor& editor, ValueId id);

// Of a constant with one float.
std::optional<float> NumberOf(const Graph& graph, ValueId id);

// A list that older opsets have as an attribute, and newer ones as an input. It is empty if the
// node has neither, and unset if the input is not a constant.
std::optional<std::vector<int64_t>> IntsOf(const Graph& graph, const Node& node,
                                           std::string_view attribute, size_t input);

struct Bounds {
  float min, max;
};
// Of a Relu, or of a Clip with constant bounds.
std::optional<Bounds> BoundsOf(const Graph& graph, const Node& node);

// What a Pad adds, if that is a constant.
std::optional<double> PadValueOf(const Graph& graph, const Node& node);

struct ByteQuantization {
  Rounding rounding;  // For unsigned codes: a signed one counts 128 higher.
  bool is_signed;
};
// Of a QuantizeLinear or DequantizeLinear between float32 and bytes, with one constant scale.
std::optional<ByteQuantization> ByteQuantizationOf(const Graph& graph, const Node& node);

// The attributes y_scale, y_zero and y_range.
Attributes RoundingAttributes(const Rounding& rounding);

}  // namespace hearth
