// Graph rewriting. A rule is a pattern and a function, and one driver applies the rules.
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
  std::string_view label;  // Every use of the same label must match the same value.
  std::string_view op;
  // Patterns for the node's leading inputs. Add and Mul match in either order.
  std::vector<Pattern> inputs;
  float number = 0;
};

inline Pattern Any(std::string_view label = {}) { return {Pattern::Kind::kAny, label}; }
inline Pattern Const(std::string_view label = {}) { return {Pattern::Kind::kConstant, label}; }
inline Pattern Row(std::string_view label = {}) { return {Pattern::Kind::kRows, label}; }
inline Pattern Op(std::string_view op, std::vector<Pattern> inputs, std::string_view label = {}) {
  return {Pattern::Kind::kOp, label, op, std::move(inputs)};
}

// Matches a scalar float constant that equals `number`, to the precision of the constant's type.
inline Pattern Number(float number) { return {.kind = Pattern::Kind::kNumber, .number = number}; }
inline Pattern Either(std::vector<Pattern> choices) {
  return {.kind = Pattern::Kind::kEither, .inputs = std::move(choices)};
}

// What happens to the nodes that no output needs any more.
enum class DeadNodes { kRemove, kKeep };

class Rewriter;

struct Rule {
  Pattern pattern;
  // On failure, the node stays as it was.
  std::function<Status(Rewriter&)> rewrite;
  // The attributes that the rule handles. It skips a node that has any other.
  std::vector<std::string_view> attributes;
};

// What a rule's function returns to leave the node unchanged.
inline Failure Leave() { return Fail(ErrorCode::kUnsupported, ""); }

// The interface through which a rule's function inspects and changes the graph.
class Rewriter {
 public:
  // The node that the pattern's root matched.
  const Node& node() const { return *node_; }
  ValueId Captured(std::string_view label) const { return captures_.at(label); }

  // The reference is valid until a value is added.
  const Value& value(ValueId id) const { return graph_.values[id]; }
  const Node* Producer(ValueId id) const;
  // Dead nodes do not count. False for a value that this rewrite created.
  bool HasOneReader(ValueId id) const {
    return id < std::ssize(live_readers_) && live_readers_[id] == 1;
  }

  // Fails, naming the input, if that input is omitted or not a constant.
  Result<Constant> ConstantAt(size_t input) const;

  // `type` is the value's type in the graph, if that differs from the constant's stored type.
  ValueId AddConstant(Constant constant, std::optional<ElementType> type = std::nullopt);
  // The value has the matrix's name unless `name` is given.
  ValueId AddMatrix(Matrix matrix, const std::string& name = "");

  // Adds a node with one output. It takes the name of the node that is being replaced.
  ValueId Emit(std::string_view op, std::vector<ValueId> inputs,
               std::optional<RowShape> rows = std::nullopt, Attributes attributes = {});

  // Makes every reader of the node's output `output` read `replacement` instead. If this rule
  // emitted `replacement`, that value takes over the output's name.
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
  std::vector<Node> emitted_;  // The nodes that the running rule has emitted.
  std::map<ValueId, ValueId> pending_;
  std::map<ValueId, ValueId> replacements_;
  std::map<ValueId, size_t> producers_;
  std::vector<int> readers_, live_readers_;
};

// Also verifies the result.
Status Rewrite(Graph& graph, std::span<const Rule> rules, DeadNodes dead = DeadNodes::kRemove);

}  // namespace hearth
