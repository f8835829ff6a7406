#include "converter/compile/check_sources.h"

#include <algorithm>
#include <set>

#include "engine/tensor/tensor.h"

namespace hearth {
namespace {

// What is wrong with an input or a weight, if anything.
std::optional<Problem> CheckSource(const Value& value) {
  if (value.is_input && BitsOf(value.type) == 0) {
    return Problem{.stage = stage::kOperator,
                   .reason = fmt::format("input {} is {}, which is not implemented", value.name,
                                         value.type == ElementType::kUndefined
                                             ? "a sequence, a map or an optional"
                                             : Name(value.type))};
  }
  if (value.is_input && value.shape) {
    Shape least = *value.shape;
    std::ranges::replace(least, kOpenDimension, 1);
    if (const Status fits = CheckShape(least); !fits) {
      return Problem{.stage = stage::kShapes,
                     .reason = fmt::format("input {}: {}", value.name, fits.error().message)};
    }
  }
  if (!value.constant || !value.constant->load_error) return std::nullopt;
  const Error& error = *value.constant->load_error;
  return Problem{
      .stage = error.code == ErrorCode::kUnsupported ? stage::kOperator : stage::kWeights,
      .reason = fmt::format("weight {}: {}", value.name, error.message)};
}

}  // namespace

void CheckSources(const Graph& graph, bool needs_weights, Diagnostics& diagnostics) {
  std::set<ValueId> seen;
  std::vector<ValueId> missing;
  const auto check = [&](ValueId id, const Node& reader) {
    if (id == kNone || !seen.insert(id).second) return;
    const Value& value = graph.values[id];
    const std::optional<Problem> problem = CheckSource(value);
    if (!problem) return;
    if (!needs_weights && value.constant &&
        value.constant->load_error->code == ErrorCode::kNotFound) {
      missing.push_back(id);
    } else {
      diagnostics.problems.push_back(reader.ProblemAt(problem->stage, problem->reason));
    }
  };
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) check(id, node);
  }
  for (const ValueId id : graph.inputs) check(id, {});
  for (const ValueId id : graph.outputs) check(id, {});
  if (missing.empty()) return;
  diagnostics.warnings.push_back(
      fmt::format("converting will need weight {}{}", graph.values[missing[0]].name,
                  missing.size() > 1 ? fmt::format(" and {} more", missing.size() - 1) : ""));
}

}  // namespace hearth
