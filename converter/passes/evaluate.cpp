#include "converter/passes/evaluate.h"

#include <algorithm>

#include "converter/graph/sample_inputs.h"
#include "converter/passes/source_program.h"
#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

// The elements that a node may add to those it reads, and that all may. Past that, computing a
// value in each run is cheaper than storing it.
constexpr int64_t kNodeGrowth = 1 << 20;
constexpr int64_t kTotalGrowth = 1 << 26;

// A constant of more elements is a weight, which is read only to fold it.
constexpr int64_t kSmallElements = 1 << 14;

struct Fact {
  std::optional<Tensor> tensor;  // Unset if nothing is known. Shape-only for a weight.
  // Whether these are the same for every input, not only for the sample.
  bool fixed_shape = false;
  bool fixed_elements = false;
};

int64_t Elements(std::span<const Tensor> tensors) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.size();
  return count;
}

class Evaluator {
 public:
  Evaluator(Graph& graph, const OperatorSet& operators, const OpContext& context,
            const std::set<ValueId>& unfolded)
      : graph_(graph),
        operators_(operators),
        context_(context),
        unfolded_(unfolded),
        facts_(graph.values.size()),
        readers_(graph.values.size()) {}

  Evaluation Run() {
    for (const auto& [id, shape] : SampleShapes(graph_)) {
      Value& input = graph_.values[id];
      input.fixed_rank = true;
      if (BitsOf(input.type) == 0 || !CheckShape(shape)) continue;
      facts_[id] = {Tensor::ShapeOnly(input.type, shape), input.shape == shape};
    }
    for (const Node& node : graph_.nodes) {
      for (const ValueId id : node.inputs) {
        if (id != kNone) ++readers_[id];
      }
    }
    for (const ValueId id : graph_.outputs) ++readers_[id];
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const bool folded = Visit(node);
      for (const ValueId id : node.inputs) {
        if (id != kNone) Release(id, folded);
      }
      if (!folded) graph_.nodes.push_back(std::move(node));
    }
    return std::move(result_);
  }

 private:
  // Frees the steps of a chain of folds as it goes.
  void Release(ValueId id, bool folded) {
    if (folded && --readers_[id] == 0) graph_.values[id].constant = nullptr;
    if (graph_.values[id].constant || readers_[id] == 0) facts_[id] = {};
  }

  Result<Tensor> Read(ValueId id) const {
    const Value& value = graph_.values[id];
    HEARTH_ASSIGN(const Tensor tensor, value.constant->ToTensor(context_.memory));
    return tensor.WithType(value.type);
  }

  Fact FactOf(ValueId id) const {
    if (id == kNone) return {Tensor(), true, true};
    const Value& value = graph_.values[id];
    if (value.matrix) return {*AsPackedTensor(*value.matrix, /*filled=*/false, context_), true};
    if (!value.constant) return facts_[id];
    if (BitsOf(value.type) == 0 || value.constant->type == ElementType::kUndefined) return {};
    const Tensor shape_only = Tensor::ShapeOnly(value.type, value.constant->shape);
    return {shape_only.size() > kSmallElements ? shape_only : Read(id).value_or(shape_only), true,
            !value.constant->load_error};
  }

  // Whether the node became constants.
  bool Visit(const Node& node) {
    const Result<CheckedNode> checked = operators_.Check(node);
    if (!checked) {
      result_.problems.push_back(node.ProblemAt(stage::kOperator, checked.error().message));
      return false;
    }
    std::vector<Tensor> inputs;
    const bool may_fold =
        checked->repeatable() && !IsLooping(node.op) && !unfolded_.contains(node.Output(0));
    // A loop's states may change their shapes with each iteration.
    Fact out{{}, node.op != op::kWhile, may_fold};
    bool certain = true, available = may_fold;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const Fact fact = FactOf(node.inputs[index]);
      if (!fact.tensor) return false;
      const InputSpec& spec = checked->input(index);
      const bool condition = index == 0 && IsBranching(node.op);
      out.fixed_shape &= spec.decides_shape || condition ? fact.fixed_elements : fact.fixed_shape;
      out.fixed_elements &= spec.reads_elements ? fact.fixed_elements : fact.fixed_shape;
      certain &= fact.fixed_shape && (fact.fixed_elements || fact.tensor->shape_only() ||
                                      fact.tensor->weights() != nullptr);
      available &=
          !spec.reads_elements || (!fact.tensor->shape_only() && fact.tensor->weights() == nullptr);
      inputs.push_back(*fact.tensor);
    }
    Result<std::vector<Tensor>> outputs = checked->Call(context_, inputs, /*shapes_only=*/true);
    const int64_t growth = outputs ? Elements(*outputs) - Elements(inputs) : 0;
    // A sequence here is only a placeholder.
    const bool computes = outputs && !outputs->empty() && !outputs->front().sequence() &&
                          (out.fixed_elements || available) &&
                          growth <= std::min(kNodeGrowth, growth_left_);
    if (computes) {
      growth_left_ -= std::max<int64_t>(growth, 0);
      outputs = Compute(*checked, std::move(inputs));
    }
    if (!outputs) {
      const bool unsupported = outputs.error().code == ErrorCode::kUnsupported;
      (unsupported || certain ? result_.problems : result_.possible_problems)
          .push_back(node.ProblemAt(unsupported ? stage::kOperator : stage::kShapes,
                                    outputs.error().message));
      return false;
    }
    out.fixed_elements &= computes;
    return Record(node, *outputs, out);
  }

  Result<std::vector<Tensor>> Compute(const CheckedNode& checked,
                                      std::vector<Tensor> inputs) const {
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (!inputs[index].shape_only() || !checked.input(index).reads_elements) continue;
      HEARTH_ASSIGN(inputs[index], Read(checked.node().inputs[index]));
    }
    return checked.Call(context_, inputs);
  }

  bool Record(const Node& node, std::span<const Tensor> outputs, const Fact& like) {
    const bool guesses_rank = node.op == op::kMerge || node.op == op::kWhile ||
                              (node.op == "Squeeze" && node.inputs.size() < 2 && !node.Has("axes"));
    const bool fixed_rank =
        like.fixed_shape ||
        (!guesses_rank && std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) {
          return id == kNone || graph_.values[id].fixed_rank || graph_.values[id].constant;
        }));
    bool folds = like.fixed_elements;
    for (size_t index = 0; index < outputs.size(); ++index) {
      folds &= node.outputs[index] == kNone ||
               (outputs[index].present() && !outputs[index].shape_only());
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      const ValueId id = node.outputs[index];
      const Tensor& tensor = outputs[index];
      if (id == kNone) continue;
      facts_[id] = {tensor, like.fixed_shape, false};
      if (!tensor.present() || tensor.sequence() != nullptr) continue;
      Value& value = graph_.values[id];
      value.type = tensor.type();
      value.shape = tensor.shape();
      value.fixed_rank = fixed_rank;
      if (folds)
        value.constant = std::make_shared<const Constant>(Constant::Of(value.name, tensor));
    }
    return folds;
  }

  Graph& graph_;
  const OperatorSet& operators_;
  const OpContext& context_;
  const std::set<ValueId>& unfolded_;
  std::vector<Fact> facts_;
  std::vector<int> readers_;  // For each value, its readers that have not been folded away.
  int64_t growth_left_ = kTotalGrowth;
  Evaluation result_;
};

}  // namespace

Evaluation Evaluate(Graph& graph, const OperatorSet& operators, const OpContext& context,
                    const std::set<ValueId>& unfolded) {
  return Evaluator(graph, operators, context, unfolded).Run();
}

}  // namespace hearth
