#include "converter/lift/token_ids.h"

#include <algorithm>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

constexpr std::string_view kElementwiseOnIds[] = {
    "Add", "And", "Cast", "Clip", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual",
    "Max", "Min", "Mul",  "Not",  "Or",    "Sub",     "Where"};
constexpr size_t kMostIdRanges = 64;

// If the view has one element for each token, and all are from the ids or from one map of them:
// that value.
std::optional<ValueId> SourceOfIds(Tracer& tracer, const View& x) {
  if (x.factor != 1 || x.labels.size() != tracer.step().tokens) return std::nullopt;
  const ValueId source = Label::Of(x.codes()[0]).source;
  const auto is_from_it = [&](int64_t code) {
    return code > 0 && Label::Of(code).source == source;
  };
  const bool is_ids =
      source == tracer.prober().inputs().tokens() || tracer.id_maps().contains(source);
  return is_ids && std::ranges::all_of(x.codes(), is_from_it) ? std::optional(source)
                                                              : std::nullopt;
}

Result<Tensor> MapOf(Tracer& tracer, ValueId source) {
  if (source != tracer.prober().inputs().tokens()) return tracer.id_maps().at(source);
  const Graph& graph = tracer.prober().graph();
  int ids = 0;
  for (const Node& node : graph.nodes) {
    if (node.op == op::kLookup) ids = std::max(ids, graph.values[node.inputs[1]].matrix->rows());
  }
  return Iota(tracer.call(), ids);
}

// As Embed's attribute. It ends before the first id that has no row.
std::vector<int64_t> RangesOf(const Tensor& map, int64_t rows) {
  std::vector<int64_t> ranges;
  for (int64_t id = 0; id < map.size() && map.Int(id) >= 0 && map.Int(id) < rows;) {
    const int64_t step = id + 1 < map.size() && map.Int(id + 1) == map.Int(id) + 1 ? 1 : 0;
    const int64_t offset = map.Int(id) - step * id;
    while (id < map.size() && map.Int(id) == offset + step * id && map.Int(id) < rows) ++id;
    ranges.insert(ranges.end(), {id, offset, step});
  }
  return ranges;
}

}  // namespace

bool ComputesOnIds(Tracer& tracer) {
  const Node& node = tracer.node();
  if (std::ranges::count(kElementwiseOnIds, node.op) == 0) return false;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    if (!tracer.IsData(input)) continue;
    const Result<View> x = tracer.ViewAt(input);
    if (!x || !SourceOfIds(tracer, *x)) return false;
  }
  return true;
}

Status LiftOnIds(Tracer& tracer) {
  std::vector<Tensor> operands;
  std::vector<int> tokens;
  for (size_t input = 0; input < tracer.node().inputs.size(); ++input) {
    Tensor& operand = operands.emplace_back();
    if (!tracer.Has(input)) continue;
    const ElementType type = tracer.Probed(input).type();
    if (!tracer.IsData(input)) {
      HEARTH_REQUIRE(tracer.UniformAt(input), "what it does with an id depends on the position");
      HEARTH_ASSIGN(operand,
                    Narrow(tracer.call(),
                           tracer.Probed(input).WithShape({tracer.Probed(input).size()}), 0, 0, 1));
      operand = operand.WithShape({});
      continue;
    }
    HEARTH_ASSIGN(const View x, tracer.ViewAt(input));
    HEARTH_REQUIRE((tokens.empty() || tokens == x.Tokens()) &&
                       Extent(tracer.OutputShape(), 0) == x.labels.size(),
                   "it mixes the values of several tokens");
    tokens = x.Tokens();
    HEARTH_ASSIGN(operand, MapOf(tracer, *SourceOfIds(tracer, x)));
    HEARTH_ASSIGN(operand, Convert(tracer.call(), operand, type));
  }
  HEARTH_ASSIGN(const auto outputs, tracer.checked().Call(tracer.prober().context(), operands));
  const ValueId mapped = tracer.graph().Add({.name = "a function of the token ids"});
  tracer.id_maps()[mapped] = outputs[0];
  return tracer.Give(ViewOf(mapped, tracer.OutputShape(), tokens));
}

Status LiftLookup(Tracer& tracer) {
  const ValueId ids = tracer.prober().inputs().tokens(), table = tracer.node().inputs[1];
  HEARTH_ASSIGN(const View x, tracer.ViewAt(0));
  const std::optional<ValueId> source = SourceOfIds(tracer, x);
  HEARTH_REQUIRE(source, "its indices are not the token ids");
  Attributes attributes;
  if (*source != ids) {
    const int64_t rows = tracer.graph().values[table].matrix->rows();
    std::vector<int64_t> ranges = RangesOf(tracer.id_maps().at(*source), rows);
    HEARTH_REQUIRE(!ranges.empty() && ranges.size() <= 3 * kMostIdRanges,
                   "its indices are not the token ids, nor a few ranges of them");
    if (ranges != std::vector<int64_t>{rows, 0, 1}) attributes["ranges"] = std::move(ranges);
  }
  const int width = static_cast<int>(tracer.OutputShape().back());
  const ValueId rows = tracer.rows().Emit(op::kEmbed, {ids, table}, width, std::move(attributes));
  return tracer.Give(ViewOfRows(rows, tracer.OutputShape(), x.Tokens(), width));
}

}  // namespace hearth
