#include <algorithm>
#include <map>

#include "converter/graph/rewriter.h"
#include "converter/passes/passes.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// For each table, one with the first half of each row, or kNone if the second half differs.
using Halves = std::map<ValueId, ValueId>;

ValueId HalfOf(Rewriter& rewriter, ValueId id, Halves& halves) {
  const auto [entry, added] = halves.try_emplace(id, kNone);
  if (!added) return entry->second;
  const Constant table = *rewriter.value(id).constant;
  const int64_t pairs = table.shape[1] / 2;
  std::vector<float> row(table.shape[1]), kept;
  for (int64_t position = 0; position < table.shape[0]; ++position) {
    table.ReadRows(position, 1, row.data());
    if (!std::equal(row.begin(), row.begin() + pairs, row.begin() + pairs, row.end())) return kNone;
    kept.insert(kept.end(), row.begin(), row.begin() + pairs);
  }
  Constant half = Constant::Of(ElementType::kFloat32, {table.shape[0], pairs}, std::move(kept));
  half.name = table.name;
  return entry->second = rewriter.AddConstant(std::move(half));
}

Status Fuse(Rewriter& rewriter, Halves& halves) {
  const ValueId x = rewriter.Captured("x");
  const Node& pick = *rewriter.Producer(rewriter.Captured("turned"));
  const auto rows = rewriter.value(x).rows;
  const Shape shape = rewriter.value(rewriter.Captured("cos")).constant->shape;
  const int64_t size = shape[1];
  // `x` may be some of the columns of a packed product, which the pick then reads too.
  const Node* columns = rewriter.Producer(x);
  const bool part = columns != nullptr && columns->op == op::kColumns;
  const int64_t first = part ? columns->Int("first", 0) : 0;
  std::vector<int64_t> runs;
  for (int64_t head = first; head < first + rows->width; head += size) {
    runs.insert(runs.end(), {0, head + size / 2, size / 2, -1, 0, head, size / 2, 1});
  }
  const auto spreads = [&](std::string_view label) {
    return rewriter.Producer(rewriter.Captured(label))->Has("spread");
  };
  if (spreads("kept") || spreads("moved") ||
      pick.inputs != std::vector{part ? columns->inputs[0] : x} ||
      pick.attributes.at("runs") != Attribute(runs) ||
      rewriter.value(rewriter.Captured("sin")).constant->shape != shape) {
    return Leave();
  }
  const ValueId cos = HalfOf(rewriter, rewriter.Captured("cos"), halves);
  const ValueId sin = HalfOf(rewriter, rewriter.Captured("sin"), halves);
  if (cos == kNone || sin == kNone) return Leave();
  Attributes attributes = rewriter.Producer(rewriter.Captured("cos rows"))->attributes;
  attributes.insert({{"head_size", IntAttribute(size)}, {"interleaved", IntAttribute(0)}});
  rewriter.Replace(0, rewriter.Emit(op::kRotary, {x, cos, sin}, rows, std::move(attributes)));
  return {};
}

}  // namespace

Status FuseRotary(Graph& graph) {
  Halves halves;
  const Rule rules[] = {
      {Op(op::kAdd,
          {Op(op::kMul, {Row("x"), Op(op::kPositionRows, {Const("cos")}, "cos rows")}, "kept"),
           Op(op::kMul, {Op(op::kPick, {}, "turned"), Op(op::kPositionRows, {Const("sin")})},
              "moved")}),
       [&](Rewriter& rewriter) { return Fuse(rewriter, halves); }}};
  return Rewrite(graph, rules);
}

}  // namespace hearth
