#include "converter/graph/rewriter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/generic/ops/operator_set.h"

namespace hearth {
namespace {

// Any other node must stay in the graph, where it is refused by name.
bool HasKnownAttributes(const Node& node) {
  static const OperatorSet kOperators;
  if (node.attributes.empty() || node.op.starts_with("hearth.")) return true;
  const auto found = kOperators.operations().find(node.op);
  return found == kOperators.operations().end() ||
         CheckAttributes(node, found->second.spec->attributes).has_value();
}

}  // namespace

const Node* Rewriter::Producer(ValueId id) const {
  const auto found = producers_.find(id);
  return found == producers_.end() ? nullptr : &graph_.nodes[found->second];
}

Result<Constant> Rewriter::ConstantAt(size_t input) const {
  const ValueId id = node_->Input(input);
  if (id != kNone && value(id).constant) return *value(id).constant;
  return Fail(ErrorCode::kUnsupported, "its input {} must be a constant", input);
}

ValueId Rewriter::AddConstant(Constant constant, std::optional<ElementType> type) {
  Value added{constant.name, type.value_or(constant.type), constant.shape};
  added.constant = std::make_shared<const Constant>(std::move(constant));
  return graph_.Add(std::move(added));
}

ValueId Rewriter::AddMatrix(Matrix matrix, const std::string& name) {
  Value added{.name = name.empty() ? matrix.name() : name};
  added.matrix = std::make_shared<const Matrix>(std::move(matrix));
  return graph_.Add(std::move(added));
}

ValueId Rewriter::Emit(std::string_view op, std::vector<ValueId> inputs,
                       std::optional<RowShape> rows, Attributes attributes) {
  const ValueId output = graph_.Add({.rows = rows});
  emitted_.push_back({{node_->name,
                       std::string(op),
                       std::move(inputs),
                       {output},
                       std::move(attributes),
                       kNewestOpset},
                      node_->source_op,
                      node_->origin});
  return output;
}

void Rewriter::Replace(size_t output, ValueId replacement) {
  const ValueId replaced = node_->Output(output);
  if (replaced == kNone) return;
  pending_[replaced] = replacement;
  Value& heir = graph_.values[replacement];
  if (!heir.name.empty() || heir.constant) return;
  heir.name = value(replaced).name;
  heir.type = value(replaced).type;
  heir.shape = value(replaced).shape;
  heir.fixed_rank = value(replaced).fixed_rank;
}

ValueId Rewriter::Resolve(ValueId id) const {
  const auto found = replacements_.find(id);
  return found == replacements_.end() ? id : found->second;
}

bool Rewriter::Matches(const Pattern& pattern, ValueId id, Captures& captures) const {
  if (id == kNone) return false;
  if (!pattern.label.empty() && captures.emplace(pattern.label, id).first->second != id) {
    return false;
  }
  switch (pattern.kind) {
    case Pattern::Kind::kAny: return true;
    case Pattern::Kind::kConstant: return value(id).constant != nullptr;
    case Pattern::Kind::kRows: return value(id).rows.has_value();
    case Pattern::Kind::kNumber: {
      const auto& constant = value(id).constant;
      return constant && constant->shape.empty() && IsFloat(constant->type) &&
             std::abs(constant->Floats()[0] / pattern.number - 1) <=
                 (constant->type == ElementType::kFloat16 ? 5e-4 : 1e-6);
    }
    case Pattern::Kind::kEither:
      return std::any_of(pattern.inputs.begin(), pattern.inputs.end(), [&](const Pattern& choice) {
        Captures attempt = captures;
        if (!Matches(choice, id, attempt)) return false;
        captures = std::move(attempt);
        return true;
      });
    case Pattern::Kind::kOp: return Producer(id) && MatchesNode(pattern, *Producer(id), captures);
  }
  return false;
}

bool Rewriter::MatchesNode(const Pattern& pattern, const Node& node, Captures& captures) const {
  if (node.op != pattern.op || !HasKnownAttributes(node)) return false;
  const bool commutes = (node.op == "Add" || node.op == "Mul") && node.inputs.size() == 2;
  for (size_t swap = 0; swap <= (commutes ? 1 : 0); ++swap) {
    Captures attempt = captures;
    size_t index = 0;
    while (index < pattern.inputs.size() &&
           Matches(pattern.inputs[index], node.Input(index ^ swap), attempt)) {
      ++index;
    }
    if (index < pattern.inputs.size()) continue;
    captures = std::move(attempt);
    return true;
  }
  return false;
}

Status Rewriter::Apply(const Rule& rule) {
  for (const auto& [name, attribute] : node_->attributes) {
    if (std::find(rule.attributes.begin(), rule.attributes.end(), name) == rule.attributes.end()) {
      return Leave();
    }
  }
  emitted_.clear();
  pending_.clear();
  HEARTH_TRY(rule.rewrite(*this));
  for (const ValueId id : node_->outputs) {
    if (id != kNone && readers_[id] > 0 && !pending_.contains(id)) {
      return Leave();
    }
  }
  replacements_.merge(pending_);
  for (Node& node : emitted_) Keep(std::move(node));
  return {};
}

void Rewriter::Keep(Node node) {
  for (const ValueId id : node.outputs) {
    if (id != kNone) producers_[id] = graph_.nodes.size();
  }
  graph_.nodes.push_back(std::move(node));
}

void Rewriter::Visit(Node node, std::span<const Rule> rules) {
  for (ValueId& id : node.inputs) id = Resolve(id);
  node_ = &node;
  for (const Rule& rule : rules) {
    captures_.clear();
    if (!MatchesNode(rule.pattern, node, captures_)) continue;
    if (Apply(rule)) return;
  }
  Keep(std::move(node));
}

Status Rewrite(Graph& graph, std::span<const Rule> rules, DeadNodes dead) {
  Rewriter rewriter(graph);
  rewriter.readers_.resize(graph.values.size());
  rewriter.live_readers_.resize(graph.values.size());
  const auto count = [&](std::span<const ValueId> read, bool is_live) {
    for (const ValueId id : read) {
      if (id == kNone) continue;
      ++rewriter.readers_[id];
      if (is_live) ++rewriter.live_readers_[id];
    }
  };
  const std::vector<bool> live = LiveNodes(graph);
  for (size_t index = 0; index < live.size(); ++index)
    count(graph.nodes[index].inputs, live[index]);
  count(graph.outputs, true);
  for (Node& node : std::exchange(graph.nodes, {})) rewriter.Visit(std::move(node), rules);
  for (ValueId& id : graph.outputs) id = rewriter.Resolve(id);
  if (dead == DeadNodes::kRemove) RemoveDeadNodes(graph);
  return Verify(graph);
}

}  // namespace hearth
