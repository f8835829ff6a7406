#include "converter/quantize/formats.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/generic/ops/op_tables.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// The format that holds a quantized matrix's integers as they are.
QuantizedFormat KeptFormat(const Matrix& matrix) {
  const BlockQuantization& source = *matrix.integers();
  QuantizedFormat format{std::max(source.bits, 4), std::min(source.group, kMaxGroup)};
  // Codes of 2 bits are moved to the middle of 4, so the source's middle is the default.
  const auto middle = static_cast<float>(1 << (source.bits - 1));
  for (int row = 0; row < matrix.rows() && !format.zero_points; ++row) {
    for (int group = 0; group < matrix.groups(); ++group) {
      if (matrix.Zero(row, group) != middle) format.zero_points = true;
    }
  }
  return format;
}

// Embeddings, and the last product of the graph.
std::set<ValueId> VocabularyMatrices(const Graph& graph) {
  std::set<ValueId> found;
  ValueId head = kNone;
  for (const Node& node : graph.nodes) {
    if (node.op == op::kEmbed) found.insert(node.inputs[1]);
    if (node.op == op::kLinear) head = node.inputs[1];
  }
  found.insert(head);
  return found;
}

// The matrices that make attention's values, where several query heads share each. They are small,
// and no other kind gains as much from more bits.
std::set<ValueId> SharedValueMatrices(const Graph& graph) {
  std::map<ValueId, ValueId> matrix_behind;
  std::set<ValueId> found;
  for (const Node& node : graph.nodes) {
    if (node.op == op::kLinear) matrix_behind[node.outputs[0]] = node.inputs[1];
    if (node.op == op::kAdd && matrix_behind.contains(node.inputs[0])) {
      matrix_behind[node.outputs[0]] = matrix_behind[node.inputs[0]];
    }
    if (node.op == op::kPagedAttention && node.Int("kv_heads", 0) < node.Int("heads", 0) &&
        matrix_behind.contains(node.inputs[2])) {
      found.insert(matrix_behind[node.inputs[2]]);
    }
  }
  return found;
}

// The products that choose experts. Rounding them would send tokens to other ones.
std::set<ValueId> RouterMatrices(const Graph& graph) {
  std::set<ValueId> scores, found;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool chooses = node->op == op::kTopK || node->op == "TopK";
    if (!chooses && !scores.contains(node->Output(0))) continue;
    if (node->op == op::kLinear || node->op == op::kDense) {
      found.insert(node->inputs[1]);
    } else if (node->Input(0) != kNone) {
      scores.insert(node->inputs[0]);
    }
  }
  return std::ranges::count(graph.nodes, op::kExperts, &Node::op) > 0 ? found : std::set<ValueId>();
}

// A table that is only looked up gains nothing from rotation, and a narrow matrix would be mostly
// padding.
QuantizedFormat FormatFor(const Matrix& matrix, int bits, bool is_multiplied) {
  const QuantizedFormat format = KeepsIntegers(matrix, bits) ? KeptFormat(matrix)
                                 : is_multiplied && matrix.columns() >= kRotatedBlockColumns
                                     ? QuantizedFormat::Rotated(bits)
                                     : QuantizedFormat{.bits = bits};
  return matrix.float_activations() ? WithFloatActivations(format) : format;
}

}  // namespace

bool KeepsIntegers(const Matrix& matrix, int bits) {
  return matrix.integers() != nullptr && matrix.integers()->bits <= bits;
}

QuantizedFormat EightBitFormat(const Matrix& matrix, const QuantizedFormat& narrow) {
  const QuantizedFormat format = FormatFor(matrix, 8, narrow.rotated);
  return narrow.float_activations ? WithFloatActivations(format) : format;
}

QuantizedFormat WithFloatActivations(const QuantizedFormat& format) {
  QuantizedFormat unrounded =
      format.rotated ? QuantizedFormat{.bits = format.bits, .residuals = format.residuals} : format;
  unrounded.float_activations = true;
  return unrounded;
}

void ChooseFormats(Graph& graph, Quantization quantization) {
  if (quantization == Quantization::kF32) return;
  const std::set<ValueId> shared_values = SharedValueMatrices(graph);
  const std::set<ValueId> vocabulary = VocabularyMatrices(graph);
  const std::set<ValueId> routers = RouterMatrices(graph);
  std::set<ValueId> multiplied;
  for (const Node& node : graph.nodes) {
    if (node.op != op::kEmbed) multiplied.insert(node.inputs.begin(), node.inputs.end());
  }
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id == kNone || !graph.values[id].matrix || routers.contains(id)) continue;
      Value& value = graph.values[id];
      const int bits = quantization == Quantization::kQ4 && !shared_values.contains(id) ? 4 : 8;
      // An error in these goes straight into a logit or a token, with no sum to average it.
      const bool sensitive = bits == 4 && vocabulary.contains(id);
      value.format = FormatFor(*value.matrix, bits, multiplied.contains(id) && !sensitive);
      value.format->residuals = sensitive && !KeepsIntegers(*value.matrix, bits);
    }
  }
}

void ChooseGenericFormats(Graph& graph, Quantization quantization) {
  if (quantization == Quantization::kF32) return;
  std::map<ValueId, std::set<std::string_view>> readers;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNone && graph.values[id].matrix) readers[id].insert(node.op);
    }
  }
  for (const ValueId id : RouterMatrices(graph)) readers.erase(id);
  for (const auto& [id, ops] : readers) {
    Value& value = graph.values[id];
    const Matrix& matrix = *value.matrix;
    const int bits = quantization == Quantization::kQ4 && !ops.contains(op::kLookup) ? 4 : 8;
    if (KeepsIntegers(matrix, bits) || (quantization != Quantization::kAuto &&
                                        !ops.contains(op::kConv) && WorthQuantizing(matrix))) {
      value.format = FormatFor(matrix, bits, ops != std::set{op::kLookup});
    }
  }
}

}  // namespace hearth
