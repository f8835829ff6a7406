// ONNX Runtime's MoE and QMoE. Each has one tensor for a layer of all its experts.
#include <algorithm>
#include <bit>
#include <cmath>

#include "converter/passes/experts.h"
#include "converter/passes/passes.h"
#include "converter/passes/weight_matrices.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

constexpr std::string_view kAttributes =
    "accuracy_level activation_alpha activation_beta activation_type=gelu|relu|silu|swiglu "
    "block_size expert_weight_bits=2|4|8 fc1_expert_weight_bits=2|4|8 fc2_expert_weight_bits=2|4|8 "
    "fc3_expert_weight_bits=2|4|8 k normalize_routing_weights quant_type=int swiglu_fusion=0|1|2 "
    "swiglu_limit swiglu_limit_after_activation=0 use_sparse_mixer=0 weights_prepacked";

// Only to check a node against.
constexpr OpSpec kSpecs[] = {
    {"com.microsoft.MoE", 1, "F F F F? F F? F? F?", 1, kAttributes},
    {"com.microsoft.QMoE", 1, "F F Z F F? Z F F? Z? F? F? Z? Z? Z? F?", 1, kAttributes},
};

// Of QMoE.
constexpr size_t kZeros = 11, kRouterWeights = 14;

const OpSpec* SpecOf(const Node& node) {
  const auto* spec = std::ranges::find(kSpecs, node.op, &OpSpec::name);
  return spec != std::end(kSpecs) ? spec : nullptr;
}

// The rows of all the experts, one expert after another.
struct Layer {
  Matrix weights;
  std::optional<Constant> biases;
  int experts;

  int rows() const { return weights.rows() / experts; }
};

// The gate, the up or the down of each expert, among a layer's rows.
struct Part {
  const Layer* layer;
  int count;
  int first = 0;
  int step = 1;
};

class Lowering {
 public:
  Lowering(Graph& graph, const Node& node)
      : graph_(graph), node_(node), quantized_(node.op.ends_with("QMoE")) {}

  // Adds nodes only if it succeeds.
  Status Run(bool for_cuda) {
    HEARTH_TRY(CheckedNode::Of(node_, {SpecOf(node_)}));
    const int64_t prepacked = node_.Int("weights_prepacked", -1);
    HEARTH_REQUIRE(!quantized_ || prepacked == 0 || (prepacked < 0 && !for_cuda),
                   "its weights are packed for CUDA; export for the CPU");
    HEARTH_TRY(CheckActivation());
    std::vector<Layer> layers;
    for (size_t index = 0; index < 3 && node_.Input(WeightsInput(index)) != kNone; ++index) {
      HEARTH_ASSIGN(Layer layer, ReadLayer(index));
      HEARTH_REQUIRE(index == 0 || layer.experts == layers[0].experts,
                     "its layers differ in their number of experts");
      layers.push_back(std::move(layer));
    }
    HEARTH_ASSIGN(const std::vector<Part> parts, FindParts(layers));

    std::vector<ValueId> inputs = Route();
    const bool gated = parts.size() == 3;
    inputs.insert(inputs.end(), {AddBiases(parts[0]), gated ? AddBiases(parts[1]) : kNone,
                                 AddBiases(parts.back())});
    for (int expert = 0; expert < layers[0].experts; ++expert) {
      for (const auto& [layer, count, first, step] : parts) {
        const Matrix rows = layer->weights.SomeRows(expert * layer->rows() + first, count, step);
        inputs.push_back(
            graph_.Add({.name = rows.name(), .matrix = std::make_shared<const Matrix>(rows)}));
      }
    }
    Emit(op::kExperts, std::move(inputs), DescribeFunction(gated), {node_.outputs[0]});
    return {};
  }

 private:
  size_t WeightsInput(size_t layer) const { return 2 + layer * (quantized_ ? 3 : 2); }
  std::string_view activation() const { return node_.Text("activation_type", "relu"); }

  Status CheckActivation() const {
    HEARTH_REQUIRE(node_.Int("swiglu_fusion", 0) == 0 ||
                       (activation() == "swiglu" && node_.Input(WeightsInput(2)) == kNone),
                   "its swiglu_fusion needs swiglu, and no third layer");
    if (activation() != "swiglu") return {};
    const float alpha = node_.Float("activation_alpha", 1);
    HEARTH_REQUIRE(std::isnormal(alpha) && std::isfinite(node_.Float("activation_beta", 0)),
                   "its activation_alpha is zero, or it or activation_beta is not finite");
    HEARTH_REQUIRE(node_.Float("swiglu_limit", 1) > 0, "its swiglu_limit is not positive");
    return {};
  }

  Result<std::optional<Constant>> ConstantAt(size_t input) const {
    if (node_.Input(input) == kNone) return std::nullopt;
    const auto& constant = graph_.values[node_.inputs[input]].constant;
    HEARTH_REQUIRE(constant, "its input {} must be a constant", input);
    return *constant;
  }

  Result<Matrix> ReadQuantized(size_t layer, Constant codes) const {
    const int64_t bits = node_.Int(fmt::format("fc{}_expert_weight_bits", layer + 1),
                                   node_.Int("expert_weight_bits", 4));
    const int64_t rows = codes.shape[0], columns = codes.shape[1] * 8 / bits;
    HEARTH_ASSIGN(const auto scales, ConstantAt(WeightsInput(layer) + 1));
    HEARTH_ASSIGN(const auto zeros, ConstantAt(kZeros + layer));
    HEARTH_REQUIRE(scales, "it lacks input {}", WeightsInput(layer) + 1);
    const int64_t group =
        scales->size() == rows
            ? static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(columns, kMinGroup)))
            : node_.Int("block_size", 0);
    return Matrix::FromBlocks(
        std::move(codes), rows, columns,
        {static_cast<int>(bits), static_cast<int>(std::clamp<int64_t>(group, 0, kMaxDimension)),
         *scales, zeros});
  }

  Result<Layer> ReadLayer(size_t index) const {
    HEARTH_ASSIGN(const auto given, ConstantAt(WeightsInput(index)));
    Constant stacked = given.value_or(Constant());
    const Shape shape = stacked.shape;
    HEARTH_REQUIRE(shape.size() == 3, "weight {} is {}, not a matrix for each expert", stacked.name,
                   Describe(shape));
    stacked.shape = {shape[0] * shape[1], shape[2]};
    HEARTH_ASSIGN(Matrix weights,
                  quantized_ ? ReadQuantized(index, stacked) : Matrix::FromFloats(stacked));
    weights.set_float_activations(NeedsFloatActivations(node_));
    HEARTH_ASSIGN(auto biases, ConstantAt(WeightsInput(index + 1) - 1));
    HEARTH_REQUIRE(!biases || (biases->size() == weights.rows() && IsFloat(biases->type)),
                   "the biases of {} do not fit it", weights.name());
    return Layer{std::move(weights), std::move(biases), static_cast<int>(shape[0])};
  }

  Result<std::vector<Part>> FindParts(std::span<const Layer> layers) const {
    const Layer* first = layers.data();
    const Part whole{first, first->rows()}, down{&layers[1], layers[1].rows()};
    if (layers.size() == 3) return std::vector{whole, {&layers[2], layers[2].rows()}, down};
    if (activation() != "swiglu") return std::vector{whole, down};
    const int half = first->rows() / 2;
    HEARTH_REQUIRE(first->rows() % 2 == 0, "its gates and ups are not as many");
    if (node_.Int("swiglu_fusion", 0) == 2)
      return std::vector<Part>{{first, half}, {first, half, half}, down};
    return std::vector<Part>{{first, half, 0, 2}, {first, half, 1, 2}, down};
  }

  Attributes DescribeFunction(bool gated) const {
    const std::string_view name = activation();
    const auto number = [&](std::string_view attribute, float fallback) {
      const float given = name == "swiglu" ? node_.Float(attribute, fallback) : fallback;
      return FloatAttribute(std::isfinite(given) ? given : fallback);
    };
    return {{"function", name == "gelu"   ? "gelu_tanh"
                         : name == "relu" ? "relu"
                                          : "silu"},
            {"gated", IntAttribute(gated ? 1 : 0)},
            {"alpha", number("activation_alpha", 1)},
            {"beta", number("activation_beta", 0)},
            {"limit", number("swiglu_limit", 0)}};
  }

  ValueId AddBiases(const Part& part) {
    const Layer& layer = *part.layer;
    if (!layer.biases) return kNone;
    const std::vector<float> all = layer.biases->Floats();
    std::vector<float> own;
    for (int start = part.first; start < std::ssize(all); start += layer.rows()) {
      for (int row = 0; row < part.count; ++row) own.push_back(all[start + row * part.step]);
    }
    const Shape shape = {layer.experts, part.count};
    return graph_.Add({.name = layer.biases->name,
                       .type = ElementType::kFloat32,
                       .shape = shape,
                       .constant = std::make_shared<const Constant>(
                           Constant::Of(ElementType::kFloat32, shape, std::move(own)))});
  }

  // Gives the first inputs of hearth.Experts. The router's values are logits.
  std::vector<ValueId> Route() {
    const Attribute last = IntAttribute(-1);
    const bool weighted = node_.Input(kRouterWeights) != kNone;
    const ValueId scores = weighted ? node_.inputs[1] : Emit("Softmax", {node_.inputs[1]}, {});
    const ValueId choices = graph_.Add({});
    ValueId shares =
        Emit("TopK", {scores}, {{"k", IntAttribute(node_.Int("k", 1))}}, {graph_.Add({}), choices});
    if (weighted)
      shares = Emit("GatherElements", {node_.inputs[kRouterWeights], choices}, {{"axis", last}});
    if (node_.Int("normalize_routing_weights", 0) != 0) {
      shares = Emit("Div", {shares, Emit("ReduceSum", {shares}, {{"axes", last}})}, {});
    }
    return {node_.inputs[0], shares, choices};
  }

  ValueId Emit(std::string_view op, std::vector<ValueId> inputs, Attributes attributes,
               std::vector<ValueId> outputs = {}) {
    if (outputs.empty()) outputs.push_back(graph_.Add({}));
    graph_.nodes.push_back({{node_.name, std::string(op), std::move(inputs), outputs,
                             std::move(attributes), kNewestOpset},
                            node_.source_op,
                            node_.origin});
    return outputs[0];
  }

  Graph& graph_;
  const Node& node_;
  const bool quantized_;
};

}  // namespace

Result<std::vector<Problem>> LowerMixtures(Graph& graph, bool for_cuda) {
  std::vector<Problem> problems;
  if (std::ranges::none_of(graph.nodes, SpecOf)) return problems;
  HEARTH_TRY(FoldViews(graph));
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (SpecOf(node) != nullptr) {
      const Status lowered = Lowering(graph, node).Run(for_cuda);
      if (lowered) continue;
      problems.push_back(node.ProblemAt(stage::kOperator, lowered.error().message));
    }
    graph.nodes.push_back(std::move(node));
  }
  HEARTH_TRY(Verify(graph));
  return problems;
}

}  // namespace hearth
