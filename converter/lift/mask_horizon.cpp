#include "converter/lift/mask_horizon.h"

#include <algorithm>
#include <cmath>

#include "converter/lift/sliding_windows.h"

namespace hearth {
namespace {

// Each length costs a probe. Exported masks have a handful of constants.
constexpr size_t kMostLengths = 128;

// These operators produce no larger number than they are given.
constexpr std::string_view kMoves[] = {
    "And",       "Cast",    "CastLike", "Concat",   "ConstantOfShape",
    "Expand",    "Flatten", "Gather",   "GatherND", "Identity",
    "Neg",       "Not",     "Or",       "Reshape",  "ScatterND",
    "Shape",     "Size",    "Squeeze",  "Tile",     "Transpose",
    "Unsqueeze", "Where",   "Xor"};
// These add or compare their operands, or offset one by another.
constexpr std::string_view kSums[] = {
    "Abs",       "Add",         "Clip",  "CumSum", "Equal", "Greater", "GreaterOrEqual",
    "Less",      "LessOrEqual", "Max",   "Min",    "Pad",   "Range",   "ReduceMax",
    "ReduceMin", "ReduceSum",   "Slice", "Sub",    "Trilu"};

// The nodes whose elements the masks are made of, in order.
std::vector<const Node*> NodesBehind(const Prober& prober, std::span<const ValueId> masks) {
  const std::vector<Node>& nodes = prober.graph().nodes;
  std::set<ValueId> needed(masks.begin(), masks.end());
  std::vector<const Node*> found;
  for (size_t index = nodes.size(); index-- > 0;) {
    const Node& node = nodes[index];
    if (std::ranges::none_of(node.outputs, [&](ValueId id) { return needed.contains(id); }))
      continue;
    found.push_back(&node);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.inputs[input] != kNone && prober.checked(index).input(input).reads_elements)
        needed.insert(node.inputs[input]);
    }
  }
  std::ranges::reverse(found);
  return found;
}

double LargestMagnitude(const Tensor& x) {
  double largest = 0;
  for (int64_t at = 0; at < x.size(); ++at) largest = std::max(largest, std::abs(x.Number(at)));
  return largest;
}

// A value's *reach* is the last position that it can treat differently from the others.
class HorizonFinder {
 public:
  // The probes are of two lengths, and have the operands of every product.
  HorizonFinder(const Graph& graph, int64_t context, std::span<const Probe> probes)
      : graph_(graph), context_(context), probes_(probes) {}

  void Visit(const Node& node) {
    int64_t sum = 0, largest = 0;
    for (const ValueId id : node.inputs) {
      sum += ReachOf(id);
      largest = std::max(largest, ReachOf(id));
    }
    const int64_t reach = std::ranges::count(kMoves, node.op) > 0  ? largest
                          : std::ranges::count(kSums, node.op) > 0 ? sum
                          : node.op == "Mul"                       ? sum * Stretch(node)
                                                                   : context_;
    for (const ValueId id : node.outputs) reaches_[id] = std::min(reach, context_);
  }

  MaskHorizon Finish(std::span<const ValueId> masks) {
    // A little further, to see what follows the last change.
    constexpr int64_t kMargin = 64;
    for (const ValueId id : masks) {
      horizon_.positions = std::max(horizon_.positions, std::min(ReachOf(id) + kMargin, context_));
    }
    return std::move(horizon_);
  }

 private:
  // How many times further a product reaches than a sum would.
  int64_t Stretch(const Node& product) const {
    if (probes_.empty()) return context_;
    int growing = 0;
    auto least = static_cast<double>(context_);
    for (const ValueId id : product.inputs) {
      const double magnitude = LargestMagnitude(probes_[0][id]);
      growing += magnitude != LargestMagnitude(probes_[1][id]) ? 1 : 0;
      least = std::min(least, magnitude);
    }
    // The square of a position, or a fraction of one, may meet a small constant anywhere.
    if (IsFloat(probes_[0][product.inputs[0]].type())) return growing > 0 ? context_ : 1;
    return growing > 1 ? context_ : std::max<int64_t>(static_cast<int64_t>(least), 1);
  }

  int64_t ReachOf(ValueId id) {
    if (id == kNone) return 0;
    const auto [entry, added] = reaches_.try_emplace(id);
    int64_t& reach = entry->second;
    const Value& value = graph_.values[id];
    // What is neither visited nor constant is an input, or gives only its shape.
    if (!added || !value.constant) return reach;
    // A table may single out any of its rows.
    for (const int64_t size : value.constant->shape) reach = std::max(reach, size);
    for (const float number : value.constant->Floats()) {
      // These stand for a hidden score and for the end of an axis, not for a position.
      const bool hides = IsFloat(value.type) && number <= kHiddenScore;
      if (hides || !(std::abs(number) < static_cast<float>(context_))) continue;
      const auto position = static_cast<int64_t>(std::ceil(std::abs(number)));
      reach = std::max(reach, position);
      if (position > 1 && horizon_.lengths.size() < kMostLengths)
        horizon_.lengths.insert({position - 1, position, position + 1, position + 2});
    }
    return reach = std::min(reach, context_);
  }

  const Graph& graph_;
  const int64_t context_;
  const std::span<const Probe> probes_;
  std::map<ValueId, int64_t> reaches_;
  MaskHorizon horizon_;
};

}  // namespace

MaskHorizon FindMaskHorizon(Prober& prober, std::span<const ValueId> masks, int64_t context) {
  const std::vector<const Node*> nodes = NodesBehind(prober, masks);
  std::vector<ValueId> factors;
  for (const Node* node : nodes) {
    if (node->op == "Mul") factors.insert(factors.end(), node->inputs.begin(), node->inputs.end());
  }
  std::vector<Probe> probes;
  for (const int64_t end : {context, context / 3 + 1}) {
    // Without a past, one probe has every position anyway.
    if (factors.empty() || !prober.inputs().has_past()) break;
    Lifted<Probe> probe = prober.Run(prober.inputs().MaskedStepEndingAt(end, 2), factors, {});
    if (!probe) return {context};
    probes.push_back(std::move(*probe));
  }
  HorizonFinder finder(prober.graph(), context, probes);
  for (const Node* node : nodes) finder.Visit(*node);
  return finder.Finish(masks);
}

}  // namespace hearth
