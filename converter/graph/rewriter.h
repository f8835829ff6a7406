// Rewrites: a pattern and a function each, run by one driver.
//
//   const Rule rules[] = {
//       {Op("Mul", {Any("x"), Op("Sigmoid", {Any("x")})}), [](Rewriter& rewriter) -> Status {
//          rewriter.Replace(0, rewriter.Emit("Silu", {rewriter.Captured("x")}));
//          return {};
//        }}};
//   HEARTH_TRY(Rewrite(graph, rules));
//
// The driver goes through the nodes once, in order, so a pattern sees its operands as they have
// been rewritten. The first rule that matches and succeeds replaces the node.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "converter/graph/graph.h"

namespace hearth {

struct Pattern {
  enum class Kind { kAny, kConstant, kRows, kOp, kNumber, kEither };
  Kind kind = Kind::kAny;
  std::string_view label;  // Wherever a label repeats, it must be the same value.
  std::string_view op;
  std::vector<Pattern> inputs;  // The first of the node's. Add and Mul match in either order.
  float number = 0;
};

inline Pattern Any(std::string_view label = {}) { return {Pattern::Kind::kAny, label}; }
inline Pattern Const(std::string_view label = {}) { return {Pattern::Kind::kConstant, label}; }
inline Pattern Row(std::string_view label = {}) { return {Pattern::Kind::kRows, label}; }
inline Pattern Op(std::string_view op, std::vector<Pattern> inputs, std::string_view label = {}) {
  return {Pattern::Kind::kOp, label, op, std::move(inputs)};
}

// A scalar float constant, as far as its type can hold it.
inline Pattern Number(float number) { return {.kind = Pattern::Kind::kNumber, .number = number}; }
inline Pattern Either(std::vector<Pattern> choices) {
  return {.kind = Pattern::Kind::kEither, .inputs = std::move(choices)};
}

// What happens to the nodes that no output needs any more.
enum class DeadNodes { kRemove, kKeep };

class Rewriter;

struct Rule {
  Pattern pattern;
  // A failure leaves the node as it was.
  std::function<Status(Rewriter&)> rewrite;
  // A node with any other attribute is left too.
  std::vector<std::string_view> attributes;
};

// The failure of a rule that does not apply.
inline Failure Leave() { return Fail(ErrorCode::kUnsupported, ""); }

// What a rule's function sees and does.
class Rewriter {
 public:
  // The node that the pattern's root matched.
  const Node& node() const { return *node_; }
  ValueId Captured(std::string_view label) const { return captures_.at(label); }

  // The reference lasts until a value is added.
  const Value& value(ValueId id) const { return graph_.values[id]; }
  const Node* Producer(ValueId id) const;
  // False for a value that this rewrite made.
  bool HasOneReader(ValueId id) const { return id < std::ssize(readers_) && readers_[id] == 1; }

  // It fails, naming the input, if it is something else or left out.
  Result<Constant> ConstantAt(size_t input) const;

  // `type` is what the graph takes it for, if that is not its own.
  ValueId AddConstant(Constant constant, std::optional<ElementType> type = std::nullopt);
  ValueId AddMatrix(Matrix matrix);

  // Adds a node with one output, under the name of the one that is being replaced.
  ValueId Emit(std::string_view op, std::vector<ValueId> inputs,
               std::optional<RowShape> rows = std::nullopt, Attributes attributes = {});

  // Whatever read the node's output of that index reads `replacement` instead. One that this
  // rule emitted takes over the output's name.
  void Replace(size_t output, ValueId replacement);

 private:
  friend Status Rewrite(Graph& graph, std::span<const Rule> rules, DeadNodes dead);
  using Captures = std::map<std::string_view, ValueId>;

  explicit Rewriter(Graph& graph) : graph_(graph) {}

  bool Matches(const Pattern& pattern, ValueId id, Captures& captures) const;
  bool MatchesNode(const Pattern& pattern, const Node& node, Captures& captures) const;
  Status Apply(const Rule& rule);
  void Visit(Node node, std::span<const Rule> rules);
  void Keep(Node node);
  ValueId Resolve(ValueId id) const;

  Graph& graph_;
  const Node* node_ = nullptr;
  Captures captures_;
  std::vector<Node> emitted_;  // By the rule that is running.
  std::map<ValueId, ValueId> pending_;
  std::map<ValueId, ValueId> replacements_;
  std::map<ValueId, size_t> producers_;
  std::vector<int> readers_;
};

// Also verifies the result.
Status Rewrite(Graph& graph, std::span<const Rule> rules, DeadNodes dead = DeadNodes::kRemove);

}  // namespace hearth
